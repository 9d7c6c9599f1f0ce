"""Keeps the finalizers of a Python host off clq's own threads.

PyOpenCL's wait for events, and the thread that would wait may be the one that has to complete them. Python
cannot turn its cyclic collector off for one thread, but a collection leaves frozen objects alone.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from clq.driver.state import callbacks

_FULL_COLLECTION_SECONDS = 5
_PATIENCE_SECONDS = 1  # A finalizer may be waiting for an endless kernel.
_collecting = threading.Lock()
_next_full_collection = monotonic() + _FULL_COLLECTION_SECONDS


def guard() -> None:
    gc.callbacks.append(_on_collection)


@contextmanager
def paused() -> Iterator[None]:
    """By its threshold, since each of the graph's threads may turn it on again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    if _collecting.acquire(timeout=_PATIENCE_SECONDS):
        _collecting.release()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _collect() -> None:
    with _collecting:
        if gc.get_threshold()[0]:
            gc.collect()


def _on_collection(phase: str, info: dict[str, int]) -> None:
    global _next_full_collection
    name = threading.current_thread().name
    # Between two jobs, a worker of trio's has its own name back.
    if not name.startswith(("clq ", "Trio thread ")) or name == callbacks.THREAD_NAME:
        return
    if phase == "start":
        # After a plain call, another thread could run, and make garbage that is not frozen.
        _ = [*iter(gc.freeze, None)]
        return
    gc.unfreeze()
    if monotonic() >= _next_full_collection:  # The garbage is now in the oldest generation.
        _next_full_collection = monotonic() + _FULL_COLLECTION_SECONDS
        callbacks.later(_collect)
