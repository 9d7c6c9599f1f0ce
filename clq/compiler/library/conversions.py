"""The convert_ functions, with saturation and rounding modes."""

from functools import partial

from clq.compiler.library.family import Family
from clq.compiler.library.types import NUMBERS, Type

ROUNDINGS = ("", "_rte", "_rtz", "_rtp", "_rtn")

_TO_WHOLE_NUMBER = {"_rte": "roundeven", "_rtp": "ceil", "_rtn": "floor"}
_LARGEST_HALF = 65504

family = Family()


def _convert(element: str, saturate: bool, rounding: str, source: Type) -> str:
    target = source.of(element)
    if not target.is_float:
        if source.is_float:
            return _float_to_integer(source, target, saturate, rounding)
        return _clamp_integer(source, target) * saturate + f"return $CAST(x, {target});"
    if rounding in ("", "_rte") or source.precision <= target.precision:
        # Every integer that a half can hold is exact as a float, so this rounds only once.
        via_float = element == "half" and not source.is_float
        return f"return $CAST({'$CAST(x, float$N)' if via_float else 'x'}, {target});"
    return (_narrow_float if source.is_float else _integer_to_float)(source, target, rounding)


def _range(type: Type) -> tuple[int, int]:
    return 0 if type.is_unsigned else -(1 << type.precision), (1 << type.precision) - 1


def _clamp_integer(source: Type, target: Type) -> str:
    (lowest, highest), (low, high) = _range(source), _range(target)
    raise_it = f"x = __builtin_elementwise_max(x, ($T){low}L);" if low > lowest else ""
    lower_it = f"x = __builtin_elementwise_min(x, ($T){high}UL);" if high < highest else ""
    return raise_it + lower_it


def _float_to_integer(source: Type, target: Type, saturate: bool, rounding: str) -> str:
    work = source.of("float") if source.element == "half" else source
    text = f"{work} whole = $CAST(x, {work});"
    if rounding in _TO_WHOLE_NUMBER:
        text += f"whole = __builtin_elementwise_{_TO_WHOLE_NUMBER[rounding]}(whole);"
    if not saturate:
        return text + f"return $CAST(whole, {target});"
    low, high = _range(target)
    lost = max(target.precision - work.precision, 0)
    reachable = high >> lost << lost  # the largest number that both types hold
    text += f"""
    {work} bottom = ({work.element}){low}.0, top = ({work.element}){reachable}.0;
    {work} inside = whole == whole ? whole : ({work})0;
    inside = inside > bottom ? inside : bottom;
    {target} result = $CAST(inside < top ? inside : top, {target});
    """
    if lost:
        text += f"result = $CAST(whole > top, {target.signed}) ? ({target}){high}UL : result;"
    return text + "return result;"


def _integer_to_float(source: Type, target: Type, rounding: str) -> str:
    """Cuts the magnitude to the digits that fit, then steps away from zero if the mode says so."""
    away = {"_rtz": "($I)0", "_rtp": "x > ($T)0", "_rtn": "x < ($T)0"}[rounding]
    cap = f"kept = min(kept, ($U){_LARGEST_HALF});" if target.element == "half" else ""
    bits = target.signed
    return f"""
    $U magnitude = abs(x);
    $U lost = sub_sat(($U){source.bits - target.precision}, clz(magnitude));
    $U kept = magnitude >> lost << lost;
    {cap}
    {bits} step = $CAST((kept != magnitude) & ({away}), {bits}) & ({bits})1;
    {target} result = as_{target}(({bits})(as_{bits}(convert_{target}(kept)) + step));
    return $CAST(x < ($T)0, {bits}) ? -result : result;
    """


def _narrow_float(source: Type, target: Type, rounding: str) -> str:
    """Rounds to nearest, then steps to the neighbour if that went the wrong way."""
    bits = target.signed
    outwards = f"(nearest < ({bits})0 ? ({bits})-1 : ({bits})1)"
    wrong, step = {
        "_rtz": ("__builtin_elementwise_abs(back) > __builtin_elementwise_abs(x)", f"({bits})-1"),
        "_rtp": ("back < x", outwards),
        "_rtn": ("back > x", f"-{outwards}"),
    }[rounding]
    return f"""
    {bits} nearest = as_{bits}($CAST(x, {target}));
    $T back = $CAST(as_{target}(nearest), $T);
    return as_{target}(({bits})($CAST({wrong}, {bits}) ? nearest + {step} : nearest));
    """


for element in NUMBERS:
    for saturation in ("",) if Type(element).is_float else ("", "_sat"):
        for rounding in ROUNDINGS:
            family.define(
                f"{element}$N convert_{element}${{N}}{saturation}{rounding}($T x)",
                partial(_convert, element, bool(saturation), rounding),
                NUMBERS,
            )
