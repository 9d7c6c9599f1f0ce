"""Memory as the passes see it.

There are no pointers. A pointer is two values, an object and a byte offset, so it keeps its
object through every branch and call, and a bounds check is one comparison. The operations:

    load   (object, offset)                 with several elements, each is a `part` of the load
    store  (object, offset, *elements)
    atomic (object, offset, operand)        or (object, offset, expected, new) for "cmpxchg"
    copy   (object, offset, source object, source offset, bytes)
    fill   (object, offset, byte, bytes)
    launch ()                               the bytes of the launch block at offset `attr`
    pointer.pack (object, offset)           a pointer as an integer: the object's number is its top bits
    pointer.object, pointer.offset (packed)
    pointer.key (object, offset)            an integer that compares as the pointer does
"""

from collections.abc import Sequence
from enum import Enum

from attrs import frozen

from clq.compiler.faults import Place
from clq.compiler.ir.values import Value

OBJECT = "i32"
ACCESSES = frozenset({"load", "store", "atomic"})
# How many low bits of a packed pointer hold the offset, by the pointer's type.
OFFSET_BITS = {"i64": 48, "i32": 22}


class Space(Enum):
    """Where an object is, and what its `position` means."""

    NULL = "null"
    PRIVATE = "private"
    LOCAL = "local"  # position: among the kernel's __local variables
    LOCAL_ARGUMENT = "local argument"  # position: of its slot in the launch block
    GROUP_SCRATCH = "group scratch"  # for work-group functions; follows the __local variables
    BUFFER = "buffer"  # position: of its slot in the launch block
    BY_VALUE = "by value"  # position: in the launch block
    CONSTANT = "constant"  # holds `data`
    VARIABLE = "variable"  # position: among the program's variables


SHARED_BY_GROUP = frozenset({Space.LOCAL, Space.LOCAL_ARGUMENT, Space.GROUP_SCRATCH})
SHARED_BY_THREADS = frozenset({Space.BUFFER, Space.VARIABLE})

Leaves = Sequence[tuple[int, str]]  # offset and type of each scalar


class MemoryObject(Value):
    """A buffer, variable or array. As a value it is its `number`."""

    def __init__(
        self,
        space: Space,
        description: str,
        size: int | None,
        element_size: int = 1,
        *,
        position: int = 0,
        constant: bool = False,
    ) -> None:
        super().__init__(OBJECT)
        self.space, self.description, self.position = space, description, position
        self.size = size  # None if the launch block has it
        self.element_size = element_size or 1
        self.constant = constant
        self.trusted = False  # clq's own, and never accessed outside
        self.number = 0
        self.parameter: int | None = None
        self.place: Place | None = None
        self.data = b""
        self.leaves: Leaves = ()  # of one element
        self.refers_to: list[MemoryObject] = []  # through pointers in its initial value


NULL = MemoryObject(Space.NULL, "a null pointer", 0, constant=True)


@frozen
class Access:
    place: Place
    count: int = 1
    operation: str = ""  # of an atomic: LLVM's name for it
    volatile: bool = False
    ordered: bool = False  # an atomic load or store
    checked: bool = True
    alignment: int = 1  # that the source promises; only a hint


def target_of(access: Value) -> MemoryObject:
    """The object of an access, once `dispatch_accesses` has made it static."""
    target = access.args[0]
    assert isinstance(target, MemoryObject)
    return target


def accessed_type(access: Value) -> str:
    return access.args[2].type if access.op == "store" else access.type
