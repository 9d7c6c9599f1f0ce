"""Functions that stay functions: their results, checks and cancellation, on every device."""

import re

import anyio
import numpy as np
import pytest

import clq
import clq.blocking
from clq.compiler import debugging
from clq.compiler.bisect import find_culprit
from clq.compiler.frontend import compile_source
from clq.compiler.ir.parse import parse_kernel
from clq.compiler.ir.text import format_kernel
from clq.compiler.ir.verify import verify_kernel
from clq.compiler.passes.pipeline import prepare
from tests.compiler.cpu.paths import ONE_AT_A_TIME
from tests.compiler.everywhere import BUILDS, always_everywhere, everywhere, ints, run

KEEP = "#define KEEP __attribute__((noinline))\n"
N = 21  # work-items, which leaves the last vector partly empty
IDS = np.arange(N)


def prepared(source, *, thorough=False, options=""):
    request = compile_source(KEEP + source, options).request("k")
    return debugging.call_with(
        debugging.Settings(verify=True), lambda: prepare(request, {}, fused=True, thorough=thorough), ()
    )


def kept(source, **more):
    return sorted(name.split(".")[2] for name in prepared(source, **more).subroutines)


def levels(count, leaf="return x * 0.5f + 1;"):
    calls = "".join(
        f"float f{i}(float x) {{ return f{i - 1}(f{i - 1}(x) - 1); }}\n" for i in range(1, count + 1)
    )
    return f"float f0(float x) {{ {leaf} }}\n{calls}kernel void k(global float *x) {{ *x = f{count}(*x); }}"


CASES = {
    "arguments of every shape": (
        """KEEP int f(int own, int same, int strided, global const int *from) {
            int sum = 0;
            for (int j = 0; j < same; j++) sum += own + strided + *from;
            return sum;
        }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0);
            o[i] = f(a[i], a[2], i, a + i) + f(i, a[3], i + 1, a + i + 1);
        }""",
        2 * 3 * IDS + 3 * (3 * IDS + 2),
    ),
    "a call that only some work-items make": (
        """KEEP void put(global int *o, int by) { o[get_global_id(0)] += 100 / by; }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0);
            for (int j = 0; j < i % 3; j++) put(o, a[i] % 3);
            if (a[i] < 0) put(o, 0);
        }""",
        np.where(IDS % 3, 100, 0),
    ),
    "private arrays of two callers": (
        """KEEP void bump(int *p, int at) { p[at] += at; }
        KEEP int inner(int at) { int own[4] = {1, 1, 1, 1}; bump(own, at); return own[at]; }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0), p[4] = {10, 20, 30, 40}, x = 5;
            bump(p, i % 4); bump(p, 1); bump(&x, 0);
            o[i] = p[1] + inner(i % 4) + inner(3) + x;
        }""",
        21 + (IDS % 4 == 1) + 1 + IDS % 4 + 4 + 5,
    ),
    "a pointer as the result": (
        """KEEP global int *pick(global int *o, global int *a, int i) { return i & 1 ? a + i : o + i; }
        KEEP int *larger(int *a, int *b) { return *a > *b ? a : b; }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0), x = i, y = 9;
            *larger(&x, &y) = 0;
            o[i] = *pick(o, a, i) + x + y;
        }""",
        IDS % 2 * IDS + np.minimum(IDS, 9),
    ),
    "structs and vectors by value": (
        """typedef struct { char c; int v[5]; double d; } S;
        KEEP S change(S s, int4 by) { s.v[by.x] += by.w; s.c++; s.d *= 2; return s; }
        KEEP int4 twice(int4 v) { return v + v; }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0);
            S s = {1, {1, 2, 3, 4, 5}, i}, t = change(s, twice((int4)(1, 0, 0, i)));
            o[i] = s.v[2] + t.v[2] + t.c + (int)t.d;
        }""",
        8 + 4 * IDS,
    ),
    "pointers in a struct": (
        """typedef struct { global int *to, *from; int *count; int at; } State;
        KEEP void step(State *s) { s->to[s->at] += s->from[s->at] + ++*s->count; }
        kernel void k(global int *o, global int *a) {
            int count = 0;
            State s = {o, a, &count, get_global_id(0)};
            step(&s); step(&s);
            o[s.at] += count;
        }""",
        2 * IDS + 5,
    ),
    "a struct that changes between calls, and in them": (
        """typedef struct { global int *from; int at, sum; } Inner;
        typedef struct { Inner *inner; int2 by; } Outer;
        KEEP void add(Inner *s, int2 by) { s->sum += s->from[s->at] * by.x + by.y; }
        KEEP void pass(Outer *s) { add(s->inner, s->by); add(s->inner, s->by.yx); }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0);
            Inner inner = {a, i, 0};
            Outer outer = {&inner, (int2)(2, 3)};
            for (int j = 0; j < 2; j++) { pass(&outer); inner.from++; outer.by.x = inner.sum; }
            o[i] = inner.sum;
        }""",
        5 * IDS + 5 + (5 * IDS + 8) * (IDS + 2),
    ),
    "a pointer as an integer": (
        """KEEP int at(ulong start, global int *other) {
            return *(global int *)(start + ((ulong)other & 4));
        }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0);
            o[i] = at((ulong)a, o + i);
        }""",
        IDS % 2,
    ),
    "a store that the caller must see": (
        """KEEP void set(global int *p, int v) { *p = v; }
        KEEP int get(global int *p) { return *p; }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0), sum = a[i];
            for (int j = 0; j < 3; j++) { sum += a[i] + get(a + i); set(a + i, j); }
            o[i] = sum + a[i];
        }""",
        3 * IDS + 4,
    ),
    "constants, atomics and built-ins": (
        """constant int one[2] = {1, 2}, two[2] = {3, 4};
        KEEP int f(constant int *table, global int *p, float x) {
            atomic_add(p, table[get_global_id(0) & 1]);
            return (int)rint(exp(log(x)));
        }
        kernel void k(global int *o, global int *a) {
            int i = get_global_id(0), x = f(one, o + i, i + 1) + f(two, o + i, 2);
            o[i] += x;
        }""",
        4 + 2 * (IDS % 2) + IDS + 3,
    ),
    "a loop with two entries": (
        """KEEP int f(int x) { if (x & 1) goto b; a: x += 3; b: x++; if (x < 30) goto a; return x & 1; }
        kernel void k(global int *o, global int *a) { o[get_global_id(0)] = 1 + f(get_global_id(0)); }""",
        np.ones(N),
    ),
}


