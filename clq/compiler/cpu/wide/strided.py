"""Accesses whose lanes are a constant distance apart. One comparison checks all of them."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import inf

from clq.compiler.cpu.analysis.locality import is_in_large_buffer
from clq.compiler.cpu.lowering.builder import CodeBuilder, split_constant
from clq.compiler.cpu.plan import Prefetch
from clq.compiler.cpu.target import has_fast_masks
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.gathers import outside
from clq.compiler.cpu.wide.lanes import Lane, Strided
from clq.compiler.cpu.wide.streaming import CACHE_LINE, Writer
from clq.compiler.cpu.wide.windows import Windows
from clq.compiler.cpu.wide.words import Words
from clq.compiler.ir.memory import SHARED_BY_GROUP, Raw
from clq.compiler.ir.values import TRUE, Const, Value, const, size_of

_SMALL_BYTES = 1024
_MAX_SPREAD = 1 << 40
# Steps are often a power of two, so that what is fetched further ahead would fill one set of the cache.
_LINES_IN_FLIGHT, _MAX_ITERATIONS_AHEAD = 16, 4
_PREFETCH = "call void @llvm.prefetch({}, i32 0, i32 3, i32 1)"


def stride_class(offset: Lane, span: int) -> Hashable | None:
    """Accesses with gaps between their lanes may fill each other's if this is the same for them."""
    if (
        not isinstance(offset, Strided)
        or offset.speculative
        or not 2 * span <= abs(offset.deltas[1]) < _MAX_SPREAD
    ):
        return None
    return split_constant(offset.base)[0], offset.deltas


def _invariant(build: CodeBuilder, source: Value) -> Value:
    """Emits arithmetic on the launch's words, which the widener may not have come to yet."""
    if isinstance(source, Const):
        return source
    return build.emit(source.op, source.type, [_invariant(build, arg) for arg in source.args], source.attr)


