"""Refuses samplers that repeat with pixel coordinates.

The specification leaves them undefined, and Intel's CPU runtime ends the process.
"""

import re
from collections.abc import Iterable

from clq.compiler.llvm_text.module import Module
from clq.errors import BuildError, Error, ErrorCode

_NORMALIZED, _ADDRESSING = 0b1, 0b1110
_REPEATING = (6, 8)  # CLK_ADDRESS_REPEAT and CLK_ADDRESS_MIRRORED_REPEAT
_DECLARED = re.compile(r"@__translate_sampler_initializer\(i32 (?:noundef )?(\d+)\)")
_READ_AT_FLOATS = re.compile(r"read_image\w*ocl_sampler(?:Dv\d+_)?f")
_PROBLEM = "on a driver's device, a sampler that repeats needs normalized coordinates"


def check_argument(bits: int) -> None:
    if _repeats_pixels(bits):
        raise Error(ErrorCode.INVALID_SAMPLER, _PROBLEM)


def check_declared(module: Module, functions: Iterable[str], subject: str) -> None:
    """Code that reads only at integer coordinates is let through, since drivers run it."""
    ir = "".join(module.text[each.start : each.end] for each in map(module.functions.__getitem__, functions))
    if any(_repeats_pixels(int(bits)) for bits in _DECLARED.findall(ir)) and _READ_AT_FLOATS.search(ir):
        raise BuildError(f"{subject}: error: {_PROBLEM}; use CLK_NORMALIZED_COORDS_TRUE, or clamp")


def _repeats_pixels(bits: int) -> bool:
    return not bits & _NORMALIZED and bits & _ADDRESSING in _REPEATING
