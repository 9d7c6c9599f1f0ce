"""Turns an instruction into a function of the waves' state."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clq.devices.amdgpu.sim.decoder import Part, decode
from clq.devices.amdgpu.sim.instructions.control import Transfer
from clq.devices.amdgpu.sim.instructions.vector_float import flushed
from clq.devices.amdgpu.sim.memory import Array, SimulatorFault
from clq.devices.amdgpu.sim.operands import Reader, reader, writer
from clq.devices.amdgpu.sim.operations import Function, Role
from clq.devices.amdgpu.sim.waves import Waves


class Step(NamedTuple):
    """An instruction, compiled to a function of the waves."""

    name: str
    size: int
    run: Callable[[Waves], Transfer | None]


@lru_cache(maxsize=1 << 15)
def step_at(code: bytes) -> Step:
    """Steps hold no address, so the cache stays right when code is unloaded or replaced."""
    instruction = decode(code)
    parts = instruction.parts
    run = _single(parts[0]) if len(parts) == 1 else _together(*parts)
    return Step(parts[0].operation.name, instruction.size, run)


def _single(part: Part) -> Callable[[Waves], Transfer | None]:
    compute, writers = _computation(part), [writer(result) for result in part.results]
    if not writers:
        return compute
    if len(writers) == 1:
        write = writers[0]
        return lambda waves: write(waves, compute(waves))

    transfers = part.results[-1].role is Role.TRANSFER

    def run(waves: Waves) -> Transfer | None:
        values = compute(waves)
        for write, value in zip(writers, values, strict=True):
            write(waves, value)
        return values[-1] if transfers else None

    return run


def _together(first: Part, second: Part) -> Callable[[Waves], None]:
    compute_first, write_first = _computation(first), writer(first.results[0])
    compute_second, write_second = _computation(second), writer(second.results[0])

    def run(waves: Waves) -> None:
        # A move's result is a view of its source, which the first part may overwrite.
        held = compute_second(waves).copy()
        write_first(waves, compute_first(waves))
        write_second(waves, held)

    return run


def _computation(part: Part) -> Reader:
    function = part.operation.function
    if part.clamp or part.scale != 1:
        function = _with_output_modifiers(part)
    readers = [reader(source) for source in part.sources]
    exact = _applied(function, readers)
    if not _heeds_subnormal_mode(part):
        return exact
    flushing = _applied(_flushing(function, part.results[0].dtype), readers)
    return lambda waves: exact(waves) if waves.float_subnormals else flushing(waves)


def _heeds_subnormal_mode(part: Part) -> bool:
    name = part.operation.name
    has_floats = any(operand.dtype == np.float32 for operand in (*part.sources, *part.results))
    return has_floats and name.startswith("v_") and "class" not in name and "div_scale" not in name


def _flushing(function: Function, result: np.dtype[Any]) -> Function:
    return lambda *sources: flushed(function(*map(flushed, sources)).astype(result, copy=False))


def _applied(function: Function, readers: list[Reader]) -> Reader:
    match readers:
        case []:
            return lambda waves: function()
        case [a]:
            return lambda waves: function(a(waves))
        case [a, b]:
            return lambda waves: function(a(waves), b(waves))
        case [a, b, c]:
            return lambda waves: function(a(waves), b(waves), c(waves))
        case _:
            return lambda waves: function(*[read(waves) for read in readers])


def _with_output_modifiers(part: Part) -> Function:
    function, dtype = part.operation.function, part.results[0].dtype

    def scaled(*sources: Array) -> Any:
        value = function(*sources).astype(dtype) * dtype.type(part.scale)
        return np.where(value > 0, np.minimum(value, 1), 0) if part.clamp else value

    def saturated(*sources: Array) -> Any:
        exact = function(*[x.astype(np.int64) if x.dtype.kind in "iu" else x for x in sources])
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if len(part.results) == 1:
            return np.clip(exact, low, high)
        return np.clip(exact[0], low, high), function(*sources)[1]

    if dtype.kind == "f" and len(part.results) == 1:
        return scaled
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return saturated
    raise SimulatorFault(f"unknown instruction ({part.operation.name} with an output modifier)")
