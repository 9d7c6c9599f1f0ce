"""Emits the probes of one function, each under the condition on which the launch needs it."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Generic, TypeVar

from attrs import evolve

from clq.compiler import abi
from clq.compiler.cpu.lowering.storage import GROUP_SCRATCH_BYTES
from clq.compiler.faults import ObjectInfo, Place
from clq.compiler.findings import MAX_ACCESSES, MAX_ORIGINS, AccessSite, CheckSite, Legend, Origin, Touch
from clq.compiler.ir import probes
from clq.compiler.ir.arithmetic import reinterpret
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.geometry import linear, local_size
from clq.compiler.ir.kernel import Kernel, access_bytes, accessible_bytes, offset_limit
from clq.compiler.ir.memory import Fenced, MemoryObject, Order, Scope, Space, accessed_type, target_of
from clq.compiler.ir.probes import Home, Probe, Task
from clq.compiler.ir.values import FALSE, TRUE, Instr, Value, bits, const
from clq.compiler.reader.primitives import group_count
from clq.compiler.sanitizer import layout
from clq.compiler.sanitizer.survey import Survey
from clq.errors import BuildError

T = TypeVar("T")

_NARROW = (Scope.WORK_ITEM, Scope.SUB_GROUP, Scope.WORK_GROUP)
_ORDERS = {
    Order.ACQUIRE: probes.ACQUIRES,
    Order.RELEASE: probes.RELEASES,
    **dict.fromkeys((Order.ACQ_REL, Order.SEQ_CST), probes.ACQUIRES | probes.RELEASES),
}
_KINDS = list(Touch)


class _Numbering(dict[T, int], Generic[T]):
    def __init__(self, known: Sequence[T] = ()) -> None:
        super().__init__((each, number) for number, each in enumerate(known, 1))

    def __missing__(self, key: T) -> int:
        return self.setdefault(key, len(self) + 1)


class Numbers:
    """Of a whole kernel's sites, origins and __local variables."""

    def __init__(self, first: Legend) -> None:
        self.accesses, self.checks = _Numbering(first.accesses), _Numbering(first.checks)
        self._origins, self.locals = _Numbering(first.origins), _Numbering[MemoryObject]()

    def origin(self, origin: Origin) -> int:
        return min(self._origins[origin], MAX_ORIGINS + 1)

    def of_read(self, target: MemoryObject, place: Place) -> int:
        """The origin of what nothing has written there. Once numbers are scarce, it names only the object."""
        origin = Origin(target.description, place, is_read=True)
        has_room = origin in self._origins or len(self._origins) < MAX_ORIGINS * 3 // 4
        return self.origin(origin if has_room else Origin(target.description))

    def legend(self) -> Legend:
        return Legend(tuple(self.accesses), tuple(self.checks), tuple(self._origins)[:MAX_ORIGINS])


class Conditions:
    """The ids of a work-item, and the checks that its launch needs. `build` is at the function's start."""

    def __init__(
        self, kernel: Kernel, build: Builder, survey: Survey, unique: dict[MemoryObject, Value]
    ) -> None:
        self._kernel, self._build, self._survey, self._unique = kernel, build, survey, unique
        self._words = layout.words(kernel.signature, kernel.pointers)
        self.local_is_suspect = build.compare("eq", build.launch(self._words.local_is_clean), 0)
        local, group, index = (
            [build.emit(op, "i64", (), axis) for axis in range(3)]
            for op in ("local_id", "group_id", "global_index")
        )
        sizes, wholes = (
            [build.launch(at + 8 * axis) for axis in range(3)] for at in (abi.LOCAL_SIZE, abi.GLOBAL_SIZE)
        )
        own_sizes = [local_size(build, axis, is_uniform=kernel.signature.uniform_groups) for axis in range(3)]
        self.local_id, self.global_index = linear(build, local, own_sizes), linear(build, index, wholes)
        last = build.binary("sub", reduce(partial(build.binary, "mul"), sizes), 1)
        width = build.binary("sub", const("i64", 64), build.emit("llvm.ctlz", "i64", (last,), ", i1 false"))
        number = linear(build, group, [group_count(build, axis) for axis in range(3)])
        self.item = build.binary(
            "add", build.binary("shl", number, build.binary("and", width, 63)), self.local_id
        )

    def _flags(self, target: MemoryObject) -> Value:
        if self._survey.home(target) is not Home.BUFFER or target.parameter is None:
            return const("i64", 0)
        return self._build.launch(self._words.flags + 8 * target.parameter)

    def _has(self, target: MemoryObject, flag: int) -> Value:
        return self._build.compare("ne", self._build.binary("and", self._flags(target), flag), 0)

    def skew(self, target: MemoryObject) -> Value:
        return self._build.binary("lshr", self._flags(target), layout.SKEW_SHIFT)

    def has_unset(self, target: MemoryObject) -> Value:
        return (
            self.local_is_suspect
            if self._survey.home(target) is Home.LOCAL
            else self._has(target, layout.HAS_UNSET)
        )

    def may_race(self, target: MemoryObject) -> Value:
        home, build = self._survey.home(target), self._build
        if home is Home.LOCAL:
            return FALSE if target.trusted else self.local_is_suspect
        if home is Home.FOLLOWED:
            return TRUE
        is_shared = build.negate(self._unique.get(target, FALSE)) if self._survey.may_race(target) else FALSE
        return build.binary("or", is_shared, self._has(target, layout.IS_ALIASED))

    def may_any_race(self, spaces: int) -> Value:
        survey = self._survey
        targets = (each for each in survey.accesses if spaces & (1 if survey.home(each) is Home.LOCAL else 2))
        return reduce(partial(self._build.binary, "or"), [FALSE, *map(self.may_race, targets)])


