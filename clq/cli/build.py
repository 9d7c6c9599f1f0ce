"""`clq build`: a linter, and the maker of binaries."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import trio

import clq
from clq.cli import files
from clq.cli.files import Input
from clq.cli.terminal import DIAGNOSTIC, complain, explain, print_json, print_log
from clq.system.files import files_named_by


def run(arguments: Namespace) -> int:
    together = arguments.output or arguments.link or arguments.library
    named = [path for word in arguments.files for path in files_named_by(word)]
    groups = [named] if together else [[path] for path in named]
    reports = [_report(paths, arguments) for paths in groups]
    if arguments.json:
        print_json(reports)
    return 0 if all(report["ok"] for report in reports) else 1


def _report(paths: list[Path], arguments: Namespace) -> dict[str, Any]:
    report: dict[str, Any] = {"files": list(map(str, paths)), "ok": False, "kernels": []}
    try:
        report["kernels"], log = trio.run(_build, paths, arguments)
        report["ok"] = True
    except clq.BuildError as error:
        log = error.log
    except (clq.Error, OSError) as error:
        file, message = explain(error)
        if not arguments.json:
            if file is None:  # A bad device or option would only be repeated for the other files.
                raise
            complain(error)
        problem = {"file": file, "line": None, "column": None, "severity": "error", "message": message}
        return report | {"diagnostics": [problem]}
    if not arguments.json:
        print_log(log)
    return report | {"diagnostics": list(map(_diagnostic, DIAGNOSTIC.finditer(log)))}


def _diagnostic(match: re.Match[str]) -> dict[str, Any]:
    fields: dict[str, Any] = match.groupdict()
    return fields | {name: fields[name] and int(fields[name]) for name in ("line", "column")}


async def _build(paths: list[Path], arguments: Namespace) -> tuple[list[str], str]:
    inputs = list(map(Input.read, paths))
    if arguments.output:
        _check_output(arguments.output, inputs, arguments.compile)
    async with clq.open_context(files.device_for(arguments.device, inputs)) as ctx:
        parts = [each.program(ctx, arguments.options) for each in inputs]
        program = await _combined(ctx, parts, inputs, arguments)
        kernels = await program.kernel_names()
        # Taken now, the log has the diagnostics without the notes on generated code.
        log = "".join(each.build_log() for each in parts)
        if not (arguments.compile or arguments.library):
            await program.build()
            for name in kernels:  # of many kernels, `build` leaves the code to their launches
                await program.kernel(name).info()
        if arguments.output:
            files.write(arguments.output, await program.binary())
    return kernels, log


async def _combined(
    ctx: clq.Context, parts: list[clq.Program], inputs: list[Input], arguments: Namespace
) -> clq.Program:
    if arguments.compile:
        if inputs[0].kind != "source":
            raise files.refusal(inputs[0].path, "it is a binary, and -c takes sources")
        await parts[0].compile()
        return parts[0]
    if len(parts) == 1 and not arguments.library and inputs[0].kind in ("source", "executable"):
        return parts[0]
    for each in inputs:
        if each.kind == "executable":
            raise files.refusal(each.path, "an executable cannot be linked; make it with -c or --library")
    return await ctx.link(parts, options="-create-library" if arguments.library else "")


def _check_output(output: Path, inputs: list[Input], is_object: bool) -> None:
    if is_object and len(inputs) > 1:
        raise files.refusal(output, "an object is made from one file; use --library for several")
    if output.exists() and any(output.samefile(each.path) for each in inputs):
        raise files.refusal(output, "the output would replace an input")
    if output.exists() and output.suffix == ".cl":  # as after `-o *.cl`
        raise files.refusal(output, "the output would replace a source")
