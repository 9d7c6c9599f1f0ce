"""Descriptors that work in a read-only container, and in a daemon that has closed its standard streams."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO

from clq.system import fork

_CLOSE_ON_EXEC = 1
_STANDARD_STREAMS = 3
_reserving = threading.RLock()


@contextmanager
def standard_streams_reserved() -> Iterator[None]:
    """What is opened inside gets none of the numbers 0 to 2, to which others may write although closed."""
    with fork.postponed(), _reserving, ExitStack() as placeholders:
        for _ in filter(_is_closed, range(_STANDARD_STREAMS)):
            placeholders.callback(os.close, os.open("/", os.O_RDONLY))
        yield


def memory_file(data: bytes) -> FileIO:
    """A file with no name. On Linux it needs no writable folder."""
    with standard_streams_reserved():
        file = FileIO(_anonymous_descriptor(), "r+")
    try:
        with open(file.fileno(), "wb", closefd=False) as writer:
            writer.write(data)
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return file


def path_of(file: FileIO) -> str:
    """It holds in this process, and in a child that inherits the descriptor."""
    return f"{'/proc/self' if sys.platform == 'linux' else '/dev'}/fd/{file.fileno()}"


def _anonymous_descriptor() -> int:
    if sys.platform == "linux":
        # conda's `os` has no memfd_create.
        descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"clq", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        return os.dup(file.fileno())


def _is_closed(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return True
    return False
