"""Random kernels that are free of races, stay inside their memory, and define every bit of their result.

`program.py` lays a kernel out, and `expressions.py` fills it. Each kind of statement is a function under
`@shape` in one of the modules imported here.
"""

from random import Random

from tools.soak.case import Case, random_build
from tools.soak.generator import atomics, control, groups, memory, pointers, sub_groups, variables  # noqa: F401
from tools.soak.generator.function import Function
from tools.soak.generator.program import Program


def random_case(seed: int, *, has_fences: bool = False) -> Case:
    program = Program(Random(seed), has_fences=has_fences)
    text = program.text(Function(program).as_kernel())
    return Case(text, program.launch(seed), random_build(seed, program.options))
