"""Finds the object behind every pointer, so that each access names one.

Where a pointer may have several, the access becomes a branch with a copy for each. A pointer that
came from memory or an integer may be any whose address was packed; its top bits say which.
"""

from attrs import evolve

from clq.compiler import abi
from clq.compiler.analysis.points_to import PointsTo, mentioned
from clq.compiler.ir.arithmetic import choose
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, NULL, OBJECT, OFFSET_BITS, SHARED_BY_GROUP, MemoryObject, Space
from clq.compiler.ir.rewrite import load_elements, rewrite
from clq.compiler.ir.values import Function, Instr, Value, const
from clq.compiler.reader.globals import MAX_GLOBALS
from clq.errors import BuildError

_PROPERTIES = ("pointer.pack", "pointer.key", "image.field", "object.space")
_SPACE_CODES = {Space.PRIVATE: 0, Space.CONSTANT: 2, **dict.fromkeys(SHARED_BY_GROUP, 3)}


def dispatch_accesses(kernel: Kernel, function: Function) -> bool:
    _number_objects(function)
    points_to = PointsTo(kernel, function)

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op in ("pointer.object", "pointer.offset"):
            return [_unpack(build, instr)]
        if instr.op not in ACCESSES and instr.op not in _PROPERTIES:
            return None
        selector = instr.args[0]
        if instr.op in ACCESSES and isinstance(selector, MemoryObject) and not selector.trusted:
            return None
        return _branch(build, instr, points_to.of(selector))

    return rewrite(function, kernel.words, rule)


def _number_objects(function: Function) -> None:
    unnumbered = [
        target for target in dict.fromkeys(mentioned(function)) if not target.number and target is not NULL
    ]
    if len(unnumbered) >= MAX_GLOBALS:
        raise BuildError(f"error: the kernel has {MAX_GLOBALS} or more arrays and buffers")
    for number, target in enumerate(unnumbered, 1):
        target.number = number


def _branch(build: Builder, instr: Instr, targets: list[MemoryObject]) -> list[Value]:
    first, *rest = targets
    if not rest:
        return _on_object(build, instr, first)
    matches = build.compare("eq", instr.args[0], first)
    return list(
        build.either(matches, lambda: _on_object(build, instr, first), lambda: _branch(build, instr, rest))
    )


def _on_object(build: Builder, instr: Instr, target: MemoryObject) -> list[Value]:
    if instr.op in _PROPERTIES:
        return [_property(build, instr, target)]
    access = evolve(instr.attr, checked=(instr.attr.checked or target is NULL) and not target.trusted)
    if instr.op == "load":
        return load_elements(build, instr.type, (target, instr.args[1]), access, access.count)
    result = build.emit(instr.op, instr.type, (target, *instr.args[1:]), access)
    return [] if instr.op == "store" else [result]


def _property(build: Builder, instr: Instr, target: MemoryObject) -> Value:
    if instr.op == "object.space":
        return const("i32", _SPACE_CODES.get(target.space, 2 if target.constant else 1))
    if instr.op == "image.field":
        offsets = range(abi.POINTER.size, abi.IMAGE.size, 4)
        fields = [build.launch(target.position + offset, "i32") for offset in offsets]
        return choose(build, instr.args[1], fields, const("i32", 0))
    offset, shift = instr.args[1], OFFSET_BITS[instr.type]
    start: Value = const(instr.type, target.number << shift)
    if target.space is Space.BUFFER and instr.type == "i64":
        # Two arguments may be one buffer, or None, and must then compare as such.
        address = build.launch(target.position)
        is_null = build.compare("eq", address, 0)
        start = address if instr.op == "pointer.key" else build.select(is_null, const("i64", 0), start)
    if instr.op == "pointer.pack":  # a wild offset must not reach the object's number
        reach = 1 << shift - 2
        offset = build.binary("llvm.smin", build.binary("llvm.smax", offset, -reach), reach)
    return build.binary("add", start, build.resize(offset, instr.type))


def _unpack(build: Builder, instr: Instr) -> Value:
    (packed,) = instr.args
    shift = OFFSET_BITS[packed.type]
    number = build.binary("lshr", build.binary("add", packed, 1 << shift - 1), shift)
    if instr.op == "pointer.object":
        return build.resize(number, OBJECT)
    return build.resize(build.binary("sub", packed, build.binary("shl", number, shift)), "i64", signed=True)
