"""The end of a script, which closes the contexts that it has left open."""

import atexit
import dis
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType
from typing import TYPE_CHECKING

from clq.events import closing
from clq.events.event import Event
from clq.events.loop.on_threads import call, run
from clq.events.scheduler import Scheduler
from clq.system import fork

if TYPE_CHECKING:
    from clq.blocking.context import Context

# After `sys.exit`, for how long a context may go without finishing a command.
STALL_SECONDS = 3

_open: dict["Context", None] = {}
_main_frame: FrameType | None = None


def register(context: "Context") -> None:
    global _main_frame
    _open[context] = None
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_back:
        frame = frame.f_back
    _main_frame = frame


def unregister(context: "Context") -> None:
    _open.pop(context, None)


@atexit.register
def _close_all() -> None:
    """The end of a script counts as the end of each context's block."""
    is_script = not hasattr(sys, "ps1")
    error = getattr(sys, "last_value", None) if is_script else None
    close: Callable[[Context], None] = lambda context: context.__exit__(None, error, None)  # noqa: E731
    with ExitStack() as stack:
        for context in list(_open):
            stack.callback(
                _close_unless_stalled if is_script and not error and _has_exited() else close, context
            )


def _has_exited() -> bool:
    """Whether SystemExit ended the script. Python shows neither that nor the status to an exit hook."""
    frame = _main_frame
    return frame is not None and not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _close_unless_stalled(context: "Context") -> None:
    """The exit may be a success that needs its commands, or the way out of a kernel that never ends."""
    state = context._async._state
    while True:
        before = call(_pending, state.scheduler)
        with suppress(TimeoutError):
            run(closing.drain(state.scheduler), STALL_SECONDS)
            return context.close()
        if call(_pending, state.scheduler) == before and not call(state.hosts.is_busy_with, before):
            break
    problem = f"the script has exited, and no command has ended for {STALL_SECONDS} s"
    print(f"clq: {problem}; cancelling {len(before)}", file=sys.stderr)
    context.__exit__(SystemExit, SystemExit(), None)


def _pending(scheduler: Scheduler) -> set[Event]:
    return {event for queue in scheduler.busy_queues if not queue.holds_rounds for event in queue.pending}


fork.in_child(_open.clear)
