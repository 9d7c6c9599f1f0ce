import numpy as np
import pytest

import clq

pytestmark = pytest.mark.every_loop

SOURCE = """
struct __attribute__((packed)) tight { char c; int i; };
typedef union { float f; uchar bytes[4]; } word;
typedef struct body {
    char kind;
    float3 position;
    float3 path[2];
    struct tight parts[2][3];
    word w;
    enum { A, B } e;
    struct { short x; long y; };
    double mass __attribute__((aligned(64)));
} body;

kernel void fill(global body *b, global ulong *size) {
    *size = sizeof(body);
    b->kind = 1; b->position.z = 2; b->path[1].y = 3; b->parts[1][2].i = 4;
    b->w.f = 5; b->e = B; b->y = 7; b->mass = 8;
}
"""


async def test_a_dtype_has_the_kernels_layout(ctx):
    program, queue = ctx.program(SOURCE), ctx.queue()
    dtype = await program.dtype("body")
    bodies, size = ctx.zeros(1, dtype), ctx.zeros(1, np.uint64)
    await queue.enqueue_nd_range(program.kernel("fill"), (1,), args=(bodies, size))
    (body,) = await queue.read(bodies)
    assert await queue.read(size) == dtype.itemsize
    assert body["position"].tolist() == [0, 0, 2]
    found = [body["kind"], body["path"][1, 1], body["parts"]["i"][1, 2], body["w"]["f"]]
    assert [*found, body["e"], body["y"], body["mass"]] == [1, 3, 4, 5, 1, 7, 8]


async def test_structs_are_found_by_any_of_their_names(ctx):
    program = ctx.program(SOURCE)
    assert await program.dtype("struct body") == await program.dtype("body")
    assert await program.dtype("tight") == np.dtype([("c", "i1"), ("i", "i4")])
    assert (await program.dtype("word")).itemsize == 4
    with pytest.raises(clq.Error, match=r"\(-30\).*'bod'.*body, struct body, struct tight, word"):
        await program.dtype("bod")
