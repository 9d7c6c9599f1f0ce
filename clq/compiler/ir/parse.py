"""Reads back what `text.format_kernel` wrote. Values, blocks and objects may have any names."""

import ast
import re
from collections.abc import Callable
from typing import Any

import attrs

from clq.compiler.faults import Place
from clq.compiler.ir.kernel import NOWHERE, Kernel
from clq.compiler.ir.memory import NULL, Awaited, Fenced, MemoryObject, Order, Scope, Space
from clq.compiler.ir.operations import OPERATIONS, Stage
from clq.compiler.ir.text import HINTS, KERNEL_FIELDS, OBJECT_FIELDS, OBJECT_LISTS
from clq.compiler.ir.values import Block, Function, Instr, Phi, Value, const
from clq.compiler.request import CodeOptions
from clq.compiler.signature import Signature

_STRING = r"""b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Outside strings, a space parts two items unless it follows a comma or a colon.
_ITEM = re.compile(rf"(?:{_STRING}|[,:] |\S)+")
_FUNCTION = re.compile(rf"(?:function|subroutine) ({_STRING})\(([^)]*)\)(?: -> \((.*)\))? \{{")
_INSTRUCTION = re.compile(r"(?:(%\w+) = (\S+) (\w+)|(\S+)) ?([^\[]*?) ?(?:\[(.*)\])?")
_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "awaited": Awaited,
    "order": Order,
    "scope": Scope,
    "flags": Fenced,
    "place": lambda fields: Place(*fields),
}


class ParseError(ValueError):
    pass


def parse_kernel(text: str) -> Kernel:
    """The kernel's signature has only a name: enough for the passes, but not for a back end."""
    parser = _Parser()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if line and line[0] != ";":
                parser.line(line)
        except (AttributeError, LookupError, SyntaxError, TypeError, ValueError) as error:
            raise ParseError(f"line {number}: cannot read `{line}`: {error}") from error
    return parser.finish()


def _items(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Of a list of literals, some with names."""
    call = ast.parse(f"f({', '.join(_ITEM.findall(text))})", mode="eval").body
    assert isinstance(call, ast.Call)
    named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    return list(map(ast.literal_eval, call.args)), named


def _attr(op: str, text: str) -> object:
    kind = OPERATIONS[op].attr
    kind = kind[0] if isinstance(kind, tuple) else kind
    values, named = _items(text)
    if not attrs.has(kind):
        return values[0] if values else None
    fields = {"place": NOWHERE} if "place" in attrs.fields_dict(kind) else {}
    return kind(
        **fields
        | {key: _CONVERTERS[key](value) if key in _CONVERTERS else value for key, value in named.items()}
    )


class _Parser:
    """A value that is used before its definition gets a stand-in, which the definition replaces."""

    def __init__(self) -> None:
        self._name, self._fields = "k", dict[str, Any]()
        self._objects: dict[str, MemoryObject] = {"@null": NULL}
        self._references: dict[MemoryObject, list[str]] = {}
        self._functions: list[Function] = []
        self._subroutines: dict[str, Function] = {}
        self._values: dict[str, Value] = {}
        self._blocks: dict[str, Block] = {}
        self._labelled: list[Block] = []

    def line(self, line: str) -> None:
        word, _, rest = line.partition(" ")
        if word == "kernel":
            (self._name,), self._fields = _items(rest)
        elif word[0] == "@":
            self._object(word, *_items(rest.removeprefix("= object")))
        elif header := _FUNCTION.fullmatch(line):
            self._values, self._blocks, self._labelled = {}, {}, []
            params = {name: Value(type) for type, name in re.findall(r"(\w+) (%\w+)", header[2])}
            for name, param in params.items():
                self._define(name, param)
            results = re.findall(r"\w+", header[3] or "")
            function = Function(ast.literal_eval(header[1]), list(params.values()), results)
            self._functions.append(function)
            if word == "subroutine":
                self._subroutines[function.name] = function
        elif line == "}":
            self._end_function()
        elif word[-1] == ":":
            self._labelled.append(self._block(word[:-1]))
        elif word in ("jump", "branch", "return"):
            self._terminator(word, rest)
        else:
            self._instruction(line)

    def _object(self, name: str, words: list[str], fields: dict[str, Any]) -> None:
        space, *description = words
        target = self._objects[name] = MemoryObject(Space(space), "".join(description) or name, None)
        self._references[target] = fields.pop("refers_to", [])
        for key, value in fields.items():
            if key not in (*OBJECT_FIELDS, "leaves"):
                raise KeyError(key)
            setattr(target, key, value)

    def _block(self, name: str) -> Block:
        return self._blocks.setdefault(name, Block())

    def _value(self, text: str) -> Value:
        if text[0] == "@":
            return self._objects[text]
        if text[0] == "%":
            return self._values.setdefault(text, Value("?"))
        type, number = text.split()
        return const(type, int(number, 0))

    def _define(self, name: str, value: Value) -> None:
        if self._value(name).replacement:
            raise ValueError(f"{name} is defined twice")
        self._value(name).replacement = value

    def _instruction(self, line: str) -> None:
        match = _INSTRUCTION.fullmatch(line)
        assert match is not None
        name, op, type, effect, listed, attr = match.groups()
        operands, block = listed.split(", ") if listed else [], self._labelled[-1]
        if op == "phi":
            pairs = (operand.split(": ") for operand in operands)
            block.phis.append(Phi(type, {self._block(label): self._value(value) for label, value in pairs}))
            self._define(name, block.phis[-1])
            return
        op = op or effect
        block.instrs.append(
            Instr(op, type or "void", list(map(self._value, operands)), _attr(op, attr or ""))
        )
        if name:
            self._define(name, block.instrs[-1])

    def _terminator(self, word: str, rest: str) -> None:
        block = self._labelled[-1]
        block.likely = next(likely for likely, hint in HINTS.items() if rest.endswith(hint))
        operands = list(filter(None, rest.removesuffix(HINTS[block.likely]).split(", ")))
        count = {"jump": 0, "branch": 1, "return": len(operands)}[word]
        block.operands = list(map(self._value, operands[:count]))
        block.succs = list(map(self._block, operands[count:]))

    def _end_function(self) -> None:
        missing = [name for name, value in self._values.items() if not value.replacement]
        missing += [name for name, block in self._blocks.items() if block not in self._labelled]
        if missing:
            raise ValueError(f"{missing[0]} is not defined")
        function = self._functions[-1]
        function.entry, function.blocks = self._labelled[0], self._labelled
        function.resolve()
        for block in function.blocks:
            for succ in block.succs:
                succ.preds.append(block)

    def finish(self) -> Kernel:
        try:
            for target, names in self._references.items():
                target.refers_to = [self._objects[name] for name in names]
            fields, (function, *callees) = self._fields, self._functions
            given = {key: fields.pop(key) for key in KERNEL_FIELDS if key in fields}
            given |= {key: [self._objects[name] for name in fields.pop(key, ())] for key in OBJECT_LISTS}
            given["stage"] = Stage[fields.pop("stage", "neutral").upper()]
            given["functions"] = {each.name: each for each in callees if each.name not in self._subroutines}
            given["subroutines"] = self._subroutines
            words = given.pop("words", {})
            return Kernel(Signature(self._name, ()), CodeOptions(**fields), function, words, **given)
        except (LookupError, TypeError, ValueError) as error:
            raise ParseError(
                f"the kernel lacks a function, or has an unknown object or field: {error}"
            ) from error
