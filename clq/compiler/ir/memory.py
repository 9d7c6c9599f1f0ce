"""Memory as the passes see it.

There are no pointers. A pointer is two values, an object and a byte offset, so it keeps its
object through every branch and call, and a bounds check is one comparison.
"""

from collections.abc import Sequence
from enum import Enum, IntFlag

from attrs import frozen

from clq.compiler.abi import POINTER_OFFSET_BITS
from clq.compiler.faults import Place
from clq.compiler.ir.values import Value

OBJECT = "i32"
ACCESSES = frozenset({"load", "store", "atomic"})
# For each atomic operation that has one, the binary operation that gives the new value.
COMBINE = {"max": "llvm.smax", "min": "llvm.smin", "umax": "llvm.umax", "umin": "llvm.umin"} | {
    name: name for name in ("add", "sub", "and", "or", "xor", "fadd", "fsub")
}
# How many low bits of a packed pointer hold the offset, by the pointer's type.
OFFSET_BITS = {"i64": POINTER_OFFSET_BITS, "i32": 22}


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
        self.is_lent = False  # private, and accessed by another function than the one that declares it
        self.number = 0
        self.parameter: int | None = None
        self.place: Place | None = None
        self.data = b""
        self.leaves: Leaves = ()  # of one element
        self.refers_to: list[MemoryObject] = []  # through pointers in its initial value
        self.members: Sequence[MemoryObject | None] = ()  # of a pool


NULL = MemoryObject(Space.NULL, "a null pointer", 0, constant=True)


class Order(Enum):
    """A memory order, under LLVM's name."""

    RELAXED = "monotonic"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"
    SEQ_CST = "seq_cst"


class Scope(Enum):
    """The work-items among which an order holds."""

    WORK_ITEM = "work-item"
    SUB_GROUP = "sub-group"
    WORK_GROUP = "work-group"
    DEVICE = "device"
    ALL_DEVICES = "all devices"


class Fenced(IntFlag):
    """The memory that a barrier or fence orders: OpenCL's `cl_mem_fence_flags`."""

    LOCAL = 1
    GLOBAL = 2
    IMAGE = 4
    ALL = 7


@frozen
class Access:
    """The marks of a load, store, atomic, copy or fill."""

    place: Place
    count: int = 1
    operation: str = ""  # of an atomic: LLVM's name for it; of a copy: "move" if its ranges may overlap
    volatile: bool = False
    order: Order | None = None  # of an atomic, or an atomic load or store
    checked: bool = True
    alignment: int = 1  # that the source promises
    scope: Scope = Scope.DEVICE  # of its order
    proven: bool = False  # the compiler knows that it is inside its object, and so has dropped its check
    is_bulk: bool = False  # with -clq-sanitize: part of a copy, which may take padding along
    is_excess: bool = False  # likewise: a vector's load for one element, which has a load of its own too

    @property
    def ordered(self) -> bool:
        return self.order is not None

    @property
    def is_plain(self) -> bool:
        """Whether no other work-item may use it to synchronize."""
        return self.order is None and not self.volatile


@frozen
class Barrier:
    """What the source asks for. A back end may give more."""

    place: Place
    flags: Fenced = Fenced.ALL
    scope: Scope = Scope.WORK_GROUP


@frozen
class Fence:
    flags: Fenced = Fenced.ALL
    order: Order = Order.SEQ_CST
    scope: Scope = Scope.DEVICE


class Awaited(Enum):
    NOTHING = "nothing"  # The wait is over.
    WORK = "work"  # The loop may end by itself, or wait for the host.
    LOCK = "lock"  # whose holder has started
    FLAG = "flag"  # that a work-item or the host may set
    GROUPS = "groups"  # which alone can end it, as at a barrier between them


@frozen
class Wait:
    place: Place
    awaited: Awaited
    is_global: bool = True  # Work-items of other groups may end it.


@frozen
class Printf:
    """For each argument, the format first: "pointer", "number" or "struct", and how many operands it has."""

    place: Place
    arguments: tuple[tuple[str, int], ...]


@frozen
class Raw:
    """How a lowered `read` or `write` touches memory."""

    alignment: int = 1
    volatile: bool = False
    ordering: str = ""  # LLVM's, which makes it atomic
    metadata: str = ""


def target_of(access: Value) -> MemoryObject:
    """The object of an access, once `dispatch_accesses` has made it static."""
    target = access.args[0]
    assert isinstance(target, MemoryObject)
    return target


def accessed_type(access: Value) -> str:
    return access.args[2].type if access.op == "store" else access.type
