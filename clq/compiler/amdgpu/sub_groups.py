"""A sub-group's operations on a wave, or on a part of one, from ballots and `ds_bpermute`.

A lane that is off computes nothing. So each step of a reduction or scan asks a lane that is on for its total.
"""

from collections.abc import Sequence

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.geometry import linear, local_size
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.operations import unhandled
from clq.compiler.ir.rewrite import rewrite
from clq.compiler.ir.sub_groups import SCANS, distances, identity
from clq.compiler.ir.values import TRUE, Instr, Value, bits, const

_ALL, _ZERO = const("i32", -1), const("i32", 0)


def lower_sub_group_ids(kernel: Kernel) -> bool:
    """Assumes that the GPU fills its waves in the order of the work-items' linear ids."""
    signature = kernel.signature

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op != "sub_group_id":
            return None
        position = [build.emit("local_id", "i64", (), axis) for axis in range(3)]
        sizes = [local_size(build, axis, is_uniform=signature.uniform_groups) for axis in range(3)]
        return [build.binary("udiv", linear(build, position, sizes), signature.sub_group_size)]

    return kernel.uses("sub_group_id") and rewrite(kernel.function, kernel.words, rule)


class SubGroup:
    def __init__(self, build: Builder, size: int, wave_size: int) -> None:
        self._build, self._size, self._wave_size = build, size, wave_size
        self._word = f"i{wave_size}"

    def lane(self) -> Value:
        return self._build.binary("and", self._wave_lane(), self._size - 1)

    def perform(self, instr: Instr, args: Sequence[Value]) -> Value:
        if instr.op == "sub_group_local_id":
            return self._build.resize(self.lane(), "i64")
        if instr.op == "sub_group.ballot":
            return self._build.resize(self._ballot(args[0]), "i64")
        if instr.op == "sub_group.shuffle":
            return self._shuffle(*args)
        if instr.op == "sub_group.reduce":
            return self._reduce(instr.attr, *args)
        if instr.op not in SCANS:
            raise unhandled(instr, "a sub-group")
        totals = self._scan(instr.attr, args[0])
        if instr.op == "sub_group.scan":
            return totals
        earlier = self._build.binary("add", self._shifted(1, self.lane()), -1)
        return self._of_last(totals, earlier, identity(instr.attr, instr.type))

    def _wave_lane(self) -> Value:
        lane = self._build.emit("intrinsic", "i32", (_ALL, _ZERO), "llvm.amdgcn.mbcnt.lo")
        is_long = self._wave_size > 32
        return self._build.emit("intrinsic", "i32", (_ALL, lane), "llvm.amdgcn.mbcnt.hi") if is_long else lane

    def _first(self) -> Value:
        """The lane of the wave at which the sub-group starts."""
        is_whole = self._size == self._wave_size
        return _ZERO if is_whole else self._build.binary("and", self._wave_lane(), -self._size)

    def _ballot(self, condition: Value) -> Value:
        build = self._build
        wave = build.emit("effect", self._word, (condition,), f"llvm.amdgcn.ballot.{self._word}")
        own = build.binary("lshr", wave, build.resize(self._first(), self._word))
        return build.binary("and", own, (1 << self._size) - 1)

    def _shuffle(self, value: Value, lane: Value) -> Value:
        build, integer = self._build, f"i{bits(value.type)}"
        address = build.binary("mul", build.binary("add", self._first(), lane), 4)
        number = build.cast("bitcast", value, integer)
        result: Value = const(integer, 0)
        for shift in range(0, bits(integer), 32):
            word = build.resize(build.binary("lshr", number, shift), "i32")
            word = build.emit("effect", "i32", (address, word), "llvm.amdgcn.ds.bpermute")
            result = build.binary("or", result, build.binary("shl", build.resize(word, integer), shift))
        return build.cast("bitcast", result, value.type)

    def _shifted(self, pattern: int, amount: Value) -> Value:
        return self._build.binary("shl", const(self._word, pattern), self._build.resize(amount, self._word))

    def _of_last(self, value: Value, lanes: Value, otherwise: Value) -> Value:
        """The value of the last lane that is on, among those with a bit in `lanes`."""
        build = self._build
        candidates = build.binary("and", self._ballot(TRUE), lanes)
        leading = build.resize(build.emit("llvm.ctlz", self._word, (candidates,), ", i1 false"), "i32")
        last = build.binary("sub", const("i32", self._wave_size - 1), leading)
        return build.select(build.compare("ne", candidates, 0), self._shuffle(value, last), otherwise)

    def _reduce(self, op: str, value: Value, cluster: Value) -> Value:
        """After the step at a distance, the lanes of a cluster that are equal modulo it have one total."""
        build, lane = self._build, self.lane()
        own_cluster = build.binary(
            "shl",
            build.binary(
                "lshr",
                const(self._word, -1),
                build.resize(build.binary("sub", const("i32", self._wave_size), cluster), self._word),
            ),
            build.resize(build.binary("and", lane, build.binary("sub", _ZERO, cluster)), self._word),
        )
        for distance in reversed(distances(self._size)):
            every = sum(1 << each for each in range(0, self._size, 2 * distance))
            partner = build.binary("and", build.binary("xor", lane, distance), 2 * distance - 1)
            partners = build.binary("and", self._shifted(every, partner), own_cluster)
            value = build.binary(op, value, self._of_last(value, partners, identity(op, value.type)))
        return value

    def _scan(self, op: str, value: Value) -> Value:
        build, lane = self._build, self.lane()
        for distance in distances(self._size):
            lower_half = self._shifted((1 << distance) - 1, build.binary("and", lane, -2 * distance))
            is_upper = build.compare("ne", build.binary("and", lane, distance), 0)
            lanes = build.select(is_upper, lower_half, const(self._word, 0))
            value = build.binary(op, self._of_last(value, lanes, identity(op, value.type)), value)
        return value
