import re
import subprocess

import pytest

from clq.compiler import debugging
from clq.compiler.amdgpu.chips import CHIPS
from clq.compiler.amdgpu.generate import assembly, generate
from clq.compiler.frontend import compile_source
from clq.compiler.targets import AMDGCN
from clq.errors import BuildError
from tests.devices.amdgpu.disassembly import disagreement, listing
from tests.devices.amdgpu.outside import llvm_tool

EVERYTHING = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__constant int table[] = {3, 1, 4, 1, 5};
__kernel void k(__global double *x, __global half *h, __global int *count, __local int *given, int n) {
    __local int own[100];
    int private_array[300], i = get_global_id(0);
    for (int j = 0; j < n; j++) private_array[j] = table[j % 5] / n;
    own[i] = given[i] = private_array[count[i]];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[i] = x[i] / own[n] + given[n] * h[i];
    atomic_max(count, i);
}"""
TRIVIAL = "__kernel void k(__global int *x) { x[get_global_id(0)] = 1; }"
MAIN_CHIPS = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]


def request(source, options=""):
    return compile_source(source, options, AMDGCN).request("k")


def read_with(tool, *arguments):
    result = subprocess.run([llvm_tool(tool), *arguments], capture_output=True, text=True, check=True)
    assert not result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "name", [name if name in MAIN_CHIPS else pytest.param(name, marks=pytest.mark.slow) for name in CHIPS]
)
def test_llvms_tools_accept_the_code_object_and_agree_on_its_resources(name, tmp_path):
    code, path = generate(request(EVERYTHING), CHIPS[name]), tmp_path / "k.hsaco"
    path.write_bytes(code.code_object)
    notes = read_with("readelf", "--file-header", "--notes", path)
    assert f"amdgcn-amd-amdhsa--{name}" in notes
    assert re.search(r"ABI Version: +3\n", notes)  # that of code object version 5
    counts = {key: int(count) for key, count in re.findall(r"\.(\w+): +(\d+)\n", notes)}
    assert code.resources == {
        "wave_size": CHIPS[name].wave_size,
        "sgprs": counts["sgpr_count"],
        "vgprs": counts["vgpr_count"],
        "local_bytes": 400,
        "scratch_bytes": counts["private_segment_fixed_size"],
    }
    assert counts["private_segment_fixed_size"] >= 1200
    assert "hidden_" not in notes and re.search(r"uses_dynamic_stack: +false", notes)
    assert not re.search(r"\.long|unknown", read_with("objdump", "--disassemble", path))
    if name == "gfx1100":
        assert {disagreement(*instruction) for instruction in listing(path)} == {None}


@pytest.mark.parametrize("name", sorted(set(CHIPS) - set(MAIN_CHIPS)))
def test_llvm_knows_every_other_chip(name):
    assert f'amdhsa--{name}"' in assembly(request(TRIVIAL, "-clq-unchecked"), CHIPS[name])


def with_array(space, count):
    return request(
        f"__kernel void k(__global int *x) {{ {space} char big[{count}]; big[x[0]] = 1; x[0] = big[x[1]]; }}"
    )


@pytest.mark.parametrize("name", ["gfx950", "gfx1100"])
@pytest.mark.parametrize("space", ["local", "private"])
def test_memory_up_to_the_limit_builds_and_more_is_refused(name, space):
    chip = CHIPS[name]
    limit = getattr(chip, f"{space}_bytes")
    used = generate(with_array(space, limit), chip).resources
    assert used["local_bytes" if space == "local" else "scratch_bytes"] >= limit
    with pytest.raises(
        BuildError, match=rf"k needs {limit + 16} bytes of {space} memory.*{name} has {limit}.*big"
    ):
        generate(with_array(space, limit + 1), chip)


def test_unchecked_code_has_no_checks():
    checked, unchecked = (
        assembly(request(TRIVIAL, options), CHIPS["gfx942"]) for options in ("", "-clq-unchecked")
    )
    assert "record.fault" in checked and "record.fault" not in unchecked


def llvm_text(source, options=""):
    return debugging.listing(("llvm",), assembly, (request(source, options), CHIPS["gfx1100"]))


def test_atomic_loads_and_stores_of_local_memory_order_the_other_accesses():
    source = """kernel void k(global int *x, local atomic_int *flag) {
        x[1] = 1; atomic_store(flag, 1); if (atomic_load(flag + 1)) x[0] = x[2];
    }"""
    text = llvm_text(source, "-cl-std=CL2.0")
    assert re.search(r"store atomic i32 1, ptr addrspace\(3\)", text)
    assert re.search(r"load atomic i32, ptr addrspace\(3\)", text)


def test_an_index_from_local_memory_that_was_never_written_is_one_number():
    text = llvm_text(
        "kernel void k(global int *x) { local int unset[2]; x[unset[get_local_id(0) & 1]] = 1; }"
    )
    (loaded,) = re.findall(r"(%\w+) = load i32, ptr addrspace\(3\)", text)
    assert re.findall(rf"= (\w+) .*{loaded}\b", text) == ["freeze"]
