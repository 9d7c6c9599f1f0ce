"""Kernels aimed at the widener's assumptions. Each must give the results of scalar code at every width.

Their buffers touch pages that are not mapped, so that a window or gather that reaches too far crashes.
"""

import ctypes
import mmap
import random
import sys
import warnings

import attrs
import numpy as np
import pytest

import clq
from clq.compiler.cpu.target import has_feature, host_target
from tests.compiler.cpu.paths import ONE_AT_A_TIME, Path, alter_builds, forget

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")]

COLUMNS, ROWS, OWN = 22, 6, 16
PATHS = (Path(16), *(Path(width, "-clq-eager") for width in (4, 8, 16)))
OTHER_PROCESSORS = {
    4: {"cpu": "x86-64", "features": "+sse2", "fast_gathers": False},
    8: {"cpu": "skylake", "features": "+avx,+avx2,+fma,+f16c", "fast_gathers": True},
}
# `in` and `out` end at such a page, and `low` starts at one. `own` is the work-item's part of `out`.
SOURCE = """kernel void k(global int *out, global int *in, global int *low, int n) {{
    int x = get_global_id(0), y = get_global_id(1), i = y * 22 + x, v = in[i], sum = 0;
    int lx = get_local_id(0), ly = get_local_id(1);
    global int *own = out + 16 * i;
    global uchar *bytes = (global uchar *)in;
    {}
    own[15] += sum;
}}"""

