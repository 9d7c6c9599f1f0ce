"""Makes one AVX-512 instruction of a bitwise function of three vectors, such as the majority in a hash.

LLVM joins two operations that way, but seldom three or more, in which an input is used twice.
"""

from collections.abc import Sequence
from itertools import product
from operator import and_, or_, xor
from typing import NamedTuple

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.target import has_feature
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.printer import constant_vector
from clq.compiler.ir.values import (
    Function,
    Instr,
    Literal,
    Value,
    bits,
    const,
    element_type,
    is_vector,
    lane_count,
)

_OPERATORS = {"and": and_, "or": or_, "xor": xor}
_COLUMNS = (0xF0, 0xCC, 0xAA)  # the truth tables of the three inputs
_SUFFIXES = {"i32": "d", "i64": "q"}
_KNOWN_BITS = ("sext", "zext", "select")  # LLVM does better with masks and narrow values than the table would
_MAX_CUTS = 6


class _Cut(NamedTuple):
    """A value, as a function of at most three earlier ones."""

    inputs: tuple[Value, ...]
    table: int
    operations: int

    def over(self, inputs: Sequence[Value]) -> int:
        """Its table for more inputs, or for another order."""
        shifts = [2 - inputs.index(each) for each in self.inputs]
        rows = (sum((row >> shift & 1) << 2 - at for at, shift in enumerate(shifts)) for row in range(8))
        return sum((self.table >> own & 1) << row for row, own in enumerate(rows))


def fuse_logic(function: Function, target: CpuTarget) -> None:
    """Leaves the operations that it has joined as dead code."""
    if not has_feature(target, "avx512vl"):
        return
    cuts: dict[Value, list[_Cut]] = {}
    for block in function.blocks:
        instrs, block.instrs, build = block.instrs, [], Builder(block, share=False)
        for instr in instrs:
            if _is_bitwise(instr):
                cuts[instr] = _cuts(instr, cuts)
                if cut := next(filter(_saves_work, cuts[instr]), None):
                    instr.op, instr.args, instr.attr = _look_up(build, cut.inputs, cut.table)
            block.instrs.append(instr)


def _is_bitwise(instr: Instr) -> bool:
    type = instr.type
    if instr.op not in _OPERATORS or not is_vector(type) or element_type(type) not in _SUFFIXES:
        return False
    return lane_count(type) >= 4 and lane_count(type).bit_count() == 1


def _cuts(instr: Instr, known: dict[Value, list[_Cut]]) -> list[_Cut]:
    """The largest first. An operand is an input, or stands for one of its own cuts."""
    found = []
    for left, right in product(*([*_as_input(arg), *known.get(arg, ())] for arg in instr.args)):
        inputs = tuple(dict.fromkeys(left.inputs + right.inputs))
        if len(inputs) <= len(_COLUMNS):
            table = _OPERATORS[instr.op](left.over(inputs), right.over(inputs))
            count = left.operations + right.operations + bool(left.inputs and right.inputs)
            found.append(_Cut(inputs, table, count))
    return sorted(found, key=lambda cut: -cut.operations)[:_MAX_CUTS]


def _as_input(value: Value) -> list[_Cut]:
    if not isinstance(value, Literal):
        return [] if value.op in _KNOWN_BITS else [_Cut((value,), _COLUMNS[0], 0)]
    ones = constant_vector([const(element_type(value.type), -1)])
    return [_Cut((), 0xFF, 0)] if value.text == ones.text else []


def _saves_work(cut: _Cut) -> bool:
    return len(cut.inputs) == len(_COLUMNS) <= cut.operations


def _look_up(build: Builder, inputs: Sequence[Value], table: int) -> tuple[str, Sequence[Value], object]:
    """The operation, operands and attribute of the result. A vector of several registers goes in halves."""
    element, count = element_type(inputs[0].type), lane_count(inputs[0].type)
    if (size := count * bits(element)) <= 512:
        name = f"llvm.x86.avx512.pternlog.{_SUFFIXES[element]}.{size}"
        return "intrinsic", (*inputs, const("i32", table)), name
    halves = []
    for parts in zip(*map(build.halves, inputs), strict=True):
        op, args, attr = _look_up(build, parts, table)
        halves.append(build.append(op, parts[0].type, args, attr))
    return "shuffle", halves, tuple(range(count))
