"""How many low bits of an integer are always zero."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from clq.compiler.ir.values import Const, Phi, Value, bits

# The count of a result, from those of its operands.
_TRANSFER: dict[str, Callable[[list[int]], int]] = {
    **dict.fromkeys(("add", "sub", "or", "xor", "select", "phi", "sext", "zext", "trunc"), min),
    "mul": sum,
    "and": max,
    "shl": lambda counts: counts[0],
}


class KnownBits:
    """An optimistic data-flow analysis, on demand. Each value is solved once.

    It serves code that is still being built, and assumes that a phi with several inputs has them all.
    """

    def __init__(self) -> None:
        self._zeros: dict[Value, int] = {}

    def trailing_zeros(self, value: Value) -> int:
        if value not in self._zeros:
            self._solve(value)
        return self._zeros[value]

    def _solve(self, root: Value) -> None:
        zeros = self._zeros
        users: dict[Value, list[Value]] = defaultdict(list)
        unseen, pending = [root], []
        while unseen:
            if (value := unseen.pop()) not in zeros:
                operands = _operands(value)
                zeros[value] = bits(value.type) if operands else _of_leaf(value)
                pending += [value] if operands else []
                unseen += operands
                for operand in operands:
                    users[operand].append(value)
        while pending:  # a count only falls, so at most once for each bit
            value = pending.pop()
            count = _TRANSFER[value.op]([zeros[operand] for operand in _operands(value)])
            if count < zeros[value]:
                zeros[value] = count
                pending += users[value]


def _operands(value: Value) -> Sequence[Value]:
    if isinstance(value, Phi):
        # With one input, it may head a loop that still lacks its back edge.
        return list(value.incoming.values()) if len(value.incoming) > 1 else ()
    return value.args[value.op == "select" :] if value.op in _TRANSFER else ()


def _of_leaf(value: Value) -> int:
    if not isinstance(value, Const):
        return 0
    return (value.value & -value.value).bit_length() - 1 if value.value else bits(value.type)
