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
from clq.compiler.lowering.pools import Pool
from clq.compiler.pointers import FIRST_NUMBER
from clq.compiler.reader.globals import MAX_GLOBALS
from clq.errors import BuildError

_MAX_UNPOOLED = 4  # constants that one access branches among
_MAX_UNPOOLED_PRIVATE = 8
_CONSTANT_SPACE = 2
_SPACE_CODES = {Space.PRIVATE: 0, **dict.fromkeys(SHARED_BY_GROUP, 3)}


def dispatch_accesses(kernel: Kernel) -> bool:
    """Assumes that `PointsTo` lists every object that a valid pointer may have. Any other acts as null."""
    functions, points_to = [*kernel.bodies(), *kernel.functions.values()], PointsTo(kernel)
    # Those that escape come first, since a pointer of 32 bits has little room for a number.
    objects = [*points_to.escaped, *chain(*map(mentioned, functions))]
    free = _number_objects(objects, FIRST_NUMBER if kernel.pointers else 1)
    for function in kernel.bodies() if kernel.subroutines else ():
        _mark_lent(function, points_to)
    dispatcher, changed = (
        _Dispatcher(functions, points_to, free, pools_private=bool(kernel.subroutines)),
        False,
    )
    for function in functions:
        changed |= rewrite(function, kernel.words, dispatcher.rule) | _replace_by_numbers(function)
    kernel.stage = Stage.NEUTRAL
    return changed


def _mark_lent(function: Function, points_to: PointsTo) -> None:
    """Until now only the function that declares a private object mentions it."""
    own = set(mentioned(function))
    for selector in dict.fromkeys(each.args[0] for each in function.instructions() if each.op in ACCESSES):
        for target in points_to.of(selector):
            if target.space is Space.PRIVATE and target not in own:
                target.is_lent = True


def _number_objects(objects: list[MemoryObject], first: int) -> int:
    """Returns the first number that is free. Four are, for the pools."""
    unnumbered = [target for target in dict.fromkeys(objects) if not target.number and target is not NULL]
    if len(unnumbered) + 4 >= MAX_GLOBALS:
        raise BuildError(f"error: the kernel has {MAX_GLOBALS - 4} or more arrays and buffers")
    for number, target in enumerate(unnumbered, first):
        target.number = number
    return len(unnumbered) + first


def _as_number(value: Value) -> Value:
    return const(OBJECT, value.number) if isinstance(value, MemoryObject) else value


def _replace_by_numbers(function: Function) -> bool:
    changed = False
    for block in function.blocks:
        block.operands = list(map(_as_number, block.operands))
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


def _poolable_private(targets: Sequence[MemoryObject]) -> list[MemoryObject]:
    private = [each for each in targets if each.space is Space.PRIVATE]
    return private if len(private) > _MAX_UNPOOLED_PRIVATE else []


class _Dispatcher:
    def __init__(
        self, functions: list[Function], points_to: PointsTo, free_number: int, *, pools_private: bool
    ) -> None:
        """Pooled private objects live there alone, so all accesses of them go to the pool."""
        self._points_to = points_to
        instrs = [instr for function in functions for instr in function.instructions()]
        for instr in instrs:
            if instr.op in _PROPERTIES:
                points_to.of(instr.args[0])  # now, while the other functions still name their objects
        selectors = dict.fromkeys(instr.args[0] for instr in instrs if instr.op in ACCESSES)
        sets = list(map(points_to.of, selectors))
        pooled = [*chain(*map(_poolable, sets))]
        self._pool = Pool(pooled, free_number) if pooled else None
        self._private = dict.fromkeys(chain(*map(_poolable_private, sets)) if pools_private else ())
        self._private_pool = Pool(list(self._private), free_number + 2) if self._private else None
        self._choices: dict[Value, list[MemoryObject | Pool]] = {}

    def rule(self, build: Builder, instr: Instr) -> list[Value] | None:
        op = instr.op
        if op in ACCESSES:
            target = instr.args[0]
            is_done = isinstance(target, MemoryObject) and not (target.trusted or target in self._private)
            return None if is_done else self._access(build, instr)
        if op == "pointer.object":
            return [pointer_bits.object_of(build, instr.args[0])]
        if op == "pointer.offset":
            return [pointer_bits.offset_of(build, instr.args[0])]
        if op in _PROPERTIES:
            return [_PROPERTIES[op](build, instr, self._points_to.of(instr.args[0]))]
        return None

    def _among(self, selector: Value) -> list[MemoryObject | Pool]:
        """A pool takes a range of numbers, so it follows the single objects. The last takes all the rest."""
        if selector not in self._choices:
            targets = self._points_to.of(selector)
            constants, private = set(_poolable(targets)), [each for each in targets if each in self._private]
            singles = (each for each in targets if each not in constants and each not in self._private)
            choices: list[MemoryObject | Pool] = [each for each in singles if each is not NULL]
            if private and self._private_pool:
                choices.append(self._private_pool)
            if constants and self._pool:
                choices.append(self._pool)
            elif NULL in targets:
                choices.append(NULL)
            self._choices[selector] = choices
        return self._choices[selector]

    def _access(self, build: Builder, instr: Instr) -> list[Value]:
        number, targets = _as_number(instr.args[0]), self._among(instr.args[0])

        def on(target: MemoryObject | Pool) -> list[Value]:
            if isinstance(target, Pool):
                return _on_object(build, instr, target.target, target.offset(build, instr, number))
            return _on_object(build, instr, target, instr.args[1])

        def among(first: int) -> list[Value]:
            target = targets[first]
            if first == len(targets) - 1:
                return on(target)
            matches = (
                target.spans(build, number)
                if isinstance(target, Pool)
                else build.compare("eq", number, target.number)
            )
            return list(build.either(matches, partial(on, target), partial(among, first + 1)))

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
