"""Finds the part of the library that defines a symbol."""

from collections.abc import Collection
from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple

from clq.compiler.library.family import Definition, Family
from clq.compiler.library.mangling import Overload, demangle
from clq.compiler.library.parts import compile_parts
from clq.compiler.library.types import Type

# Each of these modules has a `family`.
_MODULES = (
    "atomics",
    "bits",
    "common",
    "conversions",
    "geometric",
    "images",
    "integer",
    "math",
    "relational",
    "runtime",
    "sub_group",
    "vectors",
    "work_group",
)


class Part(NamedTuple):
    """The overloads of one definition for one element type."""

    definition: Definition
    element: str


def is_builtin(symbol: str) -> bool:
    """Whether the library defines it. What the back ends implement themselves does not count."""
    return find_part(symbol) is not None


def definitions(symbols: Collection[str], triple: str, relaxed: bool) -> list[str]:
    """LLVM modules that define the built-ins among `symbols`. They may call further built-ins."""
    parts = {id(part): part for part in map(find_part, sorted(symbols)) if part is not None}
    sources = dict.fromkeys(part.definition.source(part.element, relaxed) for part in parts.values())
    return compile_parts(list(sources), triple)


def prototypes(name: str) -> list[str]:
    """Of all overloads of a built-in, in OpenCL C. Any other name has none."""
    overloaded = (each for each in load_catalog().get(name, ()) if "OVERLOAD" in each.attributes)
    return [prototype for definition in overloaded for prototype in definition.prototypes(name)]


def find_part(symbol: str) -> Part | None:
    overload = demangle(symbol)
    if overload is not None:
        return _overloads(overload.name).get(overload)
    plain = (part for part in _overloads(symbol).values() if "OVERLOAD" not in part.definition.attributes)
    return next(plain, None)


@lru_cache(maxsize=1024)
def _overloads(name: str) -> dict[Overload, Part]:
    found: dict[Overload, Part] = {}
    for definition in load_catalog().get(name, ()):
        for element in definition.elements:
            part = Part(definition, element)
            for width in definition.widths:
                parameters = definition.parameter_types(name, Type(element, width))
                if parameters is not None:
                    found[Overload(name, parameters)] = part
    return found


@cache
def load_catalog() -> dict[str, list[Definition]]:
    """The definitions by name."""
    index: dict[str, list[Definition]] = {}
    for family in _families():
        for definition in family.definitions:
            for name in definition.names():
                index.setdefault(name, []).append(definition)
    return index


def _families() -> list[Family]:
    # Imported late, since a build that hits the cache needs none of them.
    return [import_module(f"{__package__}.{name}").family for name in _MODULES]
