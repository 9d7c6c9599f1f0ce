"""The device's thread."""

import time

import numpy as np
import pytest

import clq

SOURCE = '__kernel void k(__global int *x) { x[0] += 1; printf("%d\\n", x[0]); }'
SIMULATOR = "clq.devices.amdgpu.sim.gpu"


@pytest.fixture
def ctx():
    return {"devices": ["amdgpu:sim"]}


async def test_work_moves_on_before_the_loop_has_had_a_turn(ctx, queue):
    fill, deadline = await queue.enqueue_fill(ctx.empty(4, np.int32), 1), time.monotonic() + 10
    while not fill.done and time.monotonic() < deadline:
        time.sleep(0.001)
    assert fill.status == 0


@pytest.mark.parametrize(("kind", "code"), [(ZeroDivisionError, -5), (MemoryError, -6)])
@pytest.mark.parametrize(
    "broken",
    [
        f"{SIMULATOR}.CodeObject",
        f"{SIMULATOR}._SimulatedStream.upload",
        f"{SIMULATOR}._SimulatedStream.dispatch",
        f"{SIMULATOR}.run_dispatch",
        "clq.compiler.printf.Decoder",
    ],
)
async def test_an_unexpected_exception_fails_the_event_and_the_device_goes_on(
    ctx, queue, broken, kind, code, monkeypatch, capsys
):
    def fail(*_):
        raise kind

    async def launch(value):
        x = ctx.buffer(np.array([value], np.int32))
        await (await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("k"), (1,), args=(x,)))

    with monkeypatch.context() as patch, pytest.raises(clq.Error) as caught:
        patch.setattr(broken, fail)
        await launch(1)
    failure = caught.value.__cause__ if caught.value.code == -14 else caught.value
    assert failure.code == code and kind.__name__ in str(failure)
    await launch(41)
    assert capsys.readouterr().out == "42\n"
