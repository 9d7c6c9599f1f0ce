"""Vector floating-point arithmetic, in IEEE mode, rounding to nearest even."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.fma import fma
from clq.devices.amdgpu.sim.instructions.compare import is_signalling
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row


def _extreme(prefers: Function, of_zeros: Function) -> Function:
    def choose(a: Array, b: Array) -> Array:
        equal = of_zeros(bits.unsigned(a), bits.unsigned(b)).view(a.dtype)
        chosen = np.where(a == b, equal, np.where(prefers(a, b) | np.isnan(b), a, b))
        if (np.isnan(a) | np.isnan(b)).any():
            return np.where(is_signalling(a) | is_signalling(b), a + b, chosen)
        return chosen

    return choose


minimum = _extreme(np.less, np.bitwise_or)
maximum = _extreme(np.greater, np.bitwise_and)


def _median(a: Array, b: Array, c: Array) -> Array:
    ordered = maximum(minimum(a, b), minimum(maximum(a, b), c))
    least: Array = minimum(minimum(a, b), c)
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), least, ordered)


def flushed(x: Array) -> Array:
    if x.dtype != np.float32:
        return x
    return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, np.copysign(np.float32(0), x), x)


def _estimate(function: Function) -> Function:
    """Rounds correctly where the chip may be off by one place. Like it, ignores 32-bit subnormals."""
    return lambda x: flushed(function(flushed(x).astype(np.float64)).astype(x.dtype))


def _of_turns(function: Function) -> Function:
    return lambda x: function(2 * np.pi * np.fmod(x.astype(np.float64), 1))


def _fraction(x: Array) -> Array:
    fraction: Array = np.minimum(x - np.floor(x), np.nextafter(x.dtype.type(1), x.dtype.type(0)))
    return fraction


def _load_exponent(x: Array, exponent: Array) -> Array:
    scaled: Array = np.ldexp(x, np.clip(exponent, -4000, 4000).astype(np.int32))
    return scaled


# The opcodes for 16, 32 and 64 bits, where they exist. A # stands for the type.
_BY_WIDTH: list[tuple[tuple[int | None, int | None, int | None], str, str, Function]] = [
    ((306, 259, 807), "add", "# #", np.add),
    ((307, 260, None), "sub", "# #", np.subtract),
    ((308, 261, None), "subrev", "# #", lambda a, b: b - a),
    ((309, 264, 808), "mul", "# #", np.multiply),
    ((None, 263, None), "mul_dx9_zero", "# #", lambda a, b: np.where((a == 0) | (b == 0), 0, a * b)),
    ((314, 271, 809), "min", "# #", minimum),
    ((313, 272, 810), "max", "# #", maximum),
    ((584, 531, 532), "fma", "# # #", fma),
    ((310, 299, None), "fmac", "# # dst:#", fma),
    ((311, 300, None), "fmamk", "# literal:# #", fma),
    ((312, 301, None), "fmaak", "# # literal:#", fma),
    ((585, 537, None), "min3", "# # #", lambda a, b, c: minimum(minimum(a, b), c)),
    ((588, 540, None), "max3", "# # #", lambda a, b, c: maximum(maximum(a, b), c)),
    ((591, 543, None), "med3", "# # #", _median),
    ((608, 606, None), "maxmin", "# # #", lambda a, b, c: minimum(maximum(a, b), c)),
    ((609, 607, None), "minmax", "# # #", lambda a, b, c: maximum(minimum(a, b), c)),
    ((None, 796, 811), "ldexp", "# i32", _load_exponent),
    ((315, None, None), "ldexp", "# i16", _load_exponent),
    ((477, 417, 407), "trunc", "#", np.trunc),
    ((476, 418, 408), "ceil", "#", np.ceil),
    ((478, 419, 409), "rndne", "#", np.rint),
    ((475, 420, 410), "floor", "#", np.floor),
    ((479, 416, 446), "fract", "#", _fraction),
    ((473, 448, 445), "frexp_mant", "#", lambda x: np.frexp(x)[0]),
    ((472, 421, None), "exp", "#", _estimate(np.exp2)),
    ((471, 423, None), "log", "#", _estimate(np.log2)),
    ((468, 426, 431), "rcp", "#", _estimate(np.reciprocal)),
    ((None, 427, None), "rcp_iflag", "#", _estimate(np.reciprocal)),
    ((470, 430, 433), "rsq", "#", _estimate(lambda x: 1 / np.sqrt(x))),
    ((469, 435, 436), "sqrt", "#", _estimate(np.sqrt)),
    ((480, 437, None), "sin", "#", _of_turns(np.sin)),
    ((481, 438, None), "cos", "#", _of_turns(np.cos)),
]


def _exponent(x: Array) -> Array:
    return np.where(np.isfinite(x), np.frexp(x)[1], 0)


VECTOR: list[Row] = [
    *[
        (opcode, f"{name}_{kind}", f"{sources} -> #".replace("#", kind), function)
        for opcodes, name, sources, function in _BY_WIDTH
        for opcode, kind in zip(opcodes, ("f16", "f32", "f64"), strict=True)
        if opcode is not None
    ],
    (444, "frexp_exp_i32_f64", "f64 -> i32", _exponent),
    (447, "frexp_exp_i32_f32", "f32 -> i32", _exponent),
    (474, "frexp_exp_i16_f16", "f16 -> i16", _exponent),
]