BODIES = {
    # The order of accesses
    "overlapping stores of two types": (
        "own[1] = v; ((global short *)own)[3] = 9; own[0] = own[1]; own[1] = x;"
    ),
    "a load between deferred stores": (
        "own[0] = v; own[2] = own[0] + 1; own[0] = own[2] * 3; own[1] = own[0];"
    ),
    "stores that rows share": (
        "if (in[x] % 6 == y) { global int *p = out + 16 * x; p[1] = y; p[0] = 5; p[1] = 6; p[0] = y;"
        "p[2] = 1; }"
    ),
    "uniform stores between a row's": "if (x == in[y] % 22) { out[352 * y] = 1; out[352 * y] += x; }",
    "a store at the place of another's word": (
        "global uchar *p = (global uchar *)own; vstore4((uchar4)(1, 2, 3, v), 0, p); p[1] = x;"
        "vstore4((uchar4)(y), 0, p + 2); vstore3((uchar3)(7), 0, p + 5);"
    ),
    "an atomic after deferred stores": "own[0] = 1; own[1] = 2; sum = atomic_add(own, v); own[0] *= 2;",
    "a long way from one field to the next": (
        "sum = in[2 * i]; int j = 2 * i;" + "j = (j ^ n) * j;" * 190 + "sum += in[j & 255];"
    ),
    # Lanes and packs that are off
    "a divisor of -1 in a pack that is off": "if (v % 3 + 1 < y) sum = in[(v | INT_MIN) / (y - 1) & 255];",
    "wide divisors that are zero when off": (
        "if (v & 3) sum = in[(ulong)i * 999 % (v & 3)] + 9L * v / (v & 3);"
    ),
    "a divisor from a loop that a lane skips": (
        "if (v & 1) { long d = 1; for (int t = 0; t < (v & 7); t++) d += t; if (100 / d > 9) sum = in[d]; }"
    ),
    "a divisor from an array that a lane skips": (
        "if (lx & 1) { long d[40]; d[n] = v + 1; d[n + 1] = 3; if (999 / d[n + (y & 1)] > 2) sum = 1; }"
    ),
    "conversions and shifts when off": (
        "if (y > 2 && v < 900) sum = in[(int)(v * 0.25f / (y - 2)) >> (y - 3)];"
    ),
    "a wild address when off": "long j = (v & 1) ? i : (long)v << 40; if (v & 1) sum = in[j] + bytes[j];",
    "a uniform address that is wild when all are off": (
        "if (v > 1000 + x) { sum = in[n << 24]; low[-n] = 1; }"
    ),
    # Strides and their guards
    "a narrow index that wraps": (
        "sum = in[(uchar)(i + 200)] + 3 * in[(char)(x * 9) + 128] + in[(ushort)(i - 9)];"
    ),
    "an unsigned index that wraps": "sum = (in + 9)[(uint)(x - n)] + (in - 0xFFFFFF00L)[(uint)(x - n)];",
    "a signed index that wraps": "sum = (in - (long)INT_MAX + 99)[INT_MAX - n + x] + in[(x << 28) + n];",
    "clamps": (
        "sum = in[clamp(x - 3, 0, n)] + in[min((uint)(x - 2), 9u)] + in[max(9 - x, y)] + in[min(x, -n) + 9];"
    ),
    "rows and columns from an index": (
        "sum = in[i / n] + in[i % 40] + in[(i - 50) / 32 + 9] + in[(i - 50) % -n + 9] + in[i & n + 26];"
    ),
    "bits of an index": (
        "sum = in[x ^ 5] + in[(x ^ y * 8) | 2] + in[(x - 7 >> 2) + 9] + in[(uint)(x - 7) >> 27];"
    ),
    "comparisons of strides that wrap": (
        "sum = (x + INT_MAX - n < x + 5) + 2 * ((uint)(x - n) < (uint)(x + 1));"
    ),
    "a stride that a loop loses": (
        "for (int t = 0, j = x; t < n; t++, j = t & 2 ? j + 3 : 50 - j) sum += in[j];"
    ),
    # The ends of buffers
    "windows at the end": "sum = in[1023 - 3 * i] + in[1021 - 3 * i] + (x < 5 ? in[1011 + 3 * x] : 0);",
    "windows at the start": (
        "sum = (x > 2 ? low[2 * x - 6] + low[2 * x - 5] : 0) + (lx > 4 ? low[lx - 5] : 0);"
    ),
    "windows under a known mask": "if (lx < 3) sum = in[1015 + 4 * lx]; if (lx % 4 == 1) sum += low[lx - 1];",
    "gathered bytes at both ends": (
        "sum = bytes[4095 - v % 3] + ((global uchar *)low)[v % 3] + bytes[4090 + v % 9];"
    ),
    "gathered vectors at the end": (
        "int3 a = vload3(0, in + 1021 - v % 2); uchar3 b = vload3(0, bytes + 4093 - v % 2);"
        "sum = a.z + b.z + vload2(0, in + 1022 + v % 2).y + ((global short *)in)[2047 - v % 2];"
    ),
    # Divergent loops
    "values of several exits": (
        "int t = 0, u = 1; for (;; t++, u *= 3) { if (t == v % 7) { sum = u; break; } int w = in[t + y];"
        "if (w % 5 == x % 5) { sum = w; break; } if (t > n) return; } own[0] = t; own[1] = u;"
    ),
    "exits of an inner loop to three levels": (
        "for (int a = 0; a < n; a++) { for (int b = y; b < n; b++) { for (int c = 0; c < v % 4; c++) {"
        "sum += a + c; if (sum % 11 == 3) goto next; if (sum % 13 == 5) goto end; if (n == b + 1) break; }"
        "sum ^= b; } next: sum *= 3; } end:;"
    ),
    "a uniform inner loop that leaves a divergent one": (
        "int u = 0; for (int a = v % 5; a < 9; a++) { u = a * x; for (int b = 0; b < n; b++)"
        "if (low[b + sum++ * 0] % 7 == y) goto end; } end: own[0] = u;"
    ),
    "a serial loop with two exits": (
        "int t = v; for (; t < v + in[v] % 9; t++) if (in[t] % 5 == 0) { sum = in[t]; break; } own[0] = t;"
    ),
    # Atomics
    "combined atomics under masks": (
        "if (v & 1) atomic_sub(out, v); if (v & 2) atomic_min(out + 1, -v);"
        "if (x > 3) atomic_xor(out + 2, v);"
        "if (v & 4) atomic_max((global uint *)out + 3, (uint)-v); if (v < 0) atomic_inc(out - n);"
    ),
    "tickets": (
        "if (v % 3) out[16 * atomic_inc(out + 1)] = 1; if (v & 1) out[2 - 16 * atomic_dec(out + 3)] = 1;"
    ),
    # Private arrays
    "a private array of mixed types": (
        "long a[9]; a[v % 9] = v * 0x100010001L; ((char *)a)[v % 72] = x; ((short *)a)[n] = y;"
        "for (int t = 0; t < 18; t++) sum = sum * 3 + ((int *)a)[(t + x) % 18];"
    ),
    "a private array at odd places": (
        "char a[37]; vstore4((char4)(1, 2, 3, 4), 0, a + v % 34); *(int *)(a + x) += v;"
        "sum = *(int *)(a + n) + a[v % 40];"
    ),
    # Barriers
    "values across barriers": (
        "local int tile[3][11]; int a[5], j = min(x + 1, n); bool odd = v & 1; a[v % 5] = v;"
        "for (int t = 0; t < n; t++) { tile[ly][lx] = sum + v; barrier(1);"
        "if (t & 1) { sum += tile[2 - ly][10 - lx] + in[j++]; barrier(1); } barrier(1); }"
        "own[odd] = a[x % 5] + j;"
    ),
    "a barrier after an inner loop that starts the outer one": (
        "int t = 0, u = v; do { do u /= 3; while (u % 4); barrier(1); sum += u; u += v; } while (++t < n);"
        "for (;;) { while (u & 3) u++; barrier(1); if (!t--) break; u += x; } own[0] = u;"
    ),
    "a barrier after a continue and a short circuit": (
        "for (int t = 0; t < n; t++) { barrier(1); if (v >> t & 1) continue;"
        "while (sum < v && in[sum] & 3) sum += 9; }"
        "bool go = true; while (go && n > 0) { barrier(1); sum += x; go = --n > 2; }"
    ),
    "bytes of a tiny local array": (
        "local uchar t[3]; if (ly == 0 && lx < 3) t[lx] = v; barrier(1); sum = t[v % 3]; barrier(1);"
        "if (ly == 1 && lx < 3) t[lx] = v; barrier(1); sum += 256 * t[v % 3];"
    ),
    "a barrier under a condition that only seems to vary": (
        "local int tile[33]; tile[ly * 11 + lx] = v; for (int t = 0; t < low[v >> 12] % 3 + 1; t++) {"
        "barrier(1); sum += tile[(v + t) % 33]; }"
    ),
}


