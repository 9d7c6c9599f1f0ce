"""Finds code that counts on a warp: 32 work-items in step, which exchange values with no barrier.

OpenCL calls that a race, but GPUs run it, and many reductions and scans are written so. It gets the sub-group
barriers that it lacks. They change no result that OpenCL defines, so a needless one costs only speed.

In volatile or fenced __local memory, any store and other access count unless they provably never meet. In
other __local memory, and volatile __global memory, only those do that visibly meet, as `t[l]` and `t[l ^ 4]`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import islice

from clq.compiler import abi
from clq.compiler.analysis.affine import ZERO, Affine, AffineForms
from clq.compiler.analysis.dependence import Dependence
from clq.compiler.analysis.first_warp import FirstWarp
from clq.compiler.analysis.ranges import Ranges
from clq.compiler.analysis.slopes import Slopes, slopes
from clq.compiler.analysis.spin_loops import Spins, is_cas, is_fixed, is_write
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.fold import evaluate
from clq.compiler.ir.kernel import OWN_IDS, Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, COMBINE, Fenced, Space, target_of
from clq.compiler.ir.values import Block, Const, Instr, Phi, Value
from clq.compiler.passes.loop_simplify import loop_simplify

_LOCAL = (Space.LOCAL, Space.LOCAL_ARGUMENT)
_BARRIERS = ("barrier", "sub_group.barrier")
_LOCKING = ("cmpxchg", "xchg", "or")
_HALVES_OR_DOUBLES = ("lshr", "ashr", "udiv", "sdiv", "shl", "mul")
_MAX_STEPS, _MAX_PLAIN_STEPS = 256, 48  # blocks and accesses that a search from one access looks at
_MAX_CONDITIONS = 16


def synchronize_warps(kernel: Kernel) -> bool:
    """Puts a sub-group barrier before the accesses to memory through which a warp exchanges values."""
    stores = (instr for instr in kernel.function.instructions() if instr.op in ("store", "atomic"))
    if kernel.whole or not any(map(_is_shared, stores)):  # The reader inlines such code.
        return False
    loop_simplify(kernel.function)
    exchanges = _Exchanges(kernel)
    objects = {target_of(each) for each in exchanges.accesses if exchanges.starts_one(each)}
    if not objects:
        return False
    chosen = {each for each in exchanges.accesses if target_of(each) in objects or each.attr.volatile}
    for block in kernel.function.blocks:
        instrs, block.instrs = block.instrs, []
        since: set[str] | None = None  # the kinds of access since the last barrier
        for instr in instrs:
            if instr in chosen:
                if since is None or (since and {instr.op, *since} != {"load"}):
                    block.instrs.append(Instr("sub_group.barrier", "void", ()))
                    since = set()
                since.add(instr.op)
            since = set() if instr.op in _BARRIERS else since
            block.instrs.append(instr)
    return True


def _is_shared(instr: Instr) -> bool:
    if instr.op not in ACCESSES or (instr.attr.ordered and instr.op != "atomic"):
        return False
    space = target_of(instr).space
    return space in _LOCAL or (instr.attr.volatile and space in (Space.BUFFER, Space.VARIABLE))


class _Exchanges:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._forms, self._loops = kernel, AffineForms(), Loops(kernel.function)
        self._size = kernel.signature.sub_group_size
        self._events: dict[Block, list[Instr]] = {}
        self._places: dict[Value, tuple[Block, int]] = {}
        self._harmless: set[object] = set()
        self._footprints: dict[Instr, tuple[dict[Value, int], dict[int, set[int]]]] = {}
        self._homes = {value: block for block in kernel.function.blocks for value in block.values()}
        for block in kernel.function.blocks:
            events = self._events[block] = [each for each in block.instrs if _is_event(each)]
            self._places |= {event: (block, index) for index, event in enumerate(events)}
        instrs = list(kernel.function.instructions())
        fenced = any(each.op == "fence" and Fenced.LOCAL in each.attr.flags for each in instrs)
        self._axes = {each.attr for each in instrs if each.op in OWN_IDS}
        self.accesses = dict.fromkeys(filter(_is_shared, instrs))
        self._marked = {target_of(each) for each in self.accesses if each.attr.volatile or fenced}
        for loop in self._loops.all():
            for locked in self._critical_section(loop):
                self.accesses.pop(locked, None)

    def starts_one(self, first: Instr) -> bool:
        """Whether a later access, of another work-item in the warp, may depend on coming after this one."""
        target = target_of(first)
        is_marked = target in self._marked
        if first.op == "load" and not is_marked:
            return False
        for steps, (second, looped) in enumerate(self._after(first, lambda each: each.op in _BARRIERS)):
            if steps == (_MAX_STEPS if is_marked else _MAX_PLAIN_STEPS):
                return is_marked and target.space in _LOCAL
            if second is None or second not in self.accesses or target_of(second) is not target:
                continue
            if first.op == second.op and (first.op != "store" or first is second):
                continue
            pair = tuple(
                (each.op, each.args[1], access_bytes(each), self._homes[each]) for each in (first, second)
            )
            if (key := (target, pair, looped)) in self._harmless:
                continue
            self._harmless.add(key)  # Else the search of this object ends here.
            is_suspect = (is_marked and target.space in _LOCAL) or self._are_neighbours(first, second, looped)
            if is_suspect and not self._are_apart(first, second, looped):
                return True
        return False

    def _after(self, first: Instr, stops: Callable[[Instr], bool]) -> Iterator[tuple[Instr | None, bool]]:
        """The events that can follow, each with whether a loop has turned. None stands for a block."""
        rank, (block, index) = self._loops.dominators.rank, self._places[first]
        pending, seen = [(block, index + 1, False)], set()
        for block, start, looped in pending:
            yield None, looped
            for event in islice(self._events[block], start, None):
                yield event, looped
                if stops(event):
                    break
            else:
                following = [(succ, 0, looped or rank[succ] <= rank[block]) for succ in block.succs]
                pending += [each for each in following if each not in seen]
                seen.update(following)

    def _are_neighbours(self, first: Instr, second: Instr, looped: bool) -> bool:
        """Whether one reads where another work-item of the warp writes."""
        slope, (terms, bytes_apart) = self._slopes[first.args[1]], self._distance(first, second)
        if first.op == second.op:
            return False
        if (meets := self._meet_in_first_warp(first, second, looped)) is not None:
            return meets
        if looped and any(map(_is_butterfly, terms)):
            return True
        if not slope:
            return False
        if terms:
            (term, factor), *others = terms.items()
            return looped and not (others or bytes_apart) and abs(factor) == abs(slope) and _is_stride(term)
        most = min(self._size, self._kernel.words.get(abi.LOCAL_SIZE, self._size))
        return bytes_apart % slope == 0 and 0 < abs(bytes_apart // slope) < most

    def _meet_in_first_warp(self, first: Instr, second: Instr, looped: bool) -> bool | None:
        """None unless the ids alone decide how far apart the two addresses are."""
        (unknown, here), (other, there) = self._footprint(first), self._footprint(second)
        if unknown != other or any(looped or self._slopes[term] != 0 for term in unknown):
            return None
        return any(len(here[byte] | there[byte]) > 1 for byte in here.keys() & there.keys())

    def _footprint(self, access: Instr) -> tuple[dict[Value, int], dict[int, set[int]]]:
        """The terms of its offset that the ids do not decide, and without those the lanes at each byte."""
        if access not in self._footprints:
            form, lanes = self._forms.of(access.args[1]), defaultdict[int, set[int]](set)
            known = {term: values for term in form.terms if (values := self._first_warp.of(term))}
            for lane in self._lanes_at(access):
                start = form.constant + sum(form.terms[term] * known[term][lane].signed for term in known)
                for byte in range(start, start + access_bytes(access)):
                    lanes[byte].add(lane)
            self._footprints[access] = {term: n for term, n in form.terms.items() if term not in known}, lanes
        return self._footprints[access]

    def _lanes_at(self, access: Instr) -> list[int]:
        """Of the first warp, those that the branches on ids let through."""
        lanes = list(self._first_warp.lanes)
        for test, holds, _ in self._conditions(access):
            if values := self._first_warp.of(test):
                lanes = [lane for lane in lanes if values[lane].value == holds]
        return lanes

    def _conditions(self, access: Instr) -> Iterator[tuple[Value, bool, Block]]:
        """The nearest that lead to it, each with its outcome and the block from which that holds."""
        block = self._homes[access]
        for _ in range(_MAX_CONDITIONS):
            if len(block.preds) == 1 and len((pred := block.preds[0]).succs) == 2:
                yield pred.operands[0], block is pred.succs[0], block
            block = self._loops.dominators.parent[block]

    def _are_apart(self, first: Instr, second: Instr, looped: bool) -> bool:
        """Whether no two work-items of a warp can meet in these accesses."""
        (low, high), (least, most) = (
            self._ranges.of(each.args[1], self._homes[each]) for each in (first, second)
        )
        if high + access_bytes(first) <= least or most + access_bytes(second) <= low:
            return True
        form, distance = self._forms.of(first.args[1]), self._distance(first, second)
        if looped and any(
            self._homes[term] in self._loops.innermost and term.op not in OWN_IDS for term in form.terms
        ):
            return False
        if not looped and (self._is_in_halves(first, second) or self._is_in_halves(second, first)):
            return True
        slope = abs(self._slopes[first.args[1]] or 0)
        has_all_ids = self._axes <= {
            term.attr for term in form.terms if term.op in OWN_IDS
        } | self._scaled_axes(form)
        if distance.terms or not slope or not has_all_ids:
            return False
        span = max(access_bytes(first), access_bytes(second))
        is_far = self._axes == {0} and abs(distance.constant) >= self._size * slope
        return is_far or abs(distance.constant) + span <= slope

    def _scaled_axes(self, form: Affine) -> set[int]:
        """Those of the ids that are multiplied by a variable, as the row in `y * width + x`."""
        factors = (self._forms.of(arg) for term in form.terms if term.op == "mul" for arg in term.args)
        return {term.attr for factor in factors for term in factor.terms if term.op in OWN_IDS and term.attr}

    def _is_in_halves(self, lower: Instr, upper: Instr) -> bool:
        """As `t[l]` and `t[l + s]` are under `l < s`: a step of a tree, which a barrier follows."""
        scale = self._slopes[lower.args[1]]
        for test, holds, block in self._conditions(lower):
            is_less = holds and test.op == "icmp" and test.attr in ("ult", "slt")
            if scale and is_less and self._loops.dominators.dominates(block, self._homes[upper]):
                index, bound = map(self._forms.of, test.args)
                rest = self._forms.of(lower.args[1]).plus(index, -scale)
                is_indexed = all(self._slopes[term] == 0 for term in rest.terms)
                if is_indexed and self._distance(lower, upper) == ZERO.plus(bound, scale):
                    return True
        return False

    def _critical_section(self, loop: Loop) -> list[Instr]:
        """What a lock guards, if the loop takes one. Its holder cannot wait for those who spin on it."""
        events = [event for block in loop.blocks for event in self._events[block] if event.op in ACCESSES]
        only_waits = all(event.op != "store" for event in events)
        dependence = cache(partial(Dependence, loop, self._loops.dominators))
        for taken in events:
            is_lock = taken.op == "atomic" and taken.attr.operation in _LOCKING and is_fixed(taken.args[2])
            if (is_lock or (only_waits and not taken.attr.is_plain)) and dependence().decide_exit([taken]):
                releases = partial(self._releases, taken)
                following = self._after(taken, partial(self._ends_section, taken))
                guarded = [each for each, _ in islice(following, 16 * _MAX_STEPS) if each]
                if own := self._branch_of_one(taken):  # Past its end, the holder has met its warp again.
                    dominates = self._loops.dominators.dominates
                    guarded = [each for each in guarded if dominates(own, self._homes[each])]
                # A search for a free slot takes a lock only if it claims the slot and gives it back.
                if is_lock and any(self._may_release(taken, each) for each in guarded):
                    return guarded
                if (is_lock or any(map(releases, guarded))) and not self._spins.searches(loop, taken):
                    return guarded
        return []

    def _ends_section(self, taken: Instr, other: Instr) -> bool:
        """No holder would pass a barrier while others of its group spin."""
        return other.op == "barrier" or self._releases(taken, other)

    def _branch_of_one(self, access: Instr) -> Block | None:
        """The start of a branch around it that only one of a warp takes, as with `if (l == 0)`."""
        for test, holds, block in self._conditions(access):
            if test.op != "icmp" or test.attr != ("eq" if holds else "ne"):
                continue
            if values := self._first_warp.of(test):
                is_one = sum(each.value == holds for each in values) <= 1
            else:
                terms = self._forms.of(test.args[0]).plus(self._forms.of(test.args[1]), -1).terms
                others = [term for term in terms if term.op not in OWN_IDS or term.attr != 0]
                is_one = len(others) < len(terms) and all(
                    self._slopes[term] == 0 and term.op not in ("phi", *ACCESSES) for term in others
                )
            if is_one and any(self._slopes[arg] for arg in test.args):
                return block
        return None

    def _releases(self, taken: Instr, other: Instr) -> bool:
        if other.op not in ("store", "atomic") or other is taken or target_of(other) is not target_of(taken):
            return False
        is_by_owner = is_cas(taken) and tuple(other.args[2:]) == (taken.args[3], taken.args[2])
        is_lock_free = is_cas(other) and not (isinstance(other.args[2], Const) or is_by_owner)
        # Where each waits for a flag of its own, as in a chain, a write to any of them lets one go on.
        has_own_flag = not is_write(taken) and self._slopes[taken.args[1]] != 0
        if not is_write(taken) and (own := self._branch_of_one(other)):
            # One work-item speaks for the warp. Only if it has skipped the wait can that be to its own.
            # A wait in the same branch is another matter: several rows of a group may take that.
            header = self._loops.innermost[self._homes[taken]].header
            dominates = self._loops.dominators.dominates
            if not dominates(own, header) and (has_own_flag or dominates(header, self._homes[other])):
                return False
        return (has_own_flag or self._distance(taken, other) == ZERO) and not is_lock_free

    def _may_release(self, taken: Instr, other: Instr) -> bool:
        """Also at an address that is computed in another way, as from the slot that a search returns."""
        if other is taken or not is_write(other) or target_of(other) is not target_of(taken):
            return False
        # Not at one place for all, nor at the slot's place in another part of the buffer.
        forms = self._forms.of(other.args[1]), self._distance(taken, other)
        is_any_slot = not any(all(map(is_fixed, form.terms)) for form in forms)
        return (is_any_slot and _undoes(taken, other)) or self._releases(taken, other)

    def _distance(self, first: Instr, second: Instr) -> Affine:
        return self._forms.of(second.args[1]).plus(self._forms.of(first.args[1]), -1)

    @cached_property
    def _slopes(self) -> Slopes:
        return slopes(self._kernel.function.blocks, lambda value: value.op in OWN_IDS and value.attr == 0)

    @cached_property
    def _first_warp(self) -> FirstWarp:
        return FirstWarp(self._kernel)

    @cached_property
    def _spins(self) -> Spins:
        return Spins(self._kernel, self._loops, lambda: self._ranges)

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._kernel, self._loops)


def _is_event(instr: Instr) -> bool:
    if instr.op not in ACCESSES:
        return instr.op in _BARRIERS
    return _is_shared(instr) or (target_of(instr).space is not Space.PRIVATE and not instr.attr.is_plain)


def _is_butterfly(value: Value) -> bool:
    """Whether it is `l ^ s`."""
    sources = (arg.args[0] if arg.op in ("sext", "zext") else arg for arg in value.args)
    return value.op == "xor" and any(map(_is_stride, sources))


def _is_stride(value: Value) -> bool:
    """Whether it is the `s` of a tree, which each turn of a loop halves or doubles."""
    if value.op == "shl":
        return isinstance(value.args[0], Const)
    incoming = value.incoming.values() if isinstance(value, Phi) else ()
    return any(each.op in _HALVES_OR_DOUBLES and each.args[0] is value for each in incoming)


def _undoes(taken: Instr, write: Instr) -> bool:
    """Whether it puts back what a free lock holds. A count of a table's entries does not."""
    first, held, value = taken.args[2], taken.args[-1], write.args[-1]
    if not (isinstance(first, Const) and isinstance(value, Const)):
        return False
    operation = write.attr.operation if write.op == "atomic" else "xchg"
    op = COMBINE.get(operation, operation)
    left = value if op in ("xchg", "cmpxchg") else evaluate(op, value.type, (held, value), None)
    if left is None:
        return op == "and"
    return left.signed == first.signed if is_cas(taken) else bool(left.value) != bool(first.value)
