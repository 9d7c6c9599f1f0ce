"""Turns `copy` and `fill` into loads and stores of the types that the memory holds."""

from collections.abc import Iterator
from itertools import groupby
from math import gcd

from attrs import evolve

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import Access, MemoryObject
from clq.compiler.ir.rewrite import load_elements, rewrite
from clq.compiler.ir.values import Const, Instr, Value, bits, const, size_of

_MAX_UNROLLED = 256  # scalars
_MAX_RUN = 16


def expand_copies(kernel: Kernel, *, wait_for_objects: bool) -> bool:
    """With `wait_for_objects`, leaves those whose pointers promotion may yet reveal.

    Assumes that a load and a store keep every bit, whatever their type, and that the two ranges of a copy
    are the same or apart unless it is a "move".
    """

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op not in ("copy", "fill"):
            return None
        targets = instr.args[0:3:2] if instr.op == "copy" else instr.args[:1]
        if wait_for_objects and not all(isinstance(target, MemoryObject) for target in targets):
            return None
        _expand(build, instr)
        return []

    return rewrite(kernel.function, kernel.words, rule)


def _expand(build: Builder, instr: Instr) -> None:
    length = instr.args[-1]
    pointers = [instr.args[:2], instr.args[2:4]] if instr.op == "copy" else [instr.args[:2]]
    typed = [
        (target, start) for target, start in pointers if isinstance(target, MemoryObject) and target.leaves
    ]
    unit = min(instr.attr.alignment, 4)
    if typed:
        unit = min(size_of(type) for _, type in typed[0][0].leaves)
    if not isinstance(length, Const):
        build.either(build.compare("ne", length, 0), lambda: _loop(build, instr, 1))
        return
    while length.value % unit:
        unit //= 2
    if length.value > _MAX_UNROLLED * unit:
        _loop(build, instr, unit)
        return
    pieces = [(offset, f"i{8 * unit}") for offset in range(0, length.value, unit)]
    if typed and isinstance(start := typed[0][1], Const):
        pieces = list(_pieces(typed[0][0], start.signed, length.value))
    runs = [
        list(run) for _, run in groupby(enumerate(pieces), lambda item: (item[1][1], item[0] // _MAX_RUN))
    ]
    # All loads first, since the two ranges may overlap.
    moves = [(const("i64", run[0][1][0]), run[0][1][1], len(run)) for run in runs]
    for move, values in [(move, _source(build, instr, *move)) for move in moves]:
        _store(build, instr, move[0], values)


def _pieces(target: MemoryObject, start: int, length: int) -> Iterator[tuple[int, str]]:
    """The object's own scalars, and integers for the padding, which a union may use."""
    types = dict(target.leaves)
    done = 0
    while done < length:
        within = (start + done) % target.element_size
        type = types.get(within)
        if type is None or size_of(type) > length - done:
            room = min(
                length - done,
                *(offset - within for offset in (*types, target.element_size) if offset > within),
            )
            type = next(f"i{8 * size}" for size in (4, 2, 1) if size <= room and within % size == 0)
        yield done, type
        done += size_of(type)


def _loop(build: Builder, instr: Instr, unit: int) -> list[Value]:
    with build.counting(const("i64", 0), instr.args[-1], unit) as done:
        offset = _from_the_safe_end(build, instr, done, unit) if instr.attr.operation == "move" else done
        _store(build, instr, offset, _source(build, instr, offset, f"i{8 * unit}", 1))
    return []


def _from_the_safe_end(build: Builder, move: Instr, done: Value, unit: int) -> Value:
    """A move to a higher address goes backwards, so that it overwrites only what it has read."""
    target, source = (build.emit("pointer.key", "i64", move.args[at : at + 2]) for at in (0, 2))
    backwards = build.binary("sub", build.binary("sub", move.args[-1], unit), done)
    return build.select(build.compare("ugt", target, source), backwards, done)


def _marks(instr: Instr, offset: Value, count: int) -> Access:
    """Only the start of a copy is as aligned as it promises. A loop's steps are as long as its elements."""
    start = offset.value if isinstance(offset, Const) else 0
    access: Access = instr.attr
    return evolve(access, count=count, operation="", alignment=gcd(access.alignment, start))


def _source(build: Builder, instr: Instr, offset: Value, type: str, count: int) -> list[Value]:
    if instr.op == "copy":
        pointer = instr.args[2], build.binary("add", instr.args[3], offset)
        return load_elements(build, type, pointer, _marks(instr, offset, count), count)
    if instr.args[2].op == "unset":
        return [build.emit("unset", type, (const(type, 0),), instr.args[2].attr)] * count
    repeated = build.binary("mul", build.resize(instr.args[2], f"i{bits(type)}"), (1 << bits(type)) // 255)
    return [build.cast("bitcast", repeated, type)] * count


def _store(build: Builder, instr: Instr, offset: Value, values: list[Value]) -> None:
    pointer = instr.args[0], build.binary("add", instr.args[1], offset)
    build.emit("store", "void", (*pointer, *values), _marks(instr, offset, len(values)))
