"""Compiles the built-ins of a program's other kernels while nothing waits for them."""

from contextlib import suppress
from threading import Thread

from clq.compiler.library.catalog import definitions, is_builtin
from clq.compiler.llvm_text.module import Module
from clq.errors import Error

_MAX_SYMBOLS = 32  # for each call, since the other kernels may never be launched
_asked: set[tuple[str, str, bool]] = set()


def prefetch(ir: str, relaxed: bool) -> Thread:
    """For the helper process. A part that is not in the cache costs as much as a small kernel's code."""

    def fetch() -> None:
        module = Module(ir)
        new = (name for name in module.prototypes if (name, module.triple, relaxed) not in _asked)
        symbols = list(filter(is_builtin, new))[:_MAX_SYMBOLS]
        _asked.update((name, module.triple, relaxed) for name in symbols)
        with suppress(Error):  # A build that needs one will report it.
            definitions(symbols, module.triple, relaxed)

    thread = Thread(target=fetch, daemon=True)
    with suppress(RuntimeError):  # There is no thread to spare.
        thread.start()
    return thread
