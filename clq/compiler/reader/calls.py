"""A call whose arguments have been read."""

from collections.abc import Callable
from typing import NamedTuple

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import Access
from clq.compiler.reader.operands import Parts
from clq.compiler.reader.types import Type


class Call(NamedTuple):
    build: Builder
    result: Type
    types: list[Type]
    args: list[Parts]
    find_access: Callable[[], Access]

    @property
    def access(self) -> Access:
        """Its place, and how it touches memory if it does. Most calls never ask."""
        return self.find_access()
