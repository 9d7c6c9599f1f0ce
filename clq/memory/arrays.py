"""From what users hand over to arrays and bytes."""

from contextlib import suppress
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clq.devices.work import HostMemory
from clq.errors import Error, ErrorCode

_DLPACK_HOST_DEVICES = (1, 3, 11, 13)  # the CPU, and the pinned and managed memory of CUDA and ROCm
_REFUSALS = (ValueError, BufferError, TypeError, RuntimeError)


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    wanted = np.dtype(dtype)
    if wanted.hasobject or not wanted.itemsize:
        raise Error(ErrorCode.INVALID_VALUE, f"a buffer holds numbers or structs of them, not {wanted}")
    return wanted


def as_array(source: Any, *, borrow: bool = False) -> NDArray[Any]:
    """With `borrow`, one over the source's own memory, in C order."""
    if isinstance(source, bytes):
        source = memoryview(source)  # NumPy would make one string of it.
    try:
        array = source if type(source) is np.ndarray else _through_a_protocol(source, borrow)
    except _REFUSALS as error:
        wanted = "an array whose memory can be used as it is" if borrow else "an array"
        raise Error(
            ErrorCode.INVALID_VALUE, f"the {type(source).__name__} is not {wanted}: {error}"
        ) from error
    if array.dtype.hasobject:
        raise Error(
            ErrorCode.INVALID_VALUE, f"the {type(source).__name__} is not an array of numbers or structs"
        )
    plain_dtype(array.dtype)
    if borrow and not array.flags.c_contiguous:
        problem = (
            f"only a C-contiguous array can be used without a copy, and this has strides {array.strides}"
        )
        raise Error(ErrorCode.INVALID_VALUE, f"{problem}; see np.ascontiguousarray")
    return array


def _through_a_protocol(source: Any, borrow: bool) -> NDArray[Any]:
    if not hasattr(source, "__dlpack__"):
        return _through_numpy(source, borrow)
    if hasattr(source, "__array__"):  # first, since DLPack has no structs, and before 1.0 only lets us read
        with suppress(*_REFUSALS):
            return _through_numpy(source, borrow)
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        raise ValueError("its memory is not the CPU's; copy it there first")
    return np.from_dlpack(source)


def _through_numpy(source: Any, borrow: bool) -> NDArray[Any]:
    if not borrow:
        return np.asarray(source)
    if not hasattr(source, "__array__"):
        return np.asarray(source, copy=False)
    # Many, PyTorch's among them, cannot be told not to copy. A copy is elsewhere each time.
    first, second = np.asarray(source), np.asarray(source)
    if first.size and first.ctypes.data != second.ctypes.data:
        raise ValueError("it gives only copies of itself")
    return first


def bytes_of(array: NDArray[Any]) -> HostMemory:
    """Of an array in C order."""
    return HostMemory(array.reshape(-1).view(np.uint8))


def as_values(source: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array that can be assigned to one of `dtype` with no loss but a float's rounding."""
    if isinstance(source, bytes | bytearray | mmap) or (type(source) is memoryview and source.format == "B"):
        raw = as_array(source).ravel()
        if raw.size % dtype.itemsize:
            raise Error(ErrorCode.INVALID_VALUE, f"{raw.size} bytes are not a whole number of {dtype}")
        return raw.view(dtype)
    if isinstance(source, int | list | tuple) and (dtype.fields or dtype.kind in "iub"):
        return _from_python(source, dtype)
    array = as_array(source)
    _check_fit(array, dtype)
    return array


def _check_fit(array: NDArray[Any], dtype: np.dtype[Any]) -> None:
    if array.dtype == dtype or not array.size:
        return
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        limits, low, high = np.iinfo(dtype), int(array.min()), int(array.max())
        if low < limits.min or high > limits.max:
            raise Error(ErrorCode.INVALID_VALUE, f"values from {low} to {high} do not fit a buffer's {dtype}")
    elif array.dtype.names != dtype.names or not _is_same_kind(array.dtype, dtype):
        problem = f"a buffer of {dtype} does not take values of {array.dtype}; convert them with `astype`"
        raise Error(ErrorCode.INVALID_VALUE, problem)
    for name in dtype.names or ():
        _check_fit(array[name], dtype[name].base)


def _is_same_kind(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    return wanted.kind not in "SU" and np.can_cast(given, wanted, "same_kind")


def _from_python(source: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy would guess a type for these first, and large integers would become floats."""
    try:
        if dtype.fields or all(
            isinstance(x, int | np.integer | np.bool_) for x in np.array(source, object).flat
        ):
            return np.array(source if dtype.fields else np.array(source, object), dtype)
        problem = "only integers do"
    except (ValueError, TypeError, OverflowError) as error:
        problem = str(error)
    raise Error(ErrorCode.INVALID_VALUE, f"{source!r:.60} does not fit a buffer of {dtype}: {problem}")