def fenced(values, *, at_end):
    """A copy of an array that touches a page that is not mapped."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in 0, page + size:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), page, 0) == 0
    start = page + (size - values.nbytes) * at_end
    copy = whole[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


async def outcome(path, body):
    """The output, and the number of places that read outside."""
    data = np.random.default_rng(0).integers(1000, size=1024, dtype=np.int32)
    out = fenced(np.zeros(COLUMNS * ROWS * OWN, np.int32), at_end=True)
    args = out, fenced(data, at_end=True), fenced(data, at_end=False), 5
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await path.run(SOURCE.format(body + "own[14] = 1;"), (COLUMNS, ROWS), *args, local_size=(11, 3))
    return out.tolist(), sum(each.category is clq.OutOfBoundsWarning for each in caught)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
async def test_widened_code_gives_the_results_of_scalar_code(body):
    wanted = await outcome(ONE_AT_A_TIME, body)
    assert any(wanted[0])
    for path in PATHS:
        assert await outcome(path, body) == wanted, path


@pytest.mark.skipif(not has_feature(host_target(), "avx2"), reason="the host must run each target's code")
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
async def test_so_does_code_for_other_processors(body, monkeypatch):
    def retarget(request, target, facts):
        return request, attrs.evolve(target, **OTHER_PROCESSORS[target.width]), facts

    wanted = await outcome(ONE_AT_A_TIME, body)
    alter_builds(monkeypatch, retarget)
    for width in OTHER_PROCESSORS:
        assert await outcome(Path(width, "-clq-eager"), body) == wanted, width


@pytest.mark.parametrize("name", BODIES)
async def test_so_does_code_that_knows_only_part_of_its_launch(name, monkeypatch):
    chance = random.Random(name)
    wanted = await outcome(ONE_AT_A_TIME, BODIES[name])
    forget(monkeypatch, lambda _: chance.random() < 0.4)
    assert await outcome(Path(chance.choice((4, 8, 16)), "-clq-eager"), BODIES[name]) == wanted
