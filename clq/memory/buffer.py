"""Buffers: arrays that belong to a context."""

from __future__ import annotations

from functools import reduce
from math import prod
from numbers import Number
from operator import getitem, index
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clq.compiler import abi
from clq.errors import Error, ErrorCode
from clq.memory.arrays import as_array, bytes_of, plain_dtype
from clq.memory.heap import BufferHeap
from clq.memory.storage import Access, Space, Storage

_READ_IT = "get its values with queue.read or queue.map, or pass clq.Reads(buffer) to queue.enqueue_host"
_UNREAD = f"commands may still be writing a buffer; {_READ_IT}"


def _no_arithmetic(*_: object) -> NoReturn:
    raise TypeError(f"a buffer has no arithmetic; launch a kernel on it, or {_READ_IT}")


class Buffer:
    """Memory for kernels, in C order. It moves to whichever device needs it."""

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_heap",
        "_last_slot",
        "_layout",
        "_nbytes",
        "_read",
        "_shape",
        "_slot",
        "_write",
    )

    def __init__(
        self, heap: BufferHeap, access: Access | None, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._heap = heap  # which tells its context
        self._shape, self._dtype = shape, dtype
        self._nbytes = prod(shape) * dtype.itemsize
        # One token for all that decides which pointers it suits, so that a launch has one thing to look up.
        self._layout = heap.layouts.setdefault((dtype, shape[-1:] == (3,)), object())
        # Both are None once it is released, and `_write` is for a read-only one too.
        self._read = access
        self._write = Access(*access[:3], True) if access and not access.storage.read_only else None
        self._slot = self._pointer(None) if access else b""
        self._last_slot: tuple[Space, bytes] = (None, self._slot)

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy. Kernels see the elements as one flat array."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The elements' type, which a kernel's pointer must suit."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._nbytes

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a buffer with no axes has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, rows: int | slice | tuple[int | slice, ...]) -> Buffer:
        """A contiguous view, such as `x[2]`, `x[2:5]` and `x[1, 2:5]`. That of an element has no axes."""
        if isinstance(rows, tuple):
            while 1 < len(rows) <= self.ndim and isinstance(rows[-1], slice) and rows[-1] == slice(None):
                rows = rows[:-1]
            if any(isinstance(each, slice) for each in rows[:-1]):
                problem = (
                    f"a view of a buffer is contiguous, so only its last index can be a slice, not {rows}"
                )
                raise Error(
                    ErrorCode.INVALID_VALUE, f"{problem}; queue.enqueue_read_rect takes such a region"
                )
            return reduce(getitem, rows, self._alias())
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step != 1:
                problem = f"a slice of a buffer is contiguous, so its step is 1, not {step}"
                raise Error(ErrorCode.INVALID_VALUE, problem)
            return self._rows(start, (max(stop - start, 0), *self._shape[1:]))
        if not isinstance(rows, int | np.integer) or isinstance(rows, bool):
            raise TypeError(f"a buffer is indexed by integers and a slice, not by {rows!r}; {_READ_IT}")
        if not (self._shape and -len(self) <= rows < len(self)):
            raise IndexError(f"index {rows} is out of bounds for {self!r}")
        return self._rows(int(rows) % len(self), self._shape[1:])

    def reshape(self, *shape: Any) -> Buffer:
        """The same memory with another shape, given as NumPy takes it: one size may be -1."""
        try:
            sizes = np.empty(self._shape, "V0").reshape(*shape).shape
        except ValueError as error:
            raise Error(ErrorCode.INVALID_VALUE, f"{self!r}: {error}") from None
        return Buffer(self._heap, self._read, sizes, self._dtype)

    def view(self, dtype: DTypeLike) -> Buffer:
        """The same memory as another type. As in NumPy, the last axis makes up for a change of size."""
        wanted, shape = plain_dtype(dtype), self._shape
        if wanted.itemsize != self._dtype.itemsize:
            last_bytes = prod(shape[-1:]) * self._dtype.itemsize
            if last_bytes % wanted.itemsize:
                problem = f"the last axis of {self!r} has {last_bytes} bytes, not a whole number of {wanted}"
                raise Error(ErrorCode.INVALID_VALUE, problem)
            shape = (*shape[:-1], last_bytes // wanted.itemsize)
        return Buffer(self._heap, self._read, shape + wanted.shape, wanted.base)

    def release(self) -> None:
        """Gives it up. The memory is freed once its commands are done and its slices and views are gone."""
        self._read = self._write = None

    def __repr__(self) -> str:
        state = "released" if self._read is None else f"#{self._read.storage.number}"
        return f"<clq.Buffer {state}: {self._dtype} {self._shape}>"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError(_UNREAD)

    if not TYPE_CHECKING:  # For a type checker these stay mistakes.
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = (
            _no_arithmetic
        )
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _no_arithmetic
        __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __rmatmul__ = _no_arithmetic
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __invert__ = __pos__ = _no_arithmetic
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _no_arithmetic
        __int__ = __float__ = __contains__ = __array__

        def __setitem__(self, key: object, value: object) -> None:
            raise TypeError("a buffer is changed by commands; use queue.enqueue_write(buffer[a:b], values)")

    def __reduce__(self) -> str:
        raise TypeError("a buffer belongs to its context, and cannot be pickled or copied; read it first")

    def _rows(self, first: int, shape: tuple[int, ...]) -> Buffer:
        access = self._read
        if access is not None:
            start = access.start + first * prod(self._shape[1:]) * self._dtype.itemsize
            access = Access(access.storage, start, start + prod(shape) * self._dtype.itemsize, False)
        return (Buffer if shape else _Element)(self._heap, access, shape, self._dtype)

    def _alias(self) -> Buffer:
        """One that goes on working if this one is released."""
        return Buffer(self._heap, self._read, self._shape, self._dtype)

    def _access(self, heap: BufferHeap, writes: bool, role: str, image: object = None) -> Access:
        """What a command of `heap`'s context touches. Raises the Error for one that may not."""
        if self._heap is not heap or self._read is None:
            state = "has been released" if self._heap is heap else "belongs to another context"
            raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{role} is {image or self!r}, which {state}")
        if not writes:
            return self._read
        if self._write is None:
            problem = f"{role} could be written to, but {self!r} is over a read-only array"
            raise Error(ErrorCode.INVALID_OPERATION, problem)
        return self._write

    def _slot_in(self, space: Space) -> bytes:
        """`_pointer`, at less cost while it stays on one device."""
        if self._last_slot[0] is not space:
            self._last_slot = (space, self._pointer(space))
        return self._last_slot[1]

    def _pointer(self, space: Space) -> bytes:
        assert self._read is not None
        address = self._read.storage.memory(space).address + self._read.start
        return abi.POINTER.pack(address, self._nbytes, self._nbytes if self._write else 0)

    def _on_host(self) -> NDArray[Any]:
        """An array over the host's copy, which may be stale."""
        assert self._read is not None
        data = self._read.storage.host.data[self._read.start : self._read.stop]
        return data.view(self._dtype).reshape(self._shape)


class _Element(Buffer):
    """What `x[i]` gives for one number. `if done[0]` and `x[i] == 0` must not pass for tests of its value."""

    __slots__ = ()
    __hash__ = Buffer.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(_UNREAD)

    def __iter__(self) -> NoReturn:
        raise TypeError(_UNREAD)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number):
            raise TypeError(_UNREAD)
        return NotImplemented


def allocate(heap: BufferHeap, shape: Any, dtype: DTypeLike, *, zeroed: bool) -> Buffer:
    wanted = plain_dtype(dtype)
    sizes = (*map(index, shape if np.iterable(shape) else (shape,)), *wanted.shape)
    if any(size < 0 for size in sizes):
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, f"a buffer cannot have the shape {sizes}")
    nbytes = prod(sizes) * wanted.base.itemsize
    storage = Storage(heap.allocate(nbytes, zeroed=True)) if zeroed else heap.unwritten(nbytes)
    return _over(heap, storage, sizes, wanted.base)


def from_array(heap: BufferHeap, source: Any, *, copy: bool) -> Buffer:
    array = as_array(source, borrow=not copy)
    if not copy:
        return _over(heap, heap.borrow(bytes_of(array)), array.shape, array.dtype)
    buffer = _over(heap, Storage(heap.allocate(array.nbytes)), array.shape, array.dtype)
    buffer._on_host()[...] = array
    return buffer


def _over(heap: BufferHeap, storage: Storage, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    return Buffer(heap, Access(storage, 0, storage.host.nbytes, False), shape, dtype)
