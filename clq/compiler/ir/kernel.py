"""A kernel in the IR."""

from collections.abc import Callable, Iterator, Set
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar, cast

from attrs import Factory, define, evolve

from clq.compiler import abi
from clq.compiler.debugging import Settings
from clq.compiler.faults import Action, ObjectInfo, Place, Site, Sites
from clq.compiler.findings import Mistake
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.fuel import Fuel
from clq.compiler.ir.memory import (
    ACCESSES,
    NULL,
    SHARED_BY_GROUP,
    SHARED_BY_THREADS,
    MemoryObject,
    Space,
    accessed_type,
    target_of,
)
from clq.compiler.ir.operations import Stage
from clq.compiler.ir.sub_groups import SUB_GROUP_IDS, SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Function, Instr, Value, const, size_of
from clq.compiler.pointers import PointerUse
from clq.compiler.request import CodeOptions
from clq.compiler.sanitizer.layout import Instrumentation
from clq.compiler.signature import Kind, Signature

T = TypeVar("T")

OWN_IDS = frozenset({"global_index", "local_id", "sub_group_local_id"})  # neighbours differ in these
IDS = OWN_IDS | {"group_id", "sub_group_id"}
# Among `Kernel.functions`, where no instruction calls it: whether this build may run a launch.
PRECONDITION = "precondition"
NOWHERE = Place("<unknown>", 0, 0)


