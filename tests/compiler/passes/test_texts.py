"""Each pass on a text of IR, against the text expected.

A file in `texts/` is named after its pass. It starts with what its cases share. A case is `; case: NAME`,
a function, and then either `; unchanged`, or `; expect` and another function.
"""

import re
from pathlib import Path

import pytest

from clq.compiler import debugging, runner
from clq.compiler.amdgpu.sub_groups import lower_sub_group_ids
from clq.compiler.cpu.passes.flatten_groups import flatten_groups
from clq.compiler.cpu.passes.full_iterations import peel_full_iterations
from clq.compiler.cpu.passes.interior import version_interior
from clq.compiler.cpu.passes.swap_axes import swap_xz
from clq.compiler.cpu.passes.unroll_rows import unroll_row_walks
from clq.compiler.ir.parse import parse_kernel
from clq.compiler.ir.text import format_kernel
from clq.compiler.ir.verify import verify_kernel
from clq.compiler.passes import pipeline

FILES = {path.stem: path for path in sorted(Path(__file__).with_name("texts").glob("*.ir"))}
PASSES = vars(pipeline) | {each.__name__: each for each in (swap_xz, unroll_row_walks, version_interior)}
PASSES |= {each.__name__: each for each in (flatten_groups, lower_sub_group_ids, peel_full_iterations)}
ARGUMENTS = {"expand_copies": {"wait_for_objects": False}, "unroll_row_walks": {"axis": 0, "width": 4}}
# Of 64 work-items, a buffer of 256 bytes, and an int that is 64.
ARGUMENTS["assume_precondition"] = {"example": {0: 64, 8: 1, 16: 1, 112: 256, 120: 256, 128: 64}}
# These leave what they cannot reach to `simplify`, and their texts are far shorter without it.
SIMPLIFIED = {"unroll", "version_loops", "unroll_row_walks"}


def cases():
    for name, path in FILES.items():
        shared, *each = re.split(r"^; case: ", path.read_text(), flags=re.MULTILINE)
        for case in each:
            title, _, text = case.partition("\n")
            given, _, expected = text.partition("; expect\n")
            assert bool(expected) != ("; unchanged" in given)
            yield pytest.param(name, shared + given, expected, id=f"{name}: {title}")


def transformed(name, text):
    kernel = parse_kernel(text)
    assert verify_kernel(kernel) is None
    kernel.settings = debugging.Settings(verify=True)
    view, arguments = kernel, ARGUMENTS.get(name, {})
    if name == "propagate_arguments":  # of the only subroutine
        _, view = kernel.views()
        arguments = {"calls": [instr for instr in kernel.instructions() if instr.op == "invoke"]}
    changed = runner.run(PASSES[name], view, **arguments)
    if changed and name in SIMPLIFIED:
        runner.run(pipeline.simplify, kernel)
    return kernel, changed


def functions(kernel):
    return "function" + format_kernel(kernel).partition("\nfunction")[2]


def operations(kernel):
    """Without the blocks, since even a pass that changes nothing may split edges."""
    return [(instr.op, instr.type, instr.attr) for instr in kernel.function.instructions()]


@pytest.mark.parametrize(("name", "given", "expected"), list(cases()))
def test_a_pass(name, given, expected):
    kernel, changed = transformed(name, given)
    if expected:
        assert functions(kernel) == expected.strip() + "\n"
    else:
        assert (changed, kernel.fuel.used) == (False, 0)
        assert operations(kernel) == operations(parse_kernel(given))
    text = format_kernel(kernel)
    assert format_kernel(parse_kernel(text)) == text


def test_every_pass_has_texts():
    """But the sanitizer's, which is tested by what its kernels report."""
    assert FILES.keys() == {*debugging.OPTIMIZATIONS, *debugging.LOWERINGS} - {"instrument"}
