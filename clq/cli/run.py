"""`clq run`: a command with clq as its only OpenCL platform."""

import errno
import json
import os
import sys
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from clq.cli.terminal import complain
from clq.driver import library, settings
from clq.errors import Error, ErrorCode
from clq.system import command

FAULT_STATUS = 70
MAX_LISTED_FAULTS = 10
# As a shell reports them.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def run(arguments: Namespace) -> int:
    environment = command.given_environment() | _from_flags(arguments)
    _check(environment)
    library.select(environment)
    with tempfile.TemporaryDirectory(prefix="clq-run-", ignore_cleanup_errors=True) as folder:
        try:
            if not arguments.words[0]:
                raise FileNotFoundError(errno.ENOENT, "the command's name is empty")
            status = command.supervise(arguments.words, environment | {settings.RUN_FOLDER: folder})
        except OSError as error:
            complain(error)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        faults = _read_faults(Path(folder, settings.FAULTS_FILE))
    if faults:
        _summarize(faults, environment)
    return command.end_as(status) or (FAULT_STATUS if faults else 0)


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
    code = None
    if options := environment.get(settings.OPTIONS):
        from clq.compiler.frontend.options import parse_options

        code = parse_options(options).code
    if spec := environment.get(settings.DEVICE):
        from clq.devices import specs

        if isinstance(device := specs.resolve(spec)[0], str):
            problem = f"{spec!r} is another driver's device, and clq's driver serves cpu and amdgpu"
            raise Error(ErrorCode.DEVICE_NOT_FOUND, problem)
        if code:
            device._check_options(code)
    if (trace := environment.get(settings.TRACE)) and not os.access(Path(trace).absolute().parent, os.W_OK):
        raise Error(
            ErrorCode.INVALID_VALUE, f"the folder of the trace {trace!r} is missing, or cannot be written"
        )
    if trace and os.path.isdir(trace):
        raise Error(ErrorCode.INVALID_VALUE, f"the trace {trace!r} is a folder; name a file")


def _read_faults(path: Path) -> list[str]:
    faults = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # A process may have been killed while it wrote.
                faults.append(json.loads(line))
    return list(dict.fromkeys(faults))


def _summarize(faults: list[str], environment: dict[str, str]) -> None:
    findings = sum(each.startswith(settings.WARNING) for each in faults)
    counts = {"kernel fault": len(faults) - findings, "sanitizer finding": findings}
    summary = " and ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)
    lines = [f"clq: {summary} in this run"]
    if not settings.is_set(settings.QUIET, environment):
        lines += (f"  {fault.splitlines()[0]}" for fault in faults[:MAX_LISTED_FAULTS])
        lines += [f"  and {len(faults) - MAX_LISTED_FAULTS} more"] * (len(faults) > MAX_LISTED_FAULTS)
    print(*lines, sep="\n", file=sys.stderr, flush=True)
