"""Code that counts on 32 work-items being in step gives what a GPU gives."""

import numpy as np
import pytest

from clq.compiler.cpu.generate import lower
from clq.compiler.cpu.target import host_target
from clq.compiler.frontend import compile_source
from tests.compiler.test_sub_groups import WAYS, launch, numbers, on

_STEPS = (32, 16, 8, 4, 2, 1)


def kernel(body, space="volatile local", helpers=""):
    return f"""{helpers}
    kernel void k(global int *out, global const int *in, volatile global int *g) {{
        {space} int t[256];
        int l = get_local_id(1) * get_local_size(0) + get_local_id(0), i = 128 * get_group_id(0) + l;
        int lane = l & 31, x = in[i];
        t[l] = g[i] = x;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        {body}
    }}"""


def reduction(steps, array="t[l"):
    wait = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
    return f"if (l < 64) {array}] += {array} + 64]; {wait} {steps} {wait} out[i] = {array} - l];"


def total(x):
    return np.repeat(x.reshape(-1, 128).sum(1), 128)


def by_warp(function):
    return lambda x: np.concatenate([np.broadcast_to(function(each), 32) for each in x.reshape(-1, 32)])


_UNROLLED = "".join(f"t[l] += t[l + {step}];" for step in _STEPS)
SHAPES = {
    "unrolled": (kernel(reduction(f"if (l < 32) {{ {_UNROLLED} }}")), total),
    "not volatile": (kernel(reduction(f"if (l < 32) {{ {_UNROLLED} }}"), "local"), total),
    "helper": (
        kernel(
            reduction("if (l < 32) finish(t, l);"),
            "local",
            f"__attribute__((noinline)) void finish(volatile local int *t, int l) {{ {_UNROLLED} }}",
        ),
        total,
    ),
    "narrowing": (kernel(reduction("".join(f"if (l < {s}) t[l] += t[l + {s}];" for s in _STEPS))), total),
    "loop": (kernel(reduction("for (int s = 32; s; s >>= 1) if (l < s) t[l] += t[l + s];"), "local"), total),
    "global": (
        kernel(reduction(f"if (l < 32) {{ {_UNROLLED.replace('t[l', 'g[i')} }}", "g[i"), "local"),
        total,
    ),
    "scan": (
        kernel("for (int s = 1; s < 32; s *= 2) if (lane >= s) t[l] += t[l - s]; out[i] = t[l];"),
        by_warp(np.cumsum),
    ),
    "padded scan": (
        kernel(
            "int p = 2 * l - lane; t[p] = 0; p += 32; t[p] = x;"
            "for (int s = 1; s < 32; s <<= 1) t[p] += t[p - s]; out[i] = t[p];"
        ),
        by_warp(np.cumsum),
    ),
    "shifts": (
        kernel(reduction("if (l < 32) for (int s = 5; s >= 0; s--) t[l] += t[l + (1 << s)];"), "local"),
        total,
    ),
    "butterfly": (
        kernel("for (int s = 16; s; s /= 2) t[l] = x += t[l ^ s]; out[i] = x;", "local"),
        by_warp(np.sum),
    ),
    "shuffle": (kernel("t[l] = 2 * x; out[i] = t[l ^ 31];"), by_warp(lambda x: 2 * x[::-1])),
    "plain shuffle": (kernel("t[l] = 2 * x; out[i] = t[l ^ 31];", "local"), by_warp(lambda x: 2 * x[::-1])),
    "plain broadcast": (
        kernel("if (lane == 31) t[l / 32] = x; out[i] = t[l / 32];", "local"),
        by_warp(lambda x: x[31]),
    ),
    "ballot": (
        kernel("if (lane == 5) t[l >> 5] = 0; atomic_add(t + (l >> 5), x > 0); out[i] = t[l >> 5];"),
        by_warp(lambda x: (x > 0).sum()),
    ),
    "read first": (
        kernel("t[l] = t[l ^ 31]; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[l];"),
        by_warp(lambda x: x[::-1]),
    ),
    "fenced": (
        kernel("t[l] = -x; mem_fence(CLK_LOCAL_MEM_FENCE); out[i] = t[l ^ 21];", "local"),
        by_warp(lambda x: -x[np.arange(32) ^ 21]),
    ),
    "broadcast": (kernel("if (lane == 31) t[l / 32] = x; out[i] = t[l / 32];"), by_warp(lambda x: x[31])),
    "vote": (
        kernel("t[l >> 5] = 0; if (x > 94) t[l >> 5] = 1; out[i] = t[l >> 5];"),
        by_warp(lambda x: (x > 94).any()),
    ),
}


def run(way, source, local=(128, 1)):
    x = numbers(256, np.int32)
    return x, launch(way, source, 0 * x, x, 0 * x, size=(2 * local[0], local[1]), local=local)


@on("quick", "eager", others=WAYS)
def test_the_last_steps_of_a_reduction(way):
    x, found = run(way, SHAPES["unrolled"][0])
    np.testing.assert_array_equal(found, total(x))


@on()
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_in_groups_of_several_rows(way, shape):
    source, model = SHAPES[shape]
    x, found = run(way, source, (8, 16))
    np.testing.assert_array_equal(found, model(x))


def is_in_step(source):
    source = source.replace("get_local_id(1) * get_local_size(0) + ", "")
    return lower(compile_source(source).request("k"), host_target(8))[2].chunk in ((32, 1, 1), (64, 1, 1))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found(shape):
    assert is_in_step(SHAPES[shape][0])


