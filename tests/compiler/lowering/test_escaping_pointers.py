"""Pointers that one launch leaves in memory for another."""

import gc
import time
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import clq.blocking
from clq.compiler.frontend import compile_source
from clq.compiler.passes.pipeline import prepare
from tests.compiler.everywhere import BUILDS, always_everywhere, everywhere

pytestmark = pytest.mark.filterwarnings("ignore::clq.OutOfBoundsWarning")

SOURCE = """
typedef struct { global int *to, *spare; } table;
kernel void store(global table *t, global int *a) { t->to = a; }
kernel void poke(global table *t, global int *b, int at) { t->spare = b; t->to[at] = 7; }
kernel void add(global table *t, int by) { t->to[get_global_id(0)] += by; }
kernel void peek(global table *t, global int *out, int at) { *out = t->to[at]; }
"""


class Rig:
    def __init__(self, ctx, options):
        self.ctx, self.queue, self._options = ctx, ctx.queue(), options
        self.program = self.build(SOURCE)
        self.table = ctx.zeros(16, np.uint8)

    def build(self, source, options=""):
        return self.ctx.program(source, options=f"{self._options} {options}")

    def run(self, name, *args, size=1, program=None):
        self.queue.enqueue_nd_range((program or self.program).kernel(name), size, args=args).wait()

    def ints(self, count=4):
        return self.ctx.zeros(count, np.int32)

    def read(self, buffer):
        return self.queue.read(buffer).tolist()


@contextmanager
def rig(build, *others):
    device, options = BUILDS[build]
    with clq.blocking.open_context([device, *others]) as ctx:
        yield Rig(ctx, options)


@always_everywhere
def test_a_stored_pointer_reaches_its_buffer_until_that_is_gone(build):
    with rig(build) as r:
        a, b = r.ints(), r.ints()
        r.run("store", r.table, a)
        r.run("poke", r.table, b, 1)
        assert (r.read(a), r.read(b)) == ([0, 7, 0, 0], [0] * 4)
        outside = r"wrote out of bounds: index 4 of argument 1 \(.*a\) of store, which has 4 elements"
        with pytest.raises(clq.KernelFault, match=outside):
            r.run("poke", r.table, b, 4)
        a.release()
        fresh = [r.ints() for _ in range(8)]  # One of them is likely to have its address.
        for each in fresh:
            r.run("store", r.ctx.zeros(16, np.uint8), each)
        with pytest.raises(
            clq.KernelFault, match=r"wrote through a pointer to a buffer that is gone.*of store"
        ):
            r.run("poke", r.table, b, 0)
        with pytest.raises(clq.KernelFault, match="read through a pointer to a buffer that is gone"):
            r.run("peek", r.table, b, 0)
        assert not np.any([r.read(each) for each in (b, *fresh)])


@everywhere
def test_another_program_follows_a_pointer_to_a_slice(build):
    with rig(build) as r:
        whole, other = r.ints(300), r.build(SOURCE + "// another")
        r.run("store", r.table, whole.view(np.uint8)[400:800].view(np.int32))
        r.run("add", r.table, 5, size=100, program=other)
        assert r.read(whole) == [0] * 100 + [5] * 100 + [0] * 100
        with pytest.raises(clq.KernelFault, match=r"index 100 of .* which has 100 elements"):
            r.run("add", r.table, 0, size=101, program=other)
        with pytest.warns(clq.OutOfBoundsWarning, match="read out of bounds: index -1 of argument 1"):
            r.run("peek", r.table, whole, -1)


WAYS = {
    "integer": ("*(global ulong *)t = (ulong)(a + 1);", "(global int *)(*(global ulong *)t - 4)"),
    "halves": (
        "((global uint *)t)[0] = (ulong)a; ((global uint *)t)[3] = (ulong)a >> 32;",
        "(global int *)upsample(((global uint *)t)[3], ((global uint *)t)[0])",
    ),
    "bytes": (
        "for (int i = 0; i < 8; i++) t[i] = ~((char *)&a)[i];",
        "({ global int *p; for (int i = 0; i < 8; i++) ((char *)&p)[i] = ~t[i]; p; })",
    ),
    "atomic": ("atom_xchg((global ulong *)t, (ulong)a);", "(global int *)atom_add((global ulong *)t, 0)"),
    "variable": ("kept = a + 2;", "kept - 2"),
    "far outside": ("kept = a - 1000000000;", "kept + 1000000000"),
    "local": (
        "kept = a;",
        "({ global int *local *p = (global int *local *)room; p[t[0]] = kept; p[t[1]]; })",
    ),
}


