"""Keeps a fork from copying a lock that another thread holds, which nothing in the child would release.

Many such locks are out of clq's reach: those of modules being imported, of `cached_property`, and inside
LLVM. So a thread that builds does so with forks `postponed`, and has them `allowed` again only while it
waits. A fork waits until each such thread is at one of those points.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakSet

F = TypeVar("F", bound=Callable[..., Any])

# Another library's fork hook may hold what a thread is waiting for. The parent must not hang on that.
_MAX_WAIT_SECONDS = 60
_BACK_OFF_SECONDS = 0.05

_registry = threading.RLock()
_locks: "WeakSet[threading.RLock]" = WeakSet()


class _PerThread(threading.local):
    lock: "threading.RLock | None" = None
    held_for_fork: "tuple[threading.RLock, ...] | list[threading.RLock]" = ()


_thread = _PerThread()


def postponed() -> "threading.RLock":
    """For `with`, outside any other lock. Another thread's fork waits until the block is over.

    It is a lock of this thread's own, so threads do not wait for each other, and no signal can leak it.
    """
    if _thread.lock is None:
        _thread.lock = hold_during_forks(threading.RLock())
    return _thread.lock


@contextmanager
def allowed() -> Iterator[None]:
    """Suspends `postponed` around a long wait, during which this thread holds no lock that a child needs."""
    lock, depth = postponed(), 0
    with suppress(RuntimeError):
        while True:
            lock.release()
            depth += 1
    try:
        yield
    finally:
        for _ in range(depth):
            lock.acquire()


def hold_during_forks(lock: "threading.RLock") -> "threading.RLock":
    with _registry:
        _locks.add(lock)
    return lock


def once(function: F) -> F:
    """Caches results for the process, and makes each only once. An exception is not cached.

    A forked child keeps the results, and makes for itself one that was under way.
    """
    results: dict[Hashable, Any] = {}
    locks: dict[int, threading.RLock] = {}  # by process

    @wraps(function)
    def cached(*args: Hashable) -> Any:
        if args not in results:
            with allowed(), locks.setdefault(os.getpid(), threading.RLock()), postponed():
                if args not in results:
                    results[args] = function(*args)
        return results[args]

    return cast(F, cached)


def in_child(function: Callable[[], object]) -> None:
    """Has each forked child call this first."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)


def _before_fork() -> None:
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    # Threads may wait for each other, so no order of taking the locks is safe. It backs off instead.
    while not _acquire_all() and time.monotonic() < deadline:
        _release_all()
        time.sleep(_BACK_OFF_SECONDS / 50)


def _acquire_all() -> bool:
    held = _thread.held_for_fork = []

    def acquire(lock: "threading.RLock") -> bool:
        if acquired := lock.acquire(timeout=_BACK_OFF_SECONDS):
            held.append(lock)
        return acquired

    return acquire(_registry) and all(map(acquire, list(_locks)))


def _release_all() -> None:
    held, _thread.held_for_fork = _thread.held_for_fork, ()
    for lock in held:
        lock.release()


def _after_fork_in_child() -> None:
    global _registry
    _release_all()
    _registry = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_release_all, after_in_child=_after_fork_in_child
    )
