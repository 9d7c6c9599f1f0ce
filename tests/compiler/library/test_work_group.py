"""Async copies, collectives, and the work-item functions of OpenCL C 3.0."""

import numpy as np
import pytest

import clq
from tests.compiler.library.support import CL3, DTYPES, assert_same, run

COPY = """
__kernel void k(__global float3 *out, __global float3 *in, int count) {
    __local float3 tile[21];
    prefetch(in, 1000000);
    event_t copied = async_work_group_strided_copy(tile, in + get_group_id(0), count, 2, 0);
    wait_group_events(1, &copied);
    copied = async_work_group_copy(out + 21 * get_group_id(0), tile, count, 0);
    wait_group_events(1, &copied);
}"""


def test_async_copies_move_more_elements_than_there_are_work_items():
    data = np.arange(42 * 4, dtype="f4").reshape(42, 4)
    out, _ = run(COPY, np.zeros_like(data), data, 21, size=(8, 2), local=(4, 2))
    assert_same(out, np.concatenate([data[0::2], data[1::2]]))


def test_an_async_copy_is_checked():
    data = np.zeros((50, 4), "f4")
    with pytest.raises(clq.KernelFault, match=r":5:\d+: .*tile"):
        run(COPY, data, data, 22, size=(4,), local=(4,))


@pytest.mark.parametrize("type", ["int", "ulong", "float"])
def test_collectives_in_groups_of_unequal_size(type):
    calls = [
        f"{kind}_{op}(x)"
        for op in ("add", "min", "max")
        for kind in ("reduce", "scan_inclusive", "scan_exclusive")
    ]
    calls += ["broadcast(x, 2)", "any(x == 7)", "all(x != 7)"]
    lines = "".join(f"out[{row} * 50 + i] = work_group_{call};" for row, call in enumerate(calls))
    source = f"""
    __kernel void k(__global {type} *out, __global {type} *in) {{
        int i = get_global_id(0); {type} x = in[i]; {lines}
    }}"""
    x = np.random.default_rng(2).permutation(50).astype(DTYPES[type])
    out, _ = run(source, np.zeros((len(calls), 50), x.dtype), x, size=(50,), local=(20,), options=CL3)
    low, high = (-np.inf, np.inf) if type == "float" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    for start in range(0, 50, 20):
        group, expected = x[start : start + 20], []
        for combine, identity in ((np.add, 0), (np.minimum, high), (np.maximum, low)):
            scan = combine.accumulate(group).tolist()
            expected += [[scan[-1]] * len(group), scan, [identity, *scan[:-1]]]
        expected += [[value] * len(group) for value in (group[2], 7 in group, 7 not in group)]
        assert_same(out[:, start : start + 20], expected)


def test_linear_ids_and_broadcast_in_three_dimensions_with_an_offset():
    source = """
    __kernel void k(__global int4 *out) {
        int i = get_global_linear_id();
        out[i] = (int4)(get_local_linear_id(), get_local_size(0), get_enqueued_local_size(0),
                        work_group_broadcast(i, 0, 1, 1));
    }"""
    (out,) = run(
        source, np.zeros((2, 4, 5, 4), "i4"), size=(5, 4, 2), local=(3, 2, 2), offset=(7, 8, 9), options=CL3
    )
    z, y, x = np.indices((2, 4, 5))
    width = np.where(x < 3, 3, 2)
    chosen = (4 + y // 2 * 2 + 1) * 5 + x // 3 * 3
    assert_same(out, np.stack([(z * 2 + y % 2) * width + x % 3, width, 3 + 0 * x, chosen], axis=-1))
