from clq.compiler.frontend import compile_source
from clq.compiler.frontend.declarations import Argument, Declarations

SOURCE = """
global long counters[5];
int helper(int i) { int table[7] = {i}; return table[i]; }
__attribute__((reqd_work_group_size(8, 2, 1), vec_type_hint(ushort4)))
kernel void k(global const float4 *restrict x, write_only image2d_t out, unsigned int n) {
    local float tile[8][3];
    tile[n][n] = helper(n);
}
__attribute__((work_group_size_hint(4, 1, 1), vec_type_hint(int)))
kernel void other() { local char bytes[1000]; bytes[0] = 1; }
"""


def test_a_kernel_is_described_without_its_code():
    declared = Declarations(compile_source(SOURCE, "-cl-std=CL3.0").module)
    assert declared.arguments("k") == [
        Argument("float4*", "none", ("restrict", "const")),
        Argument("image2d_t", "write_only", ()),
        Argument("uint", "none", ()),
    ]
    assert declared.arguments("other") == []
    assert declared.attributes("k") == ["reqd_work_group_size(8,2,1)", "vec_type_hint(ushort4)"]
    assert declared.attributes("other") == ["work_group_size_hint(4,1,1)", "vec_type_hint(int)"]
    assert (declared.local_bytes("k"), declared.local_bytes("other")) == (96, 1000)
    assert (declared.private_bytes("k"), declared.private_bytes("other")) == (28, 0)
    assert declared.variable_bytes() == 40
