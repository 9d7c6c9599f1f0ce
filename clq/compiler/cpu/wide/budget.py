"""A bound on the widener's work, which keeps build time linear in the kernel's size."""

_BASE, _PER_INSTRUCTION = 16_000, 8


class OverBudget(Exception):
    """The kernel must run one work-item at a time."""


class Budget:
    """Counts the work that can grow faster than the kernel: values merged at joins, and loops emitted again.

    With n nested branches that each lead somewhere else, n flows pass through n joins.
    """

    def __init__(self, size: int) -> None:
        self._left = _BASE + _PER_INSTRUCTION * size

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise OverBudget
