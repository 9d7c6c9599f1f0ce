"""A kernel whose general build has a precondition does all that its quick build does, in any launch."""

import random
import warnings

import attrs
import numpy as np
import pytest

import clq
from clq.devices.cpu.executable import CpuExecutable
from clq.devices.cpu.history import History

BODIES = {
    "guarded": "if (x < w && y < h) out[y * w + x] = in[y * w + x + shift];",
    "clamped": "if (x < w && y < h) out[y * w + x] = in[clamp(y + shift, 0, h - 1) * w + max(x - 1, 0)];",
    "interior": """if (x == 0 || y == 0 || x >= w - 1 || y >= h - 1) return;
        size_t at = (size_t)y * w + x; out[at] = in[at - w] + in[at + 1 + shift];""",
    "loops": """int s = 0; for (int k = 0; k < h; k++) s += in[k * w + x];
        for (int k = w - 1; k >= shift; k -= 3) s += in[k];
        out[y * get_global_size(0) + x] = s;""",
    "unsigned": """uint i = y * get_global_size(0) + x, n = w * h;
        for (; i < n; i += get_global_size(0) * get_global_size(1))
            out[i] = in[(i + shift) % n] + in[i / w];""",
    "groups": """size_t i = (get_group_id(0) * get_local_size(0) + get_local_id(0)) * h + y;
        if (y < h) out[i] = in[(i >> 1) + (x & (w - 1)) + shift];""",
}
SHIFTS = (0, 0, 0, 0, 1, -1, 40, 2**30, 2**31 - 9, -(2**31))


async def outcome(ctx, queue, kernel, size, offset, lengths, *scalars):
    out, values = ctx.zeros(lengths[0], np.int32), ctx.buffer(np.arange(1, 1 + lengths[1], dtype=np.int32))
    with warnings.catch_warnings(action="error"):
        try:
            await (
                await queue.enqueue_nd_range(
                    kernel, size, (4, 1), args=(out, values, *scalars), global_offset=offset
                )
            )
        except clq.KernelFault:
            return "outside"
    return (await queue.read(out)).tolist()


@pytest.mark.parametrize(
    "name", [name if name == "guarded" else pytest.param(name, marks=pytest.mark.slow) for name in BODIES]
)
async def test_launches_near_the_example(ctx, queue, monkeypatch, name):
    source = f"""kernel void k(global int *out, global const int *in, int w, int h, int shift) {{
        int x = get_global_id(0), y = get_global_id(1); {BODIES[name]}
    }}"""
    facts_of = CpuExecutable._facts_of

    def unknown(self, block):
        exact = facts_of(self, block)
        return attrs.evolve(exact, words=(), admitted=True, example=exact.words)

    monkeypatch.setattr(CpuExecutable, "_facts_of", unknown)
    monkeypatch.setattr(History, "observe", lambda *_: None)
    quick, general = (
        ctx.program(source, options=f"-clq-strict {each}").kernel("k") for each in ("", "-clq-eager")
    )
    assert await outcome(ctx, queue, general, (20, 5), (0, 0), (100, 100), 20, 5, 0) != "outside"
    build, chance, admitted = general._executable(queue.device).value._eager, random.Random(name), 0
    for _ in range(300):
        w, h = chance.randint(1, 40), chance.randint(1, 6)
        size = -(-w // 4) * 4 + chance.choice([0, 0, 4]), h + chance.choice([0, 0, 1])
        lengths = [max(1, chance.choice([w * h, w * h, w * h - 1, size[0] * size[1], 500])) for _ in range(2)]
        offset = chance.choice([(0, 0)] * 8 + [(1, 0), (0, 1), (2**32, 0)])
        launch, used = (size, offset, lengths, w, h, chance.choice(SHIFTS)), build.last_used[0]
        if name == "loops" and launch[-1] < -1:
            continue  # It would take long.
        assert await outcome(ctx, queue, general, *launch) == await outcome(ctx, queue, quick, *launch), (
            launch
        )
        admitted += build.last_used[0] != used
    assert 20 < admitted < 280
