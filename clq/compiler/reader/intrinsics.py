"""LLVM's intrinsics, but for the math functions, for which the library has substitutes.

Each is listed here or refused. Those that reach the IR have one result for every input, and are
instructions or short sequences on every target, so no code calls a C library.
"""

import re
from collections.abc import Callable
from functools import partial, reduce

from attrs import evolve

from clq.compiler.ir.arithmetic import with_overflow
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Const, Value, bits, const
from clq.compiler.reader.calls import Call
from clq.compiler.reader.errors import Unsupported
from clq.compiler.reader.operands import Parts, zeros

Handler = Callable[[Call], Parts]

_OVERLOAD = re.compile(r"(\.(v\d+)?[ifp]\d+)+$")
_LANEWISE = """
    smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat ctpop bswap bitreverse fshl fshr
    fabs copysign sqrt fma floor ceil trunc roundeven
"""
# Advice to an optimizer or a debugger. Their operands are not even read, since some are metadata.
_ADVICE = """
    lifetime.start lifetime.end invariant.start invariant.end dbg.declare dbg.value dbg.label assume
    experimental.noalias.scope.decl prefetch trap debugtrap var.annotation is.constant
"""
_IDENTITIES = "expect expect.with.probability annotation ptr.annotation canonicalize"
_ON_INTEGERS = {op: op for op in ("add", "mul", "and", "or", "xor")} | {
    op: f"llvm.{op}" for op in ("smin", "smax", "umin", "umax")
}


def find(symbol: str, *, fused: bool) -> Handler:
    """`fused` says whether a * b + c rounds once."""
    name = _name(symbol)
    if name == "fmuladd":
        return partial(_multiply_add, fused)
    if name not in _HANDLERS:
        raise Unsupported(f"this needs LLVM's intrinsic 'llvm.{name}', which clq does not support")
    return _HANDLERS[name]


def is_advice(handler: Handler) -> bool:
    return handler is _nothing


def _name(symbol: str) -> str:
    return _OVERLOAD.sub("", symbol.removeprefix("llvm."))


def _nothing(call: Call) -> Parts:
    return zeros(call.result)


def _lanewise(name: str, call: Call) -> Parts:
    return [call.build.emit(f"llvm.{name}", lane[0].type, lane) for lane in zip(*call.args, strict=True)]


def _never_poison(name: str, call: Call) -> Parts:
    """The last operand of these would allow poison for 0, or for the least integer."""
    return [call.build.emit(f"llvm.{name}", part.type, (part,), ", i1 false") for part in call.args[0]]


def _classify(call: Call) -> Parts:
    values, (classes,) = call.args
    assert isinstance(classes, Const)
    return [call.build.emit("llvm.is.fpclass", "i1", (part,), f", i32 {classes.value}") for part in values]


def _multiply_add(fused: bool, call: Call) -> Parts:
    build = call.build
    if fused and call.result.parts[0] != "half":
        return _lanewise("fma", call)
    return [build.binary("fadd", build.binary("fmul", a, b), c) for a, b, c in zip(*call.args, strict=True)]


def _with_overflow(name: str, call: Call) -> Parts:
    pairs = [with_overflow(call.build, name, a, b) for a, b in zip(*call.args, strict=True)]
    return [pair[0] for pair in pairs] + [pair[1] for pair in pairs]


def _three_way(sign: str, call: Call) -> Parts:
    build, type = call.build, call.result.parts[0]
    return [
        build.binary("sub", *(build.resize(build.compare(sign + test, *pair), type) for test in ("gt", "lt")))
        for pair in zip(*call.args, strict=True)
    ]


def _extreme(test: str, keeps_nan: bool, build: Builder, a: Value, b: Value) -> Value:
    """The smaller or larger float, with -0 below +0. LLVM's own would leave that to each target."""

    def holds(test: str, x: Value, y: Value) -> Value:
        return build.emit("fcmp", "i1", (x, y), test)

    is_negative = build.compare("slt", build.cast("bitcast", b, f"i{bits(b.type)}"), 0)
    wins_tie = build.binary(
        "and", holds("oeq", a, b), is_negative if test == "olt" else build.negate(is_negative)
    )
    by_nan = holds("uno", b, b) if keeps_nan else holds("uno", a, a)
    return build.select(build.binary("or", build.binary("or", holds(test, b, a), wins_tie), by_nan), b, a)


def _binary(op: str, build: Builder, a: Value, b: Value) -> Value:
    return build.binary(op, a, b)


def _pairwise(combine: Callable[[Builder, Value, Value], Value], call: Call) -> Parts:
    return [combine(call.build, a, b) for a, b in zip(*call.args, strict=True)]


def _reduce(combine: Callable[[Builder, Value, Value], Value], call: Call) -> Parts:
    return [reduce(partial(combine, call.build), [part for arg in call.args for part in arg])]


def _bulk(op: str, operation: str, call: Call) -> Parts:
    target, source, (length,), (volatile,) = call.args
    access = evolve(call.access, operation=operation, volatile=volatile is const("i1", 1))
    call.build.emit(op, "void", (*target, *source, call.build.resize(length, "i64")), access)
    return []


def _object_size(call: Call) -> Parts:
    """The answer for an unknown object: 0 if the least size is asked for, else the most that there is."""
    return [const(call.result.scalar, 0 if call.args[1][0] is const("i1", 1) else -1)]


_HANDLERS: dict[str, Handler] = {
    **{name: partial(_lanewise, name) for name in _LANEWISE.split()},
    **dict.fromkeys(("rint", "nearbyint"), partial(_lanewise, "roundeven")),
    **{name: partial(_never_poison, name) for name in ("abs", "ctlz", "cttz")},
    **dict.fromkeys(_ADVICE.split(), _nothing),
    **dict.fromkeys(_IDENTITIES.split(), lambda call: call.args[0]),
    **{
        f"{sign}{op}.with.overflow": partial(_with_overflow, sign + op)
        for sign in "su"
        for op in ("add", "sub", "mul")
    },
    **{f"{sign}cmp": partial(_three_way, sign) for sign in "su"},
    **{f"vector.reduce.{name}": partial(_reduce, partial(_binary, op)) for name, op in _ON_INTEGERS.items()},
    **{f"vector.reduce.{op}": partial(_reduce, partial(_binary, op)) for op in ("fadd", "fmul")},
    **dict.fromkeys(("memcpy", "memcpy.inline"), partial(_bulk, "copy", "")),
    **dict.fromkeys(("memset", "memset.inline"), partial(_bulk, "fill", "")),
    "memmove": partial(_bulk, "copy", "move"),
    "is.fpclass": _classify,
    "objectsize": _object_size,
}
for _which, _test in (("min", "olt"), ("max", "ogt")):
    _of_numbers, _of_all = partial(_extreme, _test, False), partial(_extreme, _test, True)
    _HANDLERS |= {
        f"{_which}num": partial(_pairwise, _of_numbers),
        f"{_which}imumnum": partial(_pairwise, _of_numbers),
        f"{_which}imum": partial(_pairwise, _of_all),
        f"vector.reduce.f{_which}": partial(_reduce, _of_numbers),
        f"vector.reduce.f{_which}imum": partial(_reduce, _of_all),
    }
