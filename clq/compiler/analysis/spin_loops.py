"""Finds the loops in which a work-item may wait for another.

OpenCL promises no progress to one that waits, but real kernels take locks and meet at barriers of their own.
A loop *may spin* if it can ask memory the same question again and again, and only another work-item's write
ends that. These are heuristics: a loop that they miss may hang, as on a GPU, and gives no wrong result.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from clq.compiler.analysis.dependence import Dependence
from clq.compiler.analysis.fields import field_offset
from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import (
    ACCESSES,
    SHARED_BY_GROUP,
    SHARED_BY_THREADS,
    Awaited,
    MemoryObject,
    Wait,
    target_of,
)
from clq.compiler.ir.values import Const, Instr, Phi, Value, operands_of

_SHARED = SHARED_BY_THREADS | SHARED_BY_GROUP
_CHOICES = ("phi", "select")
_EXTREMES = ("min", "max", "umin", "umax", "fmin", "fmax")
_NEUTRAL_OPERANDS = {"add": 0, "sub": 0, "or": 0, "xor": 0, "umax": 0, "max": 0, "and": -1, "umin": -1}
_COMPARISONS = ("icmp", "fcmp")
_CASTS = ("sext", "zext", "trunc")
_WRAPS = ("urem", "srem", "and", "xor")
_SCRAMBLES = ("mul", "lshr", "call", "result", *ACCESSES)  # what a hash is made with
_MAX_WAYS = 64
_MAX_STATE = 256  # phis and cells of a loop that only waits


def is_cas(instr: Value) -> bool:
    return instr.op == "atomic" and instr.attr.operation == "cmpxchg"


def is_fixed(value: Value) -> bool:
    """A literal or an argument, as what a free lock holds is, and data is not."""
    return isinstance(value, Const) or value.op == "launch"


class Spins:
    """Of one function, whose loops are in normal form."""

    def __init__(self, kernel: Kernel, loops: Loops, ranges: Callable[[], Ranges]) -> None:
        self.kernel, self.loops, self.ranges = kernel, loops, ranges
        self._polls: dict[Loop, _Polling | None] = {}

    def may_spin(self, loop: Loop) -> bool:
        """If so, a work-item in the same vector would never act. A barrier in the loop gives it its turn."""
        return self._polling(loop) is not None and not any(each.op == "barrier" for each in _instrs(loop))

    def wait(self, loop: Loop) -> Wait | None:
        """For a loop that does nothing but wait for what the kernel itself writes."""
        polling = self._polling(loop)
        if polling is None or not polling.is_idle():
            return None
        signals = [each for each in polling.signals if each.op in ACCESSES and self._writers(each)]
        if not signals:
            return None
        signal = max(signals, key=lambda each: target_of(each).space in SHARED_BY_THREADS)
        awaited = Awaited.GROUPS if any(self._awaits_groups(each, loop) for each in signals) else Awaited.FLAG
        if any(map(self._is_lock, _with_parents(loop))):
            awaited = Awaited.LOCK
        return Wait(signal.attr.place, awaited, target_of(signal).space in SHARED_BY_THREADS)

    def look(self, loop: Loop) -> Wait | None:
        """For any other loop that may depend on what happens elsewhere, and for as long as that takes."""
        signals = list(_signals(_instrs(loop)))
        if not signals or (self.ranges().trips(loop) and not self.may_spin(loop)):
            return None
        is_decided = Dependence(loop, self.loops.dominators).decide_exit(signals)
        return Wait(signals[0].attr.place, Awaited.WORK) if is_decided else None

    def searches(self, loop: Loop, access: Instr) -> bool:
        """Whether each trip takes it to another place, as in the probing of a table."""
        return _Polling(self, loop, [access]).moves_on(access)

    @cached_property
    def writes(self) -> list[Instr]:
        """Of the whole kernel, to memory that work-items share."""
        instrs = (self.kernel.whole or self.kernel).instructions()
        return [each for each in instrs if is_write(each) and target_of(each).space in _SHARED]

    @cached_property
    def _signalling(self) -> set[str]:
        return self.kernel.of_whole(_signalling_subroutines)

    def is_released(self, signal: Value) -> bool:
        """Whether it takes something that another place gives back, as with a lock."""
        return (
            signal.op == "atomic"
            and is_write(signal)
            and any(
                each.attr.place != signal.attr.place
                and (is_fixed(each.args[-1]) or each.attr.operation in ("and", "sub", "xor"))
                for each in self._writers(signal)
            )
        )

    def _polling(self, loop: Loop) -> "_Polling | None":
        if loop not in self._polls:
            instrs = _instrs(loop)
            signals = [
                *_signals(instrs),
                *filter(self.is_released, _tickets_tested_for_zero(instrs)),
                *(i for i in instrs if i.op == "invoke" and i.attr in self._signalling),
            ]
            polling = _Polling(self, loop, signals) if signals else None
            self._polls[loop] = polling if polling and polling.waits() else None
        return self._polls[loop]

    def _is_lock(self, loop: Loop) -> bool:
        polling = self._polling(loop)
        return polling is not None and any(map(self.is_released, polling.signals))

    def _writers(self, signal: Value) -> list[Instr]:
        """The writes to its object that may be to its place."""
        target, offset = target_of(signal), signal.args[1]
        field = field_offset(offset, target.element_size)
        return [
            each
            for each in self.writes
            if target_of(each) is target
            and (
                each.args[1] is offset or not (isinstance(offset, Const) and isinstance(each.args[1], Const))
            )
            and (field is None or field_offset(each.args[1], target.element_size) in (None, field))
        ]

    def _awaits_groups(self, signal: Value, loop: Loop) -> bool:
        """Whether it is surely not the host for which it waits, though the kernel may write there too."""
        offset, writers = signal.args[1], self._writers(signal)
        if not isinstance(offset, Const):
            if any(each.args[1] is not offset and not isinstance(each.args[1], Const) for each in writers):
                return True
        elif not any(each.args[1] is offset for each in writers):
            return False
        rank = self.loops.dominators.rank
        later = {each for block in rank if rank[block] >= rank[loop.header] for each in block.instrs}
        return any(
            each.op == "atomic" or not isinstance(each.args[1], Const) for each in set(self.writes) - later
        )


class _Polling:
    """One loop that looks at what other work-items write."""

    def __init__(self, spins: Spins, loop: Loop, signals: list[Instr]) -> None:
        self._spins, self._loop, self.signals = spins, loop, signals
        self._dependence = Dependence(loop, spins.loops.dominators)
        self._carried = set(loop.header.phis)
        self._inside = {value: index for index, value in enumerate(self._dependence.values)}

    def waits(self) -> bool:
        spins, loop = self._spins, self._loop
        always = [each for each in loop.blocks if spins.loops.dominators.dominates(each, loop.latches[0])]
        if any(is_cas(each) and _expects_last_read(each) for block in always for each in block.instrs):
            return False  # lock-free: it retries until it succeeds, and waits for no one
        if not self._dependence.decide_exit(self.signals):
            return False
        if self._dependence.decide_exit([each for each in self.signals if spins.is_released(each)]):
            return True  # a lock, even if each try is for another, or if it gives up in the end
        exits = (source.operands[0] for source, _ in loop.exits() if source in always)
        if (spins.ranges().trips(loop) or any(map(self._is_count, exits))) and not self._is_timeout():
            return False
        self.signals = [each for each in self.signals if self._may_change(each) and not self._is_data(each)]
        return self._dependence.decide_exit(self.signals, self._asks_anew)

    def moves_on(self, access: Instr) -> bool:
        return access.args[1] in self._moving

    def is_idle(self) -> bool:
        """Whether the work-item cannot bring about its end by going round, as a search does."""
        dependence = self._dependence
        if any(each.op == "invoke" for each in dependence.values):
            return False
        writes = [each for each in dependence.values if is_write(each) and each not in self.signals]
        carried: list[Hashable] = [*self._loop.header.phis, *dict.fromkeys(map(dependence.cell, writes))]
        if len(carried) > _MAX_STATE:
            return False
        state = [each for each in carried if each in dependence.from_data(each) and not self._is_flag(each)]
        return not dependence.decide_exit(state)

    def _is_flag(self, node: Hashable) -> bool:
        """A phi that only keeps its value or takes a constant, or what has been read."""
        return isinstance(node, Phi) and all(
            each not in self._inside or each is node or each in self.signals for each in self._choices(node)
        )

    def _may_change(self, signal: Instr) -> bool:
        """By the kernel's own doing. The host and other launches act whatever this one's vectors do."""
        if signal.op == "invoke":
            return True
        return any(self._spins.kernel.may_overlap(target_of(signal), each) for each in self._written)

    @cached_property
    def _written(self) -> set[MemoryObject]:
        return set(map(target_of, self._spins.writes))

    def _is_data(self, signal: Instr) -> bool:
        """Whether it reads an array that the loop rewrites from itself, as a sort or a relaxation does."""
        if signal.op != "load" or isinstance(signal.args[1], Const):
            return False
        return any(
            target_of(write) is target_of(signal) and (write.args[1] is signal.args[1] or signal in sources)
            for write, sources in self._rewrites
        )

    @cached_property
    def _rewrites(self) -> list[tuple[Value, set[Value]]]:
        writes = (
            each
            for each in self._dependence.values
            if (each.op == "store" or _is_relaxation(each))
            and target_of(each).space in _SHARED
            and not self._passes_on(each)
        )
        sliced = (
            (each, self._slice(each.args[2:])) for each in writes if not isinstance(each.args[1], Const)
        )
        return [
            (write, sources)
            for write, sources in sliced
            if any(each.op == "load" and target_of(each) is target_of(write) for each in sources)
        ]

    def _passes_on(self, write: Value) -> bool:
        """Whether it copies the same place to the same place in every trip, which sorts nothing."""
        source = write.args[2]
        if source.op != "load" or write not in self._loop.header.instrs:
            return False
        return not any(each.op in ("phi", *ACCESSES) for each in self._slice([write.args[1], source.args[1]]))

    def _asks_anew(self, node: Hashable) -> bool:
        """A comparison of something that differs with each trip, such as the next slot of a hash table."""
        if not isinstance(node, Value) or node.op not in _COMPARISONS:
            return False
        signals = self._slice([node]).intersection(self.signals)
        if any(map(self._goes_round, signals)):
            return False
        if node in self._moving:
            return True
        places = self._slice(each.args[1] for each in signals if each.op != "invoke")
        return self._one_advances([phi for phi in self._loop.header.phis if phi in places])

    def _goes_round(self, signal: Value) -> bool:
        """Whether it reads a few places in turn. A probe wraps too, but inserts or starts at a hash."""
        if signal.op == "invoke" or target_of(signal) in self._written_in_loop:
            return False
        loop, address = self._loop, self._slice([signal.args[1]])
        counters = address & self._carried
        phis = [phi for phi in loop.header.phis if phi in counters]
        steps = self._slice(phi.incoming[loop.latches[0]] for phi in phis)
        if steps & self._carried != counters or any(each.op in _SCRAMBLES for each in steps):
            return False
        return not any(_is_hash(phi.incoming[loop.preheader]) for phi in phis) and any(
            (each.op in _WRAPS and not counters.isdisjoint(self._slice([each])))
            or (each.op == "sub" and each in steps and each.args[1] in counters)
            for each in address | steps
        )

    @cached_property
    def _written_in_loop(self) -> set[MemoryObject]:
        return set(map(target_of, filter(is_write, self._dependence.values)))

    def _is_timeout(self) -> bool:
        """Whether the loop only asks again, and its count serves for nothing but to give up."""
        values, counts = self._dependence.values, set[Value]()
        if any(each.op in (*ACCESSES, "invoke") and each not in self.signals for each in values):
            return False
        for value in values:
            if isinstance(value, Phi) and value in self._carried:
                if step_of(value, self._loop):
                    counts.add(value)
                elif not self._is_flag(value):
                    return False
            elif value.type != "i1" and not counts.isdisjoint(operands_of(value)):
                if value.op not in ("add", "phi", *_CASTS):
                    return False
                counts.add(value)
        return all(
            each.op != "invoke" and not is_write(each) and self._carried.isdisjoint(self._slice(each.args))
            for each in self.signals
        )

    def _is_count(self, condition: Value) -> bool:
        return condition in self._moving and self._slice([condition]).isdisjoint(self.signals)

    @cached_property
    def _moving(self) -> set[Value]:
        """What may be taken to differ from each trip to the next."""
        loop, inner = self._loop, self._spins.loops.by_header
        moving: set[Value] = {phi for phi in loop.header.phis[:_MAX_STATE] if self._one_advances([phi])}
        for block in loop.blocks:
            if block is not loop.header and block in inner:
                moving.update(phi for phi in block.phis if phi.incoming[inner[block].preheader] in moving)
            for value in block.instrs if block in inner else block.values():
                if self._moves(value, moving):
                    moving.add(value)
        return moving

    def _moves(self, value: Value, moving: set[Value]) -> bool:
        if value.op in _CHOICES:
            return moving.issuperset(_arms(value).values())
        if value.op in ACCESSES:
            return value.args[1] in moving or (_is_ticket(value) and value not in self.signals)
        if value.type == "i1" and value.op not in _COMPARISONS:
            return value.op != "invoke" and all(
                each in moving or isinstance(each, Const) for each in value.args
            )
        return not moving.isdisjoint(value.args)

    def _one_advances(self, phis: list[Phi]) -> bool:
        """Whether each way through a trip takes one of them further, as in a merge or a bisection."""
        ways = [{phi: phi.incoming[self._loop.latches[0]] for phi in phis}]
        for way in islice(ways, _MAX_WAYS):
            if any(not self._is_choice(value) and self._is_step(phi, value) for phi, value in way.items()):
                continue
            choice = max(filter(self._is_choice, way.values()), key=self._inside.__getitem__, default=None)
            if choice is None:
                return False
            ways += [
                {
                    phi: (_arms(value) if self._is_choice(value) else {}).get(arm, value)
                    for phi, value in way.items()
                }
                for arm in _arms(choice)
            ]
        return len(ways) <= _MAX_WAYS

    def _is_step(self, phi: Phi, following: Value) -> bool:
        """Whether it is a new value that is computed from the last, whatever has been read."""
        sources = self._slice([following])
        if phi not in sources or self._may_go_back(phi, following):
            return False
        signals = sources.intersection(self.signals)
        if any(each.op == "invoke" or phi not in self._slice(each.args[1:2]) for each in signals):
            return False
        if following.op in ("add", "sub") and phi in following.args:
            step = following.args[following.args[0] is phi]
            may_be_zero = step.op in _CHOICES or any(each.type == "i1" for each in step.args)
            return not may_be_zero and self._slice([step]).isdisjoint(signals)
        return True

    def _may_go_back(self, phi: Phi, following: Value) -> bool:
        """Whether a trip may undo its step or start afresh, as with `if (!x[j]) j--` before a `j++`."""
        sums = [(following, 0)]
        for value, added in islice(sums, _MAX_WAYS):
            if (value is phi and not added) or value not in self._inside:
                return True
            if self._is_choice(value):
                sums += [(arm, added) for arm in _arms(value).values()]
            elif value.op in ("add", "sub"):
                (rest, step), sign = value.args, 1 if value.op == "add" else -1
                if isinstance(step, Const):
                    sums.append((rest, added + sign * step.signed))
                elif step.op in _CASTS and step.args[0].type == "i1":
                    sums += [(rest, added), (rest, added + (sign if step.op == "zext" else -sign))]
        return False

    def _is_choice(self, value: Value) -> bool:
        return value.op in _CHOICES and value in self._inside and value not in self._carried

    def _choices(self, phi: Phi) -> list[Value]:
        """What a phi of the header may be in the next trip."""
        pending, found = [phi.incoming[self._loop.latches[0]]], []
        seen = set(pending)
        for value in pending:
            if self._is_choice(value):
                new = [each for each in dict.fromkeys(_arms(value).values()) if each not in seen]
                seen.update(new)
                pending += new
            else:
                found.append(value)
        return found

    def _slice(self, roots: Iterable[Value]) -> set[Value]:
        """The loop's values that these are computed from in one trip."""
        found: set[Value] = set()
        pending = list(roots)
        while pending:
            if (value := pending.pop()) in self._inside and value not in found:
                found.add(value)
                pending += () if value in self._carried else operands_of(value)
        return found


