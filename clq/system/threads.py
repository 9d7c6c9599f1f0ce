"""Python's threads."""

import sys
import threading
import time

# Windows takes less than 256 MiB.
MAX_STACK_BYTES = (255 if sys.platform == "win32" else 256) << 20
HANDOVER_SECONDS = 20e-6  # a sleep in which another thread can take a lock, such as the GIL
_CTRL_C_SECONDS = 0.05


def acquire_interruptibly(lock: threading.Lock, seconds: float) -> bool:
    """Signals' handlers run during the wait, which on Windows they otherwise would only after it."""
    if sys.platform == "win32" and threading.current_thread() is threading.main_thread():
        deadline = time.monotonic() + seconds
        while seconds > _CTRL_C_SECONDS:
            if lock.acquire(timeout=_CTRL_C_SECONDS):
                return True
            seconds = max(deadline - time.monotonic(), 0)
    return lock.acquire(timeout=seconds)
