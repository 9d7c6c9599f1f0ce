"""Small kernels with their reports: a race as its two lines, and anything else as its class and line.

Each runs in two groups of 64. `support.py` has the macros, and the arguments that parameters get.
"""

from clq import KernelWarning as Other
from clq import OutOfBoundsWarning as Outside
from clq import UninitializedWarning as Unset

X = "kernel void k(global int *x) { "
XY = "kernel void k(global int *x, global int *y) { "
XE = "kernel void k(global int *x, global int *e) { "
T = X + "local int t[64]; "
C11 = "kernel void k(global int *x, global atomic_int *flag) { "
NOINLINE = "__attribute__((noinline)) "


def message_passing(store, load, before="", after=""):
    """From the first work-item to the last, in another group."""
    return (
        f"{C11}if (g == 0) {{ x[0] = 1; {before} atomic_store_explicit(flag, 1, {store}); }}\n"
        f"if (g == 127) {{ while (!atomic_load_explicit(flag, {load})) {{}} {after} x[1] = x[0]; }} }}"
    )


def last_group(fence):
    return (
        f"{XY}local int last; if (l == 0) {{ x[group] = 1; {fence} last = atomic_inc(y) == 1; }}"
        " barrier(3);\nif (last && l == 5) { x[2] = x[0] + x[1]; }\n"
        "if (last && l == 0) *y = 0; }"
    )


RELEASE, ACQUIRE, RELAXED = (f"memory_order_{name}" for name in ("release", "acquire", "relaxed"))
FENCE = "atomic_work_item_fence(CLK_{}_MEM_FENCE, {}, memory_scope_device);"

