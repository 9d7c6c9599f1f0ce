"""A last look at the text that LLVM gets, for anything that can be poison or undefined behaviour.

It trusts no branch and no range: each guard must stand beside the instruction that needs it. Memory is
not its concern. It reads what `printer.py` writes, with an instruction on each line.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clq.compiler.ir.values import bits, element_type, is_vector, lane_count

_PROMISES = {
    "nsw",
    "nuw",
    "nusw",
    "exact",
    "inbounds",
    "nneg",
    "disjoint",
    "samesign",
    "nnan",
    "ninf",
    "fast",
}
_PROMISES |= {"unreachable", "noundef", "!range"}
_PROMISING_CALL = re.compile(r"^.*llvm\.(?:assume\b|(?:abs|ctlz|cttz)\b.*i1 true).*", re.MULTILINE)
# The usual way to give all lanes one value. It leaves none undefined.
_SPLAT = re.compile(r"%\w+ = shufflevector <[^>]*> %\w+, <[^>]*> undef, <[^>]*> <i32 0(?:, i32 0)*>")
_TYPE = r"(?:<\d+ x [^>]+>|ptr addrspace\(\d+\)|\b(?:i\d+|half|float|double|ptr)\b)"
_VALUE = (
    r"(?:%[\w.$-]+|splat \([^)]*\)|<\w+ [^x>][^>]*>|undef\b|poison\b|-?\d\w*|true\b|false\b|zeroinitializer)"
)
_OPERAND = re.compile(rf"({_TYPE}) ({_VALUE})(?:, ({_VALUE})$)?")
_NAME = re.compile(r"%[\w.$-]+")
_INCOMING = re.compile(rf"\[ ?({_VALUE}),")
_NUMBER = re.compile(r"(?:^| )(-?\d+)\b")
_UNDEFINED = ("undef", "poison")
_SHIFTS, _DIVISIONS = ("shl", "lshr", "ashr"), ("udiv", "urem", "sdiv", "srem")


class _Line(NamedTuple):
    text: str
    result: str
    op: str
    types: list[str]
    args: list[str]


def find_undefined(text: str) -> Iterator[str]:
    """Describes each instruction that is not safe on its face."""
    for function in f"\n{text}".split("\ndefine ")[1:]:
        body = function.partition("\n}")[0]
        lines = [line.strip() for line in body.split("\n")[1:]]
        promises = [line for line in lines if not _PROMISES.isdisjoint(line.split())]
        promises += _PROMISING_CALL.findall(body) if "i1 true)" in body or "llvm.assume" in body else []
        for line in promises:
            yield f"`{line.strip()}` makes a promise, and is poison or undefined where that is broken"
        for line, what in _Body(lines).problems():
            yield f"`{line}` {what}"


def _parse(text: str) -> _Line:
    result, _, rest = text.partition(" = ") if text[:1] == "%" else ("", "", text)
    op = rest.partition(" ")[0]
    pairs = [(type, arg) for type, *args in _OPERAND.findall(rest) for arg in args if arg]
    if op == "phi" and (type := re.search(_TYPE, rest)):
        pairs = [(type[0], arg) for arg in _INCOMING.findall(rest)]
    return _Line(text, result, op, [type for type, _ in pairs], [arg for _, arg in pairs])


def _numbers(constant: str) -> list[int]:
    """A constant's lanes. None for what is not one."""
    return [] if constant[0] == "%" else list(map(int, _NUMBER.findall(constant)))


def _lanes(type: str) -> int:
    return lane_count(type) if is_vector(type) else 1


