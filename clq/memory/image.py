"""Images and samplers."""

from collections.abc import Mapping
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from clq.compiler import abi
from clq.devices.device import MAX_IMAGE_AXIS
from clq.errors import Error, ErrorCode
from clq.memory.arrays import as_array
from clq.memory.buffer import Buffer, from_array
from clq.memory.heap import BufferHeap
from clq.memory.storage import Access

ImageKind = Literal["1d", "2d", "3d", "1d_array", "2d_array"]

MAX_PIXELS = (1 << 31) - 1

_AXES = {
    "1d": ("width",),
    "2d": ("height", "width"),
    "3d": ("depth", "height", "width"),
    "1d_array": ("layers", "width"),
    "2d_array": ("layers", "height", "width"),
}
# The CLK_ constants of the language.
_ORDERS = {"r": 0x10B0, "rg": 0x10B2, "rgba": 0x10B5, "bgra": 0x10B6}
_NORMALIZED_TYPES = {"i1": 0x10D0, "i2": 0x10D1, "u1": 0x10D2, "u2": 0x10D3}
_PLAIN_TYPES = {code: 0x10D7 + n for n, code in enumerate(["i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4"])}
_ADDRESSING = {"none": 0, "clamp_to_edge": 2, "clamp": 4, "repeat": 6, "mirrored_repeat": 8}
_FILTERS = {"nearest": 0x10, "linear": 0x20}


@frozen
class Sampler:
    """How `read_image` treats coordinates: in pixels, or with `normalized` from 0 to 1."""

    normalized: bool = False
    addressing: Literal["none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"] = "clamp_to_edge"
    filter: Literal["nearest", "linear"] = "nearest"

    def __attrs_post_init__(self) -> None:
        _check_choice("a sampler's addressing", self.addressing, _ADDRESSING)
        _check_choice("a sampler's filter", self.filter, _FILTERS)

    @property
    def _slot(self) -> bytes:
        return abi.SAMPLER.pack(bool(self.normalized) | _ADDRESSING[self.addressing] | _FILTERS[self.filter])


class Image:
    """Pixels for the image functions of kernels. Make one with `ctx.image`."""

    __slots__ = ("_fields", "_kind", "_normalized", "_order", "_pixels")

    def __init__(self, pixels: Buffer, kind: ImageKind, normalized: bool, order: str) -> None:
        self._pixels, self._kind, self._normalized, self._order = pixels, kind, normalized, order
        sizes = dict(zip(_AXES[kind], pixels.shape, strict=False))
        width, height = sizes["width"], sizes.get("height", 1)
        depth = sizes.get("depth", sizes.get("layers", 1))
        channels = len(order), _channel_type(pixels.dtype, normalized), _ORDERS[order]
        # What follows the pointer in its slot of a launch block.
        self._fields = abi.IMAGE_FIELDS.pack(width, height, depth, *channels, width, width * height)

    @property
    def kind(self) -> ImageKind:
        """Its number of dimensions, and whether it is an array of layers."""
        return self._kind

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array that it was made from."""
        return self._pixels.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of one channel."""
        return self._pixels.dtype

    @property
    def size(self) -> int:
        """The number of elements: pixels times channels."""
        return self._pixels.size

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._pixels.nbytes

    @property
    def normalized(self) -> bool:
        """Whether kernels see its integers as floats from 0, or -1, to 1."""
        return self._normalized

    @property
    def order(self) -> str:
        """Its channels: "r", "rg", "rgba" or "bgra"."""
        return self._order

    def release(self) -> None:
        """Gives it up. The memory is freed once its commands are done."""
        self._pixels.release()

    def __repr__(self) -> str:
        channels = f"{self._order} {'normalized ' * self._normalized}{self.dtype}"
        return f"<clq.Image {self._kind}: {channels} {self.shape}>"

    def __reduce__(self) -> str:
        raise TypeError("an image belongs to its context, and cannot be pickled or copied; read it first")

    def _alias(self) -> "Image":
        """One that goes on working if this one is released."""
        return Image(self._pixels._alias(), self._kind, self._normalized, self._order)

    def _access(self, heap: BufferHeap, writes: bool, role: str) -> Access:
        return self._pixels._access(heap, writes, role, self)

    def _on_host(self) -> NDArray[Any]:
        return self._pixels._on_host()


# What reads, writes, copies and fills work on.
Memory: TypeAlias = Buffer | Image


def image_from_array(
    heap: BufferHeap, source: Any, kind: ImageKind, normalized: bool, order: str | None
) -> Image:
    _check_choice("an image's kind", kind, _AXES)
    array = as_array(source)
    order = _channel_order(_count_channels(array, kind), order, array.dtype)
    _channel_type(array.dtype, normalized)  # before anything is copied
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return Image(from_array(heap, native, copy=True), kind, bool(normalized), order)


def _check_choice(what: str, given: object, choices: Mapping[str, object]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise Error(
            ErrorCode.INVALID_VALUE, f"{what} is one of {', '.join(map(repr, choices))}, not {given!r}"
        )


def _count_channels(array: NDArray[Any], kind: str) -> int:
    axes = _AXES[kind]
    sizes, rest = array.shape[: len(axes)], array.shape[len(axes) :]
    if len(sizes) < len(axes) or len(rest) > 1:
        wanted = f"the axes ({', '.join(axes)}), and perhaps one for the channels"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, f"a {kind} image has {wanted}, not the shape {array.shape}")
    if not (0 < prod(sizes) <= MAX_PIXELS and max(sizes) <= MAX_IMAGE_AXIS):
        limits = f"1 to {MAX_IMAGE_AXIS} pixels along each axis and at most {MAX_PIXELS} in all"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, f"an image has {limits}, not {sizes}")
    return prod(rest)


def _channel_order(channels: int, order: str | None, dtype: np.dtype[Any]) -> str:
    if channels not in (1, 2, 4):
        advice = "add an alpha channel, with np.pad for one" if channels == 3 else "is `kind` right?"
        problem = f"an image has 1, 2 or 4 channels, and the array's last axis has {channels}; {advice}"
        raise Error(ErrorCode.IMAGE_FORMAT_NOT_SUPPORTED, problem)
    if order is None:
        return "rgba"[:channels]
    _check_choice("an image's order", order, _ORDERS)
    if len(order) != channels or (order == "bgra" and dtype.itemsize != 1):
        wanted = f"{len(order)} channels{' of one byte' * (order == 'bgra')}"
        problem = f"the order {order!r} is for {wanted}, and the array has {channels} of {dtype}"
        raise Error(ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR, problem)
    return order


def _channel_type(dtype: np.dtype[Any], normalized: bool) -> int:
    types = _NORMALIZED_TYPES if normalized else _PLAIN_TYPES
    found = types.get(dtype.str[1:])
    if found is None:
        what = "a normalized image" if normalized else "an image"
        problem = f"{what} holds one of {', '.join(np.dtype(code).name for code in types)}, not {dtype}"
        advice = "leave out `normalized`" if dtype.str[1:] in _PLAIN_TYPES else "convert it with `astype`"
        raise Error(ErrorCode.IMAGE_FORMAT_NOT_SUPPORTED, f"{problem}; {advice}")
    return found
