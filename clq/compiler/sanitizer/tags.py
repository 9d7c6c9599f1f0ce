"""Follows unset values through arithmetic, as MemorySanitizer does.

Each byte of a value has a *tag*: 0 if it is set, else the number of its origin. Moves, shifts, casts and
masks keep the bytes apart. Any other operation makes all of its result unset if any of an operand is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from clq.compiler.analysis.points_to import across_calls
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import FALSE, Const, Instr, Value, bits, const, is_integer, operands_of

WHOLE = "i32"
_EVERY_BYTE = 0x01010101


class Tags(NamedTuple):
    """An integer as wide as the value, with each byte's tag; or, if `is_whole`, four times the tag of all."""

    value: Value
    is_whole: bool


SET = Tags(const(WHOLE, 0), True)


def of_origin(number: int) -> Tags:
    return Tags(const(WHOLE, number * _EVERY_BYTE), True)


def keeps_bytes(type: str) -> bool:
    """Whether the tags of a phi, parameter or result of this type are by byte."""
    return is_integer(type) and bits(type) % 8 == 0


def carrier_type(type: str) -> str:
    return type if keeps_bytes(type) else WHOLE


class Spread:
    """Which values, and which objects that only the kernel fills, may get tags from some sources."""

    def __init__(self, kernel: Kernel) -> None:
        self._users: dict[Value, list[Value]] = defaultdict(list)
        for value, sources in across_calls(kernel).items():
            for source in sources:
                self._users[source].append(value)
        for value in (value for each in kernel.bodies() for block in each.blocks for value in block.values()):
            if value.op in ACCESSES:
                self._add_access(value)
            elif value.op not in ("invoke", "result", "check"):
                for operand in operands_of(value):
                    self._users[operand].append(value)

    def _add_access(self, access: Value) -> None:
        target = target_of(access)
        if target.trusted and access.op == "load":  # A built-in's table passes on its index's tags.
            self._users[access.args[1]].append(access)
        if target.space not in (Space.BUFFER, Space.VARIABLE):
            for operand in access.args[2:]:
                self._users[operand].append(target)
            if access.op != "store":
                self._users[target].append(access)

    def reached(self, sources: Iterable[Value]) -> set[Value]:
        found = set(sources)
        pending = list(found)
        for value in pending:
            new = {user for user in self._users.get(value, ()) if user not in found}
            found |= new
            pending += new
        return found


def whole(build: Builder, tags: Tags) -> Value:
    """The greatest of its bytes' tags, four times."""
    if tags.is_whole:
        return tags.value
    value = tags.value
    if value.type != "i8":
        value = any_of(build, tags)
        for distance in (16, 8):
            value = build.binary("llvm.umax", value, build.binary("shl", value, distance))
        value = build.binary("lshr", value, 24)
    return build.binary("mul", build.resize(value, WHOLE), _EVERY_BYTE)


def any_of(build: Builder, *all_tags: Tags) -> Value:
    """A word that is 0 if all are set. Else its bytes that are not 0 are some of their tags."""
    words = [
        build.resize(build.binary("lshr", tags.value, start), WHOLE)
        for tags in all_tags
        if tags is not SET
        for start in range(0, bits(tags.value.type), 32)
    ]
    return reduce(partial(build.binary, "llvm.umax"), words) if words else SET.value


