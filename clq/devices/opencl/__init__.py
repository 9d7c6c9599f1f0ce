"""The devices of installed OpenCL drivers, through PyOpenCL."""

from importlib.util import find_spec

from clq.devices.device import Device
from clq.errors import Error, ErrorCode


def from_spec(detail: str) -> Device:
    if find_spec("pyopencl") is None:
        problem = "`opencl:` devices need the extra clq[opencl]: pip install pyopencl"
        raise Error(ErrorCode.DEVICE_NOT_FOUND, problem)
    from clq.devices.opencl import specs

    return specs.choose(detail)


def discover() -> list[Device]:
    if find_spec("pyopencl") is None:
        return []
    from clq.devices.opencl import specs

    return specs.discover()
