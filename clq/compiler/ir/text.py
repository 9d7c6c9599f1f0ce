"""The IR as text, for people and for tests. `parse.py` reads it back.

    kernel 'k' stage='neutral' words={0: 64}
    @0 = object 'buffer' 'argument 0 (global int *o)' position=104 parameter=0
    function 'k'() {
    b0:
      %0 = global_index i64 [0]
      %1 = mul i64 %0, i64 4
      store @0, %1, i32 7 [place=('k.cl', 2, 5)]
      return
    }

A subroutine starts as in `subroutine 'f'(i32 %0) -> (float, i32) {`.

A constant is its type and its bits, signed for an integer. Attributes are Python literals in brackets,
without those that have their defaults. A comment is a line that starts with a semicolon.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import attrs

from clq.compiler.faults import Place
from clq.compiler.ir.kernel import NOWHERE, Kernel
from clq.compiler.ir.memory import NULL, MemoryObject, Space
from clq.compiler.ir.values import Block, Const, Function, Literal, Phi, Value, is_integer

_PLAIN_OBJECT = MemoryObject(Space.PRIVATE, "", None)
OBJECT_FIELDS = (
    *("size", "element_size", "position", "constant", "trusted", "is_lent"),
    *("number", "parameter", "data"),
)
KERNEL_FIELDS = {"words": {}, "prints": False, "disjoint": False, "xz_swapped": False}
OBJECT_LISTS = ("variables", "constants", "escaped")
HINTS = {True: " likely", False: " unlikely", None: ""}


def format_kernel(kernel: Kernel) -> str:
    kernel = kernel.whole or kernel
    functions = [
        *kernel.bodies(),
        *(each for each in kernel.functions.values() if each is not kernel.function),
    ]
    formatter = Formatter(functions)
    bodies = [formatter.function(each, is_subroutine=each.name in kernel.subroutines) for each in functions]
    head = [f"kernel {kernel.signature.name!r} stage={str(kernel.stage.name).lower()!r}"]
    head += [
        f"{key}={getattr(kernel, key)!r}"
        for key, plain in KERNEL_FIELDS.items()
        if getattr(kernel, key) != plain
    ]
    head += _changed_fields(kernel.options)
    head += [
        f"{key}={formatter.objects(getattr(kernel, key))}" for key in OBJECT_LISTS if getattr(kernel, key)
    ]
    return "\n".join([" ".join(head), *formatter.declarations(), *bodies]) + "\n"


def format_function(function: Function) -> str:
    return Formatter([function]).function(function) + "\n"


class Formatter:
    """Numbers values and blocks in their order, so that equal code has equal text."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._names: dict[Value | Block, str] = {NULL: "@null"}
        self._objects: list[MemoryObject] = []
        for function in functions:
            values = [value for block in function.blocks for value in block.values() if value.type != "void"]
            self._names |= {value: f"%{index}" for index, value in enumerate([*function.params, *values])}
            self._names |= {block: f"b{index}" for index, block in enumerate(function.blocks)}

    def name(self, value: Value | Block) -> str:
        if value in self._names:
            return self._names[value]
        if isinstance(value, Const):
            return f"{value.type} {value.signed if is_integer(value.type) else hex(value.value)}"
        if isinstance(value, Literal):
            return f"{value.type} {value.text}"
        if isinstance(value, MemoryObject):
            self._names[value] = f"@{len(self._objects)}"
            self._objects.append(value)
            return self._names[value]
        return "?"  # in broken code

    def objects(self, targets: Sequence[MemoryObject]) -> str:
        return repr([self.name(target) for target in targets])

    def declarations(self) -> list[str]:
        """Of the objects that have been named, and of those that they point to."""
        lines = []
        for target in self._objects:
            words = [f"{self.name(target)} = object {target.space.value!r} {target.description!r}"]
            words += [
                f"{key}={getattr(target, key)!r}"
                for key in OBJECT_FIELDS
                if getattr(target, key) != getattr(_PLAIN_OBJECT, key)
            ]
            words += [f"leaves={list(target.leaves)}"] if target.leaves else []
            words += [f"refers_to={self.objects(target.refers_to)}"] if target.refers_to else []
            lines.append(" ".join(words))
        return lines

    def function(self, function: Function, *, is_subroutine: bool = False) -> str:
        params = ", ".join(f"{param.type} {self.name(param)}" for param in function.params)
        head = f"{function.name!r}({params})"
        results = ", ".join(function.results)
        lines = [f"subroutine {head} -> ({results}) {{" if is_subroutine else f"function {head} {{"]
        for block in function.blocks:
            lines += [f"{self.name(block)}:", *(f"  {self.line(value)}" for value in block.values())]
            lines.append(f"  {self._terminator(block)}")
        return "\n".join([*lines, "}"])

    def line(self, value: Value | Block) -> str:
        if isinstance(value, Block):
            return f"{self.name(value)}: ... {self._terminator(value)}"
        head = value.op if value.type == "void" else f"{self.name(value)} = {value.op} {value.type}"
        operands = list(map(self.name, value.args))
        if isinstance(value, Phi):
            pairs = [(self.name(pred), incoming) for pred, incoming in value.incoming.items()]
            pairs.sort(key=lambda pair: (len(pair[0]), pair[0]))
            operands = [f"{label}: {self.name(incoming)}" for label, incoming in pairs]
        attr = " ".join(_changed_fields(value.attr)) if attrs.has(type(value.attr)) else repr(value.attr)
        marks = f"[{attr}]" if attr and value.attr is not None else ""
        return " ".join(filter(None, [head, ", ".join(operands), marks]))

    def _terminator(self, block: Block) -> str:
        word = {0: "return", 1: "jump"}.get(len(block.succs), "branch")
        operands = ", ".join([*map(self.name, block.operands), *map(self.name, block.succs)])
        return f"{word} {operands}".rstrip() + (HINTS[block.likely] if word == "branch" else "")


def _changed_fields(instance: Any) -> list[str]:
    return [
        f"{field.name}={_literal(value)!r}"
        for field in attrs.fields(type(instance))
        if (value := getattr(instance, field.name)) != field.default and value != NOWHERE
    ]


def _literal(value: object) -> object:
    if isinstance(value, Place):
        return attrs.astuple(value)
    return value.value if isinstance(value, Enum) else value
