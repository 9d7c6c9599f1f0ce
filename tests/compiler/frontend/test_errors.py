import pytest

from clq.compiler.frontend import compile_source
from clq.errors import BuildError


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int f(int n) {\nreturn f(n - 1); }", r":2:8: error: recursion .*: f -> f"),
        ("void g();\nvoid f() { g(); }\nvoid g() { f(); }", r":3:12: error: recursion .*: f -> g -> f"),
        ("kernel void k() {\nk(); }", r":2:1: error: recursion .*: k -> k"),
        ('kernel void k() {\n__asm__ volatile("nop"); }', r":2:1: error: inline assembly"),
        ('__asm__("nop");', "inline assembly at file scope"),
        ("int f();\nkernel void k() { f(); }", r":2:19: error: undefined function 'f'"),
        (
            "int puts(constant char *);\nkernel void k() { puts(0); }",
            r":2:19: error: undefined function 'puts'",
        ),
        (
            "__attribute__((overloadable)) int f(int);\nvoid g() { f(1); }",
            r":2:12: .* undefined function 'f'",
        ),
        ("extern constant int n;\nint f() { return n; }", r":2:18: error: undefined variable 'n'"),
        ("kernel void k(global int *a) { a[0] = a * 2; }", r"index it, as in a\[i\]"),
        ("kernel void k() { work_group_barrier(0); }", "build with -cl-std=CL3.0"),
        ("__attribute__((nodebug)) kernel void k() {}", "nodebug hides the parameters of the kernel 'k'"),
        ("\nkernel void k(image2d_depth_t a) {}", ":2:1: error: image2d_depth_t: depth and multisample"),
        ("void f() { static const int n = 1; }", "declare constant data `__constant`"),
        ("float f(float x) { return fmax(x, 0.0); }", "no form of fmax takes these types"),
        ("kernel void k() {}\n\ufeffvoid f() {}", r"U\+FEFF is invisible"),
        ("kernels/blur.cl", "give it as a pathlib.Path"),
        (r"C:\kernels\blur.cl", "give it as a pathlib.Path"),
        ("#include <stdio.h>", "OpenCL C has no C library"),
        ("kernel void k() { printf(\u201chi\u201d); }", "typographic quote"),
        ("kernel void k(global int *x) { // set x[0] = 1; }", r":1:32: .* swallowed the rest of the line"),
    ],
)
def test_an_error_names_its_place_or_its_fix(source, message):
    with pytest.raises(BuildError, match=message):
        compile_source(source, "-w")


@pytest.mark.parametrize(
    ("source", "feature"),
    [
        ("kernel void k(read_only pipe int p) {}", "pipes"),
        ("kernel void k() { queue_t q = get_default_queue(); }", "device-side enqueue"),
        ("kernel void k() { int (^f)(void) = ^{ return 1; }; }", "blocks"),
    ],
)
@pytest.mark.parametrize("version", ["CL2.0", "CL3.0"])
def test_what_is_left_out_is_refused_by_name(source, feature, version):
    with pytest.raises(BuildError, match=f"(?s)<source>:1:.*note: .*{feature}"):
        compile_source(source, f"-cl-std={version}")


def test_pragmas_that_are_in_order():
    source = """
    #pragma OPENCL EXTENSION cl_khr_byte_addressable_store : enable
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    #pragma OPENCL EXTENSION cl_intel_printf : enable
    #pragma OPENCL EXTENSION cl_amd_vec3 : disable
    kernel void k() {}"""
    log = compile_source(source, "-Werror").log
    assert "cl_amd_vec3" in log
    assert "cl_khr" not in log


def test_the_pragma_of_a_missing_extension_is_a_warning():
    source = "\n#pragma OPENCL EXTENSION cl_khr_depth_images : enable\nkernel void k() {}"
    with pytest.raises(
        BuildError, match="<source>:2:26: error: -Werror forbids enabling 'cl_khr_depth_images'"
    ):
        compile_source(source, "-Werror")
    log = compile_source(source).log
    assert "<source>:2:26: warning: clq does not have the extension 'cl_khr_depth_images'" in log


def test_a_comment_that_swallows_code_in_a_build_that_succeeds():
    pieces = ["kernel void k(global int *x) {", "// the first", "x[0] = 1;\n", "}"]
    assert "<source>:1:31: warning: this // comment swallowed" in compile_source(pieces).log
    assert "swallowed" in compile_source("// a kernel kernel void k() {}").log


def test_ordinary_comments_get_no_blame():
    source = 'kernel void k() { // see {a, b}\n// }\nprintf("// }"); missing; }'
    with pytest.raises(BuildError) as caught:
        compile_source(source)
    assert "swallowed" not in caught.value.log


def test_a_long_chain_of_calls_is_no_recursion():
    chain = "void f0() {}" + "".join(
        f"void f{n + 1}() {{ f{n}(); f{n}(); }}\n" for n in reversed(range(1100))
    )
    prototypes = "".join(f"void f{n}();\n" for n in range(1100))
    assert list(compile_source(prototypes + chain + "kernel void k() { f1100(); }").signatures) == ["k"]


@pytest.mark.parametrize(
    "helper", ["int min(int a, int b) { return a; }", "int max(int a, int b, int c) { return max(a, b); }"]
)
def test_a_function_with_a_builtins_name_adds_no_errors_to_a_mistake(helper):
    with pytest.raises(BuildError, match="'missing'") as caught:
        compile_source(f"{helper} kernel void k() {{ missing; }}")
    assert caught.value.log.count("error: ") == 1


def test_unused_static_and_inline_helpers_are_no_part_of_the_program():
    source = """
    int nowhere(int);
    static int f(int n) { return f(n) + nowhere(n); }
    inline int g(int n) { return g(n) + nowhere(n); }
    kernel void k() {}"""
    assert list(compile_source(source).signatures) == ["k"]
