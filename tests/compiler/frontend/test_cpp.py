"""C++ for OpenCL."""

import numpy as np
import pytest

import clq
from clq.compiler.frontend import compile_source
from tests.compiler.everywhere import everywhere, ints, run

CPP = "-cl-std=CLC++2021"


@everywhere
def test_classes_templates_lambdas_and_references(build, capsys):
    source = """
    namespace shapes {
    template <class T, int N> class Stack {
        T items[N];
        int count = 0;
    public:
        Stack &operator<<(const T &item) { items[count++] = item; return *this; }
        template <class F> auto fold(F f) const {
            T sum{};
            for (int i = 0; i < count; i++) sum = f(sum, items[i]);
            return sum;
        }
    };
    }
    struct Base { int tag; constexpr Base(int tag) : tag(tag) {} };
    struct Guard : Base {
        global int &out;
        Guard(global int &out) : Base(100), out(out) {}
        ~Guard() { out += tag; }
    };
    global Base start(1000);
    constexpr int squares(int n) { return n ? n * n + squares(n - 1) : 0; }
    template <class T> T neighbours(T x) {
        local T shared[4];
        shared[get_local_id(0)] = x;
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        return shared[get_local_id(0) ^ 1];
    }
    enum class Mode : char { plain, twice };
    kernel void k(global int *o, Mode mode) {
        int i = get_global_id(0), *none = NULL, calls = 0;
        constexpr int fourteen = squares(3);
        Guard guard(o[i]);
        shapes::Stack<float2, 3> stack;
        stack << (float2)(i, 1) << (float2)(sqrt(4.0f), 2);
        __remove_address_space<global float2>::type sum =
            stack.fold([&](auto a, auto b) { calls++; return a + b; });
        for (int term : (int[]){start.tag, fourteen, calls, none == nullptr}) o[i] += term;
        o[i] += neighbours(sum.x) * (mode == Mode::twice ? 2 : 1) + neighbours(i);
        if (i == 0) printf("%d\\n", __OPENCL_CPP_VERSION__);
    }"""
    wanted = [1117 + 2 * ((i ^ 1) + 2) + (i ^ 1) for i in range(4)]
    assert run(build, source, ints(4), 1, size=4, local=4, options=CPP) == wanted
    assert capsys.readouterr().out == "202100\n"


async def test_classes_as_arguments_through_a_link_and_a_binary(ctx, queue):
    header = """
    struct Tagged { int tag; };
    struct Point : Tagged { int get() const { return tag; } static constexpr int size = 1; };
    class Pair { public: Point point; float weight; };
    template <class T> T twice(T x) { return x + x; }
    namespace far { float weigh(Pair); }"""
    sources = (
        "float far::weigh(Pair p) { return twice(p.weight); }",
        "kernel void k(global float &out, Pair p) { out = twice(far::weigh(p)) + p.point.get(); }",
    )
    (device,) = ctx.devices
    objects = [ctx.program(header + source, options="-cl-std=CLC++") for source in sources]
    with pytest.raises(clq.BuildError, match="undefined function 'far::weigh'"):
        await ctx.link(objects[1:])
    program = ctx.program_from_binary({device: await (await ctx.link(objects)).binary(device)})
    pair, out = np.array([((3,), 0.5)], await program.dtype("Pair")), ctx.zeros(1, np.float32)
    assert pair["point"]["tag"] == 3
    await queue.enqueue_nd_range(program.kernel("k"), 1, args=(out, pair[0]))
    assert await queue.read(out) == [5]


def test_a_fault_names_a_variable_as_the_source_does():
    source = "kernel void k(global int *o) { local int table[2]; table[*o] = 1; }"
    with pytest.raises(clq.KernelFault, match="the __local variable 'table'"):
        run("quick", source, ints(1) + 2, options=CPP)


@pytest.mark.parametrize(
    "source",
    [
        "struct S { int n; S() : n(1) {} };\nglobal S s;",
        "int f(int n) {\nstatic int first = n; return first; }",
    ],
)
def test_a_variable_that_needs_code_to_start_is_refused(source):
    with pytest.raises(clq.BuildError, match=r"<source>:2:.*needs a constant initial value") as caught:
        compile_source(source, CPP)
    assert caught.value.log.count("error: ") == 1