@pytest.mark.parametrize("space", ["local", "volatile local"])
@pytest.mark.parametrize(
    "body",
    [
        "for (int s = 64; s; s /= 2) { if (l < s) t[l] += t[l + s]; barrier(1); } out[i] = t[0];",
        "for (int n = 0; n < x; n++) { t[l] += n; t[l + 128] ^= t[l]; } out[i] = t[l + 128];",
        "t[2 * l] = x; t[2 * l + 1] = t[2 * l] + 1; barrier(1); out[i] = t[255 - l];",
        "atomic_inc(t + (x & 7)); barrier(1); out[i] = t[l];",
    ],
    ids=["tree", "own columns", "own pair", "atomics"],
)
def test_code_with_its_barriers_keeps_its_layout(space, body):
    assert not is_in_step(kernel(body, space))


def test_a_branch_on_ids_keeps_work_items_apart():
    assert not is_in_step(kernel("if (l < 64) t[l] += t[l + 64]; if (l == 0) out[i] = t[0];", "local"))


@on(others=("quick", "eager"))
@pytest.mark.parametrize(
    "take, give",
    [
        ("while (atomic_cmpxchg(t + 1, 0, 1)) {}", "atomic_xchg(t + 1, 0);"),
        ("while (atomic_xchg(t + 1, 1)) for (int n = 0; n < l % 3; n++) g[i]++;", "t[1] = 0;"),
        ("int ticket = atomic_inc(t + 2); while (t[1] != ticket) {}", "t[1] = ticket + 1;"),
    ],
    ids=["spin", "backoff", "ticket"],
)
def test_the_holder_of_a_lock_does_not_wait_for_its_warp(way, take, give):
    wait = "barrier(CLK_LOCAL_MEM_FENCE);"
    body = f"t[l] = 2 * x; x = t[l ^ 1] / 2; {wait} t[l] = 0; {wait}"
    body += f"{take} t[0] += x; {give} {wait} out[i] = t[0];"
    x, found = run(way, kernel(body))
    np.testing.assert_array_equal(found, total(x))


def in_rows(body):
    return kernel(body).replace("get_local_id(1) * get_local_size(0) + ", "")


@on("quick", others=("eager",))
def test_code_that_counts_on_64(way):
    steps = "".join(f"t[l] += t[l + {step}];" for step in (64, *_STEPS))
    x, found = run(way, in_rows(f"if (l < 64) {{ {steps} }} barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[0];"))
    np.testing.assert_array_equal(found, total(x))


@on("quick", others=("eager",))
def test_a_branch_that_spins_lets_the_other_go_first(way):
    body = """if (!l) t[200] = 0; barrier(CLK_LOCAL_MEM_FENCE);
        if (l) while (!t[200]) {} else { t[201] = x; t[200] = 1; } out[i] = t[201];"""
    x, found = run(way, in_rows(body))
    np.testing.assert_array_equal(found, np.repeat(x[::128], 128))


@on(others=("quick", "eager"))
def test_work_items_take_their_turns(way):
    body = "if (!l) t[200] = t[201] = 0; barrier(1); while (t[200] != l) {} out[i] = t[201] += x; t[200]++;"
    x, found = run(way, in_rows(body))
    np.testing.assert_array_equal(found, x.reshape(2, -1).cumsum(1).ravel())


@on("quick", others=("eager",))
@pytest.mark.parametrize(
    "take, give",
    [
        ("if (!l) while (atomic_cmpxchg(out, 0, 1)) {}", "if (!l) atomic_xchg(out, 0);"),
        ("if (!l) while (atomic_or(out, 0) != i / 128) {}", "if (!l) atomic_xchg(out, !i);"),
        ("while (*(volatile global int *)out != i / 128) {}", "if (!l) atomic_xchg(out, !i);"),
    ],
    ids=["lock", "chain", "chain of warps"],
)
def test_a_warp_is_in_step_after_its_group_has_waited(way, take, give):
    scan = "for (int s = 1; s < 32; s *= 2) if (lane >= s) t[l] += t[l - s];"
    x, found = run(way, in_rows(f"{take} {scan} if (i) out[i] = t[l]; barrier(CLK_LOCAL_MEM_FENCE); {give}"))
    np.testing.assert_array_equal(found[1:], by_warp(np.cumsum)(x)[1:])


@on("quick", others=("eager",))
@pytest.mark.parametrize(
    "count",
    [
        "atomic_inc(out + 5)",
        "atomic_dec(out + 5)",
        "atomic_add(out + l * l % 7, 2)",
        "out[l / 2] = x",
        "atomic_cmpxchg(out + at, x, -1)",
        "atomic_cmpxchg(out + at, x, x | 64)",
    ],
)
def test_a_warp_is_in_step_after_it_has_added_to_a_table(way, count):
    insert = "int at = i; while (atomic_cmpxchg(out + at, 0, x) == -999) at = at + 1 & 127;"
    scan = "for (int s = 1; s < 32; s *= 2) if (lane >= s) t[l] += t[l - s];"
    x, found = run(way, in_rows(f"{insert} {count}; {scan} barrier(CLK_GLOBAL_MEM_FENCE); out[i] = t[l];"))
    np.testing.assert_array_equal(found[128:], by_warp(np.cumsum)(x)[128:])


@on("quick", others=("eager",))
@pytest.mark.parametrize("look", ["own[at]", "atomic_cmpxchg(own + at, 0, 1)"])
def test_a_warp_is_in_step_after_a_search_of_a_table(way, look):
    search = f"volatile global int *own = out + (i & ~3); int at = l & 3; while ({look} < 0) at = at + 1 & 3;"
    scan = "for (int s = 1; s < 32; s *= 2) if (lane >= s) t[l] += t[l - s];"
    x, found = run(way, in_rows(f"{search} {scan} ((volatile global int *)out)[i] = abs(t[l]);"))
    np.testing.assert_array_equal(found, abs(by_warp(np.cumsum)(x)))