class Prober:
    def __init__(self, kernel: Kernel, survey: Survey, numbers: Numbers, conditions: Conditions) -> None:
        self._kernel, self._survey, self._numbers, self._conditions = kernel, survey, numbers, conditions

    def report(self, build: Builder, failed: Value, site: CheckSite, detail: Value) -> None:
        def emit() -> None:
            operands = self._conditions.global_index, build.resize(detail, "i64")
            build.emit("probe", "void", operands, Probe(Task.REPORT, extent=self._numbers.checks[site]))

        _only_if(build, failed, emit, likely=False)

    def access(
        self, build: Builder, access: Instr, flags: int, tags: Sequence[Value], *, has_tags: bool
    ) -> list[Value]:
        """Takes, and gives, tags by byte for each element. Without `has_tags`, its object has none."""
        survey, conditions, target = self._survey, self._conditions, target_of(access)
        may_race, size, total = conditions.may_race(target), survey.piece_bytes(access), access_bytes(access)
        is_needed = build.binary("or", may_race, conditions.has_unset(target) if has_tags else FALSE)
        type, element_type = f"i{8 * size}", f"i{bits(accessed_type(access))}"
        zeros: list[Value] = [const(element_type, 0)] * access.attr.count
        if is_needed is FALSE:
            return zeros
        probe, is_local = self._of_access(access, flags), survey.home(target) is Home.LOCAL

        def in_pieces(elements: Sequence[Value]) -> list[Value]:
            return reinterpret(build, elements or zeros, [type] * (total // size))

        def emit() -> list[Value]:
            item = conditions.item if is_local else build.select(may_race, conditions.item, const("i64", -1))
            values = in_pieces(access.args[2:] if probe.written else ())
            given, found = in_pieces(tags), in_pieces(())
            for at in survey.pieces(access):
                operands = (
                    item,
                    build.binary("add", access.args[1], at),
                    values[at // size],
                    given[at // size],
                )
                found[at // size] = build.emit("probe", type, operands, probe)
            return (
                reinterpret(build, found, [element_type] * len(zeros)) if flags & probes.GETS_TAGS else zeros
            )

        is_needed = build.binary("and", is_needed, is_inside(build, access))
        likely = None if is_local or survey.may_race(target) else False
        return list(build.either(is_needed, emit, lambda: zeros, likely))

    def _of_object(self, task: Task, target: MemoryObject) -> Probe:
        home, number, extent = self._survey.home(target), target.parameter, 0
        assert home is not None
        if home is Home.VARIABLE:
            extent = target.position
        elif home is Home.LOCAL and number is None:
            number = len(self._kernel.signature.parameters) + self._numbers.locals[target] - 1
            extent = GROUP_SCRATCH_BYTES if target.space is Space.GROUP_SCRATCH else target.size or 0
        return Probe(task, home, object=number or 0, extent=extent)

    def _of_access(self, access: Instr, flags: int) -> Probe:
        target, touch = target_of(access), self._survey.touch(access)
        probe = self._of_object(Task.ACCESS, target)
        starts = {Home.BUFFER: (target.position, 0), Home.VARIABLE: (abi.VARIABLES, target.position)}
        start = (-1, 0) if probe.home is Home.FOLLOWED else starts.get(probe.home)
        parameter = None if target.parameter is None else self._kernel.signature.parameters[target.parameter]
        name = "a buffer that a stored pointer reaches" if probe.home is Home.FOLLOWED else target.description
        info = ObjectInfo(name, target.element_size, is_image=bool(parameter and parameter.image_kind))
        is_scratch = target.space is Space.GROUP_SCRATCH
        site = 0 if is_scratch else self._numbers.accesses[AccessSite(touch, access.attr.place, info, start)]
        if site > MAX_ACCESSES:
            problem = f"-clq-sanitize takes kernels that access shared memory in up to {MAX_ACCESSES} places"
            raise BuildError(f"error: {self._kernel.signature.name}: {problem}")
        has_origin = flags & probes.GETS_TAGS and not is_scratch
        return evolve(
            probe,
            kind=_KINDS.index(touch),
            flags=flags | probes.IS_EXCESS * access.attr.is_excess,
            size=self._survey.piece_bytes(access),
            granule=self._survey.granule(target),
            origin=self._numbers.of_read(target, access.attr.place) if has_origin else 0,
            site=site,
            written=target.number if touch is Touch.WRITE else 0,
        )

    def signal(self, build: Builder, access: Instr, task: Task) -> None:
        """A release before an atomic access or a flag's, or an acquisition after it."""
        flags = _ordering(access.attr.order, access.attr.scope)
        # OpenCL 1.2 has no fence on the reader's side, as a rule. It has no atomic load either.
        flags |= probes.TAKES_FENCES if access.op == "atomic" or not access.attr.ordered else 0
        probe = evolve(self._of_object(task, target_of(access)), flags=flags)
        self._synchronize(build, is_inside(build, access), Fenced.ALL, probe, access.args[1])

    def fence(self, build: Builder, instr: Instr) -> None:
        fence = instr.attr
        if self._survey.synchronizes:
            flags = self._spaces(fence.flags) | _ordering(fence.order, fence.scope)
            self._synchronize(build, TRUE, Fenced.ALL, Probe(Task.FENCE, flags=flags))

    def barrier(self, build: Builder, instr: Instr) -> None:
        """After it, by the first of its work-items, which every plan runs before the others."""
        local_id, is_whole = self._conditions.local_id, instr.op == "barrier"
        flags = self._spaces(instr.attr.flags if is_whole else instr.attr)
        lane = (
            local_id if is_whole else build.binary("and", local_id, self._kernel.signature.sub_group_size - 1)
        )
        probe = Probe(Task.BARRIER if is_whole else Task.SUB_GROUP_BARRIER, flags=flags)
        self._synchronize(
            build, build.compare("eq", lane, 0), Fenced.ALL if self._survey.synchronizes else flags, probe
        )

    def _spaces(self, flags: int) -> int:
        """To the race check, images are global memory."""
        has_images = any(each.image_kind for each in self._kernel.signature.parameters)
        images = Fenced.GLOBAL if has_images and flags & Fenced.IMAGE else 0
        return int(flags & (Fenced.LOCAL | Fenced.GLOBAL) | images)

    def _synchronize(
        self, build: Builder, condition: Value, spaces: int, probe: Probe, *operands: Value
    ) -> None:
        is_needed = build.binary("and", condition, self._conditions.may_any_race(spaces))
        _only_if(
            build, is_needed, lambda: build.emit("probe", "void", (self._conditions.item, *operands), probe)
        )


def is_inside(build: Builder, access: Instr) -> Value:
    if not access.attr.checked:
        return TRUE
    limit = offset_limit(build, accessible_bytes(build, access), access_bytes(access))
    return build.compare("ult", access.args[1], limit)


def _ordering(order: Order | None, scope: Scope) -> int:
    return (_ORDERS.get(order, 0) if order else 0) | probes.IS_NARROW * (scope in _NARROW)


def _only_if(
    build: Builder, condition: Value, emit: Callable[[], object], likely: bool | None = None
) -> None:
    def arm() -> list[Value]:
        emit()
        return []

    build.either(condition, arm, likely=likely)
