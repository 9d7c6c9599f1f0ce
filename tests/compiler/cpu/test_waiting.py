"""Work-items that wait for each other by spinning."""

import time

import numpy as np
import pytest

import clq.blocking
from tests.compiler.cpu.paths import EAGER, QUICK, Path
from tests.compiler.everywhere import ints, run

SYNC = "barrier(CLK_GLOBAL_MEM_FENCE);"
# Each makes all work-items meet, for the time `t` from 1. `x` is volatile.
BARRIERS = {
    "counter": f"{SYNC} if (!l) {{ atomic_inc(x); while (x[0] < t * groups) {{}} }} {SYNC}",
    "every work-item": "atomic_inc(x); while (atomic_add(x, 0) < t * get_global_size(0)) {}",
    "sense": f"""{SYNC} if (!l) {{
        if (atomic_inc(x) == groups - 1) {{ x[0] = 0; atomic_xchg(x + 1, t & 1); }}
        while (x[1] != (t & 1)) {{}} }} {SYNC}""",
    "flags": f"""{SYNC} if (!l) x[g] = t;
        if (!g) for (int each = l; each < groups; each += get_local_size(0)) while (x[each] != t) {{}}
        {SYNC}
        if (!g) for (int each = l; each < groups; each += get_local_size(0)) x[groups + each] = t;
        if (!l) while (x[groups + g] != t) {{}} {SYNC}""",
    "relayed": f"""{SYNC} if (!l) atomic_inc(x);
        do {{ {SYNC} if (!l) seen = x[0]; {SYNC} }} while (seen < t * groups);""",
    "sub-groups": f"""{SYNC} if (!sub_group_broadcast(l, 0) && !l) {{
        atomic_inc(x); while (x[0] < t * groups) {{}} }} {SYNC}""",
    "holding a lock": f"""{SYNC} if (!l) {{ while (atomic_xchg(x + 1, 1)) {{}} x[0]++; atomic_xchg(x + 1, 0);
        while (x[0] < t * groups) {{}} }} {SYNC}""",
}
STEPS = 4


def rotation(barrier):
    """Each step takes the values of the next group, so none is right without the barrier."""
    return f"""kernel void k(global int *values, volatile global int *x) {{
        local int seen;
        int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0);
        int groups = get_num_groups(0), n = get_global_size(0);
        for (int t = 1; t <= {STEPS}; t++) {{
            values[t % 2 * n + i] = values[(t - 1) % 2 * n + (i + get_local_size(0)) % n] + 1;
            {barrier}
        }}
    }}"""


def rotated(items, local):
    return (np.roll(np.arange(items), -STEPS * local) + STEPS).tolist()


def cases():
    for name in BARRIERS:
        yield pytest.param(
            QUICK, name, marks=[pytest.mark.slow] * (name not in ("counter", "every work-item"))
        )
        yield pytest.param(Path(8, "-clq-eager", threads=1), name, marks=pytest.mark.slow)


@pytest.mark.parametrize(("path", "name"), list(cases()), ids=str)
async def test_a_barrier_between_more_groups_than_threads(path, name):
    groups, local = 100, 24
    values = np.arange(2 * groups * local, dtype=np.int32)
    await path.run(rotation(BARRIERS[name]), groups * local, values, ints(2 * groups), local_size=local)
    assert values[: groups * local].tolist() == rotated(groups * local, local)


@pytest.mark.parametrize("path", [QUICK, pytest.param(EAGER, marks=pytest.mark.slow)], ids=str)
async def test_each_work_item_waits_for_the_next(path):
    source = """kernel void k(volatile global int *x) {
        int i = get_global_id(0), own[4] = {0}; own[i & 3] = 1;
        while (!x[i + 1]) {}
        x[i] = x[i + 1] + own[i % 4];
    }"""
    x = ints(601)
    x[-1] = 1
    await path.run(source, 600, x, local_size=12)
    assert x.tolist() == list(range(601, 0, -1))


