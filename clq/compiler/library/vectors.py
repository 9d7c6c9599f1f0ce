"""Vector loads, stores and shuffles."""

from functools import partial

from clq.compiler.library.conversions import ROUNDINGS
from clq.compiler.library.family import Family
from clq.compiler.library.types import NUMBERS, READABLE_SPACES, VECTORS, WIDTHS, WRITABLE_SPACES, Type

family = Family()
define = family.define

_UNALIGNED = "typedef $T __attribute__((aligned(sizeof($S)))) Unaligned;"
# An index, since a product could wrap round to a place that passes its check.
_TRIPLES = "p = (($AS $S (*)[3])p)[offset];"


# A three-element vector takes the room of four, so it moves an element at a time.
def _load(type: Type) -> str:
    if type.width == 3:
        return _TRIPLES + "return ($T)(p[0], p[1], p[2]);"
    return _UNALIGNED + "return ((const $AS Unaligned *)p)[offset];"


def _store(type: Type) -> str:
    if type.width == 3:
        return _TRIPLES + "p[0] = x.s0; p[1] = x.s1; p[2] = x.s2;"
    return _UNALIGNED + "(($AS Unaligned *)p)[offset] = x;"


define("$T vload$N(size_t offset, const $AS $S *p)", _load, NUMBERS, VECTORS, spaces=READABLE_SPACES)
define("void vstore$N($T x, size_t offset, $AS $S *p)", _store, NUMBERS, VECTORS, spaces=WRITABLE_SPACES)


def _position(aligned: bool, type: Type) -> str:
    return "0, (($AS half (*)[4])p)[offset]" if aligned and type.width == 3 else "offset, p"


def _load_halves(aligned: bool, type: Type) -> str:
    halves = f"vload$N({_position(aligned, type)})" if type.is_vector else "p[offset]"
    return f"return $CAST({halves}, $T);"


def _store_halves(aligned: bool, rounding: str, type: Type) -> str:
    halves = f"convert_half${{N}}{rounding}(x)"
    return f"vstore$N({halves}, {_position(aligned, type)});" if type.is_vector else f"p[offset] = {halves};"


for mark, widths in (("", WIDTHS), ("a", VECTORS)):
    define(
        f"$T vload{mark}_half$N(size_t offset, const $AS half *p)",
        partial(_load_halves, bool(mark)),
        ("float",),
        widths,
        spaces=READABLE_SPACES,
    )
    for rounding in ROUNDINGS:
        define(
            f"void vstore{mark}_half${{N}}{rounding}($T x, size_t offset, $AS half *p)",
            partial(_store_halves, bool(mark), rounding),
            ("float", "double"),
            widths,
            spaces=WRITABLE_SPACES,
        )


def _shuffle(pick: str, type: Type) -> str:
    return f"return ($T)({', '.join(pick.replace('LANE', f'mask{lane}') for lane in type.lanes)});"


_SHUFFLE_WIDTHS = (2, 4, 8, 16)
for width in _SHUFFLE_WIDTHS:
    index = f"[LANE & {width - 1}]"
    define(f"$T shuffle(${{S}}{width} x, $U mask)", partial(_shuffle, f"x{index}"), NUMBERS, _SHUFFLE_WIDTHS)
    define(
        f"$T shuffle2(${{S}}{width} x, ${{S}}{width} y, $U mask)",
        partial(_shuffle, f"($S)(LANE & {width} ? y{index} : x{index})"),
        NUMBERS,
        _SHUFFLE_WIDTHS,
    )
