"""Tests that the launch block and a work-item's index decide, in a form that the host can evaluate."""

from typing import Any, NamedTuple


class Step(NamedTuple):
    """An integer operation of the IR, or "const". Its operands are earlier steps, by their positions."""

    op: str
    type: str
    args: tuple[int, ...]
    attr: Any


class Guard(NamedTuple):
    steps: tuple[Step, ...]
    wanted: bool  # of the last step

    def admits(self, block: bytes, index: tuple[int, ...]) -> bool:
        # Few programs get here, and the others need not load the IR.
        from clq.compiler.ir.fold import evaluate
        from clq.compiler.ir.values import Const, const

        values: list[Const] = []
        for op, type, args, attr in self.steps:
            if op == "launch":
                values.append(const(type, int.from_bytes(block[attr : attr + 8], "little")))
            elif not args:
                values.append(const(type, index[attr] if op == "global_index" else attr))
            elif result := evaluate(op, type, [values[at] for at in args], attr):
                values.append(result)
            else:
                return False
        return bool(values[-1].value) == self.wanted
