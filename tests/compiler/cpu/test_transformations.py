"""Each transformation of the specialized build takes place, and gives the bits of plain scalar code."""

import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
import pytest

import clq
from clq.compiler.cpu import generate
from clq.compiler.cpu.lowering.module import CpuModule
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.planning.widths import STREAMED_BYTES
from clq.compiler.cpu.target import has_feature, host_target, is_x86
from clq.compiler.ir.kernel import Kernel
from tests.compiler.cpu.paths import ONE_AT_A_TIME, Path, alter_builds

INPUT = np.random.default_rng(0).integers(1000, size=4096, dtype=np.int32)
N = 43
SOURCE = """kernel void k(global int *out, global int *in, global int *more, int n) {{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), sum = 0;
    {}
}}"""


class Code(NamedTuple):
    kernel: Kernel
    plan: Plan
    text: str

    def count(self, op):
        return sum(instr.op == op for instr in self.kernel.function.instructions())

    def has(self, pattern):
        return re.search(pattern, self.text) is not None


class Case(NamedTuple):
    body: str
    took_place: Callable[[Code], bool]
    size: tuple = (37,)
    local_size: tuple | None = None
    width: int = 8
    offset: tuple | None = None
    output: int = 4096  # elements
    strays: int = 0  # places that read outside
    fast_gathers: bool = False  # planned so, whatever the host


def is_hoisted(code):
    return code.kernel.uses("unanimous")


def is_joined(code):
    return code.has("shufflevector") and not code.has(r"masked\.(gather|scatter)|load volatile i32, ptr %v")


def is_permuted(code):
    return code.has("avx2.permd") == has_feature(host_target(), "avx2")


def is_fused(code):
    return code.has("pternlog") == has_feature(host_target(), "avx512vl")


def is_streamed(code):
    """Only a fence makes such stores visible to the thread that reads the result."""
    return code.has(r"(?s)nontemporal.*fence seq_cst|fence seq_cst.*nontemporal") == is_x86(host_target())


def with_tile(size, rest):
    return f"local int tile[{size}]; int lid = get_local_id(0); tile[lid] = in[x]; barrier(1); {rest}"


