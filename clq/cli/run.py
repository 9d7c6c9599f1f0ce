"""`clq run`: a command with clq as its only OpenCL platform."""

import errno
import json
import os
import resource
import signal
import sys
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from clq.cli.terminal import complain
from clq.driver import library, settings
from clq.errors import Error, ErrorCode

FAULT_STATUS = 70
MAX_LISTED_FAULTS = 10
# As a shell reports them.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
# These cannot be caught, tell of this process's own faults, or stop it along with the command's job.
_NOT_PASSED_ON = ("KILL", "STOP", "SEGV", "BUS", "ILL", "FPE", "TRAP", "SYS", "TSTP", "TTIN", "TTOU", "CHLD")
_PASSED_ON = signal.valid_signals() - {getattr(signal, f"SIG{name}") for name in _NOT_PASSED_ON}
_FROM_THE_KERNEL = 0x80


def run(arguments: Namespace) -> int:
    environment = _inherited() | _from_flags(arguments)
    _check(environment)
    library.select(environment)
    with tempfile.TemporaryDirectory(prefix="clq-run-", ignore_cleanup_errors=True) as folder:
        try:
            status = _supervise(arguments.words, environment | {settings.RUN_FOLDER: folder})
        except OSError as error:
            complain(error)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        faults = _read_faults(Path(folder, settings.FAULTS_FILE))
    if faults:
        _summarize(faults, environment)
    if status < 0:
        _die_of(-status)
        return 128 - status
    return status or (FAULT_STATUS if faults else 0)


def _inherited() -> dict[str, str]:
    """The environment as it was given. Python changes its own where the locale is C."""
    pairs = (
        os.fsdecode(each).partition("=") for each in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    given = {name: value for name, _, value in pairs if name == "LC_CTYPE"}
    return {name: value for name, value in os.environ.items() if name != "LC_CTYPE"} | given


def _from_flags(arguments: Namespace) -> dict[str, str]:
    options = [os.environ.get(settings.OPTIONS, ""), *arguments.options, "-clq-sanitize" * arguments.sanitize]
    chosen = {
        settings.DEVICE: arguments.device,
        settings.AS_GPU: "1" * arguments.as_gpu,
        settings.OPTIONS: " ".join(filter(None, options)),
        settings.TRACE: arguments.trace and str(arguments.trace.absolute()),
        settings.QUIET: "1" * arguments.quiet,
    }
    return {name: value for name, value in chosen.items() if value}


def _check(environment: dict[str, str]) -> None:
    """A mistake of the command line is found now, and not by each process that the command starts."""
    if options := environment.get(settings.OPTIONS):
        from clq.compiler.frontend.options import parse_options

        parse_options(options)
    if spec := environment.get(settings.DEVICE):
        from clq.devices import specs

        if isinstance(specs.resolve(spec)[0], str):
            problem = f"{spec!r} is another driver's device, and clq's driver serves cpu and amdgpu"
            raise Error(ErrorCode.DEVICE_NOT_FOUND, problem)
    if (trace := environment.get(settings.TRACE)) and not os.access(Path(trace).absolute().parent, os.W_OK):
        raise Error(
            ErrorCode.INVALID_VALUE, f"the folder of the trace {trace!r} is missing, or cannot be written"
        )
    if trace and os.path.isdir(trace):
        raise Error(ErrorCode.INVALID_VALUE, f"the trace {trace!r} is a folder; name a file")


def _supervise(words: list[str], environment: dict[str, str]) -> int:
    """The command's exit status, or minus the signal that ended it."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, the status would be lost.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        child = _spawn(words, environment, before)
        threading.Thread(target=_tell_of_end, args=(child, threading.get_ident()), daemon=True).start()
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            # No timeout: if one passes while this process is stopped, Python makes up a signal.
            received = signal.sigwaitinfo(awaited)
            if received.si_signo != signal.SIGCHLD and not _has_it_too(received):
                os.kill(child, received.si_signo)
        while signal.sigtimedwait(awaited, 0):
            pass
        return os.waitstatus_to_exitcode(ended[1])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _tell_of_end(child: int, thread: int) -> None:
    """The system's own SIGCHLD is lost if a library's thread takes it."""
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        signal.pthread_kill(thread, signal.SIGCHLD)


def _spawn(words: list[str], environment: dict[str, str], blocked: Iterable[int]) -> int:
    """As `execvp` does it, so a script without a #! line goes to the shell."""
    if not words[0]:
        raise FileNotFoundError(errno.ENOENT, "the command's name is empty")
    # Python ignores these two, and the command would inherit that.
    spawn = partial(os.posix_spawnp, setsigmask=blocked, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    try:
        return spawn(words[0], words, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return spawn("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *words], environment)


def _has_it_too(received: signal.struct_siginfo) -> bool:
    """A terminal signals its whole foreground job, but tells only the session's leader of a hang-up."""
    if received.si_code != _FROM_THE_KERNEL:
        return False
    if received.si_signo == signal.SIGHUP:
        return os.getsid(0) != os.getpid()
    return received.si_signo in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)


def _read_faults(path: Path) -> list[str]:
    faults = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # A process may have been killed while it wrote.
                faults.append(json.loads(line))
    return list(dict.fromkeys(faults))


def _summarize(faults: list[str], environment: dict[str, str]) -> None:
    lines = [f"clq: {len(faults)} kernel fault{'s' * (len(faults) > 1)} in this run"]
    if not settings.is_set(settings.QUIET, environment):
        lines += (f"  {fault.splitlines()[0]}" for fault in faults[:MAX_LISTED_FAULTS])
        lines += [f"  and {len(faults) - MAX_LISTED_FAULTS} more"] * (len(faults) > MAX_LISTED_FAULTS)
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def _die_of(number: int) -> None:
    """So that whoever started `clq run` sees what it would have of the command."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # SIGKILL has no handler to remove.
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
