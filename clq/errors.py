"""Error codes and exceptions."""

from enum import IntEnum
from typing import Any


class ErrorCode(IntEnum):
    """OpenCL's error numbers, and three of clq's own."""

    DEVICE_NOT_FOUND = -1
    DEVICE_NOT_AVAILABLE = -2
    COMPILER_NOT_AVAILABLE = -3
    MEM_OBJECT_ALLOCATION_FAILURE = -4
    OUT_OF_RESOURCES = -5
    OUT_OF_HOST_MEMORY = -6
    PROFILING_INFO_NOT_AVAILABLE = -7
    MEM_COPY_OVERLAP = -8
    IMAGE_FORMAT_MISMATCH = -9
    IMAGE_FORMAT_NOT_SUPPORTED = -10
    BUILD_PROGRAM_FAILURE = -11
    MAP_FAILURE = -12
    MISALIGNED_SUB_BUFFER_OFFSET = -13
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14
    COMPILE_PROGRAM_FAILURE = -15
    LINKER_NOT_AVAILABLE = -16
    LINK_PROGRAM_FAILURE = -17
    DEVICE_PARTITION_FAILED = -18
    KERNEL_ARG_INFO_NOT_AVAILABLE = -19
    INVALID_VALUE = -30
    INVALID_DEVICE_TYPE = -31
    INVALID_PLATFORM = -32
    INVALID_DEVICE = -33
    INVALID_CONTEXT = -34
    INVALID_QUEUE_PROPERTIES = -35
    INVALID_COMMAND_QUEUE = -36
    INVALID_HOST_PTR = -37
    INVALID_MEM_OBJECT = -38
    INVALID_IMAGE_FORMAT_DESCRIPTOR = -39
    INVALID_IMAGE_SIZE = -40
    INVALID_SAMPLER = -41
    INVALID_BINARY = -42
    INVALID_BUILD_OPTIONS = -43
    INVALID_PROGRAM = -44
    INVALID_PROGRAM_EXECUTABLE = -45
    INVALID_KERNEL_NAME = -46
    INVALID_KERNEL_DEFINITION = -47
    INVALID_KERNEL = -48
    INVALID_ARG_INDEX = -49
    INVALID_ARG_VALUE = -50
    INVALID_ARG_SIZE = -51
    INVALID_KERNEL_ARGS = -52
    INVALID_WORK_DIMENSION = -53
    INVALID_WORK_GROUP_SIZE = -54
    INVALID_WORK_ITEM_SIZE = -55
    INVALID_GLOBAL_OFFSET = -56
    INVALID_EVENT_WAIT_LIST = -57
    INVALID_EVENT = -58
    INVALID_OPERATION = -59
    INVALID_BUFFER_SIZE = -61
    INVALID_GLOBAL_WORK_SIZE = -63
    INVALID_PROPERTY = -64
    INVALID_IMAGE_DESCRIPTOR = -65
    INVALID_COMPILER_OPTIONS = -66
    INVALID_LINKER_OPTIONS = -67
    CANCELLED = -9001
    HOST_ERROR = -9002
    RACE = -9003


class Error(Exception):
    """A failure. `code` is its ErrorCode, with whose name the message starts."""

    code: ErrorCode

    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(f"CL_{code.name} ({code.value}): {detail}")
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than the message, so skip their constructors.
        return _restore, (type(self), self.args), self.__dict__

    def __copy__(self) -> "Error":
        # Never with a traceback or context, though Dask makes every exception pickle those.
        error = _restore(type(self), self.args)
        error.__dict__.update(self.__dict__)
        return error


def _restore(kind: type[Error], args: tuple[Any, ...]) -> Error:
    error = kind.__new__(kind)
    error.args = args
    return error


class BuildError(Error):
    """A program did not build. `log` holds the diagnostics."""

    log: str

    def __init__(self, log: str) -> None:
        super().__init__(ErrorCode.BUILD_PROGRAM_FAILURE, f"the build failed:\n{log}")
        self.log = log


class KernelFault(Error):
    """A running kernel did something illegal, and was stopped."""

    def __init__(self, detail: str) -> None:
        super().__init__(ErrorCode.OUT_OF_RESOURCES, detail)


class CommandCancelled(Error):
    """A command was cancelled before it completed."""

    def __init__(self, detail: str) -> None:
        super().__init__(ErrorCode.CANCELLED, detail)


class HostError(Error):
    """A host function raised, or a user event was failed. `__cause__` is that exception."""

    def __init__(self, detail: str) -> None:
        super().__init__(ErrorCode.HOST_ERROR, detail)


class RaceError(Error):
    """Two commands touch the same bytes, one writes them, and nothing orders the two."""

    def __init__(self, detail: str) -> None:
        super().__init__(ErrorCode.RACE, detail)


class KernelWarning(RuntimeWarning):
    """A kernel ran, but did something that is a mistake, or most likely one."""


class OutOfBoundsWarning(KernelWarning):
    """A kernel read outside an object, and got zero. With -clq-sanitize, also: it left a row or a member."""


class RaceWarning(KernelWarning):
    """With -clq-sanitize: two work-items touched the same bytes, one wrote, and nothing ordered the two."""


class UninitializedWarning(KernelWarning):
    """With -clq-sanitize: a value that nothing wrote decided a branch or an address, or left the kernel."""
