"""Reads the Itanium-mangled names of overloaded functions, as far as built-ins need it."""

import re
from typing import NamedTuple

_SCALARS = {
    "v": "void", "b": "bool", "c": "char", "h": "uchar", "s": "short", "t": "ushort", "i": "int",
    "j": "uint", "l": "long", "m": "ulong", "Dh": "half", "f": "float", "d": "double",
}  # fmt: skip
_ACCESS = {"ro": "read_only", "wo": "write_only", "rw": "read_write"}
_TOKEN = re.compile(
    r"(?P<pointer>P(U3AS\d)?r?V?K?)|(?P<atomic>U7_Atomic)|Dv(?P<width>\d+)_"
    r"|S(?P<earlier>[0-9A-Z]*)_|(?P<length>\d+)|(?P<scalar>Dh|[vbchstijlmfd])"
)
_MAX_LENGTH = 256  # far above any built-in's; it bounds the nesting of types


class Overload(NamedTuple):
    name: str
    parameters: tuple[str, ...]  # without qualifiers or spaces, such as "float4*"


def demangle(symbol: str) -> Overload | None:
    """None if the symbol is not mangled, or has a type that no built-in takes."""
    match = re.match(r"_Z(\d+)", symbol)
    if match is None or len(symbol) > _MAX_LENGTH:
        return None
    end = match.end() + int(match[1])
    reader = _Reader(symbol[end:])
    parameters = []
    try:
        while reader.rest:
            parameters.append(reader.read_type())
    except LookupError:
        return None
    return Overload(symbol[match.end() : end], () if parameters == ["void"] else tuple(parameters))


class _Reader:
    def __init__(self, text: str) -> None:
        self.rest = text
        self._seen: list[str] = []  # what a substitution may refer to

    def read_type(self) -> str:
        token = _TOKEN.match(self.rest)
        if token is None:
            raise LookupError(self.rest)
        self.rest = self.rest[token.end() :]
        if token["scalar"]:
            return _SCALARS[token["scalar"]]
        if token["earlier"] is not None:
            return self._seen[int(token["earlier"], 36) + 1 if token["earlier"] else 0]
        if token["pointer"]:
            # What is pointed to always has an address space, even where none is spelt out.
            self._seen.append(self.read_type())
            found = self._seen[-1] + "*"
        elif token["atomic"]:
            found = "atomic_" + self.read_type()
        elif token["width"]:
            found = self.read_type() + token["width"]
        else:
            found = self._read_name(int(token["length"]))
        self._seen.append(found)
        return found

    def _read_name(self, length: int) -> str:
        name, self.rest = self.rest[:length], self.rest[length:]
        if image := re.fullmatch(r"ocl_(image\w+)_(ro|wo|rw)", name):
            return f"{_ACCESS[image[2]]}{image[1]}_t"
        return name.removeprefix("ocl_") + "_t" if name.startswith("ocl_") else name
