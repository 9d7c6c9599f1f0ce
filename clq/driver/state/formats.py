"""The formats of images' pixels. compiler/library/pixels.h reads and writes the same ones."""

from typing import NamedTuple

import numpy as np

R, A, RG, RGB, RGBA, BGRA, ARGB, INTENSITY, LUMINANCE = 0x10B0, 0x10B1, 0x10B2, *range(0x10B4, 0x10BA)
_RGBX, _DEPTH, _SRGB, _ABGR = 0x10BC, 0x10BD, range(0x10BF, 0x10C3), 0x10C3
_ORDER_NAMES = (
    "R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH - sRGB sRGBx sRGBA sBGRA ABGR"
)
_TYPE_NAMES = (
    "SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 UNORM_INT_101010"
    " SIGNED_INT8 SIGNED_INT16 SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 UNSIGNED_INT32 HALF_FLOAT FLOAT"
    " - UNORM_INT_101010_2"
)
_ORDERS = {number: name for number, name in enumerate(_ORDER_NAMES.split(), R) if name != "-"}
_TYPES = {number: name for number, name in enumerate(_TYPE_NAMES.split(), 0x10D0) if name != "-"}

# Which of a colour's red, green, blue and alpha each channel holds.
_CHANNELS = {
    R: [0],
    A: [3],
    RG: [0, 1],
    RGBA: [0, 1, 2, 3],
    BGRA: [2, 1, 0, 3],
    INTENSITY: [0],
    LUMINANCE: [0],
}
_NORMALIZED = dict(enumerate(map(np.dtype, ("i1", "i2", "u1", "u2")), 0x10D0))
_PLAIN = dict(enumerate(map(np.dtype, ("i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4")), 0x10D7))
_DTYPES = _NORMALIZED | _PLAIN
_PACKED, _PACKED_WITH_ALPHA = range(0x10D4, 0x10D7), 0x10E0

ADVICE = "it has the orders CL_R, CL_A, CL_RG, CL_RGBA, CL_BGRA, CL_INTENSITY and CL_LUMINANCE"


class Format(NamedTuple):
    """A cl_image_format."""

    order: int
    type: int

    def __str__(self) -> str:
        names = (_ORDERS.get(self.order), self.order), (_TYPES.get(self.type), self.type)
        return " with ".join(f"CL_{name}" if name else hex(number) for name, number in names)

    @property
    def is_valid(self) -> bool:
        """Whether the specification allows it."""
        if self.order not in _ORDERS or self.type not in _TYPES:
            return False
        if self.order in (RGB, _RGBX) or self.type in _PACKED:
            return self.order in (RGB, _RGBX) and self.type in _PACKED
        if self.type == _PACKED_WITH_ALPHA:
            return self.order == RGBA
        dtype = _DTYPES[self.type]
        if self.order in (INTENSITY, LUMINANCE, _DEPTH, *_SRGB):
            return self.type in _NORMALIZED or dtype.kind == "f"
        return self.order not in (BGRA, ARGB, _ABGR) or dtype.itemsize == 1

    @property
    def channels(self) -> int:
        return len(_CHANNELS[self.order])

    @property
    def pixel_bytes(self) -> int:
        return self.channels * _DTYPES[self.type].itemsize

    def pixel(self, colour: bytes) -> bytes:
        """What `write_image` would store for four floats or, in a format of plain integers, four ints."""
        dtype = _DTYPES[self.type]
        given = "f4" if self.type in _NORMALIZED else f"{dtype.kind}4"
        values = np.frombuffer(colour, given)[_CHANNELS[self.order]]
        with np.errstate(all="ignore"):
            if dtype.kind != "f":
                limits = np.iinfo(dtype)
                if self.type in _NORMALIZED:
                    values = np.rint(np.nan_to_num(values * np.float32(limits.max)))
                values = np.clip(values, limits.min, limits.max)
            return values.astype(dtype).tobytes()


SUPPORTED = [each for order in _CHANNELS for type in _DTYPES if (each := Format(order, type)).is_valid]
