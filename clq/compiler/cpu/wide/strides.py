"""Which operations keep lanes a constant distance apart, and on what condition.

Accesses at such addresses are whole vectors instead of gathers. A rule must be exact for all lanes, on or
off, and in wrapping arithmetic, whenever its guard and its operands' guards hold. Where one fails, the base
is still computed, so a rule must not trap or give poison on any base.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from attrs import frozen

from clq.compiler.analysis import intervals
from clq.compiler.cpu.lowering.builder import CodeBuilder, split_constant
from clq.compiler.cpu.wide.lanes import Lane, Lanes, Strided, is_varying
from clq.compiler.ir.operations import SMALL_INDEX
from clq.compiler.ir.values import FALSE, TRUE, Const, Value, bits, const, is_integer

_FAR = 1 << 30  # a clamp to this is against overflow, and no ordinary index meets it


@frozen
class _Result:
    base: Value
    deltas: Sequence[int]
    guard: Value = TRUE
    speculative: bool = False


def keep_stride(lanes: Lanes, op: str, type: str, args: Sequence[Lane], attr: Any) -> Lane | None:
    operands = args[op == "select" :]
    if not all(is_integer(each.type) and each.type != "i1" for each in operands):
        return None
    build, views = lanes.build, [lanes.view(operand) for operand in operands]
    if op == "icmp":
        return _compare(build, attr, *views)
    if op == "select":
        result = _select(lanes, args[0], *views)
        views = [view for view in views if result and view.deltas == result.deltas]
    elif op in ("trunc", "sext", "zext"):
        result = (_extend_small(build, type, views[0]) if attr else None) or _resize(
            build, op, type, views[0]
        )
    else:
        result = _RULES[op](build, op, type, *views) if op in _RULES else None
    if result is None or result.guard is FALSE:
        return None
    guard = reduce(lambda a, b: build.binary("and", a, b), [view.guard for view in views], result.guard)
    speculative = (result.speculative and result.guard is not TRUE) or any(view.speculative for view in views)
    lane = lanes.strided(result.base, result.deltas)

    def exact() -> Value:
        if op.endswith(("div", "rem")) and not isinstance(args[1], Const):  # too slow to do unless needed
            slow, quick = (lambda: [lanes.on_vectors(op, type, args)]), (lambda: [lanes.vector(lane)])
            return build.either(guard, quick, slow)[0]
        return lanes.on_vectors(op, type, args, attr)

    size = 1 + sum(arg.exact_size for arg in args if isinstance(arg, Strided))
    return lanes.guarded(lane, guard, speculative, exact, _index_scale(op, views), size)


def _index_scale(op: str, views: list[Strided]) -> int:
    if op == "sext":
        return int(views[0].type == "i32" and views[0].guard is TRUE)
    factor = _constant(views[-1]) if op == "mul" and views[-1].guard is TRUE else None
    scale = views[0].index_scale * factor.signed if factor else 0
    return scale if 0 < scale < _FAR else 0


def _all_within(build: CodeBuilder, a: Strided, low: int, high: int) -> Value:
    """Whether every lane is in an interval, which also rules out wrapping."""
    least, most = intervals.everything(a.type)
    return build.within(a.base, max(low, least) - min(a.deltas), min(high, most) - max(a.deltas))


def _interval(build: CodeBuilder, a: Strided) -> intervals.Interval:
    low, high = build.interval(a.base)
    reach = low + min(a.deltas), high + max(a.deltas)
    return reach if a.guard is TRUE and intervals.fits(reach, a.type) else intervals.everything(a.type)


def _compare(build: CodeBuilder, test: str, a: Strided, b: Strided) -> Lane | None:
    least = 0 if test[0] == "u" else intervals.everything(a.type)[0] + 1
    if a.deltas == b.deltas and min(_interval(build, a)[0], _interval(build, b)[0]) >= least:
        return build.compare(test, a.base, b.base)  # neither wraps, so all lanes agree
    outcome = intervals.decide(test, _interval(build, a), _interval(build, b), a.type)
    return None if outcome is None else const("i1", outcome)


def _select(lanes: Lanes, mask: Lane, yes: Strided, no: Strided) -> _Result | None:
    """Neighbouring work-items mostly agree, as in `i < n ? i : 0`."""
    build = lanes.build
    if yes.deltas == no.deltas and (any(yes.deltas) or not is_varying(mask)):
        all_yes = lanes.all(mask)
        agree = TRUE if all_yes is mask else build.binary("or", all_yes, build.negate(lanes.any(mask)))
        return _Result(build.select(all_yes, yes.base, no.base), yes.deltas, agree, speculative=True)
    if any(yes.deltas):
        return _Result(yes.base, yes.deltas, lanes.all(mask), speculative=True)
    return (
        _Result(no.base, no.deltas, build.negate(lanes.any(mask)), speculative=True)
        if any(no.deltas)
        else None
    )


def _add(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result:
    sign = 1 if op == "add" else -1
    return _Result(
        build.binary(op, a.base, b.base), [x + sign * y for x, y in zip(a.deltas, b.deltas, strict=True)]
    )


def _constant(a: Strided) -> Const | None:
    return a.base if isinstance(a.base, Const) and not any(a.deltas) else None


def _multiply(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result | None:
    for scaled, other in (a, b), (b, a):
        if factor := _constant(other):
            return _Result(
                build.binary(op, scaled.base, factor), [delta * factor.signed for delta in scaled.deltas]
            )
    for scaled, other in (a, b), (b, a):
        if any(scaled.deltas) and not any(other.deltas) and _is_an_argument(build, other.base):
            # Libraries pass a vector's increment, which is nearly always 1.
            return _Result(scaled.base, scaled.deltas, build.compare("eq", other.base, 1), speculative=True)
    return _if_flat(build, op, type, a, b)


def _is_an_argument(build: CodeBuilder, value: Value) -> bool:
    plain = value.args[0] if value.op in ("sext", "zext") else value
    return plain.op == "read" and build.is_invariant(plain)


def _if_flat(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result | None:
    """Both are the same in all lanes while their guards hold."""
    return None if any(a.deltas) or any(b.deltas) else _Result(build.binary(op, a.base, b.base), a.deltas)


def _resize(build: CodeBuilder, op: str, type: str, a: Strided) -> _Result:
    """An extension keeps the deltas unless the narrow value wraps between two lanes. A truncation always
    does.
    """
    least, most = intervals.everything(a.type)
    guard: Value = TRUE
    if op == "sext":
        guard = _all_within(build, a, least, most)
        root, start = split_constant(a.base)
        if guard is not TRUE and a.type == "i32" and 0 < abs(start) < _FAR:
            # With the constant outside, `a[i]` and `a[i + 1]` are seen to be neighbours.
            guard = _all_within(build, Strided(root, (0, *(start + each for each in a.deltas))), least, most)
            return _Result(build.binary("add", build.cast(op, root, type), start), a.deltas, guard)
    elif op == "zext":
        guard = _all_within(build, a, 0, most)
        if guard is not TRUE:  # flipping the top bit makes the unsigned order the signed one
            guard = _all_within(build, Strided(build.binary("xor", a.base, least), a.deltas), least, most)
    return _Result(
        build.cast(op, a.base, type), a.deltas, guard, speculative=bits(a.type) < 32 or op == "zext"
    )


def _extend_small(build: CodeBuilder, type: str, a: Strided) -> _Result | None:
    """A lane that is on is within SMALL_INDEX of zero, so none near it wraps. If none is on, none matters."""
    root, start = split_constant(a.base)
    if max(map(abs, (start, *a.deltas))) > SMALL_INDEX // 4:
        return None
    return _Result(build.binary("add", build.cast("sext", root, type), start), a.deltas)


def _clamp(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result | None:
    """A minimum or maximum keeps a stride while it changes no lane, and no lane wraps."""
    if any(b.deltas):
        a, b = b, a
    if any(b.deltas) or not any(a.deltas):
        return _if_flat(build, op, type, a, b)
    least, most = intervals.everything(type)
    is_min, least = op.endswith("min"), 0 if op[5] == "u" else least
    if intervals.decide(op[5] + ("ge" if is_min else "le"), _interval(build, a), _interval(build, b), type):
        return _Result(b.base, b.deltas)
    if (bound := _constant(b)) and bound.signed >= least:
        guard = _all_within(build, a, *((least, bound.signed) if is_min else (bound.signed, most)))
        return _Result(a.base, a.deltas, guard, speculative=abs(bound.signed) < _FAR)
    nearest = build.binary("add", a.base, max(a.deltas) if is_min else min(a.deltas))
    untouched = build.compare(op[5] + ("le" if is_min else "ge"), nearest, b.base)
    return _Result(
        a.base, a.deltas, build.binary("and", _all_within(build, a, least, most), untouched), speculative=True
    )


def _bitwise(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result | None:
    if op in ("and", "or", "xor") and not any(a.deltas):
        a, b = b, a
    if any(b.deltas) or not any(a.deltas):
        return _if_flat(build, op, type, a, b)
    root, start = split_constant(a.base)
    block = 1 << min(build.known_bits.trailing_zeros(root), bits(type) - 2)
    high, lows = start & -block, [start % block + delta for delta in a.deltas]
    operand = _constant(b)
    if all(0 <= low < block for low in lows):
        # The lanes differ only in bits that the base does not have, so no carry joins the two.
        top = build.binary("add", root, high)
        if operand and op in ("lshr", "ashr"):
            return _Result(build.binary(op, top, operand), [low >> operand.value for low in lows])
        if operand:
            combine = getattr(int, f"__{op}__")
            lows = [combine(low, operand.value % block) for low in lows]
            return _Result(build.binary(op, top, operand.value & -block), lows)
        if op == "xor":
            span = (1 << max(a.deltas).bit_length()) - 1
            clear = build.compare("eq", build.binary("and", b.base, span), 0)
            if span < block and min(a.deltas) == 0 and start & span == 0:
                return _Result(build.binary(op, a.base, b.base), a.deltas, clear, speculative=True)
    if operand and op in ("lshr", "ashr") and operand.value < bits(type) - 1:
        return _divide(build, "udiv", type, a, Strided(const(type, 1 << operand.value), b.deltas))
    if op == "and" and not (operand and (operand.value + 1).bit_count() != 1):
        # A mask of low bits, as in `i & (n - 1)`: the lanes stay in step unless they carry out of it.
        base, size = build.binary(op, a.base, b.base), build.binary("add", b.base, 1)
        is_low_mask = build.compare("eq", build.binary("and", b.base, size), 0)
        if fits := _room_for_lanes(build, a, base, size):
            return _Result(base, a.deltas, build.binary("and", is_low_mask, fits), speculative=True)
    return None


def _room_for_lanes(build: CodeBuilder, a: Strided, remainder: Value, divisor: Value) -> Value | None:
    """Whether all lanes have the first one's quotient; None if that would seldom be so."""
    spread = max(a.deltas)
    if min(a.deltas) < 0 or (isinstance(divisor, Const) and divisor.signed < 2 * spread):
        return None
    no_wrap = _all_within(build, a, 0, intervals.everything(a.type)[1])
    return build.binary("and", no_wrap, build.compare("slt", build.binary("add", remainder, spread), divisor))


def _divide(build: CodeBuilder, op: str, type: str, a: Strided, b: Strided) -> _Result | None:
    """A row and a column from one index: mostly the whole pack is in one row."""
    if any(b.deltas):
        return None
    fits = _room_for_lanes(build, a, build.binary("urem", a.base, b.base), b.base)
    if fits is None:
        return None
    is_quotient = op.endswith("div")
    base = build.binary("udiv" if is_quotient else "urem", a.base, b.base)
    return _Result(base, b.deltas if is_quotient else a.deltas, fits, speculative=True)


_RULES: dict[str, Callable[[CodeBuilder, str, str, Strided, Strided], _Result | None]] = {
    **dict.fromkeys(("add", "sub"), _add),
    **dict.fromkeys(("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax"), _clamp),
    **dict.fromkeys(("and", "or", "xor", "lshr", "ashr"), _bitwise),
    **dict.fromkeys(("udiv", "sdiv", "urem", "srem"), _divide),
    "mul": _multiply,
}
