import itertools
import tracemalloc

import numpy as np
import pytest

from clq.devices.amdgpu.gpu import Stopped
from clq.errors import KernelFault
from tests.devices.amdgpu.sim.bare import run

RELAXED = "__ATOMIC_RELAXED"


def test_each_work_item_of_a_ragged_grid_runs_once():
    source = """KERNEL(global int *count) {
        int x = GROUP * 5 + ITEM;
        int y = __builtin_amdgcn_workgroup_id_y() * 3 + __builtin_amdgcn_workitem_id_y();
        int z = __builtin_amdgcn_workgroup_id_z() * 4 + __builtin_amdgcn_workitem_id_z();
        __atomic_fetch_add(&count[(z * 20 + y) * 40 + x], 1, __ATOMIC_RELAXED); }"""
    count, want = np.zeros((2, 30, 20, 40), np.int32)
    run(source, (37, 19, 29), (5, 3, 4), count)
    want[:29, :19, :37] = 1
    assert (count == want).all()


def test_lanes_and_waves_leave_a_loop_when_they_are_done():
    source = """KERNEL(global uint *x) { uint n = x[ID], steps = 0;
        for (; n > 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
        x[ID] = steps; }"""
    x = np.arange(1000, dtype=np.uint32)
    run(source, len(x), 96, x)

    def steps(n):
        return 0 if n <= 1 else 1 + steps(3 * n + 1 if n & 1 else n // 2)

    assert x.tolist() == [steps(n) for n in range(1000)]


def test_groups_pass_different_numbers_of_barriers():
    source = """KERNEL(global int *x) { local int ring[128]; int value = x[ID];
        for (int turn = 0; turn < GROUP; turn++) {
            ring[ITEM] = value; BARRIER;
            if (ITEM < 32) for (volatile int delay = 0; delay < 40; delay++);
            value = ring[(ITEM + 127) % 128]; BARRIER;
        }
        x[ID] = value; }"""
    x = np.arange(6 * 128, dtype=np.int32).reshape(6, 128)
    want = np.array([np.roll(row, turns) for turns, row in enumerate(x)])
    run(source, x.size, 128, x)
    assert (x == want).all()


def test_a_spinning_wave_does_not_starve_a_group_at_its_barrier():
    source = """KERNEL(global int *flag) {
        if (GROUP == 0) { while (!__atomic_load_n(flag, __ATOMIC_RELAXED)); flag[1] = 7; return; }
        BARRIER; __atomic_store_n(flag, 1, __ATOMIC_RELAXED); }"""
    run(source, 128, 64, flag := np.zeros(2, np.int32))
    assert flag.tolist() == [1, 7]


def test_calls_reach_every_address_space_through_flat_pointers():
    source = """__attribute__((noinline)) int bump(int *p, int by) { return *p += by; }
        KERNEL(global int *x) { local int shared[64]; int own[40];
            for (int n = 0; n < 40; n++) own[n] = n;
            shared[ITEM] = 100; x[ID] = 1000;
            int *p = ID % 3 == 0 ? (int *)&shared[ITEM] : ID % 3 == 1 ? (int *)&own[ID % 40] : (int *)&x[ID];
            bump(p, 1); x[ID] = bump(p, ID); }"""
    run(source, 256, 64, x := np.zeros(256, np.int32))
    assert x.tolist() == [(100, n % 40, 1000)[n % 3] + 1 + n for n in range(256)]


def test_registers_are_indexed():
    source = """KERNEL(global int *x) { int own[16];
        for (int n = 0; n < 16; n++) own[n] = x[ID] * n;
        own[GROUP] = -1; x[ID] = own[(GROUP + 3) % 16] + own[ITEM % 16]; }"""
    run(source, 256, 32, x := np.arange(256, dtype=np.int32))
    assert x.tolist() == [n * (n // 32 + 3) + (-1 if n % 16 == n // 32 else n * (n % 16)) for n in range(256)]


@pytest.mark.parametrize(("name", "dtype"), [("int", np.int32), ("ulong", np.uint64)])
@pytest.mark.parametrize("space", ["global", "local"])
def test_atomics_give_the_result_of_some_serial_order(space, name, dtype):
    updates = {
        "fetch_add": np.add,
        "fetch_sub": np.subtract,
        "fetch_min": np.minimum,
        "fetch_max": np.maximum,
    }
    updates |= {"fetch_xor": np.bitwise_xor, "fetch_or": np.bitwise_or, "exchange_n": lambda old, new: new}
    lines = "".join(
        f"seen[{n} * 256 + ID] = __atomic_{update}(&cells[{n} * 5 + ID % 5], x[ID], {RELAXED});"
        for n, update in enumerate(updates)
    )
    source = f"""KERNEL(global {name} *seen, global {name} *x, global {name} *last) {{
        local {name} shared[64]; {space} {name} *cells = {"shared" if space == "local" else "last"};
        if (ITEM < 40) cells[ITEM] = 9; BARRIER; {lines}
        {name} old = 0, *cell = &cells[35 + ID % 5];
        while (!__atomic_compare_exchange_n(cell, &old, old + x[ID], 0, {RELAXED}, {RELAXED}));
        seen[7 * 256 + ID] = old; BARRIER; if (ITEM < 40) last[ITEM] = cells[ITEM]; }}"""
    x = np.random.default_rng(1).integers(-(2**40), 2**40, 256).astype(dtype)
    seen, last = np.zeros((8, 256), dtype), np.zeros((8, 5), dtype)
    run(source, 256, 256, seen, x, last)
    for (n, update), cell in itertools.product(enumerate([*updates.values(), np.add]), range(5)):
        # Every value that was written was seen next by one lane, or is the last.
        written = update(seen[n, cell::5], x[cell::5]).tolist()
        assert sorted([9, *written]) == sorted([*seen[n, cell::5].tolist(), last[n, cell]])


def test_accesses_of_every_size_need_no_alignment():
    source = """typedef uint __attribute__((ext_vector_type(4), aligned(1))) wide;
        KERNEL(global uchar *out, global uchar *in) {
            *(global wide *)(out + 21 * ID) = *(global wide *)(in + 21 * ID);
            __builtin_memcpy(out + 21 * ID + 16, in + 21 * ID + 16, 5); }"""
    source_bytes = np.random.default_rng(2).integers(0, 256, 2100).astype(np.uint8)
    run(source, 100, 64, out := np.zeros(2100, np.uint8), source_bytes)
    assert (out == source_bytes).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "x[ID + (1 << 20)] = 1;",
            r"unmapped address 0x\w+400000 \(4 bytes\) in global_store_b32, at byte 0x",
        ),
        ("volatile int own[9]; own[x[0] + 5000] = 1;", "unmapped scratch address .* in scratch_store_b32"),
        (
            '__asm volatile(".long 0xd60c0000, 0");',
            r"unknown instruction 0xd60c0000 \(VOP3 524\), at byte 0x",
        ),
        ('__asm volatile(".long 0x7ffe0280");', "a register that the kernel did not ask for in v_mov_b32"),
    ],
)
def test_a_fault_says_what_and_where(body, message):
    with pytest.raises(KernelFault, match=message):
        run(f"KERNEL(global int *x) {{ {body} }}", 32, 32, np.zeros(32, np.int32))


@pytest.mark.parametrize("body", ["for (;;) x[0]++;", 100 * "x[0]++;"], ids=["endless", "straight"])
def test_a_kernel_stops_in_its_tracks(body):
    source, polls = f"KERNEL(volatile global int *x) {{ {body} }}", itertools.count()
    with pytest.raises(Stopped):
        run(source, 64, 64, np.zeros(1, np.int32), should_stop=lambda: next(polls) > 100)


def test_a_later_batch_starts_afresh_after_one_whose_waves_diverged(monkeypatch):
    monkeypatch.setattr("clq.devices.amdgpu.sim.dispatch._BATCH_WAVES", 4)
    source = "KERNEL(global int *x) { if (ID % 100 < 30) return; BARRIER; x[ID] = GROUP + ITEM; }"
    run(source, 500, 40, x := np.zeros(600, np.int32))
    assert x.tolist() == [sum(divmod(n, 40)) if n < 500 and n % 100 >= 30 else 0 for n in range(600)]


def test_memory_does_not_grow_with_the_number_of_groups():
    def peak(items):
        tracemalloc.start()
        run("KERNEL(global uint *x) { x[0] = ID; }", items, 256, np.zeros(1, np.uint32))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(1 << 20) < 1.2 * peak(1 << 17)
