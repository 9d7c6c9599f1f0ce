"""What each access means to the race check: where its object is, whether it is atomic, and its pieces."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from clq.compiler import pointers
from clq.compiler.cpu.analysis.known_bits import KnownBits
from clq.compiler.findings import Touch
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import (
    ACCESSES,
    SHARED_BY_GROUP,
    Fenced,
    MemoryObject,
    Order,
    Space,
    accessed_type,
    target_of,
)
from clq.compiler.ir.probes import Home
from clq.compiler.ir.values import Instr, Value, operands_of, size_of
from clq.compiler.sanitizer.layout import BufferUse

MAX_PIECE_BYTES = 8
_MAX_STEPS = 32
_COPIES = frozenset({"phi", "select", "bitcast"})
_EXTRACTS = _COPIES | {"and", "lshr", "ashr", "zext", "sext", "trunc"}


class Survey:
    """Of a kernel that has no probes yet."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._known_bits = kernel, KnownBits()
        self._users: dict[Value, list[Value]] = defaultdict(list)
        self.accesses: dict[MemoryObject, list[Instr]] = defaultdict(list)  # of the objects that have a home
        for block in (block for function in kernel.bodies() for block in function.blocks):
            for value in block.values():
                for operand in operands_of(value):
                    self._users[operand].append(value)
            for operand in block.operands:
                self._users[operand].append(operand)
            for instr in block.instrs:
                if instr.op in ACCESSES and self.home(target_of(instr)) is not None:
                    self.accesses[target_of(instr)].append(instr)
        shared = [access for accesses in self.accesses.values() for access in accesses]
        self._atomic = {access for access in shared if access.attr.ordered}
        for access in shared:
            self._atomic.update(_first_guesses(access) if access.attr.operation == "cmpxchg" else ())
        has_fence = kernel.uses("fence")
        flags = {
            target_of(each)
            for each in shared
            if has_fence and not each.attr.is_plain and self._is_tested(each)
        }
        self._atomic.update(each for each in shared if each.attr.volatile and target_of(each) in flags)
        self._signals = {
            target_of(each) for each in self._atomic if self._users[each] and not each.attr.is_plain
        }
        is_ordered = any(each.attr.order not in (None, Order.RELAXED) for each in self._atomic)
        if not (has_fence or is_ordered):  # In OpenCL 1.2 a barrier is a fence too.
            barriers = (each for each in kernel.function.instructions() if each.op == "barrier")
            is_fenced = any(Fenced.GLOBAL in each.attr.flags for each in barriers)
            self._signals = {
                each for each in self._signals if is_fenced and each.space not in SHARED_BY_GROUP
            }
        self.synchronizes = bool(self._signals)
        self._layouts = {access: self._layout(access) for access in shared}
        self._granules = {
            target: min(self._layouts[each][0] for each in accesses)
            for target, accesses in self.accesses.items()
        }

    def home(self, target: MemoryObject) -> Home | None:
        if target.space in SHARED_BY_GROUP:
            return Home.LOCAL
        if target.space is Space.VARIABLE:
            return Home.VARIABLE
        if target.space is not Space.BUFFER:
            return None
        if target.parameter is not None:
            return Home.BUFFER
        is_followed = (
            self._kernel.pointers and target.position == pointers.trailer(self._kernel.signature).memory
        )
        return Home.FOLLOWED if is_followed else None

    def touch(self, access: Instr) -> Touch:
        if access in self._atomic:
            return Touch.ATOMIC_READ if access.op == "load" else Touch.ATOMIC_WRITE
        return Touch.READ if access.op == "load" else Touch.WRITE

    def may_race(self, target: MemoryObject) -> bool:
        """Among its own accesses."""
        touches = set(map(self.touch, self.accesses[target]))
        return Touch.WRITE in touches or touches >= {Touch.ATOMIC_WRITE, Touch.READ}

    def may_release(self, access: Instr) -> bool:
        return access.op != "load" and access in self._atomic and target_of(access) in self._signals

    def may_acquire(self, access: Instr) -> bool:
        is_signal = access in self._atomic and not access.attr.is_plain and target_of(access) in self._signals
        return (
            is_signal
            and access.op != "store"
            and bool(self._users[access] or access.attr.order is not Order.RELAXED)
        )

    def is_used(self, value: Value) -> bool:
        return bool(self._users[value])

    def granule(self, target: MemoryObject) -> int:
        return self._granules[target]

    def pieces(self, access: Instr) -> range | list[int]:
        """The offsets at which it gets probes."""
        return self._layouts[access][2]

    def piece_bytes(self, access: Instr) -> int:
        return self._layouts[access][1]

    def use(self, targets: list[MemoryObject]) -> BufferUse:
        accesses = [access for target in targets for access in self.accesses[target]]
        if not accesses:
            return BufferUse()
        ops = {access.op for access in accesses}
        alignment = max(map(needed_alignment, accesses))
        return BufferUse(min(map(self.granule, targets)), alignment, ops != {"store"}, ops != {"load"})

    def known_alignment(self, access: Instr) -> int:
        """Of its offset."""
        return 1 << self._known_bits.trailing_zeros(access.args[1])

    def _layout(self, access: Instr) -> tuple[int, int, range | list[int]]:
        """Its granule, and its pieces' size and offsets. clang loads all of a vector to get one element."""
        size, total = size_of(accessed_type(access)), access_bytes(access)
        alignment = max(self.known_alignment(access), needed_alignment(access))
        used = sorted({size * each.attr for each in self._users[access] if each.op == "part"})
        if 0 < len(used) < access.attr.count:
            return min(size, alignment), size, used
        size = max(size, min(MAX_PIECE_BYTES, alignment, total & -total))
        return min(size, alignment), size, range(0, total, size)

    def _is_tested(self, access: Instr) -> bool:
        """As a flag is: against something else than another element of its object."""
        values: list[Value] = [access]
        for value in islice(values, _MAX_STEPS):
            for user in self._users[value]:
                others = (each for each in user.args if each is not value and each.op in ACCESSES)
                if user.op == "icmp" and all(target_of(each) is not target_of(access) for each in others):
                    return True
                values += [user] if user.op in _EXTRACTS and user not in values else []
        return False


def needed_alignment(access: Value) -> int:
    """A part of a vector or of a copy has the marks of the whole."""
    total = access_bytes(access)
    return int(min(access.attr.alignment, total & -total))


def _first_guesses(swap: Instr) -> Iterator[Instr]:
    """The loads whose values a compare-and-swap expects. It finds out if they were stale."""
    values = [swap.args[2]]
    for value in islice(values, _MAX_STEPS):
        if isinstance(value, Instr) and value.op == "load" and target_of(value) is target_of(swap):
            yield value
        values += (each for each in operands_of(value) if value.op in _COPIES and each not in values)
