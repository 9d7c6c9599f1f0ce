"""Keeps LLVM from learning which lanes a masked store of narrow integers writes.

With AVX-512, LLVM 22 joins such a store with the truncation of its value. If it then finds that only one lane
is on, it stores that lane at its width before the truncation, over the bytes that follow.
"""

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Function, Instr, const, element_type, lane_count

_NARROW = ("i8", "i16", "i32")
_OPAQUE = 'call i64 asm "", "=r,0"({}) nounwind memory(none)'


def hide_store_masks(function: Function) -> None:
    ones, is_used = Instr("effect", "i64", (const("i64", -1),), _OPAQUE), False
    function.reorder()
    for block in function.blocks:
        instrs, block.instrs, build = block.instrs, [], Builder(block)
        for instr in instrs:
            if _may_truncate(instr):
                mask, is_used = instr.args[2], True
                every = build.resize(ones, f"i{lane_count(mask.type)}", signed=True)
                hidden = build.append("and", mask.type, (mask, build.cast("bitcast", every, mask.type)))
                instr.args = [*instr.args[:2], hidden]
            block.instrs.append(instr)
    if is_used:
        function.entry.instrs.insert(0, ones)


def _may_truncate(instr: Instr) -> bool:
    is_store = instr.op == "effect" and instr.attr == "llvm.masked.store"
    return is_store and element_type(instr.args[0].type) in _NARROW
