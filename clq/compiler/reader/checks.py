"""With -clq-sanitize, marks what only clang's text shows: declarations, branches, divisions and rows.

The library's own branches and divisions get no mark, since a built-in just passes an unset value on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import evolve

from clq.compiler.findings import CheckSite, Hazard, Origin
from clq.compiler.ir.memory import MemoryObject
from clq.compiler.ir.values import Const, Value, const, size_of
from clq.compiler.llvm_text.lines import Line
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.reader.globals import private_name
from clq.compiler.reader.operands import Parts, Step

if TYPE_CHECKING:
    from clq.compiler.reader.inliner import Inliner

RETURNED = "%retval"  # clang's variable for a function's result


class Checks:
    """For one call of one of the program's functions."""

    def __init__(self, inliner: Inliner) -> None:
        self._inliner, self._build = inliner, inliner.build
        self._indices: dict[str, list[tuple[Hazard, Step]]] = {}  # that each element's pointer was made with
        self._vectors: dict[str, tuple[Parts, Value]] = {}  # with their pointers and their loads
        self._parts: dict[str, Hazard] = {}  # whether such a pointer is to a row or a member

    def declared(self, zeros: Parts, variable: str) -> Parts:
        """What clang stores to a variable at its declaration."""
        origin = Origin(private_name(variable), self._inliner.place())
        return [each if isinstance(each, MemoryObject) else self._unset(each, origin) for each in zeros]

    def start_of(self, variable: str) -> Value:
        """The byte that fills a variable which clang may not zero."""
        missing = f"a missing return statement in '{function_name(self._inliner.body.name)}'"
        return self._unset(
            const("i8", 0), Origin(missing if variable == RETURNED else private_name(variable))
        )

    def _unset(self, zero: Value, origin: Origin) -> Value:
        return self._build.emit("unset", zero.type, (zero,), origin)

    def note_load(self, name: str, pointer: Parts, parts: Parts) -> None:
        if parts and parts[0].op == "part":
            self._vectors[name] = pointer, parts[0].args[0]

    def pick(self, tokens: list[str], index: Value) -> None:
        """For `v[i]` clang loads all of `v`, whose other elements may be other work-items'."""
        name = next((each for each in tokens if each[0] == "%"), "")
        if name in self._vectors:
            build, ((target, offset), load) = self._build, self._vectors.pop(name)
            skipped = build.binary(
                "mul", build.binary("llvm.umin", index, load.attr.count - 1), size_of(load.type)
            )
            build.emit(
                "load", load.type, (target, build.binary("add", offset, skipped)), evolve(load.attr, count=1)
            )
            load.attr = evolve(load.attr, is_excess=True)

    def branch(self, condition: Value) -> None:
        self._check(Hazard.BRANCH, 0, condition)

    def division(self, divisors: Parts) -> None:
        for divisor in divisors:
            if not isinstance(divisor, Const) or not divisor.value:
                self._check(Hazard.DIVISION, 0, self._build.compare("eq", divisor, 0), const("i64", 0))

    def note_element(self, line: Line, target: Value, steps: list[Step]) -> None:
        """An index matters only once its element is accessed, since `&row[n]` is a valid end."""
        base = next(filter(self._parts.__contains__, line.tokens), "")
        first, *rest = steps or [Step(const("i64", 0), None)]
        is_inside = isinstance(first.position, Const) and not first.position.value
        found = list(self._indices.get(base, ())) if is_inside else []
        part = self._parts.get(base) if is_inside else Hazard.ROW
        if not part and isinstance(target, MemoryObject) and target.size not in (None, first.size):
            # clang has folded the way to it. A whole object's bounds have a check of their own.
            part = Hazard.MEMBER if target.element_size >= first.size else Hazard.ROW
        for step in rest:
            # A last member of one element, or none, stands for any number.
            if part and step.length is not None and step.length > 1:
                found.append((part, step))
            part = Hazard.MEMBER if step.length is None else Hazard.ROW
        self._indices[line.result], self._parts[line.result] = found, part or Hazard.ROW

    def access(self, tokens: list[str]) -> None:
        """Of a line that goes through its pointers. A store's value is not one of them."""
        for name in tokens[-4:-3] if tokens[0] == "store" else tokens:
            for hazard, (index, count, _) in self._indices.get(name, ()):
                wide = self._build.resize(index, "i64", signed=True)
                if not isinstance(wide, Const) or wide.value >= (count or 0):
                    self._check(hazard, count or 0, self._build.compare("uge", wide, count or 0), wide)

    def _check(self, hazard: Hazard, size: int, *operands: Value) -> None:
        self._build.emit("check", "void", operands, CheckSite(hazard, self._inliner.place(), size))
