"""The CPU, on native threads."""

import re

from clq.devices.cpu.device import CpuDevice, describe
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.system.machine import usable_cpus

MAX_THREADS = 1024


def from_spec(detail: str) -> CpuDevice:
    if not detail:
        return describe("cpu", min(usable_cpus(), MAX_THREADS))
    match = re.fullmatch(r"threads=([0-9]{1,9})", detail)
    if not match or not 1 <= int(match[1]) <= MAX_THREADS:
        problem = (
            f"no device {f'cpu:{detail}'!r}; try 'cpu', or 'cpu:threads=N' with N from 1 to {MAX_THREADS}"
        )
        raise Error(ErrorCode.DEVICE_NOT_FOUND, problem)
    return describe(f"cpu:{detail}", int(match[1]))


def discover() -> list[Device]:
    return [from_spec("")]
