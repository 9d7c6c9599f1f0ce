"""Look-ups in a table that is held in vector registers."""

from collections.abc import Sequence

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.target import has_feature
from clq.compiler.cpu.wide.lanes import Lane, Lanes
from clq.compiler.ir.values import Value, bits, const, element_type


class Permutes:
    """x86's instructions that rearrange the words of a register by a vector of indices."""

    def __init__(self, lanes: Lanes, intrinsic: str) -> None:
        self._lanes, self._intrinsic = lanes, intrinsic

    @classmethod
    def of(cls, lanes: Lanes, target: CpuTarget) -> "Permutes | None":
        if lanes.width == 16 and has_feature(target, "avx512f"):
            return cls(lanes, "llvm.x86.avx512.permvar.si.512")
        return cls(lanes, "llvm.x86.avx2.permd") if lanes.width == 8 and has_feature(target, "avx2") else None

    def look_up(self, table: Sequence[Value], index: Value) -> Lane:
        """The table is a power of two of vectors, and only as many of an index's bits count."""
        type = element_type(table[0].type)
        integer = f"i{bits(type)}"
        numbers = [self._cast("bitcast", each, integer) for each in table]
        narrow, widen = ("trunc", "zext") if bits(type) > 32 else ("zext", "trunc")
        result: Lane = const(integer, 0)
        for shift in range(0, bits(type), 32):
            words = [self._cast(narrow, self._shift("lshr", each, shift), "i32") for each in numbers]
            word = self._cast(widen, self._words(words, index), integer)
            result = self._lanes.binary("or", result, self._shift("shl", word, shift))
        return self._cast("bitcast", result, type)

    def _words(self, table: Sequence[Lane], index: Value) -> Lane:
        lanes, half = self._lanes, len(table) // 2
        if not half:
            return lanes.build.emit("intrinsic", index.type, (lanes.vector(table[0]), index), self._intrinsic)
        bit = lanes.binary("and", index, half * lanes.width)
        is_upper = lanes.apply("icmp", "i1", (bit, const("i32", 0)), "ne")
        return lanes.select(is_upper, self._words(table[half:], index), self._words(table[:half], index))

    def _shift(self, op: str, value: Lane, amount: int) -> Lane:
        return self._lanes.binary(op, value, amount) if amount else value

    def _cast(self, op: str, value: Lane, type: str) -> Lane:
        return value if element_type(value.type) == type else self._lanes.apply(op, type, (value,))