CASES = {
    "proved checks": Case("out[x] = in[x * n % 4096];", lambda code: not code.has("call void @.slow")),
    "hoisted checks": Case(
        "for (int t = x & 3, i = in[1]; t < in[0] % 9 + 30; t += 2) sum += in[i + 70 - t]; out[x] = sum;",
        is_hoisted,
    ),
    "hoisted checks that some iterations fail": Case(
        "for (int t = 0, i = in[1] % 9; t < 99; t++) sum = sum * 3 + in[i + 3970 + x + t]; out[x] = sum;",
        is_hoisted,
        width=4,
        strays=1,
    ),
    "hoisted checks of an index that wraps": Case(
        "for (int t = 0, i = in[1] + x; t < 65; t++) out[x] += in[(t << 26) + i] + more[t * t % 99];",
        is_hoisted,
        strays=1,
    ),
    "an unrolled loop over a private array": Case(
        "int own[6]; for (int t = 0; t < 6; t++) own[5 - t] = in[x + t * n]; out[x] = own[1] - own[4];",
        lambda code: not code.has("phi i32") and code.count("store") == 1,
    ),
    "packs for a long chain": Case(
        f"for (int t = 0; t < n; t++) {{ {'sum = (sum ^ x) * 3 + t;' * 280} }} out[x] = sum;",
        lambda code: code.plan.pack_count > 1,
        size=(2048,),
    ),
    "logic of three vectors": Case(
        "int a = in[x], b = more[x], c = a * b; out[x] = (a & b | c & (a ^ b)) + (~a & c | b & ~(c ^ a));",
        is_fused,
    ),
    "logic of three vectors that take two registers each": Case(
        "long a = in[x] * -76543L, b = a * a, c = a * b; ((global long *)out)[x] = bitselect(a, b, a ^ c);",
        is_fused,
        width=16,
    ),
    "a row walk with a rest": Case(
        "for (int t = 0; t < n * 2; t++) out[x * 99 + t] = sum = sum * 3 + in[x * 101 + t];",
        lambda code: code.count("store") > 8,
        width=16,
    ),
    "row walks of unequal lengths": Case(
        "for (int t = x; t < n; t++) out[x * 64 + t] = sum += in[x * 50 + t];",
        lambda code: code.count("store") > 4,
        width=4,
    ),
    "joined fields": Case(
        "out[3 * x + 2] = in[3 * x]; out[3 * x] = in[3 * x + 1]; out[3 * x + 1] = in[3 * x + 2];",
        is_joined,
        size=(48,),
    ),
    "joined bytes from an unknown start, past the end": Case(
        "int i = in[0] % 4 + 16300 + 4 * x; global uchar *p = (global uchar *)in;"
        "out[x] = p[i] + 3 * p[i + 1] + 5 * p[i + 2] + 7 * p[i + 3];",
        lambda code: code.has("load <8 x i32>") and not code.has("gather"),
        size=(32,),
        strays=4,
    ),
    "joined loads whose index wraps": Case(
        "int i = in[0] % 2 + INT_MAX - 9 + 2 * x; out[x] = (in - INT_MIN)[i + 1] + (in - INT_MIN)[i + 2];",
        is_joined,
        size=(16,),
        strays=2,
    ),
    "a shared load": Case(
        "int j = in[x]; if (in[j] & 1) out[x] = in[j];",
        lambda code: code.has("store") and code.count("load") == 3,
    ),
    # The rows start at every offset within a cache line.
    "streaming stores, aligned and not": Case(
        "out[x + y * 1001] = in[x] + y;", is_streamed, size=(96, 16), width=16, output=STREAMED_BYTES // 4
    ),
    "streaming stores of fields, under a mask, and over each other": Case(
        "global int *own = out + 2 * x + y * 1001; own[0] = x; own[1] = in[x]; own[in[y] & 1] = -y;"
        "if (x % 5) own[in[y + 1] & 1] = 7;",
        is_streamed,
        size=(100, 16),
        width=16,
        output=STREAMED_BYTES // 4,
    ),
    "packs that share loads": Case(
        "for (int t = 0; t < n; t++) sum += in[y * n + t] * in[t * 21 + x]; out[y * 21 + x] = sum;",
        lambda code: code.plan.packs[1] > 1 and code.plan.column_major,
        size=(21, 38),
    ),
    "many packs down a column": Case(
        "for (int t = 0; t < 11; t++) sum = sum * 3 + ((global char *)in)[(t & 7) * 2048 + x]; out[x] = sum;",
        lambda code: code.plan.packs[0] > 4 and code.count("load") == 1,
        size=(199,),
        width=4,
    ),
    "lanes over short rows": Case(
        "out[y * 3 + x] = in[y] - x;", lambda code: code.plan.lanes == (4, 2), (3, 29)
    ),
    "lanes along y": Case(
        "out[x * 20 + y] = in[x * 30 + y];", lambda code: code.plan.lanes == (1, 8), (5, 18), offset=(1, 2)
    ),
    "lanes along z": Case(
        "out[(x * 9 + y) * 30 + z] = in[x + z + y * 4090] + get_global_size(0);",
        lambda code: code.kernel.xz_swapped,
        size=(5, 2, 21),
        offset=(2, 0, 2),
        strays=1,
    ),
    "groups along z": Case(
        "local int tile[2][8]; tile[get_local_id(0)][get_local_id(2)] = in[x * 99 + z]; barrier(1);"
        "out[x * 99 + z] = tile[1][7 - get_local_id(2)] + get_group_id(0) * get_num_groups(2);",
        lambda code: code.kernel.xz_swapped,
        size=(6, 1, 16),
        local_size=(2, 1, 8),
    ),
    "a whole group in one chunk, with masks that are known": Case(
        with_tile(24, "if (lid % 4 < 3) if (tile[23 - lid] & 1) out[x] = in[x] / (lid % 4 - 3);"),
        lambda code: code.plan.whole_group,
        size=(48,),
        local_size=(24,),
    ),
    "lanes that are off and outside a local array": Case(
        with_tile(8, "for (int t = in[0] % 2; t < 8; t++) if (lid >= t) sum += tile[lid - t]; out[x] = sum;"),
        lambda code: code.has("load volatile i32, ptr %v|gather"),
        size=(16,),
        local_size=(8,),
    ),
    "gathers a lane at a time": Case(
        "if (in[x] & 1) out[x] = more[in[x] * 5] + ((global int4 *)in)[in[x]].z * in[x] * in[x];",
        lambda code: code.has("load volatile i32, ptr %v") and not code.has("masked.gather"),
        width=16,
        strays=1,
    ),
    "gathers by the instruction": Case(
        "if (in[x] & 1) out[x] = more[in[x] * 5] + in[in[x] + 1] * in[x] * in[x];",
        lambda code: code.has("masked.gather") and not code.has("load volatile i32, ptr %v"),
        width=16,
        strays=1,
        fast_gathers=True,
    ),
    "no masks in a large buffer, but for some lanes or past its end": Case(
        "if (x > 2 && x < 1 << 18 && x % 37) out[x] += x;",
        lambda code: all(map(code.has, ("load <8 x i32>", "masked.load", "store <8 x i32>", "masked.store"))),
        size=((1 << 18) + 13,),
        offset=(1,),
        output=1 << 18,
    ),
    "a serial loop": Case(
        "for (int t = in[x]; t < in[x + 1]; t++) sum += more[t]; out[x] = sum;",
        lambda code: code.plan.serial_loops and code.plan.width == 4,
    ),
    "a serial loop along a run of equal bytes": Case(
        "global uchar *p = (global uchar *)in + x * 99; while (p[sum]) sum++; out[x] = sum;",
        lambda code: code.plan.serial_loops,
    ),
    "a serial sieve": Case(
        "for (int t = 2 * x + 4; t < 999; t += x + 2) ((global char *)out)[t] = 1;",
        lambda code: code.plan.serial_loops,
    ),
    "the interior of a row": Case(
        "int w = get_global_size(0); for (int t = -2; t < 3; t++) sum = sum * 3 + in[clamp(x + t, 0, w - 1)];"
        "out[x] = sum + more[(x + 9) % w] + (x == 40) + 2 * (x - 5 < 290u) + 4 * (w - 1 != x);",
        is_hoisted,
        size=(300,),
        offset=(3,),
    ),
    "unrolled atomics": Case(
        "atomic_add(out + in[x] % 7, x); out[99 + x] = atomic_xchg(out + 199 + x, 5) + x;",
        lambda code: code.text.count("atomicrmw add") > 4,
        width=4,
    ),
    "the full iterations of a loop over the whole range": Case(
        "for (int i = x; i < 4000 + n; i += get_global_size(0)) out[i] = sum += in[i];",
        lambda code: is_hoisted(code) and code.has("llvm.prefetch"),
        size=(600,),
        output=1 << 18,
    ),
    "full iterations before a break, downwards and unsigned": Case(
        "for (uint t = 0, i = 4000 - x; t < n * 9; t++, i -= 37) {"
        "if (i >= 4090) break; out[i] = in[i] + t; }",
        is_hoisted,
    ),
    "full iterations of a counter that wraps": Case(
        "for (int i = INT_MAX - 45 + x; i > n; i += 40) out[x] += i;", is_hoisted, width=16
    ),
    "neighbours that are exchanged, mirrored and far apart": Case(
        "for (int t = 1; t < n; t += t) sum = sum * 3 + in[x ^ t] + more[abs(x - t) * t]; out[x] = sum;",
        is_permuted,
    ),
    "neighbours at both ends, and past them": Case(
        "out[x] = in[x * 2 / 3 - 2] + 3 * more[4080 + x * 2 / 3] + 5 * in[4095 - x * x % 7];",
        is_permuted,
        strays=2,
    ),
    "small tables of words and of bytes": Case(
        "constant int words[11] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5};"
        'constant char text[20] = "tables in registers";'
        "out[x] = words[in[x] % 12] * 256 + text[in[x] % 20] + ((constant short *)words)[in[x] % 22];",
        lambda code: is_permuted(code) and not code.has("gather|load volatile i32, ptr %v"),
        strays=1,
    ),
    "a short private array in rows": Case(
        "int own[7] = {0}; for (int t = 0; t < n; t++) if (in[t + x] & 1) own[in[x * t] % 7] += t;"
        "out[x] = own[x % 8] + 3 * own[6];",
        lambda code: code.text.count("select <8 x i1>") > 3 * 7 and not code.has("scatter"),
        strays=1,
    ),
    "scatters a lane at a time": Case(
        "if (in[x] & 1) ((global int2 *)out)[x * x % 37 * 37 + x] = (int2)(x, in[x]);"
        "out[3000 + x * x % 1009] = n;",
        lambda code: not code.has("scatter"),
        size=(31,),
    ),
    "records of words, up to the end and past it": Case(
        "int i = x & 1 ? in[x] : 4095 - x / 2; out[x] = more[i + 2] + 3 * more[i] + 5 * more[i + 1];",
        lambda code: code.has("load <4 x i32>"),
        strays=2,
    ),
    "the last record of a large buffer, which has no room for padding": Case(
        "int i = in[x] & 1 ? in[x] + 99 : 21844; out[x] = n + out[3 * i] + out[3 * i + 1] * out[3 * i + 2];",
        lambda code: code.has("load <4 x i32>") and code.has("masked.gather"),
        output=3 * 21845,
        fast_gathers=True,
    ),
    "records of bytes": Case(
        "global uchar *p = (global uchar *)more + min(in[x] * 18, 16381);"
        "for (int t = 0; t < n; t++) sum += t ^ x; out[x] = p[0] + 3 * p[1] + 5 * p[2] + sum;",
        lambda code: code.plan.width == 8 and code.has("lshr +<8 x i32>"),
    ),
    "a table of bytes": Case(
        "((global uchar *)out)[x] = ((global uchar *)more)[((global uchar *)in)[x]];",
        lambda code: code.plan.width == 1,
    ),
    "long vectors": Case(
        "((global int16 *)out)[x] = ((global int16 *)in)[x] * n;", lambda code: code.plan.width == 1
    ),
}


