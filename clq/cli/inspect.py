"""`clq inspect`: the kernels of a source or a binary, and what became of them."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import trio
from attrs import asdict

import clq
from clq.cli import files, specialization
from clq.cli.files import Input
from clq.cli.terminal import COLUMNS, print_json, print_log, print_section
from clq.compiler import debugging
from clq.compiler.service import tasks
from clq.devices.amdgpu.device import AmdDevice
from clq.devices.cpu.device import CpuDevice
from clq.program.binary import Binary

Report = dict[str, Any]


def run(arguments: Namespace) -> int:
    given = Input.read(arguments.file)
    report = {"file": str(given.path), "kind": given.kind}
    if given.binary and given.kind != "executable":
        _show(report | _unlinked(given.binary, arguments.kernel), arguments.json)
    else:
        _show(report | trio.run(_built, given, arguments), arguments.json)
    return 0


def _unlinked(binary: Binary, names: list[str] | None) -> Report:
    """Until it is linked it has no code, only signatures."""
    if unknown := set(names or ()) - binary.signatures.keys():
        known = ", ".join(binary.signatures) or "none"
        raise clq.Error(clq.ErrorCode.INVALID_KERNEL_NAME, f"no kernel {min(unknown)!r}: it has {known}")
    kernels = [
        {"name": name, "parameters": [each.declaration for each in binary.signatures[name].parameters]}
        for name in names or binary.signatures
    ]
    return {"device": binary.target, "kernels": kernels}


async def _built(given: Input, arguments: Namespace) -> Report:
    async with clq.open_context(files.device_for(arguments.device, [given])) as ctx:
        program = given.program(ctx, arguments.options)
        names = await program.kernel_names()
        print_log(program.build_log())
        chosen = [program.kernel(name) for name in arguments.kernel or names]
        specialization.check_names(arguments, [await each._signature(ctx.devices[0]) for each in chosen])
        kernels = [await _describe(each, ctx.devices[0], arguments) for each in chosen]
    return {"device": ctx.devices[0].spec, "kernels": kernels}


async def _describe(kernel: clq.Kernel, device: clq.Device, arguments: Namespace) -> Report:
    report = asdict(await kernel.info())
    if not (arguments.points or specialization.is_wanted(arguments)):
        return report | ({"assembly": await kernel.assembly()} if arguments.assembly else {})
    build = kernel.program._on(device)
    request, generate = await build._request(kernel.name), build._executor.generate
    assemble: Callable[..., str]
    inputs: tuple[object, ...]
    if isinstance(device, CpuDevice):
        facts = (
            specialization.facts_of(arguments, request.signature, device)
            if specialization.is_wanted(arguments)
            else None
        )
        assemble, inputs = tasks.cpu_assembly, (request, await device._target(), facts)
        code = await generate(tasks.cpu_code, *inputs)
        report |= {
            "resources": {"width": code.width},
            "notes": code.notes,
            "private_bytes": code.private_bytes,
        }
    elif specialization.is_wanted(arguments):
        raise clq.Error(clq.ErrorCode.INVALID_OPERATION, f"only the CPU specializes code, not {device.spec}")
    elif isinstance(device, AmdDevice):
        assemble, inputs = tasks.amd_assembly, (request, device._chip)
    else:
        raise clq.Error(
            clq.ErrorCode.INVALID_OPERATION, f"{device.spec} has a compiler of its own, and no IR"
        )
    if arguments.points:
        report["ir"] = await generate(debugging.listing, tuple(arguments.points), assemble, inputs)
    if arguments.assembly:
        report["assembly"] = await generate(assemble, *inputs)
    return report


def _show(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    kernels = report.pop("kernels")
    print_section(report.pop("file"), report if kernels else report | {"kernels": "none"})
    for kernel in kernels:
        print()
        print_section(_prototype(kernel), _rows(kernel))
        for note in kernel.get("notes", ()):
            print(f"  {note}")
        for code in filter(None, map(kernel.get, ("ir", "assembly"))):
            print(f"\n{code.rstrip()}")


def _prototype(kernel: Report) -> str:
    start = f"kernel void {kernel['name']}("
    line = f"{start}{', '.join(kernel['parameters'])})"
    return line if len(line) <= COLUMNS else start + f",\n{' ' * len(start)}".join(kernel["parameters"]) + ")"


def _rows(kernel: Report) -> Report:
    rows = dict(kernel.get("resources", {}))
    if width := rows.pop("width", None):
        rows["vectorized"] = f"yes, {width} work-items wide" if width > 1 else "no, one work-item at a time"
    sizes = ("required_local_size", "local_bytes", "private_bytes")
    return rows | {name: kernel[name] for name in sizes if kernel.get(name) is not None}
