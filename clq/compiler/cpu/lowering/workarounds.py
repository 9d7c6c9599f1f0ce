"""Hides from LLVM 22 the facts that make its back ends generate wrong code.

An operand is hidden by an `and` with ones that come out of an empty `asm`.
"""

from collections.abc import Iterator

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.builder import OPAQUE
from clq.compiler.cpu.target import has_feature, is_x86
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import (
    Function,
    Instr,
    Value,
    const,
    element_type,
    is_vector,
    lane_count,
)

_UNSIGNED_ORDERS = ("ult", "ule", "ugt", "uge")

Operands = Iterator[tuple[Instr, int]]


def work_around_llvm(function: Function, target: CpuTarget) -> None:
    hidden = dict([*_masks_of_narrow_stores(function, target), *_unsigned_orders(function, target)])
    if not hidden:
        return
    ones = Instr("effect", "i64", (const("i64", -1),), OPAQUE)
    others = Instr("effect", "i64", (ones,), OPAQUE)  # so that a minimum and a maximum share no operand
    for block in function.blocks:
        instrs, block.instrs, build = block.instrs, [], Builder(block)
        for instr in instrs:
            if (at := hidden.get(instr)) is not None:
                args, operand = list(instr.args), instr.args[at]
                mask = _spread(build, others if instr.op == "llvm.umin" else ones, operand.type)
                args[at] = build.append("and", operand.type, (operand, mask))
                instr.args = args
            block.instrs.append(instr)
    function.entry.instrs[:0] = ones, others


def _masks_of_narrow_stores(function: Function, target: CpuTarget) -> Operands:
    """With AVX-512, LLVM joins such a store with the truncation of its value. If it then finds that only one
    lane is on, it stores that lane at its width before the truncation, over the bytes that follow.
    """
    for instr in function.instructions() if has_feature(target, "avx512f") else ():
        is_store = instr.op == "effect" and instr.attr == "llvm.masked.store"
        if is_store and element_type(instr.args[0].type) in ("i8", "i16", "i32"):
            yield instr, 2


def _unsigned_orders(function: Function, target: CpuTarget) -> Operands:
    """Where vectors have no unsigned maximum, LLVM can make `max(a, b) - min(a, b)` and its like into
    `abs(a - b)` if it knows which is greater. That negates a difference whose top bit is set.
    """
    if has_feature(target, "avx512f"):
        return
    types = ("i32", "i64") if is_x86(target) and not has_feature(target, "sse4.1") else ("i64",)
    instrs = [
        each
        for each in function.instructions()
        if each.args and is_vector(type := each.args[-1].type) and element_type(type) in types
    ]
    pairs = {frozenset(each.args[-2:]) for each in instrs if each.op in ("sub", "select")}
    for instr in instrs:
        is_order = instr.op == "icmp" and instr.attr in _UNSIGNED_ORDERS
        if instr.op in ("llvm.umax", "llvm.umin") or (is_order and frozenset(instr.args) in pairs):
            yield instr, 0


def _spread(build: Builder, ones: Value, type: str) -> Value:
    count, element = lane_count(type), element_type(type)
    if element == "i1":
        return build.cast("bitcast", build.resize(ones, f"i{count}", signed=True), type)
    return build.splat(build.resize(ones, element), count)
