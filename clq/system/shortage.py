"""Tells a passing lack of descriptors, memory, threads, processes or disk space from other failures."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from clq.errors import Error, ErrorCode

_RESOURCES = {
    errno.ENFILE: "file descriptors",
    errno.EMFILE: "file descriptors",
    errno.ENOMEM: "memory",
    errno.EAGAIN: "threads, processes or memory for their stacks",
    errno.ENOSPC: "disk space",
    errno.EDQUOT: "disk space",
    errno.EFBIG: "room for files",
}
# Python, the dynamic loader and other programs give only words.
_SIGNS = {os.strerror(number): number for number in _RESOURCES} | {
    "can't start new thread": errno.EAGAIN,
    "can't allocate lock": errno.ENOMEM,
    "failed to map segment from shared object": errno.ENOMEM,
    "cannot map zero-fill pages": errno.ENOMEM,
    "The paging file is too small": errno.ENOMEM,
}


class Shortage(Error, OSError):
    """The host lacked a resource. That says nothing of the program, so it is never cached or remembered."""

    # These hide OSError's own slots, which a copy would lose and which would replace the message.
    errno: int = 0
    strerror: str = ""

    def __init__(self, number: int, doing: str, cause: str = "") -> None:
        self.errno, self.strerror = number, os.strerror(number)
        super().__init__(
            ErrorCode.OUT_OF_HOST_MEMORY,
            f"the host ran out of {_RESOURCES[number]} while {doing} ({cause or self.strerror});"
            " the next use tries again",
        )


def shortage_in(message: str, doing: str) -> Shortage | None:
    """The shortage that a message of the system or of a tool tells of."""
    return next((Shortage(number, doing, sign) for sign, number in _SIGNS.items() if sign in message), None)


def shortage_behind(error: BaseException | None, doing: str) -> Shortage | None:
    """The shortage that raised `error`, or the exception which a library has wrapped in it."""
    # An Error is clq's own verdict, whatever was being handled when it was raised.
    while error is not None and not isinstance(error, Error):
        if isinstance(error, MemoryError):
            return Shortage(errno.ENOMEM, doing, "MemoryError")
        if isinstance(error, OSError) and error.errno is not None:
            if error.errno in _RESOURCES:
                return Shortage(error.errno, doing)
        elif isinstance(error, OSError | ImportError | RuntimeError) and (
            found := shortage_in(str(error), doing)
        ):
            return found
        error = error.__context__
    return error if isinstance(error, Shortage) else None


@contextmanager
def explaining_shortages(doing: str) -> Iterator[None]:
    """Raises a Shortage in place of the exception that one has caused."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, Error) and (shortage := shortage_behind(error, doing)):
            raise shortage from None
        raise