@everywhere
@pytest.mark.parametrize(
    "way", ["halves", *(pytest.param(w, marks=pytest.mark.slow) for w in WAYS if w != "halves")]
)
def test_a_pointer_may_be_kept_in_any_form(build, way):
    store, load = WAYS[way]
    source = f"""global int *global kept;
    kernel void keep(global char *t, global int *a) {{ {store} }}
    kernel void use(global char *t, global int *b) {{ local ulong room[2]; ({load})[3] = 9; *b = 1; }}"""
    with rig(build) as r:
        program, a, b = r.build(source, "-cl-std=CL2.0"), r.ints(), r.ints()
        r.run("keep", r.table, a, program=program)
        r.run("use", r.table, b, program=program)
        assert (r.read(a), r.read(b)) == ([0, 0, 0, 9], [1, 0, 0, 0])


@everywhere
def test_the_host_may_pass_a_pointers_bits_back(build):
    source = """typedef struct { int n; global int *p; } span;
    kernel void use(global int *a, ulong bits, span s) {
        *(global int *)bits = 3; s.p[s.n] = 4; a[(bits - (ulong)a) / 4 + 2] = 5; a[3] = s.p == a;
    }"""
    with rig(build) as r:
        a = r.ints()
        r.run("store", r.table, a)
        bits = int(r.queue.read(r.table).view(np.uint64)[0])
        r.run(
            "use", a, bits, np.array([1, bits], np.uint64).tobytes(), program=r.build(source, "-cl-std=CL2.0")
        )
        assert r.read(a) == [3, 4, 5, 1]


@everywhere
def test_lists_that_run_through_many_buffers(build):
    source = """typedef struct node { global struct node *next; long value; } node;
    kernel void push(global node *global *heads, global node *nodes, int value) {
        int i = get_global_id(0);
        if ((i + value) % 3) { nodes[i] = (node){heads[i], value * i}; heads[i] = nodes + i; }
    }
    kernel void sum(global node *global *heads, global node *first, global int *out) {
        int i = get_global_id(0);
        for (global node *n = heads[i]; n; n = n->next) out[i] += n->value + 1000 * (n == first + i);
    }"""
    with rig(build) as r:
        program, heads, out = r.build(source, "-cl-std=CL2.0"), r.ctx.zeros(8 * 37, np.uint8), r.ints(37)
        nodes = [r.ctx.zeros(16 * 37, np.uint8) for _ in range(11)]
        for value, each in enumerate(nodes):
            r.run("push", heads, each, value, size=37, program=program)
        r.run("sum", heads, nodes[0], out, size=37, program=program)
        assert r.read(out) == [
            sum(v * i + 1000 * (v == 0) for v in range(11) if (i + v) % 3) for i in range(37)
        ]


@everywhere
def test_pointers_to_variables_and_constants_hold_in_their_own_program(build):
    source = """global int counts[2], *global initial = counts + 1;
    typedef struct { global int *count; constant char *text; } both;
    kernel void keep(global both *t) { t->count = initial; t->text = "hello"; }
    kernel void use(global both *t, global int *out) {
        *t->count += 2; out[0] = counts[1]; out[1] = t->text[1]; out[2] = t->count == initial;
    }"""
    with rig(build) as r:
        one, two, out = r.build(source, "-cl-std=CL2.0"), r.build(source, "-cl-std=CL2.0"), r.ints(3)
        r.run("keep", r.table, program=one)
        r.run("use", r.table, out, program=one)
        assert r.read(out) == [2, ord("e"), 1]
        with pytest.raises(clq.KernelFault, match="a variable or constant of another program"):
            r.run("use", r.table, out, program=two)


def test_dataflow_orders_a_kernel_that_follows_pointers():
    with rig("quick") as r:
        a, queue = r.ints(), r.ctx.queue(order="dataflow")
        queue.enqueue_nd_range(r.program.kernel("store"), 1, args=(r.table, a))
        for value in (10, 20):  # before the kernel has code, and after
            gate = r.ctx.user_event()
            fill = queue.enqueue_fill(a, value, wait_for=[gate])
            add = queue.enqueue_nd_range(r.program.kernel("add"), 4, args=(r.table, 1))
            assert fill in r.ctx.pending()[add]
            gate.complete()
            assert queue.read(a).tolist() == [value + 1] * 4


def test_a_read_only_array_stays_so():
    with rig("quick") as r:
        array = np.arange(4, dtype=np.int32)
        array.flags.writeable = False
        a, out = r.ctx.buffer(array, copy=False), r.ints(1)
        keep = r.build("kernel void keep(global ulong *t, global const int *a) { *t = (ulong)a; }")
        r.run("keep", r.table, a, program=keep)
        r.run("peek", r.table, out, 3)
        assert r.read(out) == [3]
        with pytest.raises(clq.KernelFault, match="read-only"):
            r.run("poke", r.table, out, 0)


