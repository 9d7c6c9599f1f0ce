"""Keeps LLVM from making a masked store of a load, a blend and a store, on CPUs where that is slower.

LLVM takes no account of the cost. A `freeze` of the loaded vector hides the pattern, and is no instruction.
"""

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.target import is_zen_with_avx2
from clq.compiler.ir.values import Function, Instr, is_vector


def keep_blends(function: Function, target: CpuTarget) -> None:
    if not is_zen_with_avx2(target):
        return
    stored = {each.args[0] for each in function.instructions() if each.op == "write"}
    for block in function.blocks:
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr.op == "select" and instr in stored and is_vector(instr.type):
                frozen = {
                    arg: Instr("freeze", arg.type, (arg,)) for arg in instr.args[1:] if arg.op == "read"
                }
                block.instrs += frozen.values()
                instr.args = [frozen.get(arg, arg) for arg in instr.args]
            block.instrs.append(instr)