@define
class Kernel:
    """One build of a kernel: its function, the functions that it calls, and the facts of a launch.

    A pass works on `function`. For a subroutine it gets one of the kernel's `views`.
    """

    signature: Signature
    options: CodeOptions
    function: Function
    words: dict[int, int]  # what is known of the launch block, by offset
    functions: dict[str, Function] = Factory(dict)  # pure built-ins, callees before their callers
    subroutines: dict[str, Function] = Factory(dict)  # the program's own, callers before their callees
    variables: list[MemoryObject] = Factory(list)  # all of the program's
    constants: list[MemoryObject] = Factory(list)  # all of the program's, if it has variables
    escaped: list[MemoryObject] = Factory(list)  # whose addresses may be in memory when it starts
    read_constants: Callable[[], list[MemoryObject]] = list  # all of the program's
    pointers: PointerUse | None = None  # if they escape the launch
    prints: bool = False
    sanitizer: Instrumentation | None = None  # once it is instrumented
    mistakes: tuple[Mistake, ...] = ()
    disjoint: bool = False  # no buffer that it writes overlaps another
    xz_swapped: bool = False  # its ids and known sizes have x and z swapped
    stage: Stage = Stage.READ
    settings: Settings = Factory(Settings)
    fuel: Fuel = Factory(Fuel)
    whole: "Kernel | None" = None  # of which this is a view
    _facts: dict[object, Any] = Factory(dict)  # of the whole, which one round of views shares
    _sites: dict[Site, int] = Factory(dict)
    _blamed: dict[int, ObjectInfo] = Factory(dict)

    def builder(self, block: Block, *, share: bool = False) -> Builder:
        return Builder(block, self.words, share=share)

    def views(self) -> Iterator["Kernel"]:
        """The kernel itself, and then one with each subroutine as its `function`, callers first."""
        yield self
        facts: dict[object, Any] = {}
        for function in list(self.subroutines.values()):
            yield evolve(self, function=function, whole=self, facts=facts)

    def of_whole(self, find: Callable[["Kernel"], T]) -> T:
        """A fact that optimizing cannot make unsafe. Finding it for each view would take quadratic time."""
        if self.whole is None:
            return find(self)
        if find not in self._facts:
            self._facts[find] = find(self.whole)
        return cast(T, self._facts[find])

    def bodies(self) -> list[Function]:
        """Its function and its subroutines. A view has only its function."""
        return [self.function] if self.whole else [self.function, *self.subroutines.values()]

    def instructions(self) -> Iterator[Instr]:
        return chain.from_iterable(function.instructions() for function in self.bodies())

    def size(self) -> int:
        return sum(function.size() for function in self.bodies())

    def uses(self, *ops: str) -> bool:
        return not set(ops).isdisjoint(map(attrgetter("op"), self.instructions()))

    def is_grouped(self) -> bool:
        """Whether it can tell its work-groups apart."""
        shares = any(target.space in SHARED_BY_GROUP for target in self.objects())
        return shares or self.uses("barrier", "local_id", "group_id") or self.has_sub_groups()

    def has_sub_groups(self) -> bool:
        """Whether it can tell which work-items run in step."""
        return self.uses(*SUB_GROUP_IDS, *SUB_GROUP_OPS)

    def objects(self) -> list[MemoryObject]:
        """Those that it accesses."""
        functions = (*self.bodies(), *self.functions.values())
        accesses = (
            instr for function in functions for instr in function.instructions() if instr.op in ACCESSES
        )
        return list(dict.fromkeys(map(target_of, accesses)))

    def written(self) -> set[MemoryObject]:
        """By any function, in a view too."""
        return self.of_whole(_written)

    def is_named(self, target: MemoryObject) -> bool:
        """Whether a pointer to it, in memory, is found through the launch's table."""
        if self.pointers is None or target.parameter is None:
            return False
        return self.signature.parameters[target.parameter].kind in (Kind.GLOBAL, Kind.CONSTANT)

    def may_overlap(self, a: MemoryObject, b: MemoryObject) -> bool:
        """Assumes that no access leaves its object, so that only two buffers can share a byte."""
        return a is b or (not self.disjoint and {a.space, b.space} <= SHARED_BY_THREADS)

    def may_change(self, target: MemoryObject, written: Set[MemoryObject]) -> bool:
        """Whether stores to the `written` objects can reach it."""
        is_exposed = not self.disjoint and target.space in SHARED_BY_THREADS
        return target in written or (is_exposed and any(self.may_overlap(target, each) for each in written))

    def known_sizes(self, offset: int) -> abi.Size3 | None:
        """One of the header's sizes, if it is known in all dimensions."""
        x, y, z = (self.words.get(offset + 8 * dimension) for dimension in range(3))
        return (x, y, z) if x and y and z else None

    def site(self, site: Site) -> int:
        return self._sites.setdefault(site, len(self._sites))

    def access_site(self, access: Value) -> int:
        target = target_of(access)
        if target is not NULL and target.number not in self._blamed:
            parameter = None if target.parameter is None else self.signature.parameters[target.parameter]
            is_image = parameter is not None and parameter.image_kind is not None
            members = tuple((_info(each), each.size or 0) if each else None for each in target.members)
            info = evolve(_info(target), is_image=is_image, members=members)
            self._blamed[target.number] = info
        action = Action.READ if access.op == "load" else Action.WRITE
        return self.site(Site(action, access.attr.place, access_bytes(access)))

    def sites(self) -> Sites:
        return Sites(self.signature.name, tuple(self._sites), self._blamed, self.xz_swapped)


def _written(kernel: Kernel) -> set[MemoryObject]:
    return {target_of(instr) for instr in kernel.instructions() if instr.op in ("store", "atomic")}


def _info(target: MemoryObject) -> ObjectInfo:
    return ObjectInfo(target.description, target.element_size, target.constant)


def access_bytes(access: Value) -> int:
    count: int = access.attr.count
    return count * size_of(accessed_type(access))


def object_size(build: Builder, target: MemoryObject) -> Value:
    return build.launch(target.position + 8) if target.size is None else const("i64", target.size)


def accessible_bytes(build: Builder, access: Value) -> Value:
    """The size of the access's object, or 0 if it would write to read-only memory."""
    target = target_of(access)
    if access.op != "load" and target.constant:
        return const("i64", 0)
    if access.op != "load" and target.space is Space.BUFFER and target.parameter is not None:
        return build.launch(target.position + 16)
    return object_size(build, target)


def offset_limit(build: Builder, size: Value, span: int) -> Value:
    """`span` bytes fit in `size` at the offsets that are, as unsigned numbers, below the result."""
    return build.binary("llvm.smax", build.binary("sub", size, span - 1), 0)
