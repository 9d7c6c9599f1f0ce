"""What each work-item of a launch's first sub-group computes from its ids alone."""

from clq.compiler import abi
from clq.compiler.ir.fold import evaluate
from clq.compiler.ir.kernel import IDS, OWN_IDS, Kernel
from clq.compiler.ir.values import Const, Value, const

_MAX_DEPTH = 24


class FirstWarp:
    """It takes an unknown group for one row, and the offset for zero. So it may only guide choices."""

    def __init__(self, kernel: Kernel) -> None:
        size = kernel.signature.sub_group_size
        columns, rows, layers = self._group = kernel.known_sizes(abi.LOCAL_SIZE) or (size, 1, 1)
        self.lanes = range(min(size, columns * rows * layers))
        self._known: dict[Value, list[Const] | None] = {}

    def of(self, value: Value, depth: int = 0) -> list[Const] | None:
        """By lane, or None if it depends on anything else."""
        if value not in self._known:
            self._known[value] = self._compute(value, depth + 1) if depth < _MAX_DEPTH else None
        return self._known[value]

    def _compute(self, value: Value, depth: int) -> list[Const] | None:
        if isinstance(value, Const):
            return [value] * len(self.lanes)
        if value.op in IDS:
            return [const(value.type, self._id(value, lane)) for lane in self.lanes]
        if value.op == "launch":
            words = {abi.LOCAL_SIZE + 8 * axis: size for axis, size in enumerate(self._group)}
            word = (words | {abi.GLOBAL_OFFSET + 8 * axis: 0 for axis in range(3)}).get(value.attr)
            return None if word is None else [const(value.type, word)] * len(self.lanes)
        columns = [column for arg in value.args if (column := self.of(arg, depth))]
        if not columns or len(columns) < len(value.args):
            return None
        results = [evaluate(value.op, value.type, lane, value.attr) for lane in zip(*columns, strict=True)]
        return [each for each in results if each] if all(results) else None

    def _id(self, id: Value, lane: int) -> int:
        if id.op == "sub_group_local_id":
            return lane
        row, column = divmod(lane, self._group[0])
        return (column, row % self._group[1], row // self._group[1])[int(id.attr)] if id.op in OWN_IDS else 0
