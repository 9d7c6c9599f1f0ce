"""Replaces chosen instructions with other code, which may branch."""

from collections.abc import Callable

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Block, Function, Instr, Value

# Emits the new code and returns its results (one for each `part` of a load), or None to keep the old.
Rule = Callable[[Builder, Instr], "list[Value] | None"]


def rewrite(function: Function, words: dict[int, int], rule: Rule) -> bool:
    results: dict[Value, list[Value]] = {}
    for block in list(function.blocks):
        ending = Block()
        block.hand_over_exit(ending)
        build, instrs, block.instrs = Builder(block, words, share=False), block.instrs, []
        for instr in instrs:
            if instr.op == "part" and instr.args[0] in results:
                instr.replacement = results[instr.args[0]][instr.attr]
            elif (values := rule(build, instr)) is None:
                build.block.instrs.append(instr)
            else:
                results[instr] = values
                instr.replacement = values[0] if values else None
        ending.hand_over_exit(build.block)
    if results:
        function.reorder()
        function.resolve()
    return bool(results)


def load_elements(
    build: Builder, type: str, pointer: tuple[Value, Value], access: object, count: int
) -> list[Value]:
    whole = build.emit("load", type, pointer, access)
    return [whole] if count == 1 else [build.emit("part", type, (whole,), lane) for lane in range(count)]
