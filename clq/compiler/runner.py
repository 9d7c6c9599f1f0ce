"""Runs every pass, and verifies, prints, skips or stops it as `debugging.Settings` ask."""

import re
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec

from clq.compiler import debugging
from clq.compiler.ir.fuel import Fuel
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import Access, MemoryObject
from clq.compiler.ir.values import Function, Value

P = ParamSpec("P")


def start(kernel: Kernel, variant: str) -> None:
    """Takes over a kernel that has just been read."""
    settings = kernel.settings = debugging.current()
    # The same in each run of a program, and seldom the same for two kernels of one name.
    build = f"{re.sub(r'[^A-Za-z0-9]', '_', kernel.signature.name)}.{variant}.{kernel.size()}"
    kernel.fuel = Fuel(build, settings.limit_of(build))
    _inspect(kernel, "read")


def run(
    pass_: Callable[Concatenate[Kernel, P], bool], kernel: Kernel, *args: P.args, **more: P.kwargs
) -> bool:
    """Returns whether the pass changed the kernel. It must leave the blocks in order, and no use stale."""
    name, settings = pass_.__name__, kernel.settings
    assert name in debugging.OPTIMIZATIONS or name in debugging.LOWERINGS, f"{name} is not a declared pass"
    if name in settings.skip:
        return False
    if settings.log:
        kernel.fuel.on_change = partial(_log, kernel, name)
    changed = pass_(kernel, *args, **more)
    _inspect(kernel, name, changed=changed)
    return changed


def show(kernel: Kernel, name: str, *, changed: bool = True) -> None:
    """Prints the IR, if that is asked for at this point."""
    if _prints(kernel, name, changed=changed):
        # The tools are imported late, so that a first launch does not wait for them.
        from clq.compiler.ir.text import format_kernel

        _show(kernel, name, format_kernel(kernel))


def _inspect(kernel: Kernel, name: str, *, changed: bool = True) -> None:
    show(kernel, name, changed=changed)
    if kernel.settings.verify:
        from clq.compiler.ir.verify import verify_kernel

        _raise_any(kernel, name, verify_kernel(kernel))


def check_lowered(kernel: Kernel, function: Function) -> Function:
    """For each function that a back end is about to print."""
    if _prints(kernel, "lowered"):
        from clq.compiler.ir.text import format_function

        _show(kernel, "lowered", format_function(function))
    if kernel.settings.verify:
        from clq.compiler.ir.verify import verify_lowered

        _raise_any(kernel, "lowered", verify_lowered(function))
    return function


def check_llvm(kernel: Kernel, text: str) -> str:
    """For the text that a back end is about to give to LLVM."""
    if _prints(kernel, "llvm"):
        _show(kernel, "llvm", text + "\n")
    if kernel.settings.verify:
        from clq.compiler.ir.poison import find_undefined

        _raise_any(kernel, "llvm", next(find_undefined(text), None))
    return text


class VerifierError(AssertionError):
    """The compiler has broken a rule of its own."""


def _raise_any(kernel: Kernel, name: str, problem: str | None) -> None:
    if problem:
        raise VerifierError(f"{kernel.fuel.build}, after {name}: {problem}")


def _prints(kernel: Kernel, name: str, *, changed: bool = True) -> bool:
    wanted = kernel.settings.print_after
    return name in wanted or (changed and "all" in wanted)


def _show(kernel: Kernel, name: str, text: str) -> None:
    kernel.settings.show(f"; {kernel.fuel.build}, after {name}, {kernel.fuel.used} changes\n{text}\n")


def _log(kernel: Kernel, name: str, number: int, action: str, subject: Value | None) -> None:
    line = f"{kernel.fuel.build} {number} {name}: {action} {_describe(subject) if subject else ''}"
    line += f" in {kernel.function.name}" if kernel.whole else ""
    debugging.append(kernel.settings.log, " ".join(line.split()) + "\n")


def _describe(value: Value) -> str:
    if isinstance(value, MemoryObject):
        return value.description
    if isinstance(value.attr, Access):
        return f"the {value.op} at {value.attr.place}"
    return f"{value.op} {value.attr if isinstance(value.attr, str | int) else ''} {value.type}"