def test_a_pointer_reaches_nothing_in_another_context():
    with rig("quick") as one, rig("quick") as two:
        a, b = one.ints(), two.ints()
        one.run("store", one.table, a)
        two.run("store", two.table, b)
        with pytest.raises(clq.KernelFault, match="another context"):
            two.run("poke", two.ctx.buffer(one.queue.read(one.table)), b, 0)


def test_a_buffer_follows_its_pointer_to_another_device():
    with rig("quick", "amdgpu:sim") as r:
        a, gpu = r.ints(), r.ctx.queue(r.ctx.devices[1])
        r.run("store", r.table, a)
        for queue in (gpu, r.queue, gpu):
            queue.enqueue_nd_range(r.program.kernel("add"), 4, args=(r.table, 2)).wait()
        assert r.read(a) == [6] * 4


def test_a_buffer_that_is_released_under_a_kernel_lasts_until_that_ends():
    source = """kernel void k(global int *global *t, volatile global int *state) {
        global int *p = *t; state[0] = 1; while (!state[1]) {} state[2] = p[1 << 20]++;
    }"""
    with rig("quick") as r:
        array, state = np.full(2 << 20, 5, np.int32), np.zeros(3, np.int32)
        a, alive = r.ctx.buffer(array, copy=False), weakref.ref(array)
        r.run("store", r.table, a)
        event = r.queue.enqueue_nd_range(
            r.build(source, "-cl-std=CL2.0").kernel("k"), 1, args=(r.table, r.ctx.buffer(state, copy=False))
        )
        while not state[0] and not event.done:
            time.sleep(0.001)
        del a, array
        gc.collect()
        assert alive() is not None
        state[1] = 1
        event.wait()
        assert state[2] == 5
        assert alive() is None


@pytest.mark.parametrize("build", ["quick", pytest.param("amdgpu", marks=pytest.mark.slow)])
def test_each_replay_of_a_graph_reaches_the_buffers_of_its_time(build):
    with rig(build) as r:
        inner, outer = r.queue.record(), r.queue.record()
        inner.enqueue_nd_range(r.program.kernel("add"), 4, args=(r.table, 1))
        outer.enqueue_graph(inner)
        for _ in range(3):
            array = np.zeros(4, np.int32)
            a, alive = r.ctx.buffer(array, copy=False), weakref.ref(array)
            r.run("store", r.table, a)
            for graph in (inner, outer, inner):
                r.queue.enqueue_graph(graph)
            r.queue.finish()
            assert array.tolist() == [3] * 4
            del a, array
            assert alive() is None


def test_a_graph_reaches_what_a_node_of_its_own_has_stored():
    with rig("quick") as r:
        a, b, graph = r.ints(), r.ints(), r.queue.record()
        r.run("store", r.table, a)
        graph.enqueue_nd_range(r.program.kernel("add"), 4, args=(r.table, 1))
        graph.enqueue_nd_range(r.program.kernel("store"), 1, args=(r.table, b))
        graph.enqueue_nd_range(r.program.kernel("add"), 4, args=(r.table, 1))
        r.queue.enqueue_graph(graph).wait()
        assert r.read(a) == r.read(b) == [1] * 4


def test_kernels_whose_pointers_stay_inside_need_no_table():
    stay = [
        "a[0] = (ulong)b % 16 + ((size_t)b & 7);",
        "*(global int *)((ulong)b + n + 15 & ~15) = 1;",
        "global int *both[2] = {a, b}; both[n][a[1]] = 1;",
        "struct { global int *p; int n; } s[2] = {{a, n}, {b, a[0]}}; s[n].p[s[n ^ 1].n] = 1;",
        "a[0] = (ulong)(b + n) - (ulong)b;",
    ]
    escape = [
        "a[0] = (ulong)b;",
        "a[(ulong)b >> 8 & 3] = 1;",
        "a[0] = (ulong)b == n;",
        "*(global int *)n = 1;",
    ]
    bodies = stay + escape
    unit = compile_source(
        "".join(
            f"kernel void k{i}(global int *a, global int *b, long n) {{ {b} }}" for i, b in enumerate(bodies)
        )
    )
    kernels = [prepare(unit.request(f"k{i}"), {}, fused=True, thorough=False) for i in range(len(bodies))]
    assert [body for body, kernel in zip(bodies, kernels, strict=True) if kernel.pointers] == escape
