"""The user's command on Linux and macOS. See ../command.py."""

import sys

assert sys.platform != "win32"

import errno
import os
import resource
import signal
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

# These cannot be caught, tell of this process's own faults, or stop it along with the command's job.
_NOT_PASSED_ON = ("KILL", "STOP", "SEGV", "BUS", "ILL", "FPE", "TRAP", "SYS", "TSTP", "TTIN", "TTOU", "CHLD")
_PASSED_ON = signal.valid_signals() - {getattr(signal, f"SIG{name}") for name in _NOT_PASSED_ON}
_FROM_THE_KERNEL = 0x80
_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)


def given_environment() -> dict[str, str]:
    """The environment as it was given. Python changes its own where the locale is C."""
    if sys.platform != "linux":
        return dict(os.environ)
    pairs = (
        os.fsdecode(each).partition("=") for each in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    given = {name: value for name, _, value in pairs if name == "LC_CTYPE"}
    return {name: value for name, value in os.environ.items() if name != "LC_CTYPE"} | given


def supervise(words: list[str], environment: dict[str, str]) -> int:
    """The command's exit status, or minus the signal that ended it."""
    awaited: set[int] = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, the status would be lost.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        return os.waitstatus_to_exitcode(_wait(_spawn(words, environment, before), awaited))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def end_as(status: int) -> int:
    """Dies of the signal that ended the command, if one did. Else gives the status to exit with."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # SIGKILL has no handler to remove.
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    return 128 - status


def _spawn(words: list[str], environment: dict[str, str], blocked: Iterable[int]) -> int:
    """As `execvp` does it, so a script without a #! line goes to the shell."""
    # Python ignores these two, and the command would inherit that.
    spawn = partial(os.posix_spawnp, setsigmask=blocked, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    try:
        return spawn(words[0], words, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return spawn("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *words], environment)


def wait_with_handlers(child: int, awaited: set[int]) -> int:
    """Passes signals on until the child ends, where Python cannot tell who sent one."""

    def pass_on(number: int, _: object) -> None:
        if number not in _FROM_A_TERMINAL or not _is_in_foreground():
            with suppress(ProcessLookupError):
                os.kill(child, number)

    before = {number: signal.signal(number, pass_on) for number in awaited - {signal.SIGCHLD}}
    signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
    try:
        return os.waitpid(child, 0)[1]
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


if sys.platform == "darwin":
    _wait = wait_with_handlers
else:

    def _wait(child: int, awaited: set[int]) -> int:
        threading.Thread(target=_tell_of_end, args=(child, threading.get_ident()), daemon=True).start()
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            # No timeout: if one passes while this process is stopped, Python makes up a signal.
            received = signal.sigwaitinfo(awaited)
            if received.si_signo != signal.SIGCHLD and not _has_it_too(received):
                os.kill(child, received.si_signo)
        while signal.sigtimedwait(awaited, 0):
            pass
        return ended[1]

    def _tell_of_end(child: int, thread: int) -> None:
        """The system's own SIGCHLD is lost if a library's thread takes it."""
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            signal.pthread_kill(thread, signal.SIGCHLD)

    def _has_it_too(received: signal.struct_siginfo) -> bool:
        """A terminal signals its whole foreground job, but tells only the session's leader of a hang-up."""
        if received.si_code != _FROM_THE_KERNEL:
            return False
        if received.si_signo == signal.SIGHUP:
            return os.getsid(0) != os.getpid()
        return received.si_signo in _FROM_A_TERMINAL
