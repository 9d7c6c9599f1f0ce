"""Loads at varying addresses within a short run of memory, as whole vectors and a permutation.

That takes a few cycles, where a gather takes dozens. It reads elements that no lane asks for, but only
within the object, and drops them.
"""

from collections.abc import Callable, Sequence

from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.wide.gathers import decompose
from clq.compiler.cpu.wide.lanes import Lane, Lanes
from clq.compiler.cpu.wide.permutes import Permutes
from clq.compiler.ir.kernel import offset_limit
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import FALSE, TRUE, Const, Value, bits, const, element_type, size_of, vector_type

_WORD = 4  # bytes
_VECTORS_PER_GATHER = 0.35  # that can be permuted in the time of a gather, for each lane and unit of its cost
_FAR = 1 << 30


class Lookup:
    """A load of one element for each lane, at `offsets` into the `size` bytes at `base`."""

    def __init__(self, lanes: Lanes, permutes: Permutes, base: Value, size: Value, offsets: Value) -> None:
        self._lanes, self._build, self._permutes = lanes, lanes.build, permutes
        self._base, self._size, self._indexed = base, size, decompose(lanes, offsets)

    def suits_whole_table(self, type: str, plan: Plan) -> bool:
        """Whether the object is a few vectors of words, and no element straddles two words."""
        size, step = self._size.value if isinstance(self._size, Const) else 0, size_of(type)
        vectors = max(2, plan.width * plan.gather_cost * _VECTORS_PER_GATHER)
        starts_aligned = 1 << self._build.known_bits.trailing_zeros(self._indexed.start) >= step
        is_aligned = starts_aligned and not (self._indexed.scale % step or _WORD % step or size % _WORD)
        return is_aligned and 0 < size <= vectors * _WORD * plan.width

    def in_whole_table(self, type: str) -> list[Value]:
        """Assumes that the lanes that are on are in bounds."""
        lanes, width = self._lanes, self._lanes.width
        assert isinstance(self._size, Const)
        words = self._size.value // _WORD
        table = [self._read(self._base, first, words - first) for first in range(0, words, width)]
        table += table[-1:] * ((1 << (len(table) - 1).bit_length()) - len(table))
        offsets = self._indexed.narrowed(lanes)
        word = self._permutes.look_up(table, lanes.vector(lanes.binary("lshr", offsets, 2)))
        if size_of(type) < _WORD:  # little-endian
            word = lanes.binary("lshr", word, lanes.binary("mul", lanes.binary("and", offsets, _WORD - 1), 8))
            word = lanes.on_vectors("trunc", f"i{bits(type)}", (word,))
        return [self._as(word, type)]

    def may_be_near(self, type: str, plan: Plan) -> bool:
        return size_of(type) == self._indexed.scale == _WORD and not (plan.is_quick and self._is_in_rows())

    def _is_in_rows(self) -> bool:
        """Whether the index is `lane * n + offset`. A stride of 1 does not come here, so `n` is a row's."""
        index, splatted = self._indexed.index, self._lanes.splatted
        while index.op == "add" and len(varying := [arg for arg in index.args if arg not in splatted]) == 1:
            index = varying[0]
        factors = (splatted[arg] for arg in index.args if arg in splatted)
        return index.op == "mul" and any(not isinstance(factor, Const) for factor in factors)

    def if_near(self, type: str, mask: Lane, otherwise: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """Tries two vectors round the first and the last lane's element, which also checks the bounds.

        They hold a pack that is clamped, mirrored, scaled by up to 1.5, or that exchanges within itself.
        """
        lanes, build, indexed, width = self._lanes, self._build, self._indexed, self._lanes.width
        index_type, span = element_type(indexed.index.type), 2 * width * _WORD
        ends = (build.emit("extract", index_type, (indexed.index, const("i32", at))) for at in (0, width - 1))
        lower = build.resize(build.binary("llvm.smin", *ends), "i64", signed=True)
        first = build.binary("add", lower, -width // 2)
        if indexed.start is const("i64", 0):  # Else a pack at either end of a short array would miss.
            last = build.binary("add", build.binary("lshr", self._size, 2), -2 * width)
            first = build.binary("llvm.smax", build.binary("llvm.smin", first, last), 0)
        offset = build.binary("add", indexed.start, build.binary("mul", first, _WORD))
        places = lanes.binary("sub", indexed.index, build.resize(first, index_type))
        is_far = lanes.apply("icmp", "i1", (places, const(index_type, 2 * width)), "uge")
        is_near = build.negate(lanes.any(lanes.binary("and", mask, is_far)))
        is_inside = build.compare("ult", offset, offset_limit(build, self._size, span))
        no_wrap = build.within(first, 0 if indexed.is_unsigned else -_FAR, _FAR)

        def permute() -> list[Value]:
            table = [self._read(build.advance(self._base, offset), at, width) for at in (0, width)]
            narrow = build.cast("trunc", lanes.vector(places), vector_type(width, "i32"))
            return [self._as(self._permutes.look_up(table, narrow), type)]

        condition = build.binary("and", is_near, build.binary("and", is_inside, no_wrap))
        return build.either(condition, permute, otherwise)

    def _read(self, address: Value, first: int, count: int) -> Value:
        """A vector from word `first` on, of which `count` are there."""
        lanes, at = self._lanes, self._build.advance(address, first * _WORD)
        zeros = lanes.vector(const("i32", 0))
        if count >= lanes.width:
            return self._build.emit("read", zeros.type, (at,), Raw())
        mask = lanes.literal([TRUE if lane < count else FALSE for lane in range(lanes.width)])
        return self._build.emit("fetch", zeros.type, (at, mask, zeros), "llvm.masked.load")

    def _as(self, value: Lane, type: str) -> Value:
        return self._build.cast("bitcast", self._lanes.vector(value), vector_type(self._lanes.width, type))
