# ruff: noqa: E501
"""Which loops are taken to wait for another work-item, and for what."""

from functools import cache

import pytest

from clq.compiler.analysis.ranges import Ranges
from clq.compiler.analysis.spin_loops import Spins
from clq.compiler.frontend import compile_source
from clq.compiler.ir.cfg import Loops
from clq.compiler.passes.pipeline import prepare

WAITS_FOR_NOBODY = {
    "linear probing": """for (uint s = i * 7 % n;; s = (s + 1) % n) {
        int old = atomic_cmpxchg(x + s, -1, i); if (old == -1 || old == i) { y[s] = 1; break; } }""",
    "double hashing": """uint s = i, step = y[i] | 1; bool done = false;
        while (!done) { int k = x[s & n]; if (k == i || !k && !atomic_cmpxchg(x + (s & n), 0, i)) done = true;
            s += step; }""",
    "look-up": "uint s = i * 2654435761u % n; while (x[s] && x[s] != i) s = (s + 1) % n; x[s] = i;",
    "counted search": "for (uint a = 0; a < n && !x[0]; a++) if (a * a % 77777 == i) { x[0] = 1; break; }",
    "cuckoo": "int key = i; while (key != -1) key = atomic_xchg(x + key * 31 % n, key);",
    "union-find": "int a = i; while (x[a] != a) a = x[a]; x[i] = a;",
    "list push": "int old; do { old = x[0]; y[i] = old; } while (atomic_cmpxchg(x, old, i) != old);",
    "insertion sort": """for (int a = 1; a < n; a++) { int v = x[a], b = a;
        while (b && x[b - 1] > v) { x[b] = x[b - 1]; b--; } x[b] = v; }""",
    "bubble sort": """bool swapped; do { swapped = false; for (int a = i * n; a + 1 < i * n + n; a++) {
        int p = x[a], q = x[a + 1]; if (p > q) { x[a] = q; x[a + 1] = p; swapped = true; } } } while (swapped);""",
    "bitonic sort": """for (uint k = 2; k <= n; k <<= 1) for (uint j = k >> 1; j; j >>= 1) {
        int p = x[i], q = x[i ^ j]; if (p > q == !(i & k)) { x[i] = q; x[i ^ j] = p; } }""",
    "merge": """int a = i, b = n, o = 0;
        while (a < n && b < 2 * n) { if (x[a] < x[b]) y[o++] = x[a++]; else y[o++] = x[b++]; }""",
    "bisection": """int low = 0, high = n;
        while (low < high) { int m = (low + high) / 2; if (x[m] < i) low = m + 1; else high = m; } x[i] = low;""",
    "heap": """int a = i; for (;;) { int c = 2 * a + 1; if (c >= n || x[a] <= x[c]) break;
        int t = x[a]; x[a] = x[c]; x[c] = t; a = c; }""",
    "labels": """bool changed; do { changed = false; int other = x[(i + 1) % n];
        if (other < x[i]) { x[i] = other; changed = true; } } while (changed);""",
    "shortest paths": """bool changed = true; while (changed) { changed = false;
        for (int e = y[i]; e < y[i + 1]; e++) { int d = x[i] + 1; changed |= atomic_min(x + y[e], d) > d; } }""",
    "random walk": """uint r = i, at = i; while (!x[at]) { r = r * 1664525 + 1; at = (at + (r >> 30)) % n; }
        atomic_or(x + at, 2);""",
    "rejection": "uint r = i; do r = r * 1664525 + 1; while (r >> 20 > x[i + 1]); x[i] = r;",
    "photons": """for (float w = 1; w > 0.01f; w *= 0.9f) { int seen;
        do seen = x[0]; while (atomic_cmpxchg(x, seen, as_int(as_float(seen) + w)) != seen); }""",
    "work queue": "for (int t; (t = atomic_inc(x)) < n;) if (x[t + 1]) atomic_or(x + 1, t);",
    "early exit": "for (int a = 0; a < n && !x[0]; a++) if (y[a] == i) x[0] = 1;",
}
# For each, what the loop that only waits is marked as.
MAY_SPIN = {
    "copy until set": ("if (!i) x[0] = 1; else do x[i] = x[i - 1]; while (!x[i]);", None),
    "lock": ("while (atomic_cmpxchg(x, 0, 1)) {} y[0]++; atomic_xchg(x, 0);", "lock"),
    "counting lock": ("while (atomic_inc(x)) {} y[0]++; atomic_xchg(x, 0);", "lock"),
    "test first": ("do { while (x[0]) {} } while (atomic_xchg(x, 1)); y[0]++; x[0] = 0;", "lock"),
    "pool of locks": ("int s = i % n; while (atomic_xchg(x + s, 1)) s = (s + 1) % n; y[s]++; x[s] = 0;", None),
    "lock that gives up": (
        "int t = 0; while (t < n && atomic_xchg(x, 1)) t++; if (t < n) { y[0]++; atomic_xchg(x, 0); }",
        None,
    ),
    "busy slot": (
        "for (int s = i;;) { int k = x[s]; if (k == 1) continue; if (k == i) break; s++; } x[n] = 2;",
        None,
    ),
    "look back": ("int j = i - 1; while (j >= 0) { int s = x[j]; if (s == 2) break; j -= s; } x[i] = 2;", None),
    "two flags in turn": ("int j = 0; while (!x[2 * i + j]) j ^= 1; x[2 * i + 3] = 1;", None),
    "three flags in turn": ("for (int j = 0; !x[i + j % 3]; j++) {} x[i + 3] = 1;", None),
    "round robin": ("int j = i; while (x[j] != i) j = (j + 1) % n; x[i] = i + 1;", None),
    "starts afresh": ("for (int j = 0; j < i; j++) if (!x[j]) j = -1; x[i] = 1;", None),
    "steps back": ("for (int j = 0; j < i; j++) if (!x[j]) j--; x[i] = 1;", None),
    "timeout": ("int t = 0; while (!x[i] && ++t < 1000000) {} x[i + 1] = t;", None),
    "counted wait": ("for (int t = 0; t < n; t++) if (x[i]) break; x[i + 1] = 1;", None),
    "fenced": ("while (!y[i]) mem_fence(CLK_GLOBAL_MEM_FENCE); y[i + 1] = 1;", "groups"),
    "search": ("uint r = i; while (!x[0]) { r = r * 5 + 1; if (r == n) x[0] = 1; }", None),
    "counter": ("atomic_inc(x); while (atomic_add(x, 0) < n) {}", "groups"),
    "backing off": ("atomic_inc(x); for (int d = 1; x[0] < n; d *= 2) for (int a = 0; a < d; a++) y[i] = a;", "groups"),
    "counting its spins": ("atomic_inc(x); while (atomic_cmpxchg(x, n, n) != n) x[1]++;", "groups"),
    "sense": ("int s = x[1]; if (atomic_inc(x) == n) x[1] = !s; bool go = 0; while (!go) if (x[1] != s) go = 1;", "groups"),
    "all flags": ("x[i] = 1; int all; do { all = 1; for (int a = 0; a < n; a++) all &= x[a]; } while (!all);", "groups"),
    "chain": ("while (!x[i + 1]) {} x[i] = 1;", "groups"),
    "flag that the host may set": ("while (!x[0]) {} if (!i) x[0] = 0;", "flag"),
    "the host": ("atomic_inc(x); while (!x[1]) {} y[i] = 1;", None),
}  # fmt: skip
BODIES = WAITS_FOR_NOBODY | {name: body for name, (body, _) in MAY_SPIN.items()}