def _signalling_subroutines(kernel: Kernel) -> set[str]:
    """Those that may see what another work-item has done."""
    found: set[str] = set()
    for name, function in reversed(kernel.subroutines.items()):
        instrs = list(function.instructions())
        if any(_signals(instrs)) or any(each.op == "invoke" and each.attr in found for each in instrs):
            found.add(name)
    return found


def _instrs(loop: Loop) -> list[Instr]:
    return [instr for block in loop.blocks for instr in block.instrs]


def _with_parents(loop: Loop | None) -> Iterator[Loop]:
    while loop:
        yield loop
        loop = loop.parent


def _arms(value: Value) -> dict[Hashable, Value]:
    """Of a phi or a select. Those that choose alike have the same keys."""
    if isinstance(value, Phi):
        return {pred: arm for pred, arm in value.incoming.items()}
    return {(value.args[0], side): value.args[side] for side in (1, 2)} if value.op == "select" else {}


def _is_hash(value: Value) -> bool:
    sources = [value]
    for each in islice(sources, _MAX_WAYS):
        if each.op in _SCRAMBLES:
            return True
        sources += operands_of(each)
    return False


def _location(access: Value) -> tuple[Value, Value]:
    return access.args[0], access.args[1]


def is_write(instr: Value) -> bool:
    """Not so an atomic that is only there to read."""
    if instr.op != "atomic":
        return instr.op == "store"
    if is_cas(instr):
        return instr.args[2] is not instr.args[3]
    operand = instr.args[2]
    return not (isinstance(operand, Const) and operand.signed == _NEUTRAL_OPERANDS.get(instr.attr.operation))


