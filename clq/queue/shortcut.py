"""For each signature, a function with no loop or call in it that packs the usual arguments.

Usual are buffers of a kind that the packer has accepted before, and plain numbers. The text holds
only parameters' numbers, never their names, so kernels of the same form share it.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

import numpy as np

from clq.compiler import abi
from clq.compiler.signature import Kind, Parameter
from clq.memory.buffer import Buffer
from clq.memory.storage import Access, Space

# Takes the header and the arguments, adds to the accesses, and returns the launch block. For anything
# else it returns None or raises one of REFUSALS, and the packer finds out what is wrong, if anything.
Shortcut: TypeAlias = Callable[[bytes, Sequence[Any], list[Access]], bytes | None]
REFUSALS = (ValueError, OverflowError, struct.error)

_STRUCT_CODES = {"i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I", "i8": "q", "u8": "Q"}
_STRUCT_CODES |= {"f4": "f", "f8": "d"}
_INTEGERS = frozenset({int, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_FLOATS = frozenset({float, np.float32, np.float64})


def make_shortcut(
    parameters: Sequence[Parameter],
    converters: Sequence[Callable[[Any, list[Access]], bytes]],
    accepted: Sequence[set[object]],
    space: Space,
) -> Shortcut:
    """`accepted` holds, for each parameter, the layouts of the buffers that have suited it."""
    names: dict[str, Any] = {"Buffer": Buffer, "INTEGERS": _INTEGERS, "FLOATS": _FLOATS, "space": space}
    tests, touched, slots, layout = ["True"], [], ["header"], f"<{abi.HEADER.size}s"
    for n, parameter in enumerate(parameters):
        size, declared = abi.slot_size(parameter), parameter.type
        code = _STRUCT_CODES.get(declared.number or "") if declared and declared.lanes == 1 else None
        if parameter.kind in (Kind.GLOBAL, Kind.CONSTANT):
            names[f"accepted{n}"] = accepted[n]
            touched.append(f"a{n}._write" if parameter.writable else f"a{n}._read")
            tests.append(f"type(a{n}) is Buffer and a{n}._layout in accepted{n} and {touched[-1]}")
            slots.append(f"a{n}._slot" if space is None else f"a{n}._slot_in(space)")
            layout += f"{size}s"
        elif parameter.kind is Kind.VALUE and code:
            tests.append(f"type(a{n}) in {'FLOATS' if code in 'fd' else 'INTEGERS'}")
            slots.append(f"a{n}")
            layout += f"{code}{size - struct.calcsize(code)}x"
        else:
            names[f"convert{n}"] = converters[n]
            slots.append(f"convert{n}(a{n}, accesses)")
            layout += f"{size}s"
    names["pack"] = struct.Struct(layout).pack
    text = f"""
def shortcut(header, args, accesses):
    [{", ".join(f"a{n}" for n in range(len(parameters)))}] = args
    if {" and ".join(tests)}:
        accesses += ({"".join(f"{each}, " for each in touched)})
        return pack({", ".join(slots)})
"""
    exec(_compiled(text), names)
    shortcut: Shortcut = names.pop("shortcut")
    return shortcut


@lru_cache(256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<clq argument packer>", "exec")
