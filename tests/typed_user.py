"""A user's script. `make lint` holds it to `mypy --strict`, and tests/test_public_api.py runs it.

Each `type: ignore` marks a mistake that the types must catch: under --strict an unused one is an error.
"""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
import trio
from numpy.typing import NDArray

import clq

SOURCE = "__kernel void add(__global int *x, __local int *unused, int by) { x[get_global_id(0)] += by; }"


async def with_await(trace: Path) -> None:
    async with clq.open_context(clq.get_devices()[:1], check_races=True, trace=trace) as ctx:
        device = assert_type(ctx.devices[0], clq.Device)
        program = ctx.program(SOURCE)
        await program.build()
        assert_type(program.build_status(device), clq.BuildStatus)
        add = ctx.program_from_binary({device: await program.binary(device)}).kernel("add")
        assert_type(await add.info(), clq.KernelInfo)
        x, gate = assert_type(ctx.zeros(4, np.int32)[:2], clq.Buffer), ctx.user_event()
        assert_type(ctx.image(np.zeros((2, 2), np.float32)), clq.Image)
        async with ctx.queue(order="dataflow") as queue:
            graph = queue.record()
            node = await graph.enqueue_nd_range(add, x.shape, args=(x, clq.Local(4), clq.Param("by")))
            assert_type(await graph.enqueue_marker(wait_for=[node]), clq.Node)
            replay = await queue.enqueue_graph(graph, params={"by": 2}, wait_for=[gate])
            assert_type(ctx.pending()[replay], tuple[clq.Event, ...])
            assert_type(ctx.to_dot() + graph.to_dot(), str)
            gate.complete()
            assert_type(await clq.wait_any([replay]), clq.Event)
            assert_type(replay.exception(), clq.Error | None)
            assert_type(replay.profile.ended, int | None)
            async with queue.map(x) as array:
                array += 1
            assert list(assert_type(await queue.read(x), NDArray[Any])) == [3, 3]


def without_await() -> None:
    with clq.blocking.open_context("cpu") as ctx, ctx.queue() as queue:
        x, add = ctx.buffer(np.ones(2, np.int32)), ctx.program(SOURCE).kernel("add")
        filled = assert_type(queue.enqueue_fill(x, 5, label="fill"), clq.blocking.Event)
        added = queue.enqueue_nd_range(add, 2, args=(x, clq.Local(4), 1), wait_for=[filled])
        clq.blocking.wait_all([added])
        assert assert_type(added.done, bool) and list(queue.read(x)) == [6, 6]
        try:
            queue.enqueue_nd_range(add, 2, args=()).wait()
        except clq.Error as error:
            assert assert_type(error.code, clq.ErrorCode) is clq.ErrorCode.INVALID_KERNEL_ARGS


async def mistakes(queue: clq.Queue, plain: clq.blocking.Queue, x: clq.Buffer, node: clq.Node) -> None:
    await queue.enqueue_marker(wait_for=[node])  # type: ignore[list-item]
    await queue.enqueue_copy(x, np.zeros(4))  # type: ignore[arg-type]
    plain.enqueue_fill(x, 0, lable="typo")  # type: ignore[call-arg]
    clq.Sampler(filter="cubic")  # type: ignore[arg-type]
    clq.open_contex()  # type: ignore[attr-defined]


def main(folder: Path) -> None:
    trio.run(with_await, folder / "trace.json")
    without_await()
