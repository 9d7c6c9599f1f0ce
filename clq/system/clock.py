"""The clock of events' times, which c/system.h reads too, and limits of time."""

import sys

if sys.platform == "win32":
    # It is `monotonic_ns` from Python 3.13 on. Before, that one ticked every 16 ms.
    from time import perf_counter_ns as monotonic_ns
else:
    from time import monotonic_ns

__all__ = ["TimeLimit", "monotonic_ns"]

_STEP_SECONDS = 1


class TimeLimit:
    """Leaves out the time for which the process was suspended, as by Ctrl-Z or with its container."""

    def __init__(self, seconds: float) -> None:
        self._left, self._since_ns = seconds, monotonic_ns()

    def next_wait(self) -> float:
        """The seconds to wait before asking again, or raises TimeoutError."""
        before_ns, self._since_ns = self._since_ns, monotonic_ns()
        self._left -= min((self._since_ns - before_ns) / 1e9, 2 * _STEP_SECONDS)
        if self._left <= 0:
            raise TimeoutError
        return min(self._left, _STEP_SECONDS)
