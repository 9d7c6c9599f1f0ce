"""Makes each access name its object. Afterwards an object as a value is just its number.

Where a pointer may have several objects, the access becomes a branch with a copy for each.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

from attrs import evolve

from clq.compiler import abi
from clq.compiler.analysis.points_to import PointsTo, mentioned
from clq.compiler.ir.arithmetic import choose
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, NULL, OBJECT, OFFSET_BITS, SHARED_BY_GROUP, MemoryObject, Space
from clq.compiler.ir.operations import Stage
from clq.compiler.ir.rewrite import load_elements, rewrite
from clq.compiler.ir.values import Function, Instr, Value, bits, const
from clq.compiler.lowering import pointer_bits
from clq.compiler.lowering.constant_pool import ConstantPool
from clq.compiler.pointers import FIRST_NUMBER
from clq.compiler.reader.globals import MAX_GLOBALS
from clq.errors import BuildError

_MAX_UNPOOLED = 4  # constants that one access branches among
_CONSTANT_SPACE = 2
_SPACE_CODES = {Space.PRIVATE: 0, **dict.fromkeys(SHARED_BY_GROUP, 3)}


def dispatch_accesses(kernel: Kernel) -> bool:
    """Assumes that `PointsTo` lists every object that a valid pointer may have. Any other acts as null."""
    analyses = {each: PointsTo(kernel, each) for each in (kernel.function, *kernel.functions.values())}
    # Those that escape come first, since a pointer of 32 bits has little room for a number.
    objects = [*analyses[kernel.function].escaped, *chain(*map(mentioned, analyses))]
    free = _number_objects(objects, FIRST_NUMBER if kernel.pointers else 1)
    changed = False
    for function, points_to in analyses.items():
        dispatcher = _Dispatcher(function, points_to, free)
        changed |= rewrite(function, kernel.words, dispatcher.rule) | _replace_by_numbers(function)
    kernel.stage = Stage.NEUTRAL
    return changed


def _number_objects(objects: list[MemoryObject], first: int) -> int:
    """Returns the first number that is free. Two more are, for a constant pool."""
    unnumbered = [target for target in dict.fromkeys(objects) if not target.number and target is not NULL]
    if len(unnumbered) + 2 >= MAX_GLOBALS:
        raise BuildError(f"error: the kernel has {MAX_GLOBALS - 2} or more arrays and buffers")
    for number, target in enumerate(unnumbered, first):
        target.number = number
    return len(unnumbered) + first


def _as_number(value: Value) -> Value:
    return const(OBJECT, value.number) if isinstance(value, MemoryObject) else value


def _replace_by_numbers(function: Function) -> bool:
    changed = False
    for block in function.blocks:
        for phi in block.phis:
            if phi.type == OBJECT:
                phi.incoming = {pred: _as_number(value) for pred, value in phi.incoming.items()}
        for instr in block.instrs:
            if instr.op not in ACCESSES and any(isinstance(arg, MemoryObject) for arg in instr.args):
                instr.args, changed = list(map(_as_number, instr.args)), True
    return changed


def _poolable(targets: Sequence[MemoryObject]) -> list[MemoryObject]:
    constants = [each for each in targets if each.space is Space.CONSTANT and not each.trusted]
    return constants if len(constants) > _MAX_UNPOOLED else []


class _Dispatcher:
    def __init__(self, function: Function, points_to: PointsTo, free_number: int) -> None:
        self._points_to = points_to
        selectors = dict.fromkeys(instr.args[0] for instr in function.instructions() if instr.op in ACCESSES)
        pooled = [each for selector in selectors for each in _poolable(points_to.of(selector))]
        self._pool = ConstantPool(pooled, free_number) if pooled else None

    def rule(self, build: Builder, instr: Instr) -> list[Value] | None:
        op = instr.op
        if op in ACCESSES:
            target = instr.args[0]
            is_done = isinstance(target, MemoryObject) and not target.trusted
            return None if is_done else self._access(build, instr)
        if op == "pointer.object":
            return [pointer_bits.object_of(build, instr.args[0])]
        if op == "pointer.offset":
            return [pointer_bits.offset_of(build, instr.args[0])]
        if op in _PROPERTIES:
            return [_PROPERTIES[op](build, instr, self._points_to.of(instr.args[0]))]
        return None

    def _access(self, build: Builder, instr: Instr) -> list[Value]:
        number, offset = _as_number(instr.args[0]), instr.args[1]
        targets, pool = self._points_to.of(instr.args[0]), self._pool
        if pool and (pooled := set(_poolable(targets))):
            targets = [each for each in targets if each not in pooled and each is not NULL] + [pool.target]

        def on(target: MemoryObject) -> list[Value]:
            is_pool = pool and target is pool.target
            return _on_object(
                build, instr, target, pool.offset(build, instr, number) if pool and is_pool else offset
            )

        def among(first: int) -> list[Value]:
            if first == len(targets) - 1:
                return on(targets[first])
            matches = build.compare("eq", number, targets[first].number)
            return list(build.either(matches, partial(on, targets[first]), partial(among, first + 1)))

        return among(0)


def _on_object(build: Builder, instr: Instr, target: MemoryObject, offset: Value) -> list[Value]:
    access = instr.attr
    if target is NULL or target.members:  # where invalid pointers end, even with -clq-unchecked
        access = evolve(access, checked=True, proven=False)
    elif target.trusted:
        access = evolve(access, checked=False)
    if instr.op == "load":
        return load_elements(build, instr.type, (target, offset), access, access.count)
    result = build.emit(instr.op, instr.type, (target, offset, *instr.args[2:]), access)
    return [] if instr.op == "store" else [result]


def _by_object(build: Builder, instr: Instr, values: dict[MemoryObject, Value], otherwise: Value) -> Value:
    number = _as_number(instr.args[0])
    for target, value in values.items():
        otherwise = build.select(build.compare("eq", number, target.number), value, otherwise)
    return otherwise


def _space(build: Builder, instr: Instr, targets: list[MemoryObject]) -> Value:
    codes: dict[MemoryObject, Value] = {
        each: const("i32", _SPACE_CODES.get(each.space, 1))
        for each in targets
        if each.space in _SPACE_CODES or not each.constant
    }
    return _by_object(build, instr, codes, const("i32", _CONSTANT_SPACE))


def _image_field(build: Builder, instr: Instr, targets: list[MemoryObject]) -> Value:
    zero = const("i32", 0)

    def field(image: MemoryObject) -> Value:
        offsets = range(abi.POINTER.size, abi.IMAGE.size, 4)
        fields = [build.launch(image.position + offset, "i32") for offset in offsets]
        return choose(build, instr.args[1], fields, zero)

    images = [each for each in targets if each.space is Space.BUFFER]
    return _by_object(build, instr, {each: field(each) for each in images}, zero)


def _integer(build: Builder, instr: Instr, targets: list[MemoryObject]) -> Value:
    type, shift = instr.type, OFFSET_BITS[instr.type]
    if any(each.number >> bits(type) - shift for each in targets if each.space in _SPACE_CODES):
        raise BuildError(f"error: the kernel keeps pointers to {1 << bits(type) - shift} or more variables")
    starts: dict[MemoryObject, Value] = {}
    for target in targets if type == "i64" else ():
        if target.space is Space.BUFFER:
            # Two arguments may be one buffer, or None, and must then compare as such.
            starts[target] = address = build.launch(target.position)
            if instr.op == "pointer.pack":
                tag = const(type, target.number << shift)
                starts[target] = build.select(build.compare("eq", address, 0), const(type, 0), tag)
    tagged = build.binary("shl", build.resize(_as_number(instr.args[0]), type), shift)
    start, offset = _by_object(build, instr, starts, tagged), instr.args[1]
    return (
        pointer_bits.pack(build, start, offset)
        if instr.op == "pointer.pack"
        else build.binary("add", start, offset)
    )


_PROPERTIES: dict[str, Callable[[Builder, Instr, list[MemoryObject]], Value]] = {
    "pointer.pack": _integer,
    "pointer.key": _integer,
    "object.space": _space,
    "image.field": _image_field,
}