@pytest.mark.parametrize("path", [QUICK, pytest.param(EAGER, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize(
    "body",
    [
        "int seen, now = 0; do { seen = now; now = atomic_cmpxchg(x, seen, seen + 1); } while (now != seen);",
        "while (atomic_xchg(x + 1, 1)) {} x[0]++; atomic_xchg(x + 1, 0);",
        "atomic_inc(x); if (get_local_id(0) == 0) while (x[0] < get_global_size(0)) {}",
    ],
    ids=["swaps", "a lock", "all groups"],
)
async def test_a_kernel_that_waits_calls_a_function_that_does(path, body):
    """The work-items of a group go on from its last to its first."""
    source = f"""__attribute__((noinline)) void count(volatile global int *x) {{ {body} }}
    kernel void k(volatile global int *x, volatile global int *gone) {{
        while (gone[get_group_id(0)] != 7 - get_local_id(0)) {{}}
        count(x);
        atomic_inc(gone + get_group_id(0));
    }}"""
    x, gone = ints(2), ints(20)
    await path.run(source, 160, x, gone, local_size=8)
    assert x.tolist() == [160, 0] and gone.tolist() == [8] * 20


@pytest.mark.parametrize("path", [QUICK, pytest.param(EAGER, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize(("test", "takers"), [("i == n", 4), ("i == (i + 5) % n", 20)])
async def test_several_of_a_warp_take_a_lock_where_an_id_equals_something(path, test, takers):
    source = f"""kernel void k(volatile global int *x, volatile global int *sum, int n) {{
        int i = get_global_id(0);
        if ({test}) {{ int turn = atomic_inc(x); while (x[1] != turn) {{}} *sum += 3; atomic_inc(x + 1); }}
    }}"""
    x, total = ints(2), ints(1)
    await path.run(source, (16, 4), x, total, 5, local_size=(8, 4))
    assert x.tolist() == [takers, takers] and total == 3 * takers


SEARCH = "int s = -1; for (int t = {}; s < 0; t++) if (!atomic_cmpxchg(lock + t % n, 0, 1)) s = t % n;"
CLEAR = "atomic_xchg(lock + s, 0)"
POOLS = {
    "a search": (SEARCH.format("i"), CLEAR),
    "a search from one slot": (SEARCH.format(0), CLEAR),
    "a decrement": (SEARCH.format("i"), "atomic_dec(lock + s)"),
    "an argument": (
        "int s = i & 3; while (atomic_xchg(lock + s, 1)) s = s + 1 & 3;",
        "atomic_xchg(lock + s, free)",
    ),
    "an argument in both": (
        "int s = i & 3; while (atomic_cmpxchg(lock + s, free, 1) != free) s = s + 1 & 3;",
        "atomic_xchg(lock + s, free)",
    ),
    "a minimum": (SEARCH.format("i"), "atomic_min(lock + s, 0)"),
    "an increment": (SEARCH.format("i").replace("0, 1)", "0, -1)"), "atomic_inc(lock + s)"),
    "an owner": (
        "int s = i; while (atomic_cmpxchg(lock + s++ % 4, 0, i + 1)) {} s = (s - 1) % 4;",
        "atomic_cmpxchg(lock + s, i + 1, 0)",
    ),
    "a first try": (
        "int s = i & 3; if (atomic_xchg(lock + s, 1)) do s = s + 1 & 3; while (atomic_xchg(lock + s, 1));",
        CLEAR,
    ),
    "a call": ("int s = i & 3; take(lock + s);", CLEAR),
    "calls": ("int s = i & 3; while (!attempt(lock + s)) s = s + 1 & 3;", CLEAR),
}


@pytest.mark.parametrize("path", [QUICK, pytest.param(EAGER, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize(("take", "give"), POOLS.values(), ids=POOLS)
async def test_one_of_several_locks_guards_volatile_memory(path, take, give):
    source = f"""#define APART __attribute__((noinline))
    APART bool attempt(global int *lock) {{ return !atomic_xchg(lock, 1); }}
    APART void take(global int *lock) {{ while (!attempt(lock)) {{}} }}
    kernel void k(global int *lock, global int *out, int n, int free) {{
        volatile local int sum[4];
        int i = get_local_id(0);
        if (i < 4) sum[i] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        {take} sum[s] += 1; sum[s] += 2; {give};
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < 4) out[i] = sum[i];
    }}"""
    lock, out = ints(4), ints(4)
    await path.run(source, 64, lock, out, 4, 0, local_size=64)
    assert out.sum() == 192 and not lock.any()


@pytest.mark.slow
async def test_too_many_groups_get_a_fault():
    with pytest.raises(
        clq.KernelFault, match=r"k: <source>:7:\d+: .* waits for a work-group that cannot start"
    ):
        await QUICK.run(rotation(BARRIERS["counter"]), 40_000, ints(80_000), ints(1), local_size=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "atomic_inc(x); while (!x[1]) {}",
        "atomic_inc(x); while (!x[1]) {} x[2 + i] = 1;",
        "while (!x[1]) {} if (x[0]) x[1] = 1;",
        "while (atomic_cmpxchg(x + 1, 1, 0) != 1) {} atomic_xchg(x + 1, 1);",
        "atomic_inc(x + 3); if (!i) { while (!x[1]) {} x[2] = 1; } while (!x[2]) {}",
        # Long work after a wait, while all other groups wait for this one.
        """if (i) while (!x[i + 2]) {}
           for (long t = 0; i < 3 && t < (i == 2 ? 1L << 40 : 9999999) && !x[1]; t++) {}
           x[i + 3] = 1;""",
    ],
)
def test_a_kernel_may_work_long_or_wait_for_the_host(body):
    with clq.blocking.open_context(["cpu"]) as ctx:
        source = f"kernel void k(volatile global int *x) {{ int i = get_global_id(0); {body} }}"
        x, kernel, queue = ints(20_004), ctx.program(source).kernel("k"), ctx.queue()
        queue.enqueue_nd_range(kernel, 1, args=[ctx.buffer(np.ones(4, np.int32))]).wait()
        event = queue.enqueue_nd_range(kernel, 20_000, 1, args=[ctx.buffer(x, copy=False)])
        time.sleep(2)
        assert not event.done
        x[1] = 1
        event.wait()


def test_groups_that_wait_can_be_cancelled():
    with clq.blocking.open_context(["cpu"]) as ctx:
        x, queue = ints(1), ctx.queue()
        kernel = ctx.program("kernel void k(volatile global int *x) { atomic_inc(x); while (*x) {} }").kernel(
            "k"
        )
        event = queue.enqueue_nd_range(kernel, 400, 4, args=[ctx.buffer(x, copy=False)])
        while x[0] < 400 and not event.done:
            time.sleep(0.001)
        event.cancel()
        with pytest.raises(clq.CommandCancelled):
            event.wait()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["counter", "every work-item", "flags", "relayed"])
def test_a_barrier_between_the_groups_of_a_gpu(name):
    values = np.arange(2 * 20 * 64, dtype=np.int32)
    got = run("amdgpu", rotation(BARRIERS[name]), values, ints(40), size=20 * 64, local=64)
    assert got[: 20 * 64] == rotated(20 * 64, 64)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["counter", "relayed"])
def test_more_groups_than_a_gpu_holds_get_a_fault(name):
    with pytest.raises(
        clq.KernelFault, match=r"k: <source>:\d+:\d+: .* waits for a work-group that cannot start"
    ):
        run("amdgpu", rotation(BARRIERS[name]), ints(6000), ints(1), size=3000, local=1)
