"""The block of memory that holds a program's __global variables."""

from clq.compiler.reader.globals import Globals
from clq.compiler.reader.module import Module


def initial_variables(ir: str) -> bytes:
    block = bytearray()
    for variable in Globals(Module(ir)).variables():
        block += bytes(variable.position - len(block)) + variable.data
    return bytes(block)
