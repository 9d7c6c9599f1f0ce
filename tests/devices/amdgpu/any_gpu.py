"""What must hold on every AMD device that runs kernels: the simulator, the mock, and real hardware."""

import warnings

import numpy as np
import pytest
import trio

import clq
from benchmarks import suites
from benchmarks.engines import Clq

SOURCE = """
__kernel void bump(__global int *x, int shift) { x[get_global_id(0) + shift] += 1; }
__kernel void store(__global int *x, int at) {
    x[at + get_global_id(0)] = 7;
}
__kernel void neighbours(__global int *out, __global const int *x) {
    size_t i = get_global_id(0);
    out[i] = x[i - 1]
           + x[i + 1];
}
__kernel void forever(volatile __global int *x) { while (x[0] == 0) x[1]++; }
__kernel void sieve(__global int *out) {
    int marks[COUNT], i = get_global_id(0);
    for (int n = 0; n < COUNT; n += COUNT / 100) marks[n] = n * i;
    out[i] = marks[out[i]];
}
__kernel void say(int n) { printf("%d of %s\\n", (int)get_global_id(0) + n, "many"); }
"""
OPTIONS = "-DCOUNT=500"


class AnyGpu:
    spec: str

    @pytest.mark.parametrize("name", suites.kernel_names("yardstick"))
    async def test_a_yardstick_kernel_gives_the_cpus_result(self, name):
        launch, outputs = suites.launch("yardstick", name, small=True), []
        for spec in (self.spec, "cpu"):
            async with clq.open_context([spec]) as ctx:
                engine = Clq(ctx)
                engine.load(suites.source("yardstick"), name, launch)
                await engine.run()
                outputs.append(await engine.output())
        assert launch.agrees(*outputs) and launch.agrees(outputs[0], launch.expected())

    async def test_a_buffer_follows_the_graph_from_device_to_device(self):
        async with clq.open_context(["cpu", self.spec]) as ctx:
            bump, x = ctx.program(SOURCE, options=OPTIONS).kernel("bump"), ctx.zeros(100, np.int32)
            queues, last = [ctx.queue(device) for device in ctx.devices], []
            for turn in range(7):
                last = [
                    await queues[turn % 2].enqueue_nd_range(
                        bump, (100 - turn,), args=(x, turn), wait_for=last
                    )
                ]
            assert (await queues[1].read(x, wait_for=last)).tolist() == [*range(1, 7), *[7] * 94]

    async def test_copies_and_fills_of_any_size_and_alignment(self, monkeypatch):
        monkeypatch.setattr("clq.devices.amdgpu.transfers._CHUNK", 4096)
        for module in ("stream", "gpu"):
            monkeypatch.setattr(f"clq.devices.amdgpu.hsa.{module}.STAGING_BYTES", 8192)
        data = np.random.default_rng(1).integers(0, 256, (19 << 10) + 5, np.uint8)
        async with clq.open_context([self.spec]) as ctx:
            queue, x, y = ctx.queue(), ctx.buffer(data), ctx.empty((9 << 10) + 4, np.uint8)
            await queue.enqueue_fill(y.view(np.int32), 0x01020304)
            await queue.enqueue_copy(y[3:1003], x[1:1001])
            await queue.enqueue_copy(x[7 : 7 + y.nbytes], y)
            want = np.resize(np.array([4, 3, 2, 1], np.uint8), y.nbytes)
            want[3:1003] = data[1:1001]
            data[7 : 7 + y.nbytes] = want
            assert (await queue.read(x) == data).all()

    @pytest.mark.parametrize("count", [500])
    async def test_a_kernel_that_needs_scratch(self, count):
        async with clq.open_context([self.spec]) as ctx:
            sieve = ctx.program(SOURCE, options=f"-DCOUNT={count}").kernel("sieve")
            queue, picks = ctx.queue(), np.arange(100, dtype=np.int32) * (count // 100)
            for _ in range(2):
                await queue.enqueue_nd_range(sieve, (100,), args=(out := ctx.buffer(picks),))
                assert (await queue.read(out) == picks * np.arange(100)).all()
            assert (await sieve.info()).private_bytes >= 4 * count

    async def test_a_chain_that_wraps_the_ring(self):
        async with clq.open_context([self.spec]) as ctx:
            bump, x = ctx.program(SOURCE, options=OPTIONS).kernel("bump"), ctx.zeros(150, np.int32)
            queue = ctx.queue()
            for turn in range(150):
                await queue.enqueue_nd_range(bump, (150 - turn,), args=(x, turn))
            assert (await queue.read(x)).tolist() == list(range(1, 151))

    async def test_a_write_outside_faults_and_fails_only_what_depends_on_it(self):
        async with clq.open_context([self.spec]) as ctx:
            program, x, other = (
                ctx.program(SOURCE, options=OPTIONS),
                ctx.zeros(16, np.int32),
                ctx.zeros(4, np.int32),
            )
            store, bump, queue = (
                program.kernel("store"),
                program.kernel("bump"),
                ctx.queue(order="out_of_order"),
            )
            for kernel in store, bump:
                await (await queue.enqueue_nd_range(kernel, (1,), args=(other, 0)))
            gate = ctx.user_event()
            bad = await queue.enqueue_nd_range(store, (4,), args=(x[:8], 5), wait_for=[gate])
            behind = await queue.enqueue_nd_range(bump, (8,), args=(x[8:], 0), wait_for=[bad])
            beside = await queue.enqueue_nd_range(bump, (4,), args=(other, 0), wait_for=[gate])
            gate.complete()
            message = r"store: .*:4:\d+: work-item \(3, 0, 0\) wrote out of bounds: index 8 of argument 0"
            with pytest.raises(clq.KernelFault, match=message):
                await bad
            with pytest.raises(clq.Error, match="CL_EXEC_STATUS_ERROR") as skipped:
                await behind
            assert skipped.value.__cause__ is bad.exception()
            assert (await queue.read(other, wait_for=[beside])).tolist() == [9, 1, 1, 1]
            assert not (await queue.read(x))[8:].any()

    async def test_a_read_outside_gives_zero_and_one_warning_for_each_place(self):
        async with clq.open_context([self.spec]) as ctx:
            neighbours = ctx.program(SOURCE, options=OPTIONS).kernel("neighbours")
            queue, x, out = ctx.queue(), ctx.buffer(np.ones(4, np.int32)), ctx.zeros(4, np.int32)
            with warnings.catch_warnings(action="error"):
                for _ in range(2):
                    with pytest.raises(clq.KernelFault, match="read out of bounds"):
                        await (await queue.enqueue_nd_range(neighbours, (4,), args=(out, x)))
            with pytest.warns(clq.OutOfBoundsWarning) as caught:
                for _ in range(3):
                    await queue.enqueue_nd_range(neighbours, (4,), args=(out, x))
                assert (await queue.read(out)).tolist() == [1, 2, 2, 1]
            assert sorted(warning.lineno for warning in caught) == [8, 9]

    async def test_an_endless_kernel_is_cancelled_while_the_loop_runs_on(self):
        async with clq.open_context([self.spec]) as ctx:
            program, x = ctx.program(SOURCE, options=OPTIONS), ctx.zeros(2, np.int32)
            queue, elsewhere, y = ctx.queue(), ctx.queue(), ctx.zeros(2, np.int32)
            endless = await queue.enqueue_nd_range(program.kernel("forever"), (64,), args=(x,))
            behind = await queue.enqueue_fill(x, 5)
            while endless.status > 1:
                await trio.sleep(0.01)
            waiting = await elsewhere.enqueue_fill(y, 1)
            waiting.cancel()
            await clq.wait_any([waiting])
            assert not endless.done
            endless.cancel()
            await clq.wait_any([behind])
            assert (type(endless.exception()), behind.status) == (clq.CommandCancelled, -14)
            await queue.enqueue_nd_range(program.kernel("bump"), (1,), args=(x, 0))
            assert (await queue.read(x))[0] == 1

    async def test_each_launch_prints_its_own(self, capsys):
        async with clq.open_context([self.spec]) as ctx:
            say, queue = ctx.program(SOURCE, options=OPTIONS).kernel("say"), ctx.queue()
            for items, first in ((3, 10), (1, 20)):
                await queue.enqueue_nd_range(say, (items,), args=(first,))
        assert sorted(capsys.readouterr().out.splitlines()) == [f"{n} of many" for n in (10, 11, 12, 20)]

    async def test_opencl_3_variables_collectives_and_ragged_groups(self):
        source = """
            __global int calls = 40;
            void add(int *to, int what) { *to += what; }
            __kernel void count(__global int *x) {
                int sum = work_group_reduce_add((int)get_local_size(0));
                add(&sum, 1000); add(&x[get_global_id(0)], sum);
                if (get_global_id(0) == 0) x[0] = ++calls;
            }"""
        async with clq.open_context([self.spec]) as ctx:
            count = ctx.program(source, options="-cl-std=CL3.0").kernel("count")
            queue, x = ctx.queue(), ctx.zeros(110, np.int32)
            for _ in range(2):
                await queue.enqueue_nd_range(count, (110,), (100,), args=(x,))
            assert (await queue.read(x)).tolist() == [42, *[22000] * 99, *[2200] * 10]

    @pytest.mark.parametrize(("options", "tiny"), [("", 2.0**-128), ("-cl-denorms-are-zero", 0)])
    async def test_subnormals_are_flushed_only_on_request(self, options, tiny):
        source = "__kernel void k(__global float *x) { x[0] *= x[1]; x[1] /= x[2]; }"
        async with clq.open_context([self.spec]) as ctx:
            queue, x = ctx.queue(), ctx.buffer(np.array([2.0**-126, 0.25, 3], np.float32))
            await queue.enqueue_nd_range(ctx.program(source, options=options).kernel("k"), (1,), args=(x,))
            assert (await queue.read(x)).tolist() == [tiny, np.float32(1 / 12), 3]

    async def test_an_awkward_range_keeps_its_ids_and_local_size(self):
        source = """__kernel void k(__global int *x) {
            size_t i = get_global_id(0), j = get_global_id(1) - 5, k = get_global_id(2);
            x[(k * 7 + j) * 101 + i] += get_local_size(1) + get_num_groups(0); }"""
        async with clq.open_context([self.spec]) as ctx:
            queue, x, kernel = ctx.queue(), ctx.zeros(3 * 7 * 101, np.int32), ctx.program(source).kernel("k")
            await queue.enqueue_nd_range(kernel, (101, 7, 3), (1, 7, 1), args=(x,), global_offset=(0, 5, 0))
            assert (await queue.read(x) == 108).all()

    async def test_images(self):
        source = """__kernel void k(__write_only image2d_t out, __read_only image2d_t in, sampler_t sampler) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            write_imagef(out, at, read_imagef(in, sampler, convert_float2(at) + (float2)(1, 0.5f))); }"""
        pixels = np.arange(48, dtype=np.float32).reshape(3, 4, 4)
        async with clq.open_context([self.spec]) as ctx:
            queue, out = ctx.queue(), ctx.image(np.zeros_like(pixels))
            args = out, ctx.image(pixels), clq.Sampler(filter="linear")
            await queue.enqueue_nd_range(ctx.program(source).kernel("k"), (4, 3), args=args)
            assert (await queue.read(out) == (pixels + pixels[:, [1, 2, 3, 3]]) / 2).all()
