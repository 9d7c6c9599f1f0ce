"""`clq build`: a linter, and the maker of binaries."""

import errno
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import trio

import clq
from clq.cli import files
from clq.cli.files import Input
from clq.cli.terminal import DIAGNOSTIC, describe, print_json, print_log


def run(arguments: Namespace) -> int:
    together = arguments.output or arguments.link or arguments.library
    groups = [arguments.files] if together else [[path] for path in arguments.files]
    reports = [_report(paths, arguments) for paths in groups]
    if arguments.json:
        print_json(reports)
    return 0 if all(report["ok"] for report in reports) else 1


def _report(paths: list[Path], arguments: Namespace) -> dict[str, Any]:
    report = {"files": list(map(str, paths)), "ok": False, "kernels": []}
    try:
        kernels, log = trio.run(_build, paths, arguments)
        report |= {"ok": True, "kernels": kernels}
    except clq.BuildError as error:
        log = error.log
    except (clq.Error, OSError) as error:
        # A bad device or option is no fault of this file, and would only be repeated for the others.
        if not arguments.json and not _is_about_a_file(error):
            raise
        log = f"clq: error: {describe(error)}"
    if not arguments.json:
        print_log(log)
    return report | {"diagnostics": list(map(_diagnostic, DIAGNOSTIC.finditer(log)))}


def _is_about_a_file(error: clq.Error | OSError) -> bool:
    return isinstance(error, OSError) or error.code is clq.ErrorCode.INVALID_BINARY


def _diagnostic(match: re.Match[str]) -> dict[str, Any]:
    fields: dict[str, Any] = match.groupdict()
    return fields | {name: fields[name] and int(fields[name]) for name in ("line", "column")}


async def _build(paths: list[Path], arguments: Namespace) -> tuple[list[str], str]:
    inputs = list(map(Input.read, paths))
    _check_output(arguments.output, inputs, arguments.compile)
    async with clq.open_context(files.devices_for(arguments.device, inputs)) as ctx:
        device = ctx.devices[0]
        parts = [each.program(ctx, arguments.options) for each in inputs]
        program = await _combined(ctx, parts, inputs, arguments)
        kernels = await program.kernel_names()
        # Taken now, the log has the diagnostics without the notes on generated code.
        log = "".join(each.build_log(device) for each in parts)
        if not (arguments.compile or arguments.library):
            await program.build()
        if arguments.output:
            files.write(arguments.output, await program.binary(device))
    return kernels, log


async def _combined(
    ctx: clq.Context, parts: list[clq.Program], inputs: list[Input], arguments: Namespace
) -> clq.Program:
    binary = inputs[0].binary
    if arguments.compile:
        await parts[0].compile()
    elif arguments.library or len(parts) > 1 or (binary and binary.kind.value != "executable"):
        return await ctx.link(parts, options="-create-library" if arguments.library else "")
    return parts[0]


def _check_output(output: Path | None, inputs: list[Input], is_object: bool) -> None:
    if output is None:
        return
    if is_object and len(inputs) > 1:
        raise OSError(errno.EINVAL, "an object is made from one file; use --library for several", str(output))
    if output.exists() and any(output.samefile(each.path) for each in inputs):
        raise OSError(errno.EINVAL, "the output would replace an input", str(output))
