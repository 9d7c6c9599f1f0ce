"""The private names of other libraries that clq relies on, where no public one serves.

If one of these fails after an upgrade, its message says which of clq's files must follow.
"""

import _signal
import ast
import re
import signal
import threading
from pathlib import Path

import trio
from llvmlite.binding import common, ffi

import clq


def test_llvmlites_lock_can_be_held_during_a_fork():
    assert isinstance(ffi.lib._lock._lock, type(threading.RLock())), "system/posix/code.py"


def test_llvmlites_finalizers_can_be_stopped():
    try:
        common._at_shutdown()
        assert common._is_shutting_down(), "system/posix/code.py"
    finally:
        common._shutting_down[0] = False


def test_trio_keeps_a_threads_run_in_one_place():
    async def look():
        return dict(vars(trio._core._run.GLOBAL_RUN_CONTEXT))

    assert {"runner", "task"} <= trio.run(look).keys(), "events/loop/guest.py"
    assert not vars(trio._core._run.GLOBAL_RUN_CONTEXT), "events/loop/guest.py"


def test_a_reentrant_lock_can_be_given_up_at_any_depth():
    lock = threading.RLock()
    with lock, lock:
        held = lock._release_save()
        assert not lock._is_owned(), "events/loop/on_threads.py"
        lock._acquire_restore(held)
        assert lock._is_owned(), "events/loop/on_threads.py"


def test_the_quick_way_to_a_signals_handler():
    assert _signal.getsignal(_signal.SIGINT) == signal.getsignal(signal.SIGINT), "events/loop/on_threads.py"


def test_clq_uses_no_others():
    found = set()
    for path in Path(clq.__file__).parent.rglob("*.py"):
        text = path.read_text("utf-8")
        if re.search(
            r"import (\w+, )*_|\b(cl|np|trio|llvm|ffi|dask|distributed|outcome)(\.\w+)*\._[a-z]", text
        ):
            found |= set(private_names(ast.parse(text)))
    assert found == {"_signal", "common._at_shutdown", "ffi.lib._lock", "trio._core"}


def private_names(tree):
    libraries = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "module", "").startswith(
            "clq"
        ):
            names = {alias.asname or alias.name for alias in node.names if not alias.name.startswith("clq")}
            libraries |= names
            yield from (name for name in names if name.startswith("_"))
    for node in ast.walk(tree):
        used = isinstance(node, ast.Attribute) and re.fullmatch(
            r"(\w+)(\.[a-z]\w*)*\._[a-z]\w*", ast.unparse(node)
        )
        if used and used[1] in libraries - {"os", "sys"}:  # Theirs are documented.
            yield used[0]
