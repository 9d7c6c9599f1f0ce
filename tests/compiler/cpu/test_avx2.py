"""What is done only for CPUs that have AVX2 and no AVX-512. Any CPU with AVX2 can run it."""

import re

import attrs
import numpy as np
import pytest

from clq.compiler.cpu.generate import assembly
from clq.compiler.cpu.target import has_feature, host_target
from tests.compiler.cpu.paths import Path, alter_builds
from tools.soak.subject import narrowed

pytestmark = pytest.mark.skipif(not has_feature(host_target(), "avx2"), reason="needs AVX2")

QUICK, EAGER = Path(8), Path(8, "-clq-eager")
GROUP_OF_8 = "__attribute__((reqd_work_group_size(8, 1, 1)))"
MASKED_STORE = r"maskmov\w+\s+%[xy]mm\d+, %[xy]mm\d+, "


@pytest.fixture
def last_build(monkeypatch):
    """Builds are for a Zen 3. Gives the assembly of the last."""
    builds = []

    def retarget(request, target, facts):
        builds.append((request, attrs.evolve(narrowed(target, 8), cpu="znver3", fast_gathers=False), facts))
        return builds[-1]

    alter_builds(monkeypatch, retarget)
    return lambda: assembly(*builds[-1])


@pytest.mark.parametrize("path", [QUICK, EAGER], ids=str)
@pytest.mark.parametrize(("type", "dtype"), [("uchar", np.uint8), ("int", np.int32), ("long", np.int64)])
@pytest.mark.parametrize("index", ["l", "l ^ 1", "63 - l", "2 * l", "l + 66"])
async def test_a_masked_store_to_local_memory_leaves_the_other_lanes(path, type, dtype, index, last_build):
    source = f"""kernel void k(global {type} *out, global const int *on) {{
        local {type} tile[127], after[64];
        int l = get_local_id(0);
        tile[l] = tile[126 - l] = 200, after[l] = 201;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (on[l]) tile[{index}] = l;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[l] = tile[l], out[126 - l] = tile[126 - l], out[127 + l] = after[on[l]];
    }}"""
    lanes = np.arange(64)
    places = eval(index, {"l": lanes})
    on = (lanes % 3 != 1) & (places < 127)
    out, expected = np.zeros(191, dtype), np.repeat([200, 201], [127, 64])
    expected[places[on]] = lanes[on]
    await path.run(source, 64, out, on.astype(np.int32), local_size=64)
    np.testing.assert_array_equal(out, expected)
    if path is EAGER and index in ("l", "l ^ 1", "63 - l"):
        assert not re.search(MASKED_STORE, last_build())


async def test_a_store_with_gaps_is_no_masked_store(last_build):
    out = np.full(2048, -1, np.int32)
    await EAGER.run("kernel void k(global int *out) { int i = get_global_id(0); out[2 * i] = i; }", 1024, out)
    assert out.reshape(-1, 2).tolist() == [[i, -1] for i in range(1024)]
    assert not re.search(MASKED_STORE, last_build())


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("long", np.int64)])
@pytest.mark.parametrize("count", [2, 3, 4, 6, 8])
async def test_fields_are_taken_apart_and_put_together(type, dtype, count, last_build):
    loads = "".join(f"{type} f{n} = in[{count} * i + {n}];" for n in range(count))
    stores = "".join(f"out[{count} * i + {n}] = f{n} * f{(n + 1) % count} + i;" for n in range(count))
    source = f"""kernel void k(global {type} *out, global const {type} *in) {{
        int i = get_global_id(0); {loads} {stores}
    }}"""
    given = np.arange(256 * count, dtype=dtype).reshape(-1, count)
    out = np.zeros_like(given)
    await EAGER.run(source, 256, out, given)
    np.testing.assert_array_equal(out, given * np.roll(given, -1, 1) + np.arange(256)[:, None])
    if count == 4:
        assert not re.search(r"vperm(pd|ps|q|d)\b", last_build())


