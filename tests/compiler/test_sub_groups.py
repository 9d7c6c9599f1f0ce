"""Sub-groups against NumPy, on every way through the compiler."""

import numpy as np
import pytest

import clq
import clq.blocking
from tests.compiler.cpu.paths import Path

slow = pytest.mark.slow
WAYS = {
    "quick": Path(8),
    "eager": Path(8, "-clq-eager"),
    "serial": Path(1),
    "amdgpu": None,
    "quick4": Path(4),
    "eager4": Path(4, "-clq-eager"),
    "quick16": Path(16),
    "eager16": Path(16, "-clq-eager"),
}


def on(*quick, others=("quick", "eager", "serial", "amdgpu")):
    """`make test` takes the ways that are named, and CI the others too."""
    return pytest.mark.parametrize(
        "way", [*quick, *(pytest.param(way, marks=slow) for way in others if way not in quick)]
    )


def launch(way, source, *args, size, local, options=""):
    """Runs the kernel `k`, and returns its first argument as it ends up."""
    path = WAYS[way]
    with clq.blocking.open_context([path.device if path else "amdgpu:sim"]) as ctx:
        program = ctx.program(source, options=f"{path.options if path else ''} {options}")
        buffers = [ctx.buffer(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        queue = ctx.queue()
        queue.enqueue_nd_range(program.kernel("k"), size, local, args=buffers).wait()
        return queue.read(buffers[0]).reshape(args[0].shape)


def sub_groups(size, local, lanes=32):
    """Each one's number in its group, its group's size, and its work-items' global linear ids."""
    size, local = ((*np.atleast_1d(each), 1, 1)[:3] for each in (size, local))
    ids = np.arange(np.prod(size)).reshape(size[::-1])
    for z, y, x in np.ndindex(
        *(-(-whole // part) for whole, part in zip(size[::-1], local[::-1], strict=True))
    ):
        group = ids[z * local[2] :, y * local[1] :, x * local[0] :][
            : local[2], : local[1], : local[0]
        ].ravel()
        for number, start in enumerate(range(0, group.size, lanes)):
            yield number, group.size, group[start : start + lanes]


def evaluate(way, type, expressions, x, *, size, local, lanes=32, condition="true", prefix=""):
    """A row for each expression of `x` and the lane `l`, with zeros where the condition fails."""
    stores = "\n".join(f"out[{n * x.size} + i] = {each};" for n, each in enumerate(expressions))
    source = f"""
    __attribute__((intel_reqd_sub_group_size({lanes})))
    kernel void k(global {type} *out, global const {type} *in) {{
        size_t i = get_global_linear_id();
        uint l = get_sub_group_local_id();
        {type} x = in[i];
        {prefix}
        if ({condition}) {{ {stores} }}
    }}"""
    out = np.zeros((len(expressions), x.size), x.dtype)
    rows = launch(way, source, out, x, size=size, local=local, options="-cl-std=CL3.0")
    return dict(zip(expressions, rows, strict=True))


def check(way, type, models, x, *, size, local, lanes=32, odd_only=False):
    """A model takes the values of the lanes that are on, and those lanes' numbers."""
    condition = "(int)x & 1" if odd_only else "true"
    found = evaluate(way, type, list(models), x, size=size, local=local, lanes=lanes, condition=condition)
    for expression, model in models.items():
        expected = np.zeros_like(x)
        for _, _, items in sub_groups(size, local, lanes):
            active = np.flatnonzero(x[items].astype(np.int64) & 1 | (not odd_only))
            if active.size:
                expected[items[active]] = np.asarray(model(x[items[active]], active)).astype(x.dtype)
        np.testing.assert_array_equal(found[expression], expected, expression)


def numbers(count, dtype, low=-100, high=100):
    return np.random.default_rng(count).integers(low, high, count).astype(dtype)


def exclusive(inclusive, first):
    return np.concatenate([[first], inclusive[:-1]])


@on("quick", others=WAYS)
@pytest.mark.parametrize(
    "size, local",
    [
        ((12, 10, 3), (5, 7, 2)),
        *(pytest.param(*each, marks=slow) for each in [(200, 72), ((64, 3), (64, 2))]),
    ],
)
def test_work_items_are_numbered_on_through_rows_and_in_smaller_last_groups(way, size, local):
    names = "sub_group_local_id sub_group_id sub_group_size num_sub_groups max_sub_group_size"
    calls = [
        *(f"get_{name}()" for name in f"{names} enqueued_num_sub_groups".split()),
        "sub_group_reduce_add(x)",
    ]
    x = np.arange(np.prod(size), dtype=np.int32)
    found = np.array(list(evaluate(way, "int", calls, x, size=size, local=local).values()))
    for number, whole, items in sub_groups(size, local):
        same = [number, items.size, -(-whole // 32), 32, -(-np.prod(local) // 32), items.sum()]
        assert found[:, items].T.tolist() == [[lane, *same] for lane in range(items.size)]


def arithmetic(dtype):
    is_float = np.dtype(dtype).kind == "f"
    least, most = (-np.inf, np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    operations = {"add": (np.add, 0), "min": (np.minimum, most), "max": (np.maximum, least)}
    if not is_float:
        operations |= {"mul": (np.multiply, 1), "and": (np.bitwise_and, -1), "xor": (np.bitwise_xor, 0)}
    models = {}
    for name, (op, first) in operations.items():
        start = np.array(first).astype(dtype)
        models |= {
            f"sub_group_non_uniform_reduce_{name}(x)": lambda x, _, op=op: op.reduce(x, dtype=dtype),
            f"sub_group_non_uniform_scan_inclusive_{name}(x)": lambda x, _, op=op: op.accumulate(
                x, dtype=dtype
            ),
            f"sub_group_non_uniform_scan_exclusive_{name}(x)": lambda x, _, op=op, start=start: exclusive(
                op.accumulate(x, dtype=dtype), start
            ),
            f"sub_group_clustered_reduce_{name}(x, 4)": lambda x, lanes, op=op: [
                op.reduce(x[lanes // 4 == lane // 4], dtype=dtype) for lane in lanes
            ],
        }
    return models


@on()
def test_reductions_and_scans_take_the_lanes_that_are_on(way):
    check(way, "float", arithmetic(np.float32), numbers(150, np.float32), size=150, local=75, odd_only=True)


@on(others=("eager", "serial", "amdgpu"))
@pytest.mark.parametrize(
    "type, dtype, lanes", [("char", np.int8, 16), ("ulong", np.uint64, 8), ("half", np.float16, 4)]
)
def test_reductions_and_scans_of_other_types_and_sizes(way, type, dtype, lanes):
    check(way, type, arithmetic(dtype), numbers(90, dtype), size=90, local=45, lanes=lanes, odd_only=True)


def shuffles(n):
    return {
        "sub_group_broadcast(x, 3)": lambda x, _: x[3],
        "sub_group_broadcast(x, (uint)in[0] % 4)": lambda x, _: x[0],
        f"sub_group_shuffle(x, (uint)x % {n})": lambda x, _: x[x.astype(int) % n],
        "sub_group_shuffle_xor(x, 3)": lambda x, lanes: x[lanes ^ 3],
        "sub_group_shuffle_up(x, 3)": lambda x, lanes: x[np.where(lanes >= 3, lanes - 3, lanes)],
        "sub_group_shuffle_down(x, 2)": lambda x, lanes: x[np.where(lanes + 2 < n, lanes + 2, lanes)],
        "sub_group_rotate(x, -5)": lambda x, _: np.roll(x, 5),
        "sub_group_clustered_rotate(x, 1, 4)": lambda x, _: np.roll(x.reshape(-1, 4), -1, 1).ravel(),
        "intel_sub_group_shuffle_down(x, (__typeof__(x))-x, 3)": lambda x, _: np.concatenate([x, -x])[
            3 : n + 3
        ],
        "intel_sub_group_shuffle_up((__typeof__(x))-x, x, 3)": lambda x, _: np.concatenate([-x, x])[
            n - 3 : 2 * n - 3
        ],
    }


@on(others=WAYS)
@pytest.mark.parametrize(
    "type, dtype, lanes",
    [
        ("float", np.float32, 32),
        pytest.param("long", np.int64, 16, marks=slow),
        pytest.param("short", np.int16, 8, marks=slow),
    ],
)
def test_shuffles(way, type, dtype, lanes):
    x = numbers(128, dtype, 0)
    x[0] = 4
    check(way, type, shuffles(lanes), x, size=(16, 8), local=(8, 8), lanes=lanes)


@on()
@pytest.mark.parametrize("lanes", [32, pytest.param(8, marks=slow), pytest.param(64, marks=slow)])
def test_votes_and_ballots(way, lanes):
    if (way, lanes) == ("amdgpu", 64):
        with pytest.raises(clq.BuildError, match=r"takes one of \(4, 8, 16, 32\) on gfx1100, not 64"):
            evaluate(way, "int", ["l"], numbers(1, np.int32), size=1, local=1, lanes=lanes)
        return

    def bits(lanes):
        return np.bitwise_or.reduce(np.uint64(1) << lanes.astype(np.uint64))

    ballot = "sub_group_ballot(x > 0)"
    models = {
        f"as_long({ballot}.xy)": lambda x, lanes: bits(lanes[x > 0]),
        f"sub_group_inverse_ballot({ballot})": lambda x, _: x > 0,
        f"sub_group_ballot_bit_count({ballot})": lambda x, _: (x > 0).sum(),
        f"sub_group_ballot_exclusive_scan({ballot})": lambda x, _: exclusive(np.cumsum(x > 0), 0),
        "sub_group_ballot_find_msb(sub_group_ballot(1))": lambda _, lanes: lanes[-1],
        "as_long(get_sub_group_le_mask().xy)": lambda _, lanes: [bits(np.arange(each + 1)) for each in lanes],
        "sub_group_ballot_bit_count((uint4)-1)": lambda *_: lanes,  # also in a smaller sub-group
        "sub_group_elect()": lambda _, lanes: lanes == lanes[0],
        "sub_group_broadcast_first(x)": lambda x, _: x[0],
        "sub_group_non_uniform_all(x > -95)": lambda x, _: (x > -95).all(),
        "sub_group_non_uniform_any(x > 90)": lambda x, _: (x > 90).any(),
        "sub_group_non_uniform_all_equal(x / 95)": lambda x, _: len(set(np.trunc(x / 95))) == 1,
        "sub_group_non_uniform_scan_inclusive_logical_xor(x & 6)": lambda x, _: np.cumsum(x & 6 != 0) % 2,
        "sub_group_non_uniform_scan_exclusive_logical_and(x & 6)": lambda x, _: exclusive(
            np.cumprod(x & 6 != 0), 1
        ),
    }
    check(way, "long", models, numbers(300, np.int64), size=300, local=100, lanes=lanes, odd_only=True)


@slow
def test_floats_are_combined_in_one_order_everywhere_and_a_nan_loses():
    x = np.random.default_rng(1).normal(size=96).astype(np.float32)
    kinds = ("reduce", "scan_inclusive", "scan_exclusive")
    calls = [f"sub_group_non_uniform_{kind}_{name}(x)" for kind in kinds for name in ("add", "mul")]
    calls.append("sub_group_non_uniform_reduce_max(l % 3 ? x : NAN)")
    first, *others = (evaluate(way, "float", calls, x, size=96, local=48, condition="x < 1") for way in WAYS)
    assert np.isfinite(first[calls[-1]]).all()
    for other in others:
        np.testing.assert_equal(other, first)


@on("serial")
@pytest.mark.parametrize("obstacle", ["", "if (in[0] == 999) goto inside;"], ids=["loop", "goto"])
def test_lanes_meet_again_after_each_branch_turn_and_loop(way, obstacle):
    source = f"""
    kernel void k(global int *out, global const int *in) {{
        local int totals[4];
        int x = in[get_global_id(0)], sum = 0, turn = 0;
        {obstacle}
        for (; turn < x; turn++) {{
            sum += sub_group_non_uniform_reduce_add(1);
            inside:
            if ((x + turn) % 3) continue;
            sum += 100 * sub_group_non_uniform_scan_inclusive_add(1);
        }}
        int total = sub_group_reduce_add(sum);
        if (sub_group_elect()) totals[get_sub_group_id()] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = sum + totals[1 - get_sub_group_id()];
    }}"""
    x = numbers(64, np.int32, 0, 7).reshape(2, 32)
    sums = np.zeros_like(x)
    for turn in range(7):
        chosen = (turn < x) & ((x + turn) % 3 == 0)
        sums += (turn < x) * (turn < x).sum(1, keepdims=True) + 100 * chosen * chosen.cumsum(1)
    found = launch(way, source, np.zeros_like(x), x, size=64, local=64)
    np.testing.assert_array_equal(found, sums + sums.sum(1, keepdims=True)[::-1])


@on("quick", others=("eager", "amdgpu"))
def test_a_sub_group_may_wait_for_a_later_one(way):
    source = """
    kernel void k(global int *out, global atomic_int *turn) {
        int rank = get_num_sub_groups() - 1 - get_sub_group_id(), seen = 0;
        if (sub_group_elect()) {
            while ((seen = atomic_load(turn)) < rank) {}
            atomic_fetch_add(turn, 1);
        }
        out[get_global_id(0)] = sub_group_broadcast(seen, 0);
    }"""
    out, turn = np.zeros(96, np.int32), np.zeros(1, np.int32)
    found = launch(way, source, out, turn, size=96, local=96, options="-cl-std=CL3.0")
    assert found.tolist() == [2] * 32 + [1] * 32 + [0] * 32


@on(others=("quick", "eager", "amdgpu"))
def test_blocks_of_buffers_and_images(way):
    source = """
    __attribute__((intel_reqd_sub_group_size(8)))
    kernel void k(global uint *out, global const ushort *in,
                  read_only image2d_t from, write_only image2d_t to) {
        intel_sub_group_block_write4(out, convert_uint4(intel_sub_group_block_read_us4(in)).wzyx);
        uint2 rows = intel_sub_group_block_read2(from, (int2)(12, 1));
        intel_sub_group_block_write2(out + 32, rows);
        intel_sub_group_block_write2(to, (int2)(16, 1), rows);
    }"""
    path, pixels = WAYS[way], np.arange(16, dtype=np.uint32).reshape(2, 8)
    with clq.blocking.open_context([path.device if path else "amdgpu:sim"]) as ctx:
        queue, kernel = ctx.queue(), ctx.program(source, options=path.options if path else "").kernel("k")
        out, images = ctx.buffer(np.zeros(48, np.uint32)), [ctx.image(each) for each in (pixels, 0 * pixels)]
        queue.enqueue_nd_range(
            kernel, 8, 8, args=[out, ctx.buffer(np.arange(32, dtype=np.uint16)), *images]
        ).wait()
        row = [11, 12, 13, 14, 15, 15, 15, 15]
        assert queue.read(out).reshape(6, 8).tolist() == [
            *np.arange(32).reshape(4, 8)[::-1].tolist(),
            row,
            row,
        ]
        assert queue.read(images[1]).reshape(2, 8).tolist() == [[0] * 8, [0] * 4 + row[:4]]


@on("quick", others=("eager", "serial"))
def test_a_fault_names_its_work_item_in_a_sub_group_of_several_rows(way):
    source = """
    kernel void k(global int *out) {
        bool strays = get_global_id(0) == 8 && get_global_id(1) == 9 && get_global_id(2) == 3;
        out[strays * sub_group_reduce_add(1)] = 0;
    }"""
    with pytest.raises(clq.KernelFault, match=r"work-item \(8, 9, 3\) wrote out of bounds"):
        launch(way, source, np.zeros(1, np.int32), size=(10, 14, 4), local=(5, 7, 2))


def test_a_program_may_still_define_intels_functions_itself():
    source = """
    int intel_sub_group_shuffle(int x, uint lane) { return x + 1; }
    kernel void k(global int *x) { *x = intel_sub_group_shuffle(*x, 0u); }"""
    assert launch("quick", source, np.zeros(1, np.int32), size=1, local=1) == [1]


def test_the_host_knows_the_sizes():
    source = "kernel void a() {} __attribute__((intel_reqd_sub_group_size(8))) kernel void b() {}"
    with clq.blocking.open_context(["cpu"]) as ctx:
        program = ctx.program(source)
        assert (ctx.devices[0].sub_group_size, ctx.devices[0].sub_group_sizes) == (32, (4, 8, 16, 32, 64))
        assert [program.kernel(name).info().sub_group_size for name in "ab"] == [32, 8]
        with pytest.raises(clq.BuildError, match=r"1:\d+: error: intel_reqd_sub_group_size takes .*, not 12"):
            ctx.program(source.replace("8", "12")).build()


@on("quick")
@pytest.mark.parametrize(
    "loop",
    [
        "for (;;) if (sub_group_broadcast_first(key) == key) { out[i] = count(); break; }",
        pytest.param(
            "for (int k = 0; k < 4; k++) { int n = 0; do if (k == key) { out[i] = n ? 0 : count(); return; }"
            "while (++n < 2); }",
            marks=slow,
        ),
        pytest.param(
            "int k = 0; while (1) if (k++ == key) {"
            "for (int n = 0; n < key + 1; n++) out[i] = sub_group_non_uniform_reduce_add(1); break; }",
            marks=slow,
        ),
    ],
    ids=["break", "return", "loop"],
)
def test_an_operation_before_a_break_acts_among_those_of_its_turn(way, loop):
    source = f"""int count(void) {{ return sub_group_non_uniform_reduce_add(1); }}
    kernel void k(global int *out) {{ int i = get_global_id(0), key = out[i]; {loop} }}"""
    keys = numbers(64, np.int32) & 3
    rows = keys.reshape(2, 32)
    expected = (rows[:, :, None] == rows[:, None, :]).sum(2).ravel()
    np.testing.assert_array_equal(launch(way, source, keys.copy(), size=64, local=32), expected)