class StridedBatch:
    """Accesses of one stride class, object, type and mask, done together; or any single one.

    While the strides' guards hold, the lowest and the highest byte bound all the others, so one comparison
    checks the batch. That needs a spread far below 2**63. If a guard or the comparison fails, each member is
    done alone, in order. Where stores overlap, the later member wins.
    """

    def __init__(self, members: Sequence[PackAccess]) -> None:
        self._members, self._first = members, members[0]
        self._lanes, self._build = self._first.lanes, self._first.build
        self._offsets = [self._lanes.view(member.offset) for member in members]
        self._root, self._deltas = split_constant(self._offsets[0].base)[0], self._offsets[0].deltas
        self._starts = [split_constant(offset.base)[1] for offset in self._offsets]
        self._shifts = [
            start + shift
            for start, member in zip(self._starts, members, strict=True)
            for shift in member.shifts
        ]
        self._words = Words(self._lanes, self._first.type, self._shifts, self._deltas)

    def emit(self) -> None:
        first, offset = self._first, self._offsets[0]
        if max(map(abs, (*self._deltas, max(self._shifts) - min(self._shifts)))) >= _MAX_SPREAD:
            results = self._each(PackAccess.scattered)
        elif offset.speculative:
            results = self._build.either(offset.guard, lambda: self._checked(TRUE), first.scattered)
        else:
            guard: Value = TRUE
            for each in self._offsets:
                guard = self._build.binary("and", guard, each.guard)
            results = self._checked(guard)
        for member in self._members if first.loads else ():
            member.results, results = results[: member.count], results[member.count :]

    def _each(self, how: Callable[[PackAccess], Sequence[Value]]) -> Sequence[Value]:
        return [result for member in self._members for result in how(member)]

    def _checked(self, guard: Value) -> Sequence[Value]:
        build, first = self._build, self._first
        known = self._lanes.constants(first.mask)
        deltas = [delta for lane, delta in enumerate(self._deltas) if not known or known[lane] is TRUE]
        low, high = min(deltas) + min(self._shifts), max(deltas) + max(self._shifts)
        inside = first.inside(build.binary("add", self._root, low), high - low + size_of(first.type))
        # Once all lanes are known to be inside, a load needs no mask.
        tests = any(member.checked for member in self._members) or inside is TRUE
        tests |= (
            first.loads
            and not (known or first.target.trusted)
            and (not self._masks_fast() or self._windows(first.mask).cost > 2)
        )
        mask = TRUE if first.loads and tests and not known else first.mask
        condition = build.binary("and", guard, inside if tests else TRUE)
        is_small = isinstance(first.size, Const) and first.size.value <= _SMALL_BYTES
        # Lanes that are off often lie outside a small array, or if they are far apart and past the end of a
        # narrow group. The slow path would then be the usual one.
        is_spread = high - low > _SMALL_BYTES and bool(first.chunk.edges)
        is_near = is_small or first.target.space in SHARED_BY_GROUP
        how = PackAccess.checked_gather if not known and (is_near or is_spread) else PackAccess.via_slow_path
        otherwise = partial(self._each, how)
        if is_spread and not (known or is_near) and len(self._members) > 1:
            otherwise = partial(self._gather_if_inside, guard)
        move: Callable[[], Sequence[Value]] = partial(self._move, mask)
        if first.loads and not (known or tests) and self._shuns_masks():
            move = partial(build.either, inside, partial(self._move, TRUE), move, likely=True)
        elif not (first.loads or known) and self._blends():
            blend = partial(self._move, mask, owned=True)
            move = blend if tests else partial(build.either, inside, blend, move, likely=True)
        return build.either(condition, move, otherwise, likely=True)

    def _gather_if_inside(self, guard: Value) -> Sequence[Value]:
        """One test of the lanes that are on serves all members, and is far shorter than one for each."""
        build, lanes, first, low = self._build, self._lanes, self._first, min(self._shifts)
        starts = lanes.vector(lanes.strided(build.binary("add", self._root, low), self._deltas))
        astray = outside(lanes, starts, first.size, max(self._shifts) - low + size_of(first.type))
        return build.either(
            build.binary("and", guard, build.negate(lanes.any(lanes.binary("and", first.mask, astray)))),
            lambda: self._gather(build.advance(first.base, self._root)),
            partial(self._each, PackAccess.via_slow_path),
            likely=True,
        )

    def _masks_fast(self) -> bool:
        return has_fast_masks(
            self._first.chunk.target, size_of(self._words.type), stores=not self._first.loads
        )

    def _shuns_masks(self) -> bool:
        """A masked access that misses the cache can take twice as long as a plain one."""
        return not self._first.target.trusted and is_in_large_buffer(
            self._first.chunk.kernel, self._first.instr
        )

    def _blends(self) -> bool:
        """A group runs on one thread, so a store to its memory can write back the lanes that are off."""
        target = self._first.target
        return target.space in SHARED_BY_GROUP and not (target.trusted or self._masks_fast())

    def _windows(self, mask: Lane) -> Windows:
        return Windows(
            self._lanes,
            self._words.type,
            self._words.shifts,
            self._deltas,
            mask,
            stores=not self._first.loads,
        )

    def _move(self, mask: Lane, *, owned: bool = False) -> Sequence[Value]:
        lanes, first, words = self._lanes, self._first, self._words
        address = self._build.advance(first.base, self._root)
        by_gather = len(words.shifts) * lanes.width * first.chunk.plan.gather_cost
        windows = self._windows(mask)
        if prefetch := first.chunk.plan.prefetches.get(first.instr):
            self._prefetch(address, prefetch)
        if first.loads:
            raw = Raw(volatile=first.instr.attr.volatile)
            return (
                words.split(windows.load(address, raw))
                if windows.cost <= by_gather
                else self._gather(address)
            )

        def store(windows: Windows) -> Sequence[Value]:
            if windows.cost > by_gather:
                return self._gather(address)
            windows.store(
                address,
                words.join([each for member in self._members for each in member.operands]),
                Writer(first, words, self._deltas).write,
                owned=owned,
            )
            return []

        if (
            owned
            or lanes.constants(mask)
            or first.chunk.plan.is_huge
            or (first.chunk.plan.is_quick and self._masks_fast())
        ):
            return store(windows)
        full = self._windows(TRUE)
        is_cheaper = full.cost + 4 < min(windows.cost if self._masks_fast() else inf, by_gather)
        if not (is_cheaper or (self._shuns_masks() and full.cost <= by_gather)):
            return store(windows)
        return self._build.either(lanes.all(mask), lambda: store(full), lambda: store(windows))

    def _prefetch(self, address: Value, prefetch: Prefetch) -> None:
        """Asks for what a later iteration will touch. A prefetch never faults, whatever its address."""
        build, first = self._build, self._first
        if first.target in first.chunk.plan.streamed:
            return
        iterations = max(2, min(_LINES_IN_FLIGHT // first.chunk.plan.pack_count, _MAX_ITERATIONS_AHEAD))
        step = build.resize(_invariant(build, prefetch.step), "i64", signed=True)
        ahead = build.advance(address, build.binary("mul", step, prefetch.slope * iterations))
        lowest = min(self._deltas) + min(self._shifts)
        lines = {(delta + shift - lowest) // CACHE_LINE for delta in self._deltas for shift in self._shifts}
        for line in sorted(lines):
            build.emit("effect", "void", (build.advance(ahead, lowest + line * CACHE_LINE),), _PREFETCH)

    def _gather(self, address: Value) -> list[Value]:
        offsets = self._lanes.vector(self._lanes.strided(const("i64", 0), self._deltas))
        is_small = min(self._deltas) >= 0 and max(self._deltas) < 1 << 30
        return [
            result
            for start, member in zip(self._starts, self._members, strict=True)
            for result in member.gather(self._build.advance(address, start), offsets, is_small=is_small)
        ]
