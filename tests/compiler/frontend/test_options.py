import pytest

from clq.compiler.frontend import compile_source
from clq.compiler.frontend.options import parse_link_options, parse_options
from clq.compiler.request import CodeOptions
from clq.errors import BuildError, Error


def holds(condition, options):
    compile_source(f"#if !({condition})\n#error no\n#endif\nkernel void k() {{}}", options)
    return True


@pytest.mark.parametrize(
    ("options", "condition"),
    [
        ("-DA -D B=2\n\t-D\N{NO-BREAK SPACE}C=3 -DE=\0", "A == 1 && B == 2 && C == 3 && E + 0 == 0"),
        ("""-D 'SUM(a, b)=a + b' -DTWICE(x)=2*(x) -DS="1 + 2" """, "SUM(1, 2) == 3 && TWICE(S) == 6"),
        ("-DM_PI=3 -Dformat=1 -Duint=unsigned -DA$=2", "M_PI + format + A$ == 6"),
        ("-DCOMMA=',' -D LINE='\\n' -DN='12'", "COMMA == 44 && LINE == 10 && N == 12"),
        ("-DA -UA", "!defined(A)"),
        ("", "__OPENCL_C_VERSION__ == 120 && !defined(__FAST_RELAXED_MATH__) && defined(cl_khr_fp64)"),
        ("-cl-fast-relaxed-math", "__FAST_RELAXED_MATH__"),
        ("-cl-std=CL1.1", "__OPENCL_C_VERSION__ == 110"),
        ("-cl-std=CL2.0", "__OPENCL_C_VERSION__ == 200 && !defined(__opencl_c_pipes)"),
        ("-cl-std=CL3.1", "__OPENCL_C_VERSION__ == CL_VERSION_3_1 && __opencl_c_generic_address_space"),
        ("-cl-std=CLC++", "__OPENCL_CPP_VERSION__ == 100 && __opencl_c_generic_address_space"),
        (
            "",
            "cl_khr_extended_bit_ops && cl_khr_expect_assume && __opencl_c_integer_dot_product_input_4x8bit",
        ),
        ("-cl-std=cl3.0", "__OPENCL_C_VERSION__ == 300 && __opencl_c_generic_address_space"),
    ],
)
def test_macros(options, condition):
    assert holds(condition, options)


def test_every_flag_of_the_specification():
    flags = """-cl-single-precision-constant -cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt
        -cl-opt-disable -cl-strict-aliasing -cl-uniform-work-group-size -cl-no-subgroup-ifp -cl-mad-enable
        -cl-no-signed-zeros -cl-unsafe-math-optimizations -cl-finite-math-only -cl-fast-relaxed-math
        -w -Werror -cl-std=CL3.0 -cl-kernel-arg-info -g"""
    unit = compile_source('kernel void k() { _Static_assert(sizeof(1.0) == 4, ""); }', flags)
    assert unit.options.relaxed_math
    assert unit.signatures["k"].uniform_groups


def test_include_folders_and_forced_includes(tmp_path, monkeypatch):
    for name in ("my héaders", "@more"):
        (tmp_path / name).mkdir()
    (tmp_path / "my héaders" / "a.h").write_text("#include <b.h>\n#define A B")
    (tmp_path / "@more" / "b.h").write_text("#define B 7")
    monkeypatch.chdir(tmp_path)
    assert holds("A == 7", f'-I "{tmp_path}/my héaders" -I @more -include a.h')


def test_a_lone_apostrophe_in_an_include_folder_is_a_letter():
    options = parse_options("-I /home/o'neil/a -I/home/o'neil/b -I /c/'d e' -I 'f'")
    assert options.include_folders == ("/home/o'neil/a", "/home/o'neil/b", "/c/d e", "f")


def test_warnings_can_be_silenced_or_made_errors():
    source = "kernel void k(global int *x) { global float *y = x; }"
    assert "warning: incompatible pointer types" in compile_source(source).log
    assert compile_source(source, "-w").log == compile_source(source, "-w -Werror").log == ""
    with pytest.raises(BuildError, match="error: incompatible pointer types"):
        compile_source(source, "-Werror")


def test_a_vendors_option_is_ignored_with_a_note():
    log = compile_source("kernel void k() { N; }", "-cl-nv-verbose -cl-nv-arch sm_50 -DN -fno-bin-llvmir").log
    assert [line.split("'")[1] for line in log.splitlines()] == [
        "-cl-nv-verbose",
        "-cl-nv-arch",
        "-fno-bin-llvmir",
    ]
    assert compile_source("kernel void k() { N; }", "-DN").log == ""
    assert "is ignored" in parse_link_options("-cl-intel-256-GRF-per-thread").notes


@pytest.mark.parametrize("options", ["", "-cl-std=CL3.0", "-cl-std=CLC++"])
def test_a_device_without_doubles_or_halves(options):
    source = "kernel void k(float4 x, global float *y) { *y = x.x * M_PI + sqrt(*y); }"
    assert list(compile_source(source, options, extensions=["cl_khr_byte_addressable_store"]).signatures) == [
        "k"
    ]


def test_options_of_clq():
    assert parse_options("-clq-unchecked").code == CodeOptions(checked=False)
    assert parse_options("-clq-strict").code == CodeOptions(strict=True)
    assert parse_options("-clq-eager").eager


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-cl-fast-relaxed-maths", "'-cl-fast-relaxed-maths'; did you mean -cl-fast-relaxed-math"),
        ("-cl-std=CL4.0", "CL4.0.*clq has"),
        ("-cl-nv-arch -w", "-cl-nv-arch needs a value"),
        ("-I /my headers", "'headers'; put quotes"),
        ("-I", "-I needs a path"),
        ("-D", "-D needs NAME"),
        ("-D @options.txt", "-D needs NAME"),
        ('-D"A=1\n#include <x>"', "on one line"),
        ('-DA="1', "no closing quotation"),
        ("-create-library", "ctx.link"),
        ("-Wno-such-warning-as-this", "-Wno-such-warning-as-this"),
        ("-clq-strict -clq-unchecked", "-clq-strict needs"),
        *(
            (option, repr(option.split()[0]))
            for option in (
                "-load x.so",
                "-fplugin=x.so",
                "-Xclang -load",
                "-o x",
                "-Wp,-MD,x",
                "@x",
                "-mllvm",
            )
        ),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Error, match=message) as caught:
        compile_source("kernel void k() {}", options)
    assert caught.value.code == -43


@pytest.mark.parametrize("options", ["-DA", "-enable-link-options"])
def test_a_bad_link_option_is_named(options):
    with pytest.raises(Error, match=f"-43.*{options}"):
        parse_link_options(options)
