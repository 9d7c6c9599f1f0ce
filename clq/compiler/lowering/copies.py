"""Turns `copy` and `fill` into loads and stores of the types that the memory holds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from attrs import evolve

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import MemoryObject, Space
from clq.compiler.ir.rewrite import load_elements, rewrite
from clq.compiler.ir.values import Const, Instr, Value, bits, const, size_of

_MAX_UNROLLED = 256  # scalars
_MAX_RUN = 16


def expand_copies(kernel: Kernel, *, wait_for_objects: bool) -> bool:
    """With `wait_for_objects`, leaves those whose pointers promotion may yet reveal."""

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op not in ("copy", "fill"):
            return None
        targets = instr.args[0:3:2] if instr.op == "copy" else instr.args[:1]
        if wait_for_objects and not all(isinstance(target, MemoryObject) for target in targets):
            return None
        _expand(build, instr)
        return []

    return kernel.uses("copy", "fill") and rewrite(kernel.function, kernel.words, rule)


def forward_constant_copies(kernel: Kernel) -> None:
    """A private table that only ever holds a copy of constant memory is read from that memory."""
    instrs = list(kernel.function.instructions())
    writes = Counter(arg for instr in instrs if instr.op != "load" for arg in _not_read(instr))
    writes.update(
        value for block in kernel.function.blocks for phi in block.phis for value in phi.incoming.values()
    )
    for instr in instrs:
        if instr.op == "copy":
            target, start, source, source_start, length = instr.args
            source = source.resolved()
            if not (isinstance(target, MemoryObject) and isinstance(source, MemoryObject)):
                continue
            zero = const("i64", 0)
            whole = (
                start is source_start is zero
                and target.size == source.size
                and length is const("i64", source.size or 0)
            )
            unchanging = source.space in (Space.CONSTANT, Space.BY_VALUE)
            if whole and unchanging and target.space is Space.PRIVATE and writes[target] == 1:
                target.replacement, instr.replacement = source, zero
                if source.description.partition("'")[2] == target.description.partition("'")[2]:
                    source.description = target.description  # clang made it for this variable
    kernel.function.resolve()


def _not_read(instr: Instr) -> Sequence[Value]:
    return instr.args[:1] if instr.op == "copy" else instr.args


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
    with build.counting(const("i64", 0), instr.args[-1], unit) as offset:
        _store(build, instr, offset, _source(build, instr, offset, f"i{8 * unit}", 1))
    return []


def _source(build: Builder, instr: Instr, offset: Value, type: str, count: int) -> list[Value]:
    if instr.op == "copy":
        pointer = instr.args[2], build.binary("add", instr.args[3], offset)
        return load_elements(build, type, pointer, evolve(instr.attr, count=count), count)
    repeated = build.binary("mul", build.resize(instr.args[2], f"i{bits(type)}"), (1 << bits(type)) // 255)
    return [build.cast("bitcast", repeated, type)] * count


def _store(build: Builder, instr: Instr, offset: Value, values: list[Value]) -> None:
    pointer = instr.args[0], build.binary("add", instr.args[1], offset)
    build.emit("store", "void", (*pointer, *values), evolve(instr.attr, count=len(values)))