@pytest.fixture
def last_build(monkeypatch, case):
    """A function that gives the code of the last build."""
    requests, modules, emit = [], [], CpuModule.emit

    def note(request, target, facts):
        requests.append((request, attrs.evolve(target, cores=2, fast_gathers=case.fast_gathers), facts))
        return requests[-1]

    def code():
        text, _, _ = generate.lower(*requests[-1])
        return Code(modules[-1].chunk.kernel, modules[-1].chunk.plan, text)

    alter_builds(monkeypatch, note)
    monkeypatch.setattr(CpuModule, "emit", lambda module, how: modules.append(module) or emit(module, how))
    return code


async def outcome(path, case):
    """The output, and how many places read outside."""
    out, source = np.zeros(case.output, np.int32), SOURCE.format(case.body)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        args = out, INPUT.copy(), INPUT[::-1].copy(), N
        await path.run(source, case.size, *args, local_size=case.local_size, offset=case.offset)
    return out, sum(each.category is clq.OutOfBoundsWarning for each in caught)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_a_transformation(case, last_build):
    wanted, _ = await outcome(ONE_AT_A_TIME, case)
    got, strays = await outcome(Path(case.width, "-clq-eager"), case)
    assert case.took_place(last_build())
    assert wanted.any()
    assert np.array_equal(got, wanted)
    assert strays == case.strays


