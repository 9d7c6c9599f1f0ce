"""The clock of events' times. c/system.h reads the same one."""

import sys

if sys.platform == "win32":
    # It is `monotonic_ns` from Python 3.13 on. Before, that one ticked every 16 ms.
    from time import perf_counter_ns as monotonic_ns
else:
    from time import monotonic_ns

__all__ = ["monotonic_ns"]
