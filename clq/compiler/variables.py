"""The block of memory that holds a program's __global variables."""

from clq.compiler.llvm_text.module import Module
from clq.compiler.reader.bodies import Bodies
from clq.compiler.reader.globals import Globals


def initial_variables(ir: str) -> bytes:
    block = bytearray()
    for variable in Globals(Bodies(Module(ir))).variables():
        block += bytes(variable.position - len(block)) + variable.data
    return bytes(block)