@pytest.mark.parametrize("start", [0, 3, 8])
@pytest.mark.parametrize("count", [1, 2])
async def test_a_large_output_is_streamed_in_halves_of_lines(start, count, last_build):
    stores = "".join(f"out[{start} + {count} * i + {n}] = {count} * i + {n};" for n in range(count))
    size = 6 << 20
    out = np.full(size + 16, -1, np.int32)
    await EAGER.run(
        f"kernel void k(global int *out) {{ int i = get_global_id(0); {stores} }}", size // count, out
    )
    np.testing.assert_array_equal(out[start : start + size], np.arange(size))
    assert (out == -1).sum() == 16
    assert re.search(r"vmovnt\w+\s+%ymm", last_build())


@pytest.mark.parametrize("type", ["float", "double"])
@pytest.mark.parametrize(
    ("body", "is_streamed"),
    [
        ("if (i > 0) out[i] = in[i % 64]; else out[i] = sqrt(in[0]);", True),
        ("out[i] = in[i % 64] < 9 ? in[i % 64] : 9;", True),
        ("if (in[i % 64] < 9) out[i] = 1;", False),
        ("if (in[i % 64] < 9) return; if (i > 0) out[i] = 1;", False),
        ("out[i] = 1; if (i % 20 == in[0]) out[i] = 2;", False),
        ("for (int k = 0; k < in[1]; k++) out[i] = k;", False),
    ],
)
async def test_only_lines_that_are_written_once_and_whole_are_streamed(type, body, is_streamed, last_build):
    source = (
        f"kernel void k(global {type} *out, global const {type} *in) {{ int i = get_global_id(0); {body} }}"
    )
    dtype = {"float": np.float32, "double": np.float64}[type]
    await EAGER.run(source, 4096, np.zeros(6 << 20, dtype), np.arange(64, dtype=dtype))
    assert ("vmovnt" in last_build()) == is_streamed


async def test_a_long_loop_of_longs_keeps_each_in_one_register(last_build):
    rounds = "h = (h ^ h >> 7) + (h << 3);" * 600
    source = f"""kernel void k(global ulong *out) {{
        ulong h = get_global_id(0);
        for (int t = out[0]; t < 30; t++) {{ {rounds} }}
        out[1 + get_global_id(0)] = h;
    }}"""
    out, expected = np.zeros(257, np.uint64), np.arange(256, dtype=np.uint64)
    await EAGER.run(source, 256, out)
    for _ in range(30 * 600):
        expected = (expected ^ expected >> np.uint64(7)) + (expected << np.uint64(3))
    np.testing.assert_array_equal(out[1:], expected)
    assert len(re.findall(r"vpsrlq\s+\$7, %ymm", last_build())) == 600


@pytest.mark.parametrize(("rounds", "packs"), [(400, 2), (800, 1)])
async def test_a_chain_is_interleaved_only_while_its_code_stays_decoded(rounds, packs, last_build):
    source = f"""kernel void k(global uint *out) {{
        uint h = get_global_id(0);
        for (int t = out[0]; t < 30; t++) {{ {"h = (h ^ h >> 7) + (h << 3);" * rounds} }}
        out[1 + get_global_id(0)] = h;
    }}"""
    await EAGER.run(source, 1024, np.zeros(1025, np.uint32))
    assert len(re.findall(r"vpsrld\s+\$7, %ymm", last_build())) == rounds * packs


async def test_a_group_of_256_is_one_chunk(last_build):
    source = """kernel void k(global int *x) {
        local int tile[256];
        int l = get_local_id(0);
        tile[l] = x[get_global_id(0)] >> 5;
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = tile[255 - l];
    }"""
    x = np.arange(1024, dtype=np.int32) << 5
    await EAGER.run(source, 1024, x, local_size=256)
    np.testing.assert_array_equal(x.reshape(4, -1), np.arange(1024).reshape(4, -1)[:, ::-1])
    assert len(re.findall(r"vpsrad\s+\$5", last_build())) == 32


