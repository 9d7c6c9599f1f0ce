"""A kernel inside a driver.

`pyopencl.Kernel` generates code that clq does not use, and fails where it cannot cache that on disk.
"""

import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p
from functools import partial

import pyopencl as cl

from clq.devices.opencl import driver


class DriverKernel:
    """A cl_kernel, which is released with this object."""

    def __init__(self, program: c_void_p, device: cl.Device, name: str, log: str) -> None:
        """`program` is built, and `log` is its log. Raises Error."""
        status = c_int()
        self.address: int = driver.API.clCreateKernel(program, name.encode(), byref(status))
        if status:
            raise driver.failure(status.value, f"{name}: the driver did not make the kernel")
        self.name, self.log, self._handle = name, log, c_void_p(self.address)
        weakref.finalize(self, driver.API.clReleaseKernel, self._handle).atexit = False
        self.parameters = number(self._ask(driver.API.clGetKernelInfo, int(cl.kernel_info.NUM_ARGS)))
        on_device = partial(self._ask, driver.API.clGetKernelWorkGroupInfo, c_void_p(device.int_ptr))
        ask = cl.kernel_work_group_info
        figures = (ask.LOCAL_MEM_SIZE, ask.PRIVATE_MEM_SIZE, ask.WORK_GROUP_SIZE)
        self.local_bytes, self.private_bytes, self.max_group_items = (
            number(on_device(int(each))) for each in figures
        )
        x, y, z = memoryview(on_device(int(ask.COMPILE_WORK_GROUP_SIZE))).cast("Q")
        self.required_local_size = (x, y, z) if x else None

    def parameter_info(self, index: int, what: cl.kernel_arg_info) -> bytes:
        return self._ask(driver.API.clGetKernelArgInfo, index, int(what))

    def _ask(self, query: Callable[..., int], *question: object) -> bytes:
        failing = f"{self.name}: the driver did not describe the kernel"
        return driver.ask(query, self._handle, *question, failing=failing)


def number(answer: bytes) -> int:
    return int.from_bytes(answer, "little")
