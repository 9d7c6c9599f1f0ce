"""How the instruction tables describe an operation.

A row is (opcode, name, signature, function). In a signature such as "u32 u32 mask -> u32 mask":

- `u32`, `i16`, `f64` and the like take the encoding's next operand field; `b96` is that many raw bits;
- `mask` is a lane mask, as one bool a lane: a field in the long encoding, else VCC;
- a prefix names an operand that has no field of its own, or changes how the field is read: see `Role`.

The function gets NumPy arrays that broadcast against (waves, 32), and returns its result or a tuple of
them. Results are converted to the signature's types, so integers may be wider, and wrap.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

import numpy as np
from attrs import frozen

Function = Callable[..., Any]
Row = tuple[int, str, str, Function]


class Role(Enum):
    FIELD = ""
    HIGH = "high"  # a field, of whose register the upper half is meant
    SCALAR = "scalar"  # a field that names a scalar register in a vector instruction
    REGISTER = "register"  # a field, whose vector or scalar register's number the function gets
    TARGET = "target"  # the number of the destination register
    DESTINATION = "dst"  # what the destination held
    SOURCE = "src"  # the first source's register, as a result
    LITERAL = "literal"  # the word after the instruction
    IMMEDIATE = "immediate"  # a field that holds a number; the decoder knows which do
    SCC = "scc"
    VCC = "vcc"
    EXEC = "exec"
    M0 = "m0"
    WAVES = "waves"  # the function gets the whole state
    TRANSFER = "transfer"  # a last result that says where the waves go on, as one without results may


@frozen
class Slot:
    """Where an operation takes a source or puts a result."""

    role: Role
    dtype: np.dtype[Any]


@frozen
class Operation:
    """What an opcode computes, as a function over all lanes of many waves."""

    name: str
    sources: tuple[Slot, ...]
    results: tuple[Slot, ...]
    function: Function


_SHORT = {"scc": "scc:mask", "waves": "waves:u32", "m0": "m0:u32", "transfer": "transfer:u64"}
_KINDS = {"u": "u", "i": "i", "f": "f", "b": "V"}


def dtype_of(name: str) -> np.dtype[Any]:
    return np.dtype(np.bool_ if name == "mask" else f"{_KINDS[name[0]]}{int(name[1:]) // 8}")


def raw_type(bits: int) -> str:
    return f"u{bits}" if bits <= 64 else f"b{bits}"


def _slot(word: str) -> Slot:
    role, _, name = _SHORT.get(word, word).rpartition(":")
    return Slot(Role(role), dtype_of(name))


def table(prefix: str, *families: Iterable[Row]) -> dict[int, Operation]:
    operations = {}
    for family in families:
        for opcode, name, signature, function in family:
            sources, results = (tuple(map(_slot, side.split())) for side in signature.split("->"))
            assert opcode not in operations, name
            operations[opcode] = Operation(prefix + name, sources, results, function)
    return operations
