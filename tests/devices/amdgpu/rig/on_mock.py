"""Tests of the hardware path. test_rocm.py runs them in a process that has the mock driver."""

import ctypes
import gc

import numpy as np
import pytest
import trio

import clq
from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.hsa.runtime import runtime
from tests.devices.amdgpu.any_gpu import OPTIONS, SOURCE, AnyGpu
from tests.devices.amdgpu.rig.processor import Processor

# From hsa.h: a kernel dispatch, the barrier bit, and system scope for both fences.
ORDERED_DISPATCH = 2 | 1 << 8 | 2 << 9 | 2 << 11
gpu = Processor()


class TestMock(AnyGpu):
    spec = "amdgpu"


def test_the_gpu_is_listed():
    (device,) = (each for each in clq.get_devices() if each.spec.startswith("amdgpu"))
    assert (device.spec, device.name, device.compute_units) == ("amdgpu:0", "Mock Radeon (gfx1100)", 12)
    assert device.global_mem_size == 1 << 30


async def test_a_second_gpu_is_not_found():
    with pytest.raises(clq.Error, match=r"CL_DEVICE_NOT_FOUND.*no AMD GPU number 1: ROCm finds 1"):
        async with clq.open_context(["amdgpu:1"]):
            pass


async def warmed_up(ctx):
    bump, x, queue = ctx.program(SOURCE, options=OPTIONS).kernel("bump"), ctx.zeros(77, np.int32), ctx.queue()
    await (await queue.enqueue_nd_range(bump, (77,), args=(x, 0)))
    return bump, x, queue


async def test_dependent_launches_are_all_in_the_ring_before_the_first_runs(monkeypatch):
    async with clq.open_context(["amdgpu"]) as ctx:
        bump, x, queue = await warmed_up(ctx)
        gpu.dispatches.clear()
        monkeypatch.setattr(gpu, "may_start", lambda rung: gpu.dispatches or rung == 20)
        with trio.fail_after(20):
            for launches in (20, 50):
                for _ in range(launches):
                    await queue.enqueue_nd_range(bump, (77,), args=(x, 0))
                await queue.finish()
        ours = list(gpu.dispatches)
        assert (await queue.read(x) == 71).all()
    assert [index - ours[0][0] for index, _ in ours] == list(range(70))
    assert {header for _, header in ours} == {ORDERED_DISPATCH}


async def test_groups_of_one_are_gathered_into_full_waves(monkeypatch):
    async with clq.open_context(["amdgpu"]) as ctx:
        bump, x, queue = await warmed_up(ctx)
        monkeypatch.setattr(gpu, "is_illegal", lambda packet: packet.group_size == (1, 1, 1))
        await (await queue.enqueue_nd_range(bump, (77,), (1,), args=(x, 0)))
        assert (await queue.read(x) == 2).all()


async def test_the_runtime_is_asked_for_scratch():
    before = gpu.scratch_requests
    await TestMock().test_a_kernel_that_needs_scratch(3000)
    assert gpu.scratch_requests == before + 2  # it lends this much for one dispatch only


async def test_a_queue_error_fails_one_event_and_the_device_goes_on(monkeypatch):
    async with clq.open_context(["amdgpu"]) as ctx:
        bump, x, _ = await warmed_up(ctx)
        monkeypatch.setattr(gpu, "is_illegal", lambda packet: packet.grid_size[0] == 13)
        queue = ctx.queue(order="out_of_order")
        before, bad, after = [await queue.enqueue_nd_range(bump, (n,), args=(x, 0)) for n in (77, 13, 77)]
        await clq.wait_all([before, after])
        with pytest.raises(clq.KernelFault, match="queue failed: HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"):
            await bad
        assert (await queue.read(x) == 3).all()


async def test_memory_runs_out_and_comes_back():
    async with clq.open_context(["amdgpu"]) as ctx:
        queue, first, second = ctx.queue(), ctx.empty(600 << 20, np.uint8), ctx.empty(600 << 20, np.uint8)
        await (await queue.enqueue_fill(first[:4], 1))
        with pytest.raises(clq.Error, match="CL_MEM_OBJECT_ALLOCATION_FAILURE"):
            await (await queue.enqueue_fill(second[:4], 1))
        del first
        gc.collect()
        with trio.fail_after(20):
            while gpu.driver.mock_vram_used() > 500 << 20:
                await trio.sleep(0.01)
        await (await queue.enqueue_fill(second[:4], 1))


def test_a_fault_while_no_kernel_of_ours_runs_is_left_to_the_runtime(monkeypatch):
    rocm, event = runtime(), hsa.SystemEvent(hsa.MEMORY_FAULT_EVENT, 0, 0x1234)
    monkeypatch.setattr(rocm, "_lost", None)
    assert rocm._on_system_event(ctypes.pointer(event), None) != hsa.SUCCESS
    with pytest.raises(clq.KernelFault, match="another library's kernel touched the unmapped address 0x1234"):
        rocm.check_usable()


# Last, because the driver then stops all of the process's GPU work.
async def test_a_page_fault_is_an_error_and_not_an_abort():
    async with clq.open_context(["amdgpu"]) as ctx:
        store = ctx.program(SOURCE, options=f"{OPTIONS} -clq-unchecked").kernel("store")
        queue, x = ctx.queue(), ctx.zeros(4, np.int32)
        with pytest.raises(clq.KernelFault, match="touched the unmapped address 0x"):
            await (await queue.enqueue_nd_range(store, (1,), args=(x, 2**31 - 1)))
        with pytest.raises(clq.KernelFault, match="stopped all GPU work"):
            await (await queue.enqueue_fill(ctx.empty(4, np.int32), 1))
