"""Images and samplers as a launch's arguments."""

from typing import Any

from clq.compiler.signature import Parameter
from clq.devices.host import Heap
from clq.errors import ErrorCode
from clq.memory.image import Image, Sampler
from clq.memory.storage import Access, Space
from clq.queue.values import Mismatch


def pack_image(
    parameter: Parameter, role: str, heap: Heap, space: Space, value: Any, accesses: list[Access]
) -> bytes:
    # An image1d_buffer_t differs from an image1d_t only in where the host got its memory.
    kind = str(parameter.image_kind).removesuffix("_buffer")
    if not isinstance(value, Image) or value.kind != kind:
        hint = f"make one with ctx.image(array, kind={kind!r})"
        raise Mismatch(ErrorCode.INVALID_MEM_OBJECT, f"a {kind} image", value, hint)
    accesses.append(value._access(heap, parameter.writable, role))
    return value._pixels._pointer(space) + value._fields


def pack_sampler(value: Any, accesses: list[Access]) -> bytes:
    if not isinstance(value, Sampler):
        raise Mismatch(ErrorCode.INVALID_SAMPLER, "a clq.Sampler", value)
    return value._slot
