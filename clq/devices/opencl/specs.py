"""From what follows "opencl:" to one of the drivers' devices."""

import re

import pyopencl as cl

from clq.devices.device import Device
from clq.devices.opencl import driver
from clq.devices.opencl.device import describe
from clq.errors import Error, ErrorCode


def discover() -> list[Device]:
    present = [] if driver.is_inherited() else _present()
    return [describe(_spec_of(each, present), each) for each in present]


def choose(detail: str) -> Device:
    """The first that matches or, with "#N" at the end, match number N."""
    driver.check_process()
    present = _present()
    numbered = re.fullmatch(r"(.*)#([0-9]{1,9})", detail)
    part, number = (numbered[1], int(numbered[2])) if numbered else (detail, 0)
    spec, matches = f"opencl:{detail}".removesuffix(":"), _matching(part, present)
    if number < len(matches):
        return describe(spec, matches[number])
    if not present:
        problem = (
            "no OpenCL driver with a device is installed; $OCL_ICD_VENDORS can name a folder of .icd files"
        )
    else:
        listed = (f"\n  {_spec_of(each, present)}  (of {each.platform.name.strip()})" for each in present)
        problem = f"the drivers have:{''.join(listed)}"
    raise Error(ErrorCode.DEVICE_NOT_FOUND, f"no device {spec!r}; {problem}")


def _present() -> list[cl.Device]:
    """GPUs first, and otherwise in the drivers' order."""
    return sorted(driver.devices(), key=lambda device: not device.type & cl.device_type.GPU)


def _matching(part: str, present: list[cl.Device]) -> list[cl.Device]:
    """Matches of a platform's name come first: another driver's name for an Intel CPU has "intel" too."""
    part = part.strip().casefold()
    by_platform = [each for each in present if part in each.platform.name.casefold()]
    return list(dict.fromkeys([*by_platform, *(each for each in present if part in each.name.casefold())]))


def _spec_of(device: cl.Device, present: list[cl.Device]) -> str:
    name = device.name.strip()
    number = _matching(name, present).index(device)
    return f"opencl:{name}#{number}" if number or "#" in name else f"opencl:{name}"
