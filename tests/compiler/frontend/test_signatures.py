import pytest
from llvmlite import binding as llvm

from clq.compiler.frontend import compile_source
from clq.compiler.signature import Kind
from clq.compiler.targets import AMDGCN, SPIR

SOURCE = """
typedef float real;
typedef global const real *input;
typedef image3d_t volume;
struct opaque;
struct node { local int *shared; global struct node *next; };

__attribute__((reqd_work_group_size(8, 2, 1)))
kernel void k(input a, global float3 *restrict b, constant uchar *c, local double *d, global void *e,
              global struct opaque *f, global half (*g)[4], short2 h, volume i, write_only image1d_array_t j,
              sampler_t l, global struct node *größe) {}
kernel void none(void) {}
"""


@pytest.mark.parametrize("triple", [SPIR, AMDGCN])
def test_every_kind_of_parameter(triple):
    signatures = compile_source(SOURCE, triple=triple).signatures
    assert list(signatures) == ["k", "none"]
    assert signatures["none"].parameters == ()
    assert signatures["k"].required_local_size == (8, 2, 1)
    assert [
        (each.name, each.kind, each.writable, each.image_kind or (each.type and each.type.number))
        for each in signatures["k"].parameters
    ] == [
        ("a", Kind.GLOBAL, False, "f4"),
        ("b", Kind.GLOBAL, True, "f4"),
        ("c", Kind.CONSTANT, False, "u1"),
        ("d", Kind.LOCAL, True, "f8"),
        ("e", Kind.GLOBAL, True, None),
        ("f", Kind.GLOBAL, True, None),
        ("g", Kind.GLOBAL, True, "f2"),
        ("h", Kind.VALUE, False, "i2"),
        ("i", Kind.IMAGE, False, "3d"),
        ("j", Kind.IMAGE, True, "1d_array"),
        ("l", Kind.SAMPLER, False, None),
        ("größe", Kind.GLOBAL, True, None),
    ]
    shared = signatures["k"].parameters[-1].type.fields[0]
    assert shared.type.size == {SPIR: 8, AMDGCN: 4}[triple]


def test_declarations_read_like_the_source():
    parameters = compile_source(SOURCE).signatures["k"].parameters
    assert [parameters[index].declaration for index in (0, 1, 2, 6, 7, 9)] == [
        "__global const real *a",
        "__global float3 *b",
        "__constant uchar *c",
        "__global half (*g)[4]",
        "short2 h",
        "__write_only image1d_array_t j",
    ]
    assert (parameters[1].type.size, parameters[1].type.lanes) == (16, 3)


def test_groups_are_uniform_before_opencl_c_2():
    assert compile_source(SOURCE).signatures["k"].uniform_groups
    assert not compile_source(SOURCE, "-cl-std=CL3.0").signatures["k"].uniform_groups


@pytest.mark.parametrize(
    "inline", ["inline", "static inline", "extern inline", "inline __attribute__((noinline))"]
)
def test_a_request_has_the_functions_that_its_kernel_reaches(inline):
    source = f"{inline} int f() {{ return 1; }} kernel void a() {{ f(); }}"
    unit = compile_source(source + "".join(f"kernel void {name}() {{}}" for name in "bcdeghijklmnop"))
    llvm.parse_assembly(unit.request("a").ir).verify()
    defined = {
        name: [line for line in unit.request(name).ir.split("\n") if "define" in line] for name in "ab"
    }
    assert any("@f(" in line and "available_externally" not in line for line in defined["a"])
    assert not any("@f(" in line or "@a(" in line for line in defined["b"])