def by_byte(build: Builder, tags: Tags, type: str) -> Value:
    """For a value of this type."""
    wanted = f"i{bits(type)}"
    if not tags.is_whole or bits(type) <= 32:
        return build.resize(tags.value, wanted)
    return build.binary("mul", build.resize(build.resize(tags.value, "i8"), wanted), (1 << bits(type)) // 255)


def carried(build: Builder, tags: Tags, type: str) -> Value:
    """As a value of `carrier_type`."""
    return by_byte(build, tags, type) if keeps_bytes(type) else whole(build, tags)


def union(build: Builder, all_tags: Iterable[Tags]) -> Tags:
    unset = [tags for tags in dict.fromkeys(all_tags) if tags is not SET]
    parts = [tags for tags in unset if not tags.is_whole]
    wholes = [tags.value for tags in unset if tags.is_whole]
    wholes += (
        [whole(build, parts[0] if len(parts) == 1 else Tags(any_of(build, *parts), False))] if parts else []
    )
    return Tags(reduce(partial(build.binary, "llvm.umax"), wholes), True) if wholes else SET


def of_result(build: Builder, instr: Instr, operands: Sequence[Tags]) -> Tags:
    """Of a pure operation, or one of a sub-group."""
    rule = _RULES.get(instr.op)
    return (rule(build, instr, *operands) if rule else None) or union(build, operands)


def _nonzero_bytes(build: Builder, value: Value) -> Value:
    """All ones in each byte that has any."""
    ones = (1 << bits(value.type)) // 255
    carries = build.binary("add", build.binary("and", value, 0x7F * ones), 0x7F * ones)
    tops = build.binary("and", build.binary("or", carries, value), 0x80 * ones)
    return build.binary("mul", build.binary("lshr", tops, 7), 0xFF)


def _merged(build: Builder, first: Value, second: Value) -> Value:
    """Byte by byte. Two tags must not mix into a third."""
    if isinstance(second, Const) and not second.value:
        return first
    free = build.binary("xor", _nonzero_bytes(build, first), -1)
    return build.binary("or", first, build.binary("and", second, free))


def _unless_absorbed(build: Builder, instr: Instr, operands: Sequence[Tags], absorbing: int) -> Tags:
    """An operand that is set and has this value decides the result alone."""
    decided: Value = FALSE
    for value, tags in zip(instr.args, operands, strict=True):
        absorbs = build.binary(
            "and", build.compare("eq", value, absorbing), build.compare("eq", tags.value, 0)
        )
        decided = build.binary("or", decided, absorbs)
    return Tags(build.select(decided, SET.value, union(build, operands).value), True)


def _bitwise(build: Builder, instr: Instr, *operands: Tags) -> Tags | None:
    op, type = instr.op, instr.type
    if op == "xor" and all(tags.is_whole for tags in operands):
        return None
    if not keeps_bytes(type):
        return _unless_absorbed(build, instr, operands, -(op == "or"))
    a, b = (by_byte(build, tags, type) for tags in operands)
    if op == "and":
        x, y = instr.args
        a, b = (
            build.binary("and", own, _nonzero_bytes(build, build.binary("or", other, its_tags)))
            for own, other, its_tags in ((a, y, b), (b, x, a))
        )
    elif op == "or" and isinstance(instr.args[1], Const):
        a = build.binary("and", a, _nonzero_bytes(build, build.binary("xor", instr.args[1], -1)))
    # The greater of the two has only some of the unset bytes. Only `or` puts values together from parts.
    return Tags(_merged(build, a, b) if op == "or" else build.binary("llvm.umax", a, b), False)


def _shifted(build: Builder, op: str, type: str, tags: Tags, amount: Value) -> Tags | None:
    if not keeps_bytes(type) or (
        tags.is_whole and (op == "ashr" or (isinstance(amount, Const) and amount.value < 8))
    ):
        return None
    op = "shl" if op == "shl" else "lshr"
    moved = build.binary(op, by_byte(build, tags, type), build.binary("and", amount, -8))
    if type == "i8":
        return Tags(moved, False)
    straddles = build.compare("ne", build.binary("and", amount, 7), 0)
    return Tags(
        _merged(build, moved, build.select(straddles, build.binary(op, moved, 8), const(type, 0))), False
    )


def _shift(build: Builder, instr: Instr, tags: Tags, of_amount: Tags) -> Tags | None:
    moved = _shifted(build, instr.op, instr.type, tags, instr.args[1])
    return moved and _or_all(build, moved, of_amount, instr.type)


def _or_all(build: Builder, tags: Tags, decider: Tags, type: str) -> Tags:
    """`tags`, or all unset if `decider` is."""
    if decider is SET or tags.is_whole:
        return tags if decider is SET else union(build, (tags, decider))
    spread = by_byte(build, union(build, [decider]), type)
    return Tags(build.select(build.compare("ne", decider.value, 0), spread, tags.value), False)


def _multiply(build: Builder, instr: Instr, *operands: Tags) -> Tags | None:
    factor = instr.args[1]
    if not isinstance(factor, Const):
        return _unless_absorbed(build, instr, operands, 0)
    if factor.value.bit_count() != 1:
        return None
    return _shifted(build, "shl", instr.type, operands[0], const(instr.type, factor.value.bit_length() - 1))


def _resize(build: Builder, instr: Instr, tags: Tags) -> Tags | None:
    source = instr.args[0].type
    if not keeps_bytes(source) or (tags.is_whole and instr.op == "trunc"):
        return None
    resized = Tags(build.resize(by_byte(build, tags, source), f"i{-(-bits(instr.type) // 8) * 8}"), False)
    return resized if keeps_bytes(instr.type) else union(build, [resized])


def _select(build: Builder, instr: Instr, condition: Tags, *arms: Tags) -> Tags:
    is_whole = all(tags.is_whole for tags in arms)
    yes, no = (tags.value if is_whole else by_byte(build, tags, instr.type) for tags in arms)
    return _or_all(build, Tags(build.select(instr.args[0], yes, no), is_whole), condition, instr.type)


def _among_lanes(build: Builder, instr: Instr, tags: Tags, *others: Tags) -> Tags:
    op, operands = instr.op, (whole(build, tags), *instr.args[1:])
    if op == "sub_group.ballot":  # Its bits are mostly looked at one by one, or only the lane's own.
        return union(build, [tags])
    moved = build.emit(op, WHOLE, operands, None if op == "sub_group.shuffle" else "llvm.umax")
    return union(build, [Tags(moved, True), *others])


_RULES: dict[str, Callable[..., Tags | None]] = {
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    **dict.fromkeys(("shl", "lshr", "ashr"), _shift),
    **dict.fromkeys(("trunc", "zext"), _resize),
    **dict.fromkeys(("bitcast", "freeze"), lambda build, instr, tags: tags),
    **{f"sub_group.{op}": _among_lanes for op in ("ballot", "shuffle", "reduce", "scan", "exclusive_scan")},
    "mul": _multiply,
    "select": _select,
}