def _is_ticket(instr: Value) -> bool:
    return instr.op == "atomic" and instr.attr.operation in ("add", "sub", "fadd", "fsub") and is_write(instr)


def _is_relaxation(instr: Value) -> bool:
    return instr.op == "atomic" and instr.attr.operation in _EXTREMES and not isinstance(instr.args[2], Const)


def _signals(instrs: list[Instr]) -> Iterator[Instr]:
    """The accesses that may see what another work-item has done."""
    atomics = Counter(_location(instr) for instr in instrs if instr.op == "atomic")
    is_fenced = any(instr.op == "fence" for instr in instrs)  # which makes even a plain load read again
    for instr in instrs:
        is_fresh = instr.op == "load" and (is_fenced or not instr.attr.is_plain)
        if (is_fresh and target_of(instr).space in _SHARED) or (
            instr.op == "atomic"
            and not _is_relaxation(instr)
            and (not _is_ticket(instr) or atomics[_location(instr)] > 1)
        ):
            yield instr


def _tickets_tested_for_zero(instrs: list[Instr]) -> Iterator[Instr]:
    """As in `while (atomic_inc(lock))`, where only the first gets in."""
    tests = (each.args for each in instrs if each.op == "icmp" and each.attr in ("eq", "ne"))
    tested = {value for value, other in tests if isinstance(other, Const) and not other.value}
    return (each for each in instrs if each in tested and _is_ticket(each))


def _expects_last_read(cas: Instr) -> bool:
    seen: set[Value] = set()
    pending = [cas.args[2]]
    while pending:
        value = pending.pop()
        if value.op in ("load", "atomic") and _location(value) == _location(cas):
            return True
        if value.op in ("phi", "select", "bitcast") and value not in seen:
            seen.add(value)
            pending += operands_of(value)
    return False
