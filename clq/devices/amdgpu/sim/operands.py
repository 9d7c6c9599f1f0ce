"""Operands, and the functions that read and write them."""

from collections.abc import Callable
from math import pi
from typing import Any

import numpy as np
from attrs import evolve, frozen

from clq.devices.amdgpu.sim.memory import Array, SimulatorFault
from clq.devices.amdgpu.sim.operations import Role
from clq.devices.amdgpu.sim.waves import (
    LOCAL_APERTURE,
    NULL,
    SCC,
    SCRATCH_APERTURE,
    Waves,
    to_lanes,
    to_mask,
)

ZERO, LITERAL, V0 = 128, 255, 256
_INTEGERS = {ZERO + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)} | {NULL: 0}
_FLOATS = dict(enumerate([0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.5 / pi], 240))
_APERTURES = {235: LOCAL_APERTURE << 32, 237: SCRATCH_APERTURE << 32}

Reader = Callable[[Waves], Any]
Writer = Callable[[Waves, Array], None]


@frozen
class Operand:
    code: int  # as in a 9-bit source field
    dtype: np.dtype[Any]
    role: Role = Role.FIELD
    literal: int = 0
    high: bool = False  # the upper half of the register, for a 16-bit type
    absolute: bool = False
    negate: bool = False


def constant_bits(operand: Operand) -> int | None:
    """The bits of an operand that is no register."""
    code, dtype = operand.code, operand.dtype
    if code == LITERAL:
        bits = operand.literal
        if dtype == np.float64:
            bits <<= 32
        elif dtype == np.int64 and bits >= 1 << 31:
            bits -= 1 << 32
    elif code in _FLOATS:
        size = dtype.itemsize if dtype.kind == "f" else max(dtype.itemsize, 4)
        bits = int(np.array(_FLOATS[code], f"f{size}").view(f"u{size}"))
        bits -= code == 248 and size == 8  # the chip's 1 / (2 pi) is rounded down
    elif code in _INTEGERS or code in _APERTURES:
        bits = (_INTEGERS | _APERTURES)[code]
    else:
        return None
    width = 32 if dtype == np.bool_ else 8 * dtype.itemsize
    return (bits >> 16 if operand.high else bits) % (1 << width)


def reader(operand: Operand) -> Reader:
    dtype = operand.dtype
    if operand.role is Role.WAVES:
        return lambda waves: waves
    if operand.role in (Role.REGISTER, Role.TARGET):
        return lambda waves: operand.code % V0
    if operand.code == SCC:
        return lambda waves: waves.read_scalar(SCC).astype(dtype, copy=False)
    if dtype == np.bool_:
        mask = reader(evolve(operand, dtype=np.dtype(np.uint32)))
        return lambda waves: to_lanes(mask(waves))
    bits = np.dtype(f"u{min(dtype.itemsize, 8)}")
    read = _bits_reader(operand, bits)
    if operand.absolute or operand.negate:
        sign = 1 << 8 * dtype.itemsize - 1
        keep, flip = ~bits.type(sign * operand.absolute), bits.type(sign * operand.negate)
        return lambda waves: (read(waves) & keep ^ flip).view(dtype)
    return read if dtype == bits else lambda waves: read(waves).view(dtype)


def _bits_reader(operand: Operand, bits: np.dtype[Any]) -> Reader:
    if (constant := constant_bits(operand)) is not None:
        value = np.full((1, 1), constant, bits)
        return lambda waves: value
    if operand.dtype.itemsize == 2:
        word, half = _word_reader(operand.code), int(operand.high)
        return lambda waves: word(waves).view(bits)[:, half::2]
    words = [_word_reader(operand.code + n) for n in range(operand.dtype.itemsize // 4)]
    if len(words) == 1:
        return words[0]
    whole = bits if len(words) == 2 else operand.dtype

    def read(waves: Waves) -> Array:
        parts = [word(waves) for word in words]
        joined = np.empty((*max(part.shape for part in parts), len(parts)), np.uint32)
        for n, part in enumerate(parts):
            joined[:, :, n] = part
        return joined.view(whole)[:, :, 0]

    return read


def _word_reader(code: int) -> Reader:
    if code >= V0:
        index = code - V0
        return lambda waves: waves.vgprs[index][waves.rows]
    if code < ZERO:
        return lambda waves: waves.read_scalar(code)
    raise SimulatorFault(f"unknown operand {code}")


def writer(operand: Operand) -> Writer:
    dtype = operand.dtype
    if operand.code == NULL:
        return lambda waves, value: None
    if operand.code == SCC:
        return _word_writer(SCC)
    if dtype == np.bool_:
        return _mask_writer(_word_writer(operand.code))
    if dtype.itemsize == 2:
        index, half = operand.code - V0, int(operand.high)
        return lambda waves, value: waves.write_lanes(
            waves.vgprs[index].view(dtype)[:, half::2], value.astype(dtype, copy=False)
        )
    words = [_word_writer(operand.code + n) for n in range(dtype.itemsize // 4)]
    if len(words) == 1:
        word = words[0]
        return lambda waves, value: word(waves, value.astype(dtype, copy=False).view(np.uint32))

    def write(waves: Waves, value: Array) -> None:
        parts = value.astype(dtype, copy=False)[:, :, None].view(np.uint32)
        for n, word in enumerate(words):
            word(waves, parts[:, :, n])

    return write


def _mask_writer(word: Writer) -> Writer:
    def write(waves: Waves, lanes: Array) -> None:
        word(waves, waves.mask * lanes if lanes.shape[1] == 1 else waves.mask & to_mask(lanes))

    return write


def _word_writer(code: int) -> Writer:
    if code >= V0:
        index = code - V0
        return lambda waves, value: waves.write_lanes(waves.vgprs[index], value)
    return lambda waves, value: waves.write_scalar(code, value)
