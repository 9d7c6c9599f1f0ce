"""From a spec such as "cpu:threads=2" to a device.

Each kind is a package here with two functions: `from_spec(detail) -> Device` takes what follows the
first colon and raises Error, and `discover() -> list[Device]` lists the hardware that is present.
"""

import os
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from types import ModuleType

from clq.devices.device import Device
from clq.devices.offload import in_thread
from clq.errors import Error, ErrorCode
from clq.system import fork
from clq.system.shortage import explaining_shortages

KINDS = ("cpu", "amdgpu", "opencl")


def get_devices() -> list[Device]:
    """The CPU first, then the hardware that is present."""
    with fork.postponed(), explaining_shortages("looking for devices"):
        return [device for kind in KINDS for device in _package(kind).discover()]


def resolve(devices: Device | str | Iterable[Device | str] | None) -> list[Device | str]:
    """The devices of a context. Each spec makes a device of its own; a driver's is left for `load`."""
    if devices is None:
        devices = os.environ.get("CLQ_DEVICE") or "cpu"
    if isinstance(devices, Device | str):
        devices = [devices]
    found = [
        each if isinstance(each, Device) or _needs_drivers(each) else from_spec(each) for each in devices
    ]
    if not found:
        raise Error(ErrorCode.INVALID_VALUE, "a context needs at least one device")
    return found


async def load(devices: Iterable[Device | str]) -> tuple[Device, ...]:
    """Loading the installed drivers takes too long for the event loop."""
    found = [
        await in_thread(f"looking for {each!r}", partial(from_spec, each)) if isinstance(each, str) else each
        for each in devices
    ]
    return tuple(dict.fromkeys(found))


def _needs_drivers(spec: object) -> bool:
    return isinstance(spec, str) and spec.strip().startswith("opencl")


def from_spec(spec: str) -> Device:
    if not isinstance(spec, str):
        raise TypeError(f"a device is a clq.Device or a spec such as 'cpu', not {spec!r}")
    kind, _, detail = spec.strip().partition(":")
    if kind not in KINDS:
        raise Error(ErrorCode.DEVICE_NOT_FOUND, f"no device {spec!r}; the kinds are {', '.join(KINDS)}")
    with fork.postponed(), explaining_shortages(f"looking for {spec!r}"):
        device: Device = _package(kind).from_spec(detail)
    return device


def _package(kind: str) -> ModuleType:
    return import_module(f"clq.devices.{kind}")
