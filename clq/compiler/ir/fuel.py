"""Optimization fuel, with which a wrong result is traced to a single change."""

from collections.abc import Callable

from clq.compiler.ir.values import Value


class Fuel:
    """Numbers the changes of one build. A pass asks before each that it could leave out.

    The kernel must be right whichever change is the last, and the numbers must be the same in every run.
    """

    def __init__(self, build: str = "", limit: int | None = None) -> None:
        self.build, self.limit = build, limit
        self.used = 0
        self.on_change: Callable[[int, str, Value | None], None] | None = None

    def take(self, action: str, subject: Value | None = None) -> bool:
        """Whether the change may be made. The log says that the pass `action`s the `subject`."""
        if self.used == self.limit:
            return False
        self.used += 1
        if self.on_change:
            self.on_change(self.used, action, subject)
        return True
