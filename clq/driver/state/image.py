"""Images."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from clq.compiler import abi
from clq.compiler.abi import Size3
from clq.driver.entries import Type
from clq.driver.state.context import Context
from clq.driver.state.device import MAX_IMAGE_2D, MAX_IMAGE_3D, MAX_IMAGE_BUFFER, MAX_IMAGE_LAYERS
from clq.driver.state.formats import Format
from clq.driver.state.memory import Memory, MemoryFlags, Place, storage_for


class Kind(NamedTuple):
    name: str  # as in `Parameter.image_kind`
    object_type: int
    axes: int  # without that of the layers
    limits: tuple[int, ...]  # for each axis, and for the layers if it has any

    @property
    def is_array(self) -> bool:
        return len(self.limits) > self.axes

    @property
    def has_slices(self) -> bool:
        return self.is_array or self.axes == 3


IMAGE_2D = Kind("2d", 0x10F1, 2, (MAX_IMAGE_2D, MAX_IMAGE_2D))
IMAGE_3D = Kind("3d", 0x10F2, 3, (MAX_IMAGE_3D,) * 3)
IMAGE_2D_ARRAY = Kind("2d_array", 0x10F3, 2, (MAX_IMAGE_2D, MAX_IMAGE_2D, MAX_IMAGE_LAYERS))
IMAGE_1D = Kind("1d", 0x10F4, 1, (MAX_IMAGE_2D,))
IMAGE_1D_ARRAY = Kind("1d_array", 0x10F5, 1, (MAX_IMAGE_2D, MAX_IMAGE_LAYERS))
IMAGE_1D_BUFFER = Kind("1d_buffer", 0x10F6, 1, (MAX_IMAGE_BUFFER,))
KINDS = {
    kind.object_type: kind
    for kind in (IMAGE_2D, IMAGE_3D, IMAGE_2D_ARRAY, IMAGE_1D, IMAGE_1D_ARRAY, IMAGE_1D_BUFFER)
}


class Shape(NamedTuple):
    """How an image's pixels lie in memory."""

    kind: Kind
    format: Format
    extent: Size3  # in the API's coordinates, where the layers of a 1D array are the second
    row_pitch: int
    slice_pitch: int

    @property
    def rows(self) -> int:
        return self.extent[1] if self.kind.axes > 1 else 1

    @property
    def slices(self) -> int:
        return self.extent[1 if self.kind is IMAGE_1D_ARRAY else 2]

    @property
    def size(self) -> int:
        return self.slice_pitch * self.slices

    @property
    def strides(self) -> tuple[int, int]:
        """The bytes from one step of the API's second coordinate to the next, and likewise of its third."""
        return (
            (self.slice_pitch, self.size)
            if self.kind is IMAGE_1D_ARRAY
            else (self.row_pitch, self.slice_pitch)
        )

    def in_bytes(self, region: Size3) -> Size3:
        return region[0] * self.format.pixel_bytes, region[1], region[2]

    def tight(self) -> Shape:
        row_pitch = self.extent[0] * self.format.pixel_bytes
        return self._replace(row_pitch=row_pitch, slice_pitch=row_pitch * self.rows)


class Image(Memory):
    __slots__ = ("kind", "object_type", "shape")
    type = Type.IMAGE

    @classmethod
    def new(cls, context: Context, flags: int, shape: Shape, pointer: int, properties: list[int]) -> Image:
        own = shape if flags & MemoryFlags.USE_HOST_PTR else shape.tight()
        image = cls(
            context, flags, storage_for(context, flags, own.size, pointer), 0, own.size, None, properties
        )
        image._describe(own)
        if flags & MemoryFlags.COPY_HOST_PTR:
            whole = shape.in_bytes(shape.extent)
            np.copyto(image.place((0, 0, 0)).view(whole), Place(None, pointer, *shape.strides).view(whole))
        return image

    @classmethod
    def over(cls, parent: Memory, flags: int, shape: Shape, properties: list[int]) -> Image:
        image = cls(parent.context, flags, parent.storage, parent.start, shape.size, parent, properties)
        image._describe(shape)
        return image

    def place(self, origin: Size3) -> Place:
        x, y, z = self.shape.in_bytes(origin)
        row, plane = self.shape.strides
        return Place(self, x + y * row + z * plane, row, plane)

    def _describe(self, shape: Shape) -> None:
        self.shape, self.kind, self.object_type = shape, shape.kind, shape.kind.object_type
        format = shape.format
        pitches = shape.row_pitch // format.pixel_bytes, shape.slice_pitch // format.pixel_bytes
        extent = shape.extent[0], shape.rows, shape.slices
        self.slot += abi.IMAGE_FIELDS.pack(*extent, format.channels, format.type, format.order, *pitches)
