"""What all calls into a driver have in common."""

import os
from functools import cache

import pyopencl as cl

from clq.errors import Error, ErrorCode

_LOADED_BY = os.getpid()


def is_inherited() -> bool:
    """Whether the drivers were loaded before a fork, which leaves them without their threads."""
    return os.getpid() != _LOADED_BY


def check_process() -> None:
    if is_inherited():
        raise Error(
            ErrorCode.DEVICE_NOT_AVAILABLE,
            "OpenCL drivers do not survive a fork, and the parent process had loaded them;"
            " start this one with multiprocessing's 'spawn' or 'forkserver' method",
        )


@cache
def context_of(device: cl.Device) -> cl.Context:
    """One for the process: a GPU's takes long to make, and holds much of its memory."""
    return cl.Context([device])


def failure(status: int, what: str) -> Error:
    """The Error for a driver's status, which may be one of the vendor's own."""
    try:
        return Error(ErrorCode(status), what)
    except ValueError:
        return Error(ErrorCode.OUT_OF_RESOURCES, f"{what}, with the driver's own code {status}")


def refusal(error: cl.Error, subject: str) -> Error:
    if isinstance(error.args[0], str):  # PyOpenCL's own checks give no status.
        return Error(ErrorCode.INVALID_VALUE, f"{subject}: {error}")
    return failure(error.code, f"{subject}: the driver refused {error.routine}")