RACES = {
    "a shared base": (
        X + "local int base; int sum = 0; if (l == 0) base = 0; for (int i = 0; i < 3; i++) { LOCAL;\n"
        "sum += base;\nif (l == 0) base += 10; } x[g] = sum; }",
        [(2, 3)],
    ),
    "no barrier": (T + "t[l] = l;\nx[g] = t[63 - l]; }", [(1, 2)]),
    "a barrier": (T + "t[l] = l; LOCAL; x[g] = t[63 - l]; }", []),
    "a global barrier for local memory": (T + "t[l] = l; GLOBAL;\nx[g] = t[63 - l]; }", [(1, 2)]),
    "a local barrier for global memory": (XY + "x[g] = l; LOCAL;\ny[g] = x[g ^ 1]; }", [(1, 2)]),
    "a global barrier": (XY + "x[g] = l; GLOBAL; y[g] = x[g ^ 1]; }", []),
    "a barrier between groups": (XY + "x[g] = l; GLOBAL;\ny[g] = x[g ^ 64]; }", [(1, 2)]),
    "no second barrier": (
        T + "int s = 0; for (int i = 0; i < 2; i++) { t[l] = x[g] + i; LOCAL;\ns += t[63 - l]; } x[g] = s; }",
        [(1, 2)],
    ),
    "a local argument": (
        "kernel void k(global int *x, local int *shared) { shared[l] = 1;\nx[g] = shared[l ^ 1]; }",
        [(1, 2)],
    ),
    "in a later group only": (T + "t[l] = l; if (group == 0) LOCAL;\nx[g] = t[63 - l]; }", [(1, 2)]),
    "two groups write": (X + "if (l == 0) x[5] = group; }", [(1, 1)]),
    "all write the same": (T + "x[5] = 3; t[0] = 4; }", []),
    "the same, phase by phase": (
        T + "for (int i = 0; i < 3; i++) { t[0] = i; LOCAL; x[g] += t[0]; LOCAL; } }",
        [],
    ),
    "the same in a later group only by chance": (T + "t[0] = group ? l : 0; LOCAL; x[g] = t[0]; }", [(1, 1)]),
    "the same at last, but not at first": (X + "for (int i = g > 0; i < 2; i++) x[0] = i; }", [(1, 1)]),
    "an update": (X + "x[0] += g; }", [(1, 1)]),
    "a shift in place": (X + "int v = x[g + 1];\nx[g] = v; }", [(1, 2)]),
    "rows that overlap": (X + "for (int i = 0; i < 3; i++) x[2 * g + i] = g; }", [(1, 1)]),
    "rows that do not": (X + "for (int i = 0; i < 3; i++) x[3 * g + i] = g; }", []),
    "a loop over the range": (X + "for (uint i = g; i < 1000; i += get_global_size(0)) x[i] += g; }", []),
    "a loop over a group": (X + "for (uint i = g; i < 1000; i += get_local_size(0)) x[i] = g; }", [(1, 1)]),
    "the end of a row": (
        X + "int i = 0; for (; i < 3; i++) x[3 * g + i] = g;\nx[3 * g + i] = g; }",
        [(1, 2)],
    ),
    "an index that wraps": (X + "x[(uchar)(4 * g)] = g; }", [(1, 1)]),
    "bytes side by side": ("kernel void k(global uchar *x, global int *y) { x[g + y[0]] = g; }", []),
    "bytes that all set alike": ("kernel void k(global uchar *x) { x[l / 2] = l / 2; }", []),
    "a byte that two update": (
        "kernel void k(global uchar *x) { uchar v = x[l];\nx[l] = v + 1 + group * 9; }",
        [(1, 2), (2, 2)],
    ),
    "a byte of a word": (X + "x[g] = 1;\nif (g == 0) ((global uchar *)x)[5] = 9; }", [(1, 2)]),
    "elements of a vector": (
        "kernel void k(global float4 *x) { if (l & 1) x[g / 2].x = x[g / 2].z; else x[g / 2].y = 2; }",
        [],
    ),
    "an element that is picked": ("kernel void k(global int4 *x) { x[g / 4][g % 4] += 1; }", []),
    "a neighbour's element": (
        "kernel void k(global int4 *x) { int v = x[g / 4][3 - g % 4];\nx[g / 4][g % 4] = v; }",
        [(1, 2)],
    ),
    "a copy of a struct": (
        "typedef struct { int a; float b; } S; kernel void k(global S *x) { S s = x[g + 1];\nx[g].b = s.a; }",
        [(1, 2)],
    ),
    "a variable": ("global int v; " + X + "v = g; }", [(1, 1)]),
    "in a function": (NOINLINE + "void f(local int *p) { *p = l; }\n" + T + "f(t + l / 2); }", [(1, 1)]),
    "through a stored pointer": (
        "kernel void k(global int *x, global ulong *y) { y[g] = (ulong)x; GLOBAL;\n"
        "((global int *)y[g ^ 1])[l] = g; }",
        [(2, 2)],
    ),
    "atomics": (T + "t[l] = 0; LOCAL; atomic_inc(t); atomic_add(x, 2); LOCAL; x[g + 1] = t[0]; }", []),
    "a store and an atomic": (X + "if (g == 0) x[0] = 0;\natomic_inc(x); }", [(1, 2)]),
    "a load and an atomic": (X + "atomic_inc(x);\nx[g + 1] = x[0]; }", [(1, 2)]),
    "a loop of swaps": (
        X + "int old; do old = x[0]; while (atomic_cmpxchg(x, old, old + 2) != old); }",
        [],
    ),
    "a lock": (
        XY + "while (atomic_cmpxchg(y, 0, 1)) {} x[0] += g; atomic_xchg(y, 0); }",
        [],
    ),
    "two locks for one place": (
        XY + "while (atomic_cmpxchg(y + group, 0, 1)) {} x[0] += g; atomic_xchg(y + group, 0); }",
        [(1, 1)],
    ),
    "release and acquire": (message_passing(RELEASE, ACQUIRE), []),
    "no release": (message_passing(RELAXED, ACQUIRE), [(1, 2)]),
    "no acquisition": (message_passing(RELEASE, RELAXED), [(1, 2)]),
    "too narrow a scope": (message_passing(f"{RELEASE}, memory_scope_work_group", ACQUIRE), [(1, 2)]),
    "fences": (
        message_passing(RELAXED, RELAXED, FENCE.format("GLOBAL", RELEASE), FENCE.format("GLOBAL", ACQUIRE)),
        [],
    ),
    "a fence for other memory": (
        message_passing(RELAXED, ACQUIRE, FENCE.format("LOCAL", RELEASE)),
        [(1, 2)],
    ),
    "a write after the release": (
        C11 + "if (g == 0) { atomic_store(flag, 1); x[0] = 1; }\n"
        "if (g == 127) { while (!atomic_load(flag)) {} x[1] = x[0]; } }",
        [(1, 2)],
    ),
    "a chain of flags": (
        C11 + "if (l % 32 == 0) { int me = g / 32; while (me && !atomic_load(flag + me - 1)) {}"
        " x[me] = x[0] + 1; atomic_store(flag + me, 1); } }",
        [],
    ),
    "the last group": (last_group("mem_fence(CLK_GLOBAL_MEM_FENCE);"), []),
    "the last group, with no fence": (last_group(""), [(1, 2), (1, 3)]),
    "a volatile flag": (
        "kernel void k(global int *x, volatile global int *y) {"
        " if (g == 0) { x[0] = 1; mem_fence(CLK_GLOBAL_MEM_FENCE); *y = 1; }"
        " if (g == 127) { while (!*y) {} x[1] = x[0]; } }",
        [],
    ),
    "a volatile flag with no fence": (
        "kernel void k(global int *x, volatile global int *y) { local int t[64]; t[l] = 1; LOCAL;"
        " if (g == 127) *y = 1;\nif (g == 0) while (!*y) {} x[g] = t[0]; }",
        [(1, 2)],
    ),
    "a sub-group's barrier": (
        T + "t[l] = l; sub_group_barrier(CLK_LOCAL_MEM_FENCE); x[g] = t[l ^ 31]; }",
        [],
    ),
    "between sub-groups": (
        T + "t[l] = l; sub_group_barrier(CLK_LOCAL_MEM_FENCE);\nx[g] = t[l ^ 32]; }",
        [(1, 2)],
    ),
    "a reduction of the group": (
        X + "x[g] = work_group_reduce_add(l) + work_group_scan_inclusive_max(g); }",
        [],
    ),
    "a copy with no wait": (
        XY + "local int t[64]; async_work_group_copy(t, x, 64, 0);\ny[g] = t[63 - l]; }",
        [(1, 2)],
    ),
    "its own element, with no wait": (
        XY + "local int t[64]; async_work_group_copy(t, x, 64, 0);\ny[g] = t[l]; }",
        [(1, 2)],
    ),
    "a copy with no barrier before it": (
        T + "t[l] = l;\n"
        "event_t v = async_work_group_copy(x + 64 * group, t, 64, 0); wait_group_events(1, &v); }",
        [(1, 2)],
    ),
    "a copy over a store": (
        T + "t[l] = 1; LOCAL; x[g] = 2;\n"
        "event_t v = async_work_group_strided_copy(x + 64 * group, t, 64, 1, 0); wait_group_events(1, &v); }",
        [(1, 2)],
    ),
    "a barrier and a copy": (
        T + "t[l] = l; LOCAL;"
        "event_t v = async_work_group_copy(x + 64 * group, t, 64, 0); wait_group_events(1, &v); }",
        [],
    ),
    "a copy and its wait": (
        XY + "local int t[64]; event_t v = async_work_group_copy(t, x, 64, 0); wait_group_events(1, &v);"
        " y[g] = t[63 - l]; }",
        [],
    ),
}