@pytest.mark.parametrize(
    "case",
    [Case("if (in[x] & 1) ((global int4 *)out)[x * x] = ((global int4 *)more)[in[x] * 2];", None, (31,))],
)
async def test_a_quick_build_moves_scattered_vectors_whole(case, last_build):
    wanted, _ = await outcome(ONE_AT_A_TIME, case)
    got, strays = await outcome(Path(case.width), case)
    code = last_build()
    assert code.plan.is_quick
    assert code.has("load <4 x i32>") and not code.has(r"masked\.(gather|scatter)")
    assert wanted.any() and np.array_equal(got, wanted)
    assert strays == 1


@pytest.mark.parametrize("case", [Case("if (y == 1) out[x * 1020 + z] = 1;", None, (5, 2, 17))])
async def test_a_fault_names_its_work_item_when_lanes_go_along_z(case, last_build):
    with pytest.raises(clq.KernelFault, match=r"work-item \(4, 1, 16\)"):
        await outcome(Path(8, "-clq-eager"), case)
    assert last_build().kernel.xz_swapped


async def test_a_buffer_that_is_given_twice_is_read_again_after_a_store():
    x = np.zeros(37, np.int32)
    source = SOURCE.format("sum = in[x]; out[x] = n; more[x] = in[x] * 2 + sum;")
    await Path(8, "-clq-eager").run(source, x.shape, x, x, x, N)
    assert x.tolist() == [2 * N] * 37
