"""Turns clang's diagnostics into a log that names the fix."""

import re
from collections.abc import Collection, Iterator
from itertools import groupby, pairwise

from clq.compiler.frontend import call_hints
from clq.compiler.frontend.local_variables import MISPLACED

MAX_LOG_CHARACTERS = 1 << 16

_DIAGNOSTIC_START = re.compile(r"^(?=\S)", re.MULTILINE)
_COUNT = re.compile(r"\d+ (warning|error).* generated\.\n")
_EXTENSION = re.compile(r"warning: (?:\w+ )?OpenCL extension '(\w+)'.*")
# Sources enable these vendors' extensions, seldom under an #ifdef, for what the language has anyway.
_NEEDLESS = ("cl_amd_fp64", "cl_amd_printf", "cl_arm_printf", "cl_intel_printf", "cl_nv_pragma_unroll")
_SPACE = r"__(?:global|local|constant|private|generic)"
_PASSING = re.compile(
    rf"error: passing '[^']*?({_SPACE})[^']*'.* to parameter of type '[^']*__private.*address space"
)
_ARRAY_PARAMETER = re.compile(r"note: passing argument to parameter '(\w+)' here\n.*\b\1\s*\[")
# A pattern of the diagnostic, and advice in which its groups can be used.
_HINTS = (
    (
        r"invalid operands to binary expression \('[^']*\*[^']*'.* and '[^']*\*",
        "both operands are pointers; to use their elements, index them, as in a[i] + b[i]",
    ),
    (
        r"invalid operands to binary expression \(.*\*",
        "one operand is a pointer; to use its element, index it, as in a[i]",
    ),
    (
        r"(?:__constant.*__generic|__generic.*__constant).*changes address space",
        "a pointer with no address space (__generic) reaches __global, __local and __private memory, but not"
        " __constant; declare both `__constant`, or the data `const __global`",
    ),
    (
        rf"(?:{_SPACE}).*(?:changes address space|non-overlapping address spaces)",
        "a pointer to one address space (__global, __local, __constant, __private) cannot stand for a pointer"
        " to another; declare both with the same one, or copy the data. One that names none is __private, or"
        " __generic from OpenCL C 2.0 on",
    ),
    (
        r"error:.*(?:'pipe'|'(?:\w*(?:read|write)_pipe|get_pipe_\w+|reserve_id_t)')",
        "clq does not support pipes (__opencl_c_pipes); pass the data between kernels in a buffer",
    ),
    (
        r"error:.*'(?:enqueue_kernel|enqueue_marker|get_default_queue|queue_t|clk_event_t|ndrange_\w+)'",
        "clq does not support device-side enqueue (__opencl_c_device_enqueue); enqueue from the host",
    ),
    (MISPLACED, "clq takes a __local variable here, but none with an initializer; assign to it instead"),
    (r"error: blocks support disabled", "clq does not support blocks (^); use a function"),
    (
        r"error: '(?:stdio|stdlib|stdint|stddef|string|math|float|limits)\.h' file not found",
        "OpenCL C has no C library; its types and built-in functions need no #include",
    ),
    (r"error: '.*' file not found", "name the header's folder with -I, or give the source as a pathlib.Path"),
    (r"error: #include nested too deeply", "a file includes itself; give it `#pragma once` or a guard"),
    (r"error: source file is not valid UTF-8", "outside comments, save the source as UTF-8"),
    (r"error: .* byte order mark detected", "save the file as UTF-8"),
    (
        r"error: (?:unexpected character|character) <U\+(?:201[389CD]|2212)>",
        "this looks like a typographic quote or dash from a web page; type the ASCII one",
    ),
    (
        r"error: .*character <(U\+(?:200[B-F]|2060|FEFF))>",
        r"\1 is invisible, and comes from a web page or from the start of a joined file; delete it",
    ),
)
_CONSTANT_DATA = (
    r"error: (?:program scope variable must reside in constant|variables in function scope cannot)",
    "declare constant data `__constant`, outside any function, or build with -cl-std=CL3.0",
)
_NEWER_LANGUAGE = (
    r"error:.*'(?:ctz|work_group_\w+|atomic_\w+_explicit|atomic_fetch_\w+|atomic_(?:u?int|u?long|half|float|double|flag)"
    r"|atomic_(?:init|load|store|exchange|compare_exchange_\w+|flag_\w+|work_item_fence)|to_(?:global|local|private)"
    r"|memory_(?:order|scope)\w*|get_(?:global|local)_linear_id|get_enqueued_local_size|__generic)'",
    "this needs OpenCL C 3.0; build with -cl-std=CL3.0",
)


def explain(log: str, extensions: Collection[str], version: int) -> str:
    """The log with advice added."""
    hints = (*_HINTS, _CONSTANT_DATA, _NEWER_LANGUAGE) if version < 200 else _HINTS
    parts, size = [], 0
    for diagnostic, following in pairwise([*_diagnostics(log), ""]):
        if match := _EXTENSION.search(diagnostic):
            if match[1] in extensions or match[1] in _NEEDLESS:
                continue
            message = f"warning: clq does not have the extension '{match[1]}'; only a use of it is an error"
            diagnostic = diagnostic.replace(match[0], message)
        size += len(diagnostic)
        # A flood of warnings must not push out the errors, of which clang gives few.
        if size <= MAX_LOG_CHARACTERS or "error: " in diagnostic.partition("\n")[0]:
            advice = _on_array(diagnostic, following) or call_hints.advice(diagnostic, version)
            advice = advice or _advice(diagnostic, hints)
            parts.append(f"{diagnostic}note: {advice}\n" if advice else diagnostic)
    if size > MAX_LOG_CHARACTERS:
        parts.append("note: more warnings were left out\n")
    return "".join(parts)


def missing_extensions(log: str, extensions: Collection[str]) -> list[str]:
    """Errors for -Werror. Clang cannot give them, since it also warns of pragmas that are in order."""
    matches = ((_EXTENSION.search(diagnostic), diagnostic) for diagnostic in _diagnostics(log))
    return [
        f"{diagnostic[: match.start()]}error: -Werror forbids enabling '{match[1]}', which clq lacks\n"
        for match, diagnostic in matches
        if match and match[1] not in (*extensions, *_NEEDLESS) and not re.search(r":\s*disable", diagnostic)
    ]


def _on_array(diagnostic: str, following: str) -> str:
    """Clang takes a parameter that is written as an array for a pointer to __private, even under 3.0."""
    passing, parameter = _PASSING.search(diagnostic), _ARRAY_PARAMETER.search(following)
    if not passing or not parameter:
        return ""
    name, space = parameter[1], passing[1]
    problem = f"the parameter '{name}' is written as an array, which takes only a private array"
    if space == "__generic":
        return f"{problem}; write it as a pointer, with `*{name}` or, for rows, `(*{name})[n]`"
    return f"{problem}; put `{space}` before its type to take this pointer"


def _diagnostics(log: str) -> Iterator[str]:
    """Each message with the lines that show its source, and once where it comes several times in a row."""
    return (part for part, _ in groupby(_DIAGNOSTIC_START.split(log)) if part and not _COUNT.fullmatch(part))


def _advice(diagnostic: str, hints: tuple[tuple[str, str], ...]) -> str:
    message = diagnostic.partition("\n")[0]
    for pattern, advice in hints if "error: " in message else ():
        if match := re.search(pattern, message):
            return match.expand(advice)
    return ""
