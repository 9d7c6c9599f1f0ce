"""clang's own `__builtin_` functions, which become LLVM's intrinsics or calls of C's library."""

import math

import numpy as np
import pytest

import clq
from tests.compiler.everywhere import everywhere, ints, run

UNARY = """acos asin atan asinh atanh cbrt cos cosh erf erfc exp exp2 expm1 lgamma log log10 log1p log2
    sin sinh sqrt tan tanh"""
X, Y = 0.625, 2.75
OTHERS = {
    "acosh$(y)": math.acosh(Y), "tgamma$(y)": math.gamma(Y), "exp10$(x)": 10**X, "pow$(x, y)": X**Y,
    "powi$(y, 3)": Y**3, "atan2$(x, y)": math.atan2(X, Y), "hypot$(x, y)": math.hypot(X, Y),
    "fmod$(y, x)": 0.25,
    "remainder$(y, x)": 0.25, "fdim$(y, x)": Y - X, "round$(y - 0.25f)": 3, "nearbyint$(y - 0.25f)": 2,
    "lround$(-y)": -3, "llrint$(-y)": -3, "ldexp$(x, 4)": 10, "scalbn$(x, 4)": 10, "scalbln$(x, 4)": 10,
    "ilogb$(y)": 1, "logb$(x)": -1, "frexp$(y, &n) + n": 2.6875, "modf$(y, &z) * z": 1.5,
    "remquo$(y, x, &n) + n": 4.25, "fmin$(NAN, y)": Y, "fmax$(x, y)": Y, "nextafter$(x, y) > x": 1,
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "type"),
    [("quick", "float"), ("eager", "double"), ("amdgpu", "float"), ("amdgpu", "double")],
)
def test_the_functions_of_cs_math_library(build, type):
    calls = {f"{name}$(x)": getattr(math, name)(X) for name in UNARY.split()} | OTHERS
    lines = "".join(f"*o++ = __builtin_{call};".replace("$", "f" * (type == "float")) for call in calls)
    source = f"kernel void k(global double *o, {type} x, {type} y) {{ int n; {type} z; {lines} }}"
    got = run(build, source, np.zeros(len(calls)), X, Y, options="-w")
    assert dict(zip(calls, got, strict=True)) == pytest.approx(calls, rel=1e-6 if type == "float" else 1e-14)


@pytest.mark.slow
@everywhere
def test_vectors_halves_and_a_prototype_of_the_programs_own(build):
    source = """
    float expf(float);
    kernel void k(global float4 *o, float x) {
        float4 v = (float4)(x, -0.0f, NAN, 2);
        float sine, cosine;
        __builtin_sincosf(x, &sine, &cosine);
        o[0] = __builtin_elementwise_exp2((float4)(x, 1, 2, 3));
        o[1] = (float4)(expf(x), __builtin_exp2f16(x + 1), sine + cosine, x + 1.5L);
        o[2] = 1 / __builtin_elementwise_minnum(v, (float4)(-0.0f, 0, 4, 1));
        o[3] = (float4)(__builtin_reduce_max(v), isnan(__builtin_reduce_maximum(v)), 0, 0);
        o[3].w = signbit(__builtin_fmaxf(-x, x));
    }"""
    wanted = [1, 2, 4, 8, 1, 2, 1, 1.5, -math.inf, -math.inf, 0.25, 1, 2, 1, 0, 0]
    assert run(build, source, np.zeros(16, np.float32), 0.0) == wanted


@everywhere
def test_advice_changes_nothing(build):
    source = """
    __attribute__((used, annotate("kept"))) static int helper(int x) { return x + 1; }
    constant char text[] = "addrspace(1) global";
    kernel void k(global int *o, int n) {
        __attribute__((annotate("note"))) int five = 5;
        __builtin_assume(n < 0);
        __builtin_prefetch(o + 1000);
        o[0] = helper(five) + (n > 0);
        o[1] = __builtin_expect(n, 0) + __builtin_constant_p(n) + text[0];
        o[2] = __builtin_object_size(o, 0);
    }"""
    assert run(build, source, ints(3), 3) == [7, 3 + ord("a"), -1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("*o = __builtin_readcyclecounter();", "intrinsic 'llvm.readcyclecounter'"),
        ("here: *o = (long)&&here;", "the address of a label"),
        ("*o = (long)__builtin_alloca(*o);", "a size that is not constant"),
        ("__sync_fetch_and_add((global __int128 *)o, 1);", "more than 8 bytes"),
        ("int sinf(float); *o = sinf(*o);", "wrong type of result"),
    ],
)
def test_what_has_no_meaning_on_a_device_is_refused_with_its_line(body, message):
    with pytest.raises(clq.BuildError, match=f"<source>:2:.*{message}"):
        run("quick", f"kernel void k(global long *o) {{\n{body} }}", np.zeros(2, np.int64))


@everywhere
def test_complex_numbers_atomics_on_pointers_and_vectors_of_any_length(build):
    source = """
    global int cell, *global slot;
    typedef char char5 __attribute__((ext_vector_type(5)));
    kernel void k(global int *o, int n) {
        _Complex float z = n;
        __imag__ z = 2;
        z = z * z / (z - 1);
        *o++ = 4 * __real__ z; *o++ = 4 * __imag__ z;
        global int *expected = 0;
        __atomic_compare_exchange_n(&slot, &expected, &cell, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
        *__atomic_load_n(&slot, __ATOMIC_ACQUIRE) = 4;
        *o++ = cell + (__atomic_exchange_n(&slot, 0, __ATOMIC_RELAXED) == &cell);
        char5 v = n;
        v[n + 1]++;
        *o++ = __builtin_reduce_add(v);
    }"""
    assert run(build, source, ints(4), 3, options="-cl-std=CL3.0") == [17, 7, 5, 16]