@cache
def unit():
    head = "(volatile global int *x, global int *y, int n) { int i = get_global_id(0);"
    return compile_source(
        "\n".join(f"kernel void k{n}{head} {body} }}" for n, body in enumerate(BODIES.values()))
    )


def spins_of(name, thorough):
    kernel = prepare(unit().request(f"k{list(BODIES).index(name)}"), {}, fused=True, thorough=thorough)
    loops = Loops(kernel.function)
    return Spins(kernel, loops, lambda: Ranges(kernel, loops)), loops.all()


both_builds = pytest.mark.parametrize("thorough", [False, pytest.param(True, marks=pytest.mark.slow)])


@both_builds
@pytest.mark.parametrize("name", WAITS_FOR_NOBODY)
def test_a_loop_that_waits_for_nobody(name, thorough):
    spins, loops = spins_of(name, thorough)
    assert loops
    assert not any(spins.may_spin(loop) or spins.wait(loop) for loop in loops)


@both_builds
@pytest.mark.parametrize("name", MAY_SPIN)
def test_a_loop_that_may_spin(name, thorough):
    spins, loops = spins_of(name, thorough)
    assert any(map(spins.may_spin, loops))
    waits = filter(None, map(spins.wait, loops))
    kinds = {wait.awaited.value for wait in waits}
    assert kinds == {MAY_SPIN[name][1]} - {None}
