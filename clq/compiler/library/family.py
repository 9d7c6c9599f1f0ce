"""Compact definitions of built-ins, and their expansion into OpenCL C.

A definition is a signature and a body, repeated for some element types, vector widths and address
spaces. Both may use these placeholders, shown for `float4`:

    $T  float4    $S  float    $N  4 (empty for a scalar)    $BITS  32
    $I  int4      $U  uint4    the integers of the same size
    $R  int4      the type of a comparison: $I for vectors, but int for scalars
    $AS           each address space in turn; of a pair of them, the second is $AS2
    $CAST(x, type)             converts a scalar or a vector as a C cast does

A body may call any other built-in.
"""

import re
from collections.abc import Callable, Sequence
from itertools import product
from string import Template
from typing import NamedTuple

from clq.compiler.library.types import VECTORS, WIDTHS, Type

Text = str | Callable[[Type], str]
Space = str | tuple[str, str]

_SIGNATURE = re.compile(r"(?P<result>[^(]*[ *])(?P<name>[\w${}]+)\((?P<parameters>.*)\)", re.DOTALL)
_PARAMETER = re.compile(r"\s*(?P<type>.*?[\s*])(?P<name>\w+)\s*")
_QUALIFIERS = re.compile(r"\b(const|volatile|__global|__local|__private|__generic|__constant)\b|\s")
_WIDTH = re.compile(r"\$N|\$\{N\}")
_TYPEDEFS = {"size_t": "ulong", "cl_mem_fence_flags": "uint", "atomic_flag*": "atomic_int*"}


class Definition(NamedTuple):
    signature: Text
    body: Text
    elements: Sequence[str]
    widths: Sequence[int]
    spaces: Sequence[Space]
    header: Text
    relaxed: Text | None
    attributes: str

    def names(self) -> set[str]:
        first = _raw(self.signature, Type(self.elements[0], self.widths[0]))
        name = _parse(first)["name"]
        if "$" not in name:
            return {name}
        # Every build that calls a built-in waits for all names, and only the width can be part of one.
        before, after = _WIDTH.split(name)
        return {f"{before}{width if width > 1 else ''}{after}" for width in self.widths}

    def parameter_types(self, name: str, type: Type) -> tuple[str, ...] | None:
        """The unqualified parameter types of the overload for `type`, if it has this name."""
        signature = _parse(expand(self.signature, type))
        if signature["name"] != name:
            return None
        return tuple(_TYPEDEFS.get(kind, kind) for kind, _ in _parameters(signature))

    def prototypes(self, name: str) -> list[str]:
        cases = product(self.elements, self.widths, self.spaces)
        signatures = (expand(self.signature, Type(element, width), space) for element, width, space in cases)
        return [signature for signature in signatures if _parse(signature)["name"] == name]

    def source(self, element: str, relaxed: bool) -> str:
        """All overloads for one element type."""
        body = self.relaxed if relaxed and self.relaxed else self.body
        # Defining a name hides clang's other overloads of it from the code below. So all the bodies,
        # which may call those, come first.
        bodies, entries = [], []
        for number, (width, space) in enumerate(product(self.widths, self.spaces)):
            type = Type(element, width)
            signature = _parse(expand(self.signature, type, space))
            inner = f"HELPER {signature['result']} body{number}({signature['parameters']})"
            bodies.append(f"{inner} {{\n{expand(body, type, space)}\n}}")
            arguments = ", ".join(name for _, name in _parameters(signature))
            entries.append(f"{self.attributes} {signature[0]} {{ return body{number}({arguments}); }}")
        return "\n".join([expand(self.header, Type(element)), *bodies, *entries, ""])


class Family:
    """Related built-ins. `header` precedes each of them, with the placeholders of the scalar type."""

    def __init__(self, header: Text = "") -> None:
        self._header = header
        self.definitions: list[Definition] = []

    def define(
        self,
        signature: Text,
        body: Text,
        elements: Sequence[str] = ("int",),
        widths: Sequence[int] = WIDTHS,
        *,
        spaces: Sequence[Space] = ("",),
        header: Text | None = None,
        relaxed: Text | None = None,
        noinline: bool = False,
        overloaded: bool = True,
    ) -> None:
        """Add overloads. `relaxed` is the body under fast math; `header` replaces the family's."""
        attributes = "OVERLOAD" * overloaded + " __attribute__((noinline))" * noinline
        header = self._header if header is None else header
        self.definitions.append(
            Definition(signature, body, elements, widths, spaces, header, relaxed, attributes)
        )

    def define_by_lanes(
        self, signature: str, elements: Sequence[str], *, spaces: Sequence[Space] = ("",)
    ) -> None:
        """Add vector overloads that call the scalar one for each lane. Pointers are outputs."""

        def body(type: Type) -> str:
            return _call_by_lanes(_parse(expand(signature, type)), type)

        self.define(signature, body, elements, VECTORS, spaces=spaces, header="")


def expand(text: Text, type: Type, space: Space = "") -> str:
    first, second = (space, space) if isinstance(space, str) else space
    return Template(_raw(text, type)).substitute(
        T=type,
        S=type.element,
        N=type.suffix,
        BITS=type.bits,
        I=type.signed,
        U=type.unsigned,
        R=type.signed if type.is_vector else "int",
        AS=first,
        AS2=second,
        CAST="__builtin_convertvector" if type.is_vector else "CAST_SCALAR",
    )


def _raw(text: Text, type: Type) -> str:
    return text if isinstance(text, str) else text(type)


def _parse(signature: str) -> re.Match[str]:
    match = _SIGNATURE.fullmatch(signature)
    assert match is not None, signature
    return match


def _parameters(signature: re.Match[str]) -> list[tuple[str, str]]:
    matches = map(_PARAMETER.fullmatch, signature["parameters"].split(","))
    return [(_QUALIFIERS.sub("", match["type"]), match["name"]) for match in matches if match]


def _call_by_lanes(signature: re.Match[str], type: Type) -> str:
    before, after, columns = [], [], []
    for kind, name in _parameters(signature):
        if kind.endswith("*"):
            temporaries = [f"{name}_{lane}" for lane in range(type.width)]
            before.append(f"{kind.removesuffix(type.suffix + '*')} {', '.join(temporaries)};")
            after.append(f"*{name} = ({kind[:-1]})({', '.join(temporaries)});")
            columns.append([f"&{temporary}" for temporary in temporaries])
        else:
            columns.append([name + lane * kind.endswith(type.suffix) for lane in type.lanes])
    calls = ", ".join(f"{signature['name']}({', '.join(row)})" for row in zip(*columns, strict=True))
    result = signature["result"]
    return "\n".join([*before, f"{result} result = ({result})({calls});", *after, "return result;"])