@everywhere
@pytest.mark.parametrize("case", CASES)
def test_results(build, case):
    source, wanted = CASES[case]
    assert len(kept(source)) == source.count("KEEP")
    assert run(build, KEEP + source, ints(N), np.arange(N + 1, dtype=np.int32), size=N) == wanted.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
async def test_results_of_one_work_item_at_a_time(case):
    (source, wanted), out = CASES[case], ints(N)
    await ONE_AT_A_TIME.run(KEEP + source, N, out, np.arange(N + 1, dtype=np.int32))
    assert out.tolist() == wanted.tolist()


@always_everywhere
def test_calls_between_barriers(build):
    source = """KEEP void put(local int *t, int *own) { t[get_local_id(0)] = own[get_group_id(0) & 1]++; }
    KEEP int turn(local int *t) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int got = t[(get_local_id(0) + 1) % 20];
        barrier(CLK_LOCAL_MEM_FENCE);
        return got;
    }
    kernel void k(global int *o) {
        local int t[20], u[20];
        int i = get_global_id(0), own[2] = {i, i}, sum = 0;
        for (int j = 0; j < 2; j++) { put(j ? t : u, own); sum += turn(j ? t : u); }
        o[i] = sum;
    }"""
    assert kept(source) == ["put"]
    following = [i // 20 * 20 + (i + 1) % 20 for i in range(40)]
    assert run(build, KEEP + source, ints(40), size=40, local=20) == [2 * i + 1 for i in following]


@everywhere
@pytest.mark.parametrize("tangle", ["", "if (x & 1) goto b; a: x += 3; b: if (++x < 9) goto a;"])
def test_calls_beside_sub_groups(build, tangle):
    """A sub-group has several packs, which run on through the group's rows, or it is not widened."""
    source = f"""KEEP int place(int *own, int x) {{
        {tangle}
        return own[get_local_id(1) & 1] += get_global_id(1) * 5 + get_global_id(0);
    }}
    KEEP int total(int x) {{ return sub_group_reduce_add(x); }}
    kernel void k(global int *o) {{
        int own[2] = {{0}}, i = place(own, get_local_id(0));
        if (i & 1) place(own, 1);
        o[i] = total(1) + own[0] + own[1];
    }}"""
    assert kept(source) == ["place"]
    wanted = [(32 if i < 32 else 8) + i * (1 + i % 2) for i in range(40)]
    assert run(build, KEEP + source, ints(40), size=(5, 8), local=(5, 8)) == wanted


@pytest.mark.parametrize("build", ["quick", "eager"])
def test_a_lock_that_a_subroutine_takes(build):
    source = """KEEP int try_lock(global int *lock) { return atomic_cmpxchg(lock, 0, 1) == 0; }
    KEEP void add(global int *o) { atomic_xchg(o + 1, atomic_or(o + 1, 0) + 1); atomic_xchg(o, 0); }
    kernel void k(global int *o) { while (!try_lock(o)) {} add(o); }"""
    assert run(build, KEEP + source, ints(2), size=N) == [0, N]


@pytest.mark.slow
@pytest.mark.parametrize("build", ["quick", "eager"])
def test_groups_that_meet_in_a_subroutine(build):
    source = """KEEP void meet(global int *count) {
        atomic_inc(count);
        while (atomic_add(count, 0) < get_num_groups(0)) {}
    }
    kernel void k(global int *o) {
        if (get_local_id(0) == 0) meet(o);
        barrier(CLK_GLOBAL_MEM_FENCE);
        o[1 + get_global_id(0)] = atomic_add(o, 0);
    }"""
    assert run(build, KEEP + source, ints(25), size=24, local=4) == [6] * 25


@everywhere
def test_printf(build, capfd):
    source = """KEEP void say(constant char *word, int x) { printf("%s %d\\n", word, x); }
    kernel void k(global int *o) { say("one", 1); say("two", 2); }"""
    run(build, KEEP + source, ints(1))
    assert capfd.readouterr().out == "one 1\ntwo 2\n"


@everywhere
@pytest.mark.parametrize(
    ("space", "pointer", "name"),
    [("global", "o", r"argument 0"), ("private", "p", "variable 'p'"), ("local", "t", "variable 't'")],
)
def test_a_write_outside_names_the_callers_object(build, space, pointer, name):
    source = f"""KEEP void put({space} int *to, int at) {{ to[at] = 1; }}
    kernel void k(global int *o) {{
        local int t[8]; int p[8] = {{0}}, i = get_global_id(0); {space} int *q = {pointer};
        put(q, 0); put(q + 1, i == 11 ? 7 : 0); o[0] = p[o[1]] + t[0];
    }}"""
    with pytest.raises(clq.Error, match=rf":2:\d+: work-item \(11, 0, 0\) wrote .* index 8 of .*{name}"):
        run(build, KEEP + source, ints(8), size=12, local=12)


def many_arrays(count, last=2):
    """Each is passed to a function with as many accesses."""
    uses = "".join(f"sum += p[(at + {number}) % 3];" for number in range(count))
    calls = "".join(f"int a{n}[3] = {{{n}, 1, i}}; sum += f(a{n}, i, 2) + a{n}[2];" for n in range(count - 1))
    return f"""KEEP int f(int *p, int at, int to) {{ int sum = 0; {uses} p[to] = 1; return sum; }}
    kernel void k(global int *o) {{
        int i = get_global_id(0), sum = 0, last[3] = {{0}}; {calls} o[i] = sum + f(last, 0, {last});
    }}"""


@everywhere
def test_many_arrays_for_one_parameter(build):
    wanted = [sum(4 * (n + 1 + i) + 1 for n in range(11)) for i in range(5)]
    assert run(build, KEEP + many_arrays(12), ints(5), size=5) == wanted
    with pytest.raises(clq.Error, match=r"wrote out of bounds: index 3 of .*'last', which has 3 elements"):
        run(build, KEEP + many_arrays(12, last=3), ints(5), size=5)


def test_code_does_not_grow_with_arrays_times_accesses():
    assert prepared(many_arrays(60)).size() < 5 * prepared(many_arrays(15)).size()


@everywhere
def test_a_pointer_that_a_subroutine_leaves_in_a_buffer(build):
    source = """typedef struct { global int *to; } Link;
    KEEP void keep(global Link *link, global int *p) { link->to = p; }
    KEEP global int *find(global Link *link) { return link->to; }
    KEEP void put(global int *p) { *p = 7; }
    kernel void first(global Link *link, global int *a) { keep(link, a + 1); }
    kernel void second(global Link *link, global int *b) { keep(link + 1, b); put(find(link)); }"""
    device, options = BUILDS[build]
    with clq.blocking.open_context([device]) as ctx:
        queue, program = ctx.queue(), ctx.program(KEEP + source, options=options)
        links, a, b = ctx.zeros(2, np.uint64), ctx.zeros(2, np.int32), ctx.zeros(2, np.int32)
        queue.enqueue_nd_range(program.kernel("first"), 1, args=[links, a])
        queue.enqueue_nd_range(program.kernel("second"), 1, args=[links, b]).wait()
        assert (queue.read(a).tolist(), queue.read(b).tolist()) == ([0, 7], [0, 0])


@always_everywhere
def test_levels_of_calls(build):
    count = 8 if build == "amdgpu" else 20  # the simulator would take minutes over a million calls
    source = levels(count) if count == 20 else levels(count).replace("float f", "KEEP float f")
    assert run(build, KEEP + source, np.zeros(1, np.float32)) == [1]


@pytest.mark.parametrize("thorough", [False, True])
def test_code_grows_no_faster_than_the_source(thorough):
    small, large = (prepared(levels(count), thorough=thorough).size() for count in (20, 80))
    assert large < 5 * small < 5000


def test_short_programs_are_inlined_whole():
    assert kept(levels(6)) == kept(levels(6), thorough=True) == []


def test_pointers_in_a_struct_keep_their_objects():
    kernel = prepared(CASES["pointers in a struct"][0])
    (step,) = kernel.subroutines.values()
    assert (len(step.blocks), kernel.pointers) == (1, None)


def test_what_is_not_called_is_dropped():
    source = """KEEP int g(int x) { return x + 1; }
    KEEP int f(int x, int twice) { return twice ? g(x) : x; }
    kernel void k(global int *o) { *o = f(*o, 0); }"""
    assert kept(source) == ["f"]


def test_too_many_barriers_are_refused_at_once():
    with pytest.raises(clq.BuildError, match=r"over 2000000 instructions.*barrier"):
        prepared(levels(40, "barrier(CLK_LOCAL_MEM_FENCE); return x;"))


def test_the_text_form_keeps_subroutines():
    text = format_kernel(prepared(CASES["a pointer as the result"][0]))
    assert re.search(r"subroutine 'call.\d.pick'\(i32 %0\) -> \(i32, i64\) \{", text)
    assert format_kernel(parse_kernel(text)) == text


ENDLESS = {
    "calls without a loop": levels(60),
    "short loops round a short function": """KEEP void f(global float *x) {
        for (int i = 0; i < 2000; i++) *x = *x * 0.5f + i;
    }
    KEEP void g(global float *x) { for (int i = 0; i < 2000; i++) f(x); }
    kernel void k(global float *x) { for (int i = 0; i < 2000; i++) { g(x); g(x); g(x); } }""",
    "a function that never returns": """KEEP float f(global float *x) { for (;;) *x += 1; }
    KEEP float g(global float *x) { return f(x) + f(x); }
    kernel void k(global float *x) { while (g(x) != -1) {} }""",
}


@everywhere
@pytest.mark.parametrize("case", ENDLESS)
async def test_cancelling(build, case):
    device, options = BUILDS[build]
    async with clq.open_context([device]) as ctx:
        program = ctx.program(KEEP + ENDLESS[case], options=options)
        await program.build()
        event = await ctx.queue().enqueue_nd_range(program.kernel("k"), 1, args=[ctx.zeros(1, np.float32)])
        while event.status > clq.EventStatus.RUNNING:
            await anyio.sleep(0.01)
        await anyio.sleep(0.05)
        assert not event.done
        event.cancel()
        with pytest.raises(clq.Error, match=r"(?i)cancel"):
            await event


BROKEN = {
    "does not fit the subroutine's parameters": ("invoke i1 i32 1", "invoke i1 i64 1"),
    "does not name a subroutine that comes after": (
        "  return %x",
        "  %again = invoke i1 %x ['f']\n  return %x",
    ),
    "is not a result of a call": ("%call [0]", "%call [1]"),
    "uses a call instead of one of its results": ("result i32 %call [0]", "zext i32 %call"),
    "does not return the subroutine's results": ("return %x", "return i64 0"),
    "does not belong in a subroutine": ("  return %x", "  barrier\n  return %x"),
}


@pytest.mark.parametrize("problem", BROKEN)
def test_the_verifier(problem):
    text = """kernel 'k'
    function 'k'() {
    entry:
      %call = invoke i1 i32 1 ['f']
      %got = result i32 %call [0]
      return
    }
    subroutine 'f'(i32 %x) -> (i32) {
    entry:
      return %x
    }"""
    assert verify_kernel(parse_kernel(text)) is None
    assert problem in verify_kernel(parse_kernel(text.replace(*BROKEN[problem])))


@pytest.mark.slow
def test_bisecting_names_the_subroutine(monkeypatch):
    """The culprit stands in for a miscompilation: it is the change that drops a parameter."""
    source = "KEEP int f(int x, int y) { return x + y; } kernel void k(global int *o) { *o = f(*o, 2); }"
    request = compile_source(KEEP + source).request("k")

    def is_right(variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            (callee,) = prepare(request, {}, fused=True, thorough=False).subroutines.values()
        return len(callee.params) == 2

    change = find_culprit(is_right)
    assert (change.pass_name, change.what) == (
        "propagate_arguments",
        "finds a constant for a parameter in call.0.f",
    )


def test_a_first_launch_does_not_wait_for_many_copies_of_a_function():
    source = levels(2, leaf="x = x * x + 1;" * 400 + "return x;")
    assert "f0" in kept(source) and not kept(source, thorough=True)


def test_an_id_that_is_passed_and_never_used_does_not_keep_the_groups_apart():
    source = """KEEP void f(global int *x, int lid) { x[get_global_id(0)] = %s; }
        kernel void k(global int *x) { f(x, get_local_id(0)); }"""
    assert prepared(source % "lid").is_grouped() and not prepared(source % "1").is_grouped()