class _Body:
    """Lines are parsed only when they matter, since most do not."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._texts = {line.partition(" ")[0]: line for line in lines if line[:1] == "%"}
        self._users: dict[str, list[str]] = defaultdict(list)
        for line in lines:
            for name in _NAME.findall(line)[line[:1] == "%" :]:
                self._users[name].append(line)

    def _definition(self, name: str) -> _Line:
        return _parse(self._texts.get(name, ""))

    def problems(self) -> Iterator[tuple[str, str]]:
        for text in self._texts.values():
            op = text.split(" ", 3)[2]
            if op in _SHIFTS and not self._is_masked(_parse(text)):
                yield text, "may shift by its width or more"
            elif op in _DIVISIONS and not self._is_guarded(_parse(text)):
                yield text, "may divide by zero, or overflow"
            elif op in ("fptosi", "fptoui") and not self._is_saturated(_parse(text)):
                yield text, "is poison where the float does not fit"
            elif op in ("extractelement", "insertelement") and not self._is_lane(_parse(text)):
                yield text, "may name a lane that the vector lacks"
        yield from self._undefined_lanes()

    def _is_below(self, value: str, limit: int) -> bool:
        line = self._definition(value)
        is_bounded = line.op == "and" or "@llvm.umin(" in line.text
        numbers = _numbers(line.args[-1] if is_bounded else value)
        return bool(numbers) and all(0 <= number < limit for number in numbers)

    def _is_masked(self, shift: _Line) -> bool:
        return self._is_below(shift.args[1], bits(element_type(shift.types[0])))

    def _is_lane(self, line: _Line) -> bool:
        return self._is_below(line.args[-1], _lanes(line.types[0]))

    def _is_guarded(self, division: _Line) -> bool:
        """The divisor is a harmless constant, or is replaced by 1 where it is not harmless."""
        dividend, divisor = division.args
        least = -1 << bits(element_type(division.types[0])) - 1
        may_overflow = division.op[0] == "s" and least in (_numbers(dividend) or [least])
        harmful = {0, -1} if may_overflow else {0}
        guard = self._definition(divisor)
        if guard.op != "select" or set(_numbers(guard.args[1])) != {1}:
            return bool(_numbers(divisor)) and harmful.isdisjoint(_numbers(divisor))
        condition, _, original = guard.args
        if constants := _numbers(original):
            return 0 not in constants or 0 in self._tested(condition, original)
        return harmful <= self._tested(condition, original)

    def _tested(self, condition: str, value: str, *, alone: bool = True) -> set[int]:
        """The numbers for which the condition tests the value. Only -1 may have a second condition."""
        line = self._definition(condition)
        if line.op in ("or", "and"):
            alone &= line.op == "or"
            return {number for arg in line.args for number in self._tested(arg, value, alone=alone)}
        if " = icmp eq " in line.text and line.args[0] == value:
            return {number for number in _numbers(line.args[1]) if alone or number}
        return set()

    def _is_saturated(self, conversion: _Line) -> bool:
        """The float is clamped, or the result is frozen, or is replaced where the float is too large."""
        source = self._definition(conversion.args[0])
        if source.op == "select" and source.args[2][0] != "%":
            test = self._definition(source.args[0])
            if " = fcmp olt " in test.text and test.args == source.args[1:]:
                return True
        return all(
            user.op == "freeze"
            or (user.op == "select" and " = fcmp oge " in self._definition(user.args[0]).text)
            for user in map(_parse, self._users[conversion.result])
        )

    def _splats(self, text: str) -> bool:
        """Spares `_undefined_lanes` most of its work."""
        if " = insertelement " in text and text.endswith(", i32 0") and text.count("undef") == 1:
            users = self._users[text.partition(" ")[0]]
            return "> undef," in text and all(map(_SPLAT.fullmatch, users))
        return bool(_SPLAT.fullmatch(text))

    def _undefined_lanes(self) -> Iterator[tuple[str, str]]:
        """Follows the lanes that are `undef` or `poison`, as bit masks, until they are dropped or matter."""
        masks: dict[str, int] = {}
        pending = [
            line for line in self._lines if ("undef" in line or "poison" in line) and not self._splats(line)
        ]
        while pending:
            line = _parse(pending.pop())
            inputs = [
                (1 << _lanes(type)) - 1 if arg in _UNDEFINED else masks.get(arg, 0)
                for type, arg in zip(line.types, line.args, strict=True)
            ]
            mask = _passed_on(line, inputs)
            if mask is None:
                yield line.text, "uses a value or lane that is undefined"
            elif mask & ~masks.get(line.result, 0):
                masks[line.result] = masks.get(line.result, 0) | mask
                pending += self._users[line.result]


def _passed_on(line: _Line, inputs: list[int]) -> int | None:
    """The undefined lanes of the result, or None if those of the operands do harm here."""
    if line.op == "shufflevector":
        both = inputs[0] | inputs[1] << _lanes(line.types[0])
        picks = re.findall(r"i32 (\w+)", line.args[2])
        return sum((pick in _UNDEFINED or both >> int(pick) & 1) << lane for lane, pick in enumerate(picks))
    if line.op == "freeze" or not any(inputs):
        return 0
    if line.op in ("insertelement", "extractelement"):
        lanes = _numbers(line.args[-1])
        if line.op == "insertelement" and lanes:
            return inputs[0] & ~(1 << lanes[0]) | inputs[1] << lanes[0]
        return None if not lanes or inputs[0] >> lanes[0] & 1 else 0
    if "llvm.masked." in line.text:  # the lanes that are off do not matter, and only the mask tells which
        return (
            None if any(mask for type, mask in zip(line.types, inputs, strict=True) if "i1>" in type) else 0
        )
    if line.op == "call":
        is_by_lane = bool(line.result) and "@llvm." in line.text and "reduce" not in line.text
    else:
        is_by_lane = line.op not in ("store", "load", "br", "ret", "atomicrmw", "cmpxchg", *_DIVISIONS)
    if not is_by_lane:
        return None
    if line.op == "bitcast":
        before, after = _lanes(line.types[0]), _lanes(line.text.rpartition(" to ")[2])
        covers = [range(lane * before // after, -(-(lane + 1) * before // after)) for lane in range(after)]
        return sum(any(inputs[0] >> each & 1 for each in cover) << lane for lane, cover in enumerate(covers))
    if line.op == "select":
        return inputs[0] | inputs[1] & inputs[2]
    mask = 0
    for each in inputs:
        mask |= each
    return mask
