"""Arguments that are passed by value: from Python and NumPy values to a parameter's bytes."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clq.compiler.signature import DataType
from clq.errors import ErrorCode
from clq.memory.buffer import Buffer
from clq.program.dtypes import dtype_of


class Mismatch(Exception):
    """A value does not suit its parameter. The converter adds which kernel and parameter that is."""

    def __init__(self, code: ErrorCode, wanted: str, value: Any, hint: str = "") -> None:
        self.code = code
        self.problem = f"takes {wanted}, not {show(value)}{hint and f'; {hint}'}"


def show(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a NumPy array of {value.dtype} {value.shape}"
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an int of {value.bit_length()} bits"
    text = repr(value)
    if isinstance(value, Buffer):
        return text
    text = text if len(text) <= 80 else f"{text[:77]}..."
    return (
        f"the {type(value).__name__} {text}"
        if type(value).__module__ == "builtins" and value is not None
        else text
    )


def pack_value(type: DataType, value: Any) -> bytes:
    """Exactly `type.size` bytes."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bytes | bytearray) or (isinstance(value, np.void) and value.dtype.fields is None):
        raw = value.tobytes() if isinstance(value, np.void) else bytes(value)
        if len(raw) != type.size:
            hint = f"that is {len(raw)} bytes"
            raise Mismatch(ErrorCode.INVALID_ARG_SIZE, f"exactly {type.size} bytes if it is raw", value, hint)
        return raw
    if isinstance(value, complex | np.complexfloating) and (part := _pair_of(type)):
        return _pack_number(part, value.real) + _pack_number(part, value.imag)
    if type.fields is not None:
        return _pack_struct(type, value)
    assert type.number is not None
    number = np.dtype(type.number)
    if type.lanes == 1:
        return _pack_number(number, value)
    return b"".join(_pack_number(number, lane) for lane in _lanes(type, value)).ljust(type.size, b"\0")


def _pack_number(number: np.dtype[Any], value: Any) -> bytes:
    if isinstance(value, np.timedelta64):  # which NumPy counts among its integers
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, "a number with no unit", value)
    if number.kind == "f":
        if not isinstance(value, numbers.Real | np.bool_):
            raise Mismatch(ErrorCode.INVALID_ARG_VALUE, "a real number", value)
        try:
            with np.errstate(over="ignore"):
                return bytes(number.type(value).tobytes())
        except OverflowError:
            return bytes(number.type(-np.inf if value < 0 else np.inf).tobytes())
    limits = np.iinfo(number)
    if not isinstance(value, int | np.integer | np.bool_) or not limits.min <= int(value) <= limits.max:
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, f"an integer from {limits.min} to {limits.max}", value)
    return int(value).to_bytes(number.itemsize, "little", signed=number.kind == "i")


def _lanes(type: DataType, value: Any) -> Sequence[Any]:
    lanes = value
    if isinstance(value, np.ndarray) and value.dtype.fields and value.size == 1:
        lanes = value.flat[0]
    if isinstance(lanes, np.void):  # such as PyOpenCL's vector types, in which a float3 has four fields
        padded = type.lanes == 3 and lanes.nbytes == type.size
        lanes = tuple(lanes)[:3] if padded else tuple(lanes)  # type: ignore[arg-type]
    if isinstance(lanes, str) or not isinstance(lanes, Sequence | np.ndarray) or len(lanes) != type.lanes:
        raise Mismatch(ErrorCode.INVALID_ARG_SIZE, f"a sequence of {type.lanes} numbers", value)
    return list(lanes)


def _pack_struct(type: DataType, value: Any) -> bytes:
    wanted = f"a structured NumPy value laid out as {type.name}"
    hint = f"`await program.dtype({type.name!r})` gives its dtype"
    if not isinstance(value, np.void | np.ndarray) or value.dtype.fields is None or value.size != 1:
        raise Mismatch(ErrorCode.INVALID_ARG_SIZE, wanted, value, hint)
    if difference := layout_difference(type, value.dtype):
        raise Mismatch(ErrorCode.INVALID_ARG_SIZE, wanted, value, f"{difference}; {hint}")
    return value.tobytes()


def _pair_of(type: DataType) -> np.dtype[Any] | None:
    if not 4 <= type.size <= 16:
        return None
    parts = sorted(set(leaves(dtype_of(type))))
    widest = [part for part in parts if part[1:] == (type.size // 2, "f")]
    return np.dtype(f"f{type.size // 2}") if [part[0] for part in widest] == [0, type.size // 2] else None


def leaves(dtype: np.dtype[Any], offset: int = 0) -> Iterator[tuple[int, int, str]]:
    """The offset, width and kind of each number. Signedness and complex pairs make no difference."""
    if dtype.subdtype is not None:
        for at in range(0, dtype.itemsize, dtype.base.itemsize or 1):
            yield from leaves(dtype.base, offset + at)
    elif dtype.fields is not None:
        for field, at, *_ in dtype.fields.values():
            yield from leaves(field, offset + at)
    elif dtype.kind == "c":
        yield from leaves(np.dtype((np.empty(0, dtype).real.dtype, 2)), offset)
    elif dtype.kind in "SV":
        yield from ((offset + at, 1, "i" if dtype.kind == "S" else "padding") for at in range(dtype.itemsize))
    else:
        kind = "i" if dtype.kind in "iubmM" else dtype.kind
        yield offset, dtype.itemsize, kind if dtype.isnative else f"byte-swapped {kind}"


def layout_difference(type: DataType, given: np.dtype[Any]) -> str | None:
    """How a structured dtype differs from a struct. It may have extra fields in the struct's padding."""
    if given.itemsize != type.size:
        return f"the struct has {type.size} bytes, and the dtype {given.itemsize}"
    offered = set(leaves(given))
    opaque = {at for at, _, kind in offered if kind == "padding"}
    # Any one member of a union will do.
    covered = {at + byte for at, width, _ in offered & set(leaves(dtype_of(type))) for byte in range(width)}
    for at, width, kind in leaves(dtype_of(type)):
        if covered.isdisjoint(range(at, at + width)) and at not in opaque and kind != "padding":
            number = f"{8 * width}-bit {'float' if kind == 'f' else 'integer'}"
            return f"the struct has a {number} at byte offset {at}, and the dtype has not"
    return None
