"""The user's command on Windows. See ../command.py."""

import sys

assert sys.platform == "win32"

import ctypes
import errno
import os
import shutil
import signal
import subprocess


def given_environment() -> dict[str, str]:
    return dict(os.environ)


def supervise(words: list[str], environment: dict[str, str]) -> int:
    """The command's exit status."""
    # CreateProcess would look beside the real python.exe first, and would miss an environment's.
    program = shutil.which(words[0])
    if not program and not os.path.isfile(words[0]):
        number = errno.EACCES if os.path.isdir(words[0]) else errno.ENOENT
        raise OSError(number, os.strerror(number), words[0])
    # The console gives these to the command too. With SIG_IGN it could inherit that.
    before = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGBREAK)}
    try:
        return subprocess.call([program or words[0], *words[1:]], env=environment, close_fds=False)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def end_as(status: int) -> int:
    """The status to exit with. Python takes only one that fits a signed int, which a crash's does not."""
    return ctypes.c_int32(status).value
