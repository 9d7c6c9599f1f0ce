"""Foresees where LLVM would fold floats to other bits than the processor computes.

A specialized build has constants where the quick one has arguments. LLVM folds them as IEEE 754 says, which
leaves open a NaN's sign and payload, and it ignores flushing in some operations. Such a result is computed
at run time instead, once, before the kernel's loops.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence

from clq.compiler.ir.values import FLOAT_BITS, Const, Value, bits

_FORMATS = {"half": "<e", "float": "<f", "double": "<d"}
_LEAST_NORMAL = {"half": 2.0**-14, "float": 2.0**-126, "double": 2.0**-1022}
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": lambda a, b: a / b if b else a * math.copysign(math.inf, b),
    "fneg": operator.neg,
    "llvm.fabs": abs,
    "llvm.fma": lambda a, b, c: a * b + c,
    "llvm.sqrt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
    **dict.fromkeys(("fpext", "fptrunc", "sitofp", "uitofp"), float),
}


class FloatFolding:
    """Follows the scalars that LLVM can fold. They only decide who computes, so they need not be exact."""

    def __init__(self, *, flushes: bool) -> None:
        self._flushes = flushes
        self._values: dict[Value, float] = {}

    def may_differ(self, op: str, type: str, args: Sequence[Value]) -> bool:
        """Whether all operands are constants, and one of them or the result is a NaN or is flushed."""
        if not any(arg.type in FLOAT_BITS for arg in args) or (operands := self._operands(op, args)) is None:
            return False
        numbers = [(arg.type, operand) for arg, operand in zip(args, operands, strict=True)]
        if op in _ARITHMETIC:
            numbers.append((type, _ARITHMETIC[op](*operands)))
        return any(self._is_special(*each) for each in numbers if each[0] in FLOAT_BITS)

    def follow(self, instr: Value) -> None:
        if instr.op in _ARITHMETIC and (operands := self._operands(instr.op, instr.args)) is not None:
            self._values[instr] = _rounded(instr.type, _ARITHMETIC[instr.op](*operands))

    def _operands(self, op: str, args: Sequence[Value]) -> list[float] | None:
        if not all(isinstance(arg, Const) or arg in self._values for arg in args):
            return None
        return [_number(arg, op) if isinstance(arg, Const) else self._values[arg] for arg in args]

    def _is_special(self, type: str, number: float) -> bool:
        return math.isnan(number) or (self._flushes and 0 < abs(number) < _LEAST_NORMAL[type])


def _number(constant: Const, op: str) -> float:
    if constant.type not in FLOAT_BITS:
        return constant.signed if op == "sitofp" else constant.value
    pattern = constant.value.to_bytes(bits(constant.type) // 8, "little")
    return float(struct.unpack(_FORMATS[constant.type], pattern)[0])


def _rounded(type: str, number: float) -> float:
    try:
        return float(struct.unpack(_FORMATS[type], struct.pack(_FORMATS[type], number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
