"""Integers as sums of multiples of other values. It ignores wrapping, so it may only guide choices."""

from __future__ import annotations

from typing import NamedTuple

from clq.compiler.ir.values import Const, Value

_MAX_DEPTH = 24


class Affine(NamedTuple):
    terms: dict[Value, int]
    constant: int = 0

    def plus(self, other: Affine, times: int = 1) -> Affine:
        terms = self.terms | {each: self.terms.get(each, 0) + times * n for each, n in other.terms.items()}
        return Affine({each: n for each, n in terms.items() if n}, self.constant + times * other.constant)


ZERO = Affine({})


class AffineForms:
    def __init__(self) -> None:
        self._forms: dict[Value, Affine] = {}
        self._equal: dict[tuple[object, ...], Value] = {}  # one of the ids that two branches each ask for

    def of(self, value: Value, depth: int = 0) -> Affine:
        if value not in self._forms:
            self._forms[value] = self._compute(value, depth + 1)
        return self._forms[value]

    def _compute(self, value: Value, depth: int) -> Affine:
        op, args = value.op, value.args
        if isinstance(value, Const):
            return Affine({}, value.signed)
        if depth <= _MAX_DEPTH:
            if op in ("sext", "zext", "trunc"):
                return self.of(args[0], depth)
            if op in ("add", "sub"):
                return self.of(args[0], depth).plus(self.of(args[1], depth), 1 if op == "add" else -1)
            if op in ("mul", "shl") and isinstance(factor := args[1], Const):
                return ZERO.plus(
                    self.of(args[0], depth), factor.signed if op == "mul" else 1 << factor.value % 64
                )
        if op and op != "phi" and not args:
            value = self._equal.setdefault((op, value.type, value.attr), value)
        return Affine({value: 1})
