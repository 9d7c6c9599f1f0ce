import numpy as np
import pytest

import clq
from tests.helpers import fails_with

SOURCE = """
typedef struct { int id; float2 at; } particle;
kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void k(global particle *p, constant float4 *w, local void *room, uint n, read_only image2d_t map,
       sampler_t how) {}
"""


@pytest.mark.every_loop
async def test_a_signature_is_data_and_needs_no_code(ctx, monkeypatch):
    monkeypatch.setattr(type(ctx.devices[0]), "_load", None)
    program = ctx.program(SOURCE)
    signature = await program.kernel("k").signature()
    assert (signature.name, signature.required_local_size, len(signature)) == ("k", (4, 1, 1), 6)
    assert [(each.name, each.kind, each.type_name, each.writable) for each in signature] == [
        ("p", "global", "particle", True),
        ("w", "constant", "float4", False),
        ("room", "local", "void", True),
        ("n", "value", "uint", False),
        ("map", "image", None, False),
        ("how", "sampler", None, False),
    ]
    dtypes = [await program.dtype("particle"), np.dtype(("f4", 4)), None, np.uint32, None, None]
    assert [each.dtype for each in signature.parameters] == dtypes
    assert signature["map"] is signature[4] and signature[4].image_kind == "2d"
    assert "map" in signature and signature[0] in signature and "k" not in signature
    with fails_with(clq.ErrorCode.INVALID_KERNEL_NAME):
        await program.kernel("other").signature()


async def test_its_dtypes_make_arguments_that_the_kernel_takes(ctx, queue):
    kernel = ctx.program("kernel void k(global float3 *p, float3 v) { p[1] = v; }").kernel("k")
    pointer, value = await kernel.signature()
    points = ctx.zeros(2, pointer.dtype)
    await queue.enqueue_nd_range(kernel, 1, args=(points, np.ones((), value.dtype)))
    assert (await queue.read(points))[:, :3].tolist() == [[0, 0, 0], [1, 1, 1]]