PADDED = "typedef struct { char c; int i; float3 v; } S; kernel void k(global S *x, global S *e) { "

UNSET = {
    "a sum in local memory": (T + "for (int j = 0; j < 3; j++) t[l] += j;\nx[g] = t[l]; }", [(Unset, 2)]),
    "half of local memory": (T + "if (l < 32) t[l] = 1; LOCAL;\nx[g] = t[63 - l]; }", [(Unset, 2)]),
    "local memory of a later group": (T + "if (!group) t[l] = 1;\nx[g] = t[l]; }", [(Unset, 2)]),
    "through local memory": (T + "int v; if (!group) v = 1; t[l] = v; LOCAL;\nx[g] = t[0]; }", [(Unset, 2)]),
    "counted in local memory": (T + "atomic_inc(t); LOCAL;\nx[g] = t[0]; }", [(Unset, 2)]),
    "a counter": (X + "int s = 0;\nfor (int j; j < 4; j++) s++; x[g] = s; }", [(Unset, 2)]),
    "a switch": (X + "int v;\nswitch (v) { case 1: x[g] = 1; } }", [(Unset, 2)]),
    "an index": (XY + "int i;\nx[g] = y[i]; }", [(Unset, 2)]),
    "on one path": (X + "float v; if (l != 9) v = 1;\nx[g] = 2 * sin(v); }", [(Unset, 2)]),
    "on a path that is not taken": (X + "float v; if (l < 99) v = 1; x[g] = v; }", []),
    "never used": (X + "float v, w = exp(v) + 1; int a[4]; x[g] = l < 99 ? 1 : w + a[l & 3]; }", []),
    "anew in each turn": (
        X + "for (int i = 0; i < 2; i++) { int v; if (!i) v = 1;\nx[g] = v; } }",
        [(Unset, 2)],
    ),
    "an array": (X + "int a[8]; for (int i = 0; i < 7; i++) a[i] = i;\nx[g] = a[l & 7]; }", [(Unset, 2)]),
    "an array with initial values": (X + "int a[8] = {1, l}, b[300] = {2}; x[g] = a[l & 7] + b[l]; }", []),
    "a large array": (X + "int a[5000]; a[l] = 1;\nx[g] = a[g]; }", [(Unset, 2)]),
    "an element of a vector": (
        X + "float4 v; v.xyz = 1; v = sqrt(v) * 2; x[g] = v.z;\nx[g] = v.w; }",
        [(Unset, 2)],
    ),
    "bytes of a word": (
        X + "union { int i; uchar b[4]; } u; u.b[1] = 1; x[g] = u.i >> 8 & 255;\nx[g] = u.i & 255; }",
        [(Unset, 2)],
    ),
    "a word made byte by byte": (X + "uint v; for (int i = 0; i < 4; i++) v = v << 8 | l; x[g] = v; }", []),
    "masked off": (XY + "int v; x[g] = (v & y[0]) + v * y[1] + select(v, 1, 1); }", []),
    "a function's result": (
        NOINLINE + "int f(int a) { if (a) return 1; }\n" + X + "x[g] = f(l); }",
        [(Unset, 2)],
    ),
    "a function's argument": (
        NOINLINE + "void f(global int *p, int a, int *b) { *p = *b;\n*p = a; }\n"
        f"{X}int v, w = 1; f(x + g, v, &w); }}",
        [(Unset, 2)],
    ),
    "from another lane": (
        X + "int v; if (l & 1) v = 1; x[g] = sub_group_shuffle(v, 1);\nx[g] = sub_group_shuffle(v, 2); }",
        [(Unset, 2)],
    ),
    "printed": (X + 'int v; if (g == 0)\nprintf("%.0d", v); }', [(Unset, 2)]),
    "a buffer": (XE + "x[g] = e[g] + 1; }", [(Unset, 1)]),
    "a buffer, once written": (XE + "e[g] = 1; GLOBAL; x[g] = e[g ^ 1]; }", []),
    "a counter in a buffer": (XE + "atomic_inc(e); }", [(Unset, 1)]),
    "two updates of it": (XE + "atomic_inc(e);\natomic_add(e, 2); }", [(Unset, 1), (Unset, 2)]),
    "padding": (PADDED + "S s; s.c = s.i = 1; s.v.x = s.v.y = s.v.z = 2; x[g] = s; }", []),
    "padding of a buffer": (PADDED + "e[g].c = e[g].i = 1; e[g].v = 2; x[g] = e[g]; }", []),
    "a member": (PADDED + "S s; s.c = 1; s.v = 2;\nx[g] = s; }", [(Unset, 2)]),
}

