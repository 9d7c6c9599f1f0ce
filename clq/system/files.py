"""Descriptors that work in a read-only container, and in a daemon that has closed its standard streams."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from clq.system import fork

_CLOSE_ON_EXEC = 1
_STANDARD_STREAMS = 3
_PLACEHOLDER = os.devnull if sys.platform == "win32" else "/"
_reserving = threading.RLock()


@contextmanager
def standard_streams_reserved() -> Iterator[None]:
    """What is opened inside gets none of the numbers 0 to 2, to which others may write although closed."""
    with fork.postponed(), _reserving, ExitStack() as placeholders:
        for _ in filter(_is_closed, range(_STANDARD_STREAMS)):
            placeholders.callback(os.close, os.open(_PLACEHOLDER, os.O_RDONLY))
        yield


@contextmanager
def memory_file(data: bytes) -> Iterator[FileIO]:
    """A file that lasts as long as the block. On Linux it needs no writable folder."""
    with ExitStack() as stack:
        with standard_streams_reserved():
            if sys.platform == "linux":
                file = FileIO(_memory_descriptor(), "r+")
            else:
                from tempfile import TemporaryDirectory

                folder = stack.enter_context(TemporaryDirectory(prefix="clq-", ignore_cleanup_errors=True))
                file = FileIO(os.path.join(folder, "file"), "w+")
            stack.enter_context(file)
        with open(file.fileno(), "wb", closefd=False) as writer:
            writer.write(data)
        file.seek(0)
        yield file


def path_of(file: FileIO) -> str:
    """It holds in this process, and in a child that inherits the descriptor."""
    return f"/proc/self/fd/{file.fileno()}" if sys.platform == "linux" else str(file.name)


def write_file(path: Path, content: bytes) -> None:
    """By renaming, since other processes may have the file loaded, or be writing it too."""
    if _holds(path, content):
        return
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    draft.write_bytes(content)
    try:
        draft.replace(path)
    except OSError:  # Windows replaces no file that is in use.
        draft.unlink()
        if not _holds(path, content):
            raise


def can_run_from(folder: Path) -> bool:
    if sys.platform == "linux":
        return not os.statvfs(folder).f_flag & os.ST_NOEXEC
    return True


def changed_ns(status: os.stat_result) -> int:
    """When a file was last changed. On Windows, `st_ctime` is when it was made."""
    return max(status.st_ctime_ns, status.st_mtime_ns) if sys.platform == "win32" else status.st_ctime_ns


def files_named_by(argument: Path) -> list[Path]:
    """The files of a word on the command line. Windows's shells leave wildcards to the program."""
    if sys.platform == "win32":
        from glob import glob

        pattern = str(argument).replace("[", "[[]")  # which is an ordinary character there
        return sorted(map(Path, glob(pattern))) or [argument]
    return [argument]


def plain_lines(output: bytes | bytearray) -> bytes:
    """A tool's text with the line ends that it has on Linux."""
    return bytes(output.replace(b"\r\n", b"\n") if sys.platform == "win32" else output)


def _holds(path: Path, content: bytes) -> bool:
    with suppress(FileNotFoundError):
        return path.read_bytes() == content
    return False


def _memory_descriptor() -> int:
    # conda's `os` has no memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"clq", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _is_closed(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return True
    return False
