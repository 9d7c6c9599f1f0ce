"""Where values are defined, and where they are used."""

from collections import defaultdict

from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.values import Block, Function, Value, operands_of


def defining_blocks(function: Function) -> dict[Value, Block]:
    return {value: block for block in function.blocks for value in block.values()}


def first_access(loop: Loop) -> Value | None:
    """Names a loop in a message, since only accesses know their place in the source."""
    return next((instr for block in loop.blocks for instr in block.instrs if instr.op in ACCESSES), None)


def live_outs(function: Function, loops: Loops) -> dict[Loop, dict[Value, Block]]:
    """For each loop, the values that it defines and that are used after it, with their blocks."""
    homes = defining_blocks(function)
    found: dict[Loop, dict[Value, Block]] = defaultdict(dict)
    for block in function.blocks if loops.by_header else ():
        for used in (block.operands, *map(operands_of, block.values())):
            for value in used:
                loop = loops.innermost.get(homes[value]) if value in homes else None
                while loop and block not in loop.members:
                    found[loop][value] = homes[value]
                    loop = loop.parent
    return found