OTHERS = {
    "past a row": (X + "int a[4][4] = {0};\nx[g] = a[1][l & 7]; }", [(Outside, 2)]),
    "past the first row": (X + "local int a[4][4]; if (!l)\na[0][x[0] + 4] = 1; }", [(Outside, 2)]),
    "before a row": (X + "int a[4][4] = {0};\nx[g] = a[1][(l & 1) - 1]; }", [(Outside, 2)]),
    "a pointer to the end of a row": (
        X + "int a[2][4] = {0}, *end = &a[0][4], *flat = a[0]; x[g] = end[-1] + flat[7]; }",
        [],
    ),
    "past a member": (
        "typedef struct { int a[2], b; } S; kernel void k(global S *x) {\nx[g].a[l % 3] = 1; }",
        [(Outside, 2)],
    ),
    "a flexible member": (
        "typedef struct { int n, a[1]; } S; kernel void k(global S *x) { x->a[g] = 1; }",
        [],
    ),
    "misaligned": (XY + "x[g] = *(global int *)((global char *)y + l); }", [(Other, 1)]),
    "a misaligned vector": (XY + "x[g] = ((global int4 *)(y + 1))->x; }", [(Other, 1)]),
    "vload and a packed struct": (
        "typedef struct __attribute__((packed)) { char c; int i; } S;"
        " kernel void k(global int *x, global S *s, global int *y) { x[g] = vload4(0, y + 1).x + s[g].i; }",
        [],
    ),
    "a division": (X + "x[g] = 5 / l;\nx[g] += 5 % l;\nx[g] += 1.0f / l > 1; }", [(Other, 1), (Other, 2)]),
    "a guarded division": (X + "x[g] = l ? 5 / l : 0; }", []),
}

CASES = RACES | UNSET | OTHERS
