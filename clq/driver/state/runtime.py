"""The process's one clq context, whose graph holds the commands of every cl_context."""

import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, ref

import clq
from clq.driver import reports, settings
from clq.driver.binding import binding
from clq.driver.state import callbacks
from clq.driver.state.device import the_device
from clq.errors import CommandCancelled, Error, KernelFault
from clq.events.loop import on_threads
from clq.events.queue_state import QueueState
from clq.lifetime import Lifetime
from clq.program.origins import start_compiler
from clq.system import fork
from clq.system.stdio import write_c_stdout

T = TypeVar("T")


class Interrupted(Exception):
    """One of the host's signal handlers raised `__cause__` during a wait."""


class Runtime:
    """Opened with the first cl_context, and closed when the process exits. Its threads are clq's own."""

    def __init__(self) -> None:
        on_threads.pauses_gc = True
        device = the_device().core
        with suppress(Error), fork.postponed():  # The first build tries again, and can report it.
            start_compiler(device)
        self._lifetime = Lifetime([device], schedule=None, check_races=False, trace=_trace_path())
        self.state = self.run(self._lifetime.open())
        # A write-back follows its command, and by then the host may have released and freed its memory.
        self.state.heap.mirrors_arrays = False
        self.core = clq.Context(self.state, self._lifetime)
        self.runner = self.state.runners[device]
        self.scheduler = self.state.scheduler
        self.listeners: WeakKeyDictionary[QueueState, ref[reports.Listener]] = WeakKeyDictionary()
        self.scheduler.failures.listener = self._report
        if binding.is_embedded:
            self.state.executor.print_sink = write_c_stdout

    def run(self, coroutine: Coroutine[Any, None, T]) -> T:
        """Blocks for a coroutine of the graph. Raises Error, RuntimeError after a fork, or Interrupted."""
        try:
            return on_threads.run(coroutine)
        except (Error, RuntimeError, MemoryError):
            raise
        except BaseException as interruption:
            if binding.is_embedded or threading.current_thread() is not threading.main_thread():
                raise  # No signal's handler runs here.
            raise Interrupted from interruption

    def close(self) -> None:
        """Cancels what is in flight, since nothing can ask for its results any more."""
        self.run(self._lifetime.close(SystemExit()))
        if (trace := self.scheduler.trace) and trace.error:
            reports.say(f"the trace is not whole: {trace.error}")

    def _report(self, queue: QueueState, event: clq.Event, error: Error) -> None:
        if isinstance(event, clq.UserEvent) or isinstance(error, CommandCancelled):
            return  # The host has done this itself.
        listener = self.listeners.get(queue)
        reports.report(str(error), listener() if listener else None)
        if isinstance(error, KernelFault):
            reports.record_fault(reports.detail(error))


_opened: dict[int, Runtime] = {}  # by process


def opened() -> Runtime:
    return _open(os.getpid())


def close() -> None:
    if runtime := _opened.get(os.getpid()):
        runtime.close()
        callbacks.stop()


@fork.once
def _open(process: int) -> Runtime:
    if binding.library.clq_holds_linker():
        raise RuntimeError(
            "the first context cannot be made in a constructor that dlopen runs,"
            " since clq's threads load libraries; make it when it is first used"
        )
    outcome: Future[Runtime] = Future()

    def open_apart() -> None:
        binding.library.clq_isolate_thread()
        try:
            callbacks.start()
            outcome.set_result(Runtime())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=open_apart, name="clq opening", daemon=True).start()
    if binding.is_embedded:
        import_module("llvmlite.binding")  # whose destructors must not run before the commands have stopped
    _opened[process] = outcome.result()
    on_threads.handle_ctrl_c()
    binding.library.clq_watch_exit()
    return _opened[process]


def _trace_path() -> str | None:
    """Of the processes of one `clq run`, the first gets the file, and each other adds its id to the name."""
    path, folder = os.environ.get(settings.TRACE), os.environ.get(settings.RUN_FOLDER)
    if not path:
        return None
    with suppress(FileExistsError):
        with suppress(FileNotFoundError):  # The run is over, and this process has outlasted it.
            if folder:
                Path(folder, "traced").touch(exist_ok=False)
        return path
    root, extension = os.path.splitext(path)
    return f"{root}.{os.getpid()}{extension}"
