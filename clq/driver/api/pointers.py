"""Reads and writes the host's memory."""

import ctypes
from collections.abc import Collection, Sequence
from ctypes import c_size_t, c_uint32
from itertools import count

from clq.compiler.abi import Size3
from clq.errors import Error, ErrorCode


def invalid(problem: str) -> Error:
    return Error(ErrorCode.INVALID_VALUE, problem)


def require(pointer: int, name: str) -> int:
    if not pointer:
        raise invalid(f"{name} is NULL")
    return pointer


def read_words(pointer: int, length: int) -> list[int]:
    return list((c_size_t * length).from_address(pointer)) if length else []


def read_list(pointer: int, length: int, name: str) -> list[int]:
    """Of a list that may be left out."""
    if bool(pointer) != bool(length):
        raise invalid(f"{name} is {'given' if pointer else 'NULL'}, and its length is {length}")
    return read_words(pointer, length)


def read_triple(pointer: int, name: str) -> Size3:
    x, y, z = read_words(require(pointer, name), 3)
    return x, y, z


def read_text(pointer: int) -> bytes:
    return ctypes.string_at(pointer) if pointer else b""


def read_properties(
    pointer: int, known: Collection[int], code: ErrorCode
) -> tuple[dict[int, int], list[int]]:
    """A list of names and values that ends with 0: by name, and as it was given."""
    found: dict[int, int] = {}
    if not pointer:
        return found, []
    for at in count(pointer, 2 * ctypes.sizeof(c_size_t)):
        if not (name := c_size_t.from_address(at).value):
            break
        if name in found or name not in known:
            problem = "is given twice" if name in found else "is not one that clq has here"
            raise Error(code, f"the property {name:#x} {problem}")
        found[name] = read_words(at, 2)[1]
    return found, [*(word for pair in found.items() for word in pair), 0]


def write_words(pointer: int, words: Sequence[int]) -> None:
    if pointer:
        (c_size_t * len(words)).from_address(pointer)[:] = [*words]


def write_uint(pointer: int, value: int) -> None:
    if pointer:
        c_uint32.from_address(pointer).value = value
