"""What the hardware and the simulator both provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from clq.devices.amdgpu.packets import Dispatch
from clq.devices.work import Allocation
from clq.errors import Error, ErrorCode

Bytes = NDArray[np.uint8]


class Stopped(Exception):
    """A kernel was halted on request."""


class Deadlock(Exception):
    """All waves wait for each other, or for groups that cannot start while this many are running."""

    def __init__(self, groups: int | None) -> None:
        self.groups = groups  # None if all have started


def as_failure(raised: Exception) -> Error:
    """The error of a command during which a GPU or its stream raised this, expected or not."""
    # Frames would keep the launch's buffers, and the simulator's registers, for as long as the event lives.
    raised.__traceback__ = raised.__context__ = None
    if isinstance(raised, Error):
        return raised
    code = ErrorCode.OUT_OF_HOST_MEMORY if isinstance(raised, MemoryError) else ErrorCode.OUT_OF_RESOURCES
    error = Error(code, f"clq's AMD back end raised {raised!r}")
    error.__cause__ = raised
    return error


class Shared(Allocation):
    """Memory that the host reaches too, as `data`, also while a kernel runs."""

    __slots__ = ("data",)

    def __init__(self, address: int, data: Bytes) -> None:
        super().__init__(address, data.nbytes)
        self.data = data


class Stream(ABC):
    """Runs dispatches in order. One thread at a time uses it, and every method may block or raise Error.

    The three kinds of copy are synchronous, and need a stream with no dispatch in flight.
    """

    depth: int  # how many dispatches may be in flight

    @abstractmethod
    def dispatch(self, packet: Dispatch) -> None: ...

    @abstractmethod
    def wait(self, should_stop: Callable[[], bool]) -> bool:
        """Whether the oldest dispatch completed; gives up after a moment so that more can be added.

        If it raises, no dispatch is in flight any more. One that can halt a kernel raises Stopped.
        """

    @abstractmethod
    def upload(self, address: int, data: Bytes) -> None: ...

    @abstractmethod
    def download(self, data: Bytes, address: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Gpu(ABC):
    """A GPU's memory and code, which any thread may use.

    What it returns is freed, without blocking, once nothing refers to it.
    """

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation: ...

    @abstractmethod
    def share(self, nbytes: int) -> Shared: ...

    @abstractmethod
    def load(self, code_object: bytes) -> Allocation:
        """Returns where the kernel's descriptor is."""

    @abstractmethod
    def open_stream(self) -> Stream: ...
