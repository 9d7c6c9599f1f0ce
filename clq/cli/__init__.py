"""The `clq` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from clq.cli.arguments import parse
from clq.cli.terminal import complain, print_log
from clq.errors import BuildError, Error

# What a shell reports for a program that the signal ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(words: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 for success, 1 for a failure, 2 for a misuse."""
    arguments = parse(sys.argv[1:] if words is None else words)
    sys.stdout = sys.stdout or io.StringIO()  # The shell may have closed it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Each command imports only what it needs.
        status: int = import_module(f"clq.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        return _PIPE_CLOSED
    except BuildError as error:
        print_log(error.log)
    except (Error, OSError) as error:
        complain(error)
    return 1
