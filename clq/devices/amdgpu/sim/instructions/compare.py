"""Vector comparisons. Each writes a lane mask, and its `cmpx` twin writes the execution mask."""

from collections.abc import Iterator

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row

_TO_EXEC = 128
_ORDERINGS: dict[str, Function] = {"lt": np.less, "eq": np.equal, "le": np.less_equal, "gt": np.greater}
# In the order of their opcodes, from 1.
_INTEGER: dict[str, Function] = _ORDERINGS | {"ne": np.not_equal, "ge": np.greater_equal}
_FLOAT: dict[str, Function] = _ORDERINGS | {
    "lg": lambda a, b: (a < b) | (a > b),
    "ge": np.greater_equal,
    "o": lambda a, b: (a == a) & (b == b),
    "u": lambda a, b: (a != a) | (b != b),
    "nge": lambda a, b: ~(a >= b),
    "nlg": lambda a, b: ~((a < b) | (a > b)),
    "ngt": lambda a, b: ~(a > b),
    "nle": lambda a, b: ~(a <= b),
    "neq": np.not_equal,
    "nlt": lambda a, b: ~(a < b),
}
_FIRST_OPCODES = {
    "f16": 1,
    "f32": 17,
    "f64": 33,
    "i16": 49,
    "u16": 57,
    "i32": 65,
    "u32": 73,
    "i64": 81,
    "u64": 89,
}


def is_signalling(x: Array) -> Array:
    signalling: Array = np.isnan(x) & (bits.unsigned(x) >> np.finfo(x.dtype).nmant - 1 & 1 == 0)
    return signalling


def _in_class(x: Array, classes: Array) -> Array:
    """The bits are: signalling and quiet NaN, then -inf, -normal, -subnormal, -0, and their mirror."""
    size = np.abs(x)
    rank = (size > 0).astype(np.uint32) + (size >= np.finfo(x.dtype).smallest_normal) + np.isinf(x)
    number = np.where(np.isnan(x), ~is_signalling(x), np.where(np.signbit(x), 5 - rank, 6 + rank))
    member: Array = classes >> number & 1 == 1
    return member


def _tests() -> Iterator[Row]:
    for kind, first in _FIRST_OPCODES.items():
        for opcode, (name, test) in enumerate((_FLOAT if kind[0] == "f" else _INTEGER).items(), first):
            yield opcode, f"{name}_{kind}", f"{kind} {kind}", test
    yield 125, "class_f16", "f16 u16", _in_class
    yield 126, "class_f32", "f32 u32", _in_class
    yield 127, "class_f64", "f64 u32", _in_class


VECTOR: list[Row] = [
    row
    for opcode, name, sources, test in _tests()
    for row in (
        (opcode, f"cmp_{name}", f"{sources} -> mask", test),
        (opcode + _TO_EXEC, f"cmpx_{name}", f"{sources} -> exec:mask", test),
    )
]