@pytest.mark.parametrize("row", [0, 1, 2, 37])
@pytest.mark.parametrize(("type", "dtype"), [("uchar", np.uint8), ("int", np.int32), ("long", np.int64)])
@pytest.mark.parametrize("attribute", ["", GROUP_OF_8], ids=["16 lanes", "8 lanes"])
async def test_a_gather_of_rows_leaves_the_lanes_that_are_off(attribute, row, type, dtype, last_build):
    source = f"""{attribute} kernel void k(global long *out, global const {type} *in, int row) {{
        int i = get_global_id(0);
        if (i < 21 && out[i]) out[i] = in[i * row + 1];
    }}"""
    on, given = np.arange(64) % 3 != 1, np.arange(20 * row + 2).astype(dtype)
    out, expected = on.astype(np.int64), on.astype(np.int64)
    expected[:21] *= given[np.arange(21) * row + 1]
    await QUICK.run(source, 64, out, given, row, local_size=8)
    np.testing.assert_array_equal(out, expected)
    assert not re.search(r"vpermd|vpermps|testb\s+\$64,", last_build())


@pytest.mark.parametrize(("attribute", "steps", "registers"), [("", 1, 2), ("", 100, 1), (GROUP_OF_8, 1, 1)])
async def test_the_quick_build_of_a_short_kernel_fills_two_registers(attribute, steps, registers, last_build):
    source = f"""{attribute} kernel void k(global uint *x) {{
        uint h = x[get_global_id(0)];
        {"h = h * h ^ h >> 7;" * steps}
        x[get_global_id(0)] = h;
    }}"""
    x, expected = np.arange(72, dtype=np.uint32), np.arange(72, dtype=np.uint32)
    await QUICK.run(source, 72, x, local_size=8)
    for _ in range(steps):
        expected = expected * expected ^ expected >> 7
    np.testing.assert_array_equal(x, expected)
    assert len(re.findall(r"vpsrld\s+\$7, %ymm", last_build())) == steps * registers


async def test_bytes_are_interleaved_without_sse4a(last_build):
    source = """kernel void k(global uchar *out, global const int *in) {
        int i = get_global_id(0), v = in[i];
        out[3 * i] = v, out[3 * i + 1] = v >> 8, out[3 * i + 2] = v * v;
    }"""
    out, given = np.zeros((256, 3), np.uint8), np.arange(256, dtype=np.int32) * 77
    await EAGER.run(source, 256, out, given)
    np.testing.assert_array_equal(out, np.stack([given, given >> 8, given * given], 1).astype(np.uint8))
    assert "insertq" not in last_build()


async def test_a_general_build_keeps_no_counter_for_each_row(last_build, monkeypatch):
    source = """__attribute__((reqd_work_group_size(16, 16, 1)))
    kernel void k(global int *out, global const int *in, int w, int h) {
        local int tile[16][16];
        int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * 16, top = get_group_id(1) * 16;
        tile[y][x] = in[(top + y) * w + left + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[(left + y) * h + top + x] = tile[x][y];
    }"""

    def for_any_size(request, target, facts):
        if facts:
            third_axis = tuple(word for word in facts.words if word[1] == 1)
            facts = attrs.evolve(facts, words=third_axis, admitted=True, example=facts.words)
        return request, target, facts

    alter_builds(monkeypatch, for_any_size)
    given, out = np.arange(48 * 80, dtype=np.int32).reshape(48, 80), np.zeros((80, 48), np.int32)
    await EAGER.run(source, (80, 48), out, given, 80, 48, local_size=(16, 16))
    np.testing.assert_array_equal(out, given.T)
    assert len(re.findall(r"addl\s+\$16,", last_build())) < 4
