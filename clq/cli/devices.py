"""`clq devices`: what there is to run on."""

import re
from argparse import Namespace
from typing import Any

from attrs import fields

import clq
from clq.cli.terminal import explain, print_json, print_section, size_text
from clq.devices import specs

_BYTES = re.compile("(mem|alloc|buffer)_size")


def run(arguments: Namespace) -> int:
    devices = list(map(_properties, clq.get_devices()))
    present = {device["spec"].partition(":")[0] for device in devices}
    missing = {kind: _why_missing(kind) for kind in specs.KINDS if kind not in present}
    if arguments.json:
        print_json({"devices": devices, "missing": missing})
        return 0
    for device in devices:
        sizes = {name: size_text(device[name]) for name in device if _BYTES.search(name)}
        print_section(device.pop("spec"), device | sizes)
    for kind, reason in missing.items():
        print_section(f"{kind}: none", {"because": reason})
    return 0


def _properties(device: clq.Device) -> dict[str, Any]:
    return {field.name: getattr(device, field.name) for field in fields(clq.Device)}


def _why_missing(kind: str) -> str:
    try:
        specs.from_spec(kind)
    except clq.Error as error:
        return explain(error)[1].partition("): ")[2]
    return "no such hardware was found"
