"""The verifier: control flow, dominance, types and the marks of accesses.

Each function returns the first problem that it finds, or None.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.fold import NEGATED
from clq.compiler.ir.kernel import IDS, Kernel
from clq.compiler.ir.memory import ACCESSES, OFFSET_BITS, Access, MemoryObject, Order
from clq.compiler.ir.operations import OPERATIONS, Stage
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import (
    FLOAT_BITS,
    Block,
    Const,
    Function,
    Instr,
    Literal,
    Value,
    bits,
    element_type,
    is_vector,
    lane_count,
)

Problem = tuple[Block | Value, str]

_TESTS = {
    "icmp": frozenset(NEGATED),
    "fcmp": frozenset(sign + test for sign in "ou" for test in ("eq", "ne", "lt", "le", "gt", "ge"))
    | {"ord", "uno", "true", "false"},
}
_ON_INTEGERS = frozenset({"add", "sub", "and", "nand", "or", "xor", "min", "max", "umin", "umax", "cmpxchg"})
_ON_FLOATS = frozenset({"fadd", "fsub", "fmin", "fmax"})
_FORBIDDEN_ORDERS = {"load": (Order.RELEASE, Order.ACQ_REL), "store": (Order.ACQUIRE, Order.ACQ_REL)}
_LEAVES: dict[Stage, tuple[type, ...]] = {
    Stage.READ: (Const, MemoryObject),
    Stage.NEUTRAL: (Const,),
    Stage.LOWERED: (Const, Literal),
}
_GROWS = {"zext": True, "sext": True, "fpext": True, "trunc": False, "fptrunc": False}
_CLASSES = {
    letter: re.compile(pattern)
    for letters, pattern in {
        "IJ": r"i\d+",
        "FG": "half|float|double",
        "B": "i1",
        "P": "ptr.*",
        "TXY": ".+",
    }.items()
    for letter in letters
}
_HAS_MORE_RULES = ACCESSES | IDS | {*_TESTS, "copy", "fill", "part", "call", "barrier", "printf"}


def verify_kernel(kernel: Kernel) -> str | None:
    found = (
        _first(function, chain(_problems(function, kernel.stage, kernel), _calls(function, kernel)))
        for function in kernel.bodies()
    )
    return next(filter(None, found), None)


def verify_lowered(function: Function) -> str | None:
    return _first(function, _problems(function, Stage.LOWERED, None))


def _first(function: Function, problems: Iterator[Problem]) -> str | None:
    for where, what in problems:
        from clq.compiler.ir.text import Formatter

        return f"in {function.name}, `{Formatter([function]).line(where)}` {what}"
    return None


def _problems(function: Function, stage: Stage, kernel: Kernel | None) -> Iterator[Problem]:
    yield from _control_flow(function)
    yield from _dominance(function, stage)
    for block in function.blocks:
        for instr in block.instrs:
            op = instr.op
            problem = _signature(
                op, stage, instr.attr.__class__, instr.type, *[arg.type for arg in instr.args]
            )
            if problem or (op in _HAS_MORE_RULES and (problem := _more_rules(instr, kernel))):
                yield instr, problem


def _calls(function: Function, kernel: Kernel) -> Iterator[Problem]:
    """The rules of `invoke` and `result`, and those that a subroutine's own code must keep."""
    subroutines = kernel.subroutines
    is_subroutine = function.name in subroutines
    names = list(subroutines)
    callable_ = set(names[names.index(function.name) + 1 :] if is_subroutine else names)
    for block in function.blocks if subroutines or kernel.uses("invoke", "result") else ():
        if is_subroutine and not block.succs and [each.type for each in block.operands] != function.results:
            yield block, "does not return the subroutine's results"
        for instr in block.instrs:
            if instr.op == "invoke":
                if instr.attr not in callable_:
                    yield instr, "does not name a subroutine that comes after its caller"
                if [each.type for each in subroutines[instr.attr].params] != [arg.type for arg in instr.args]:
                    yield instr, "does not fit the subroutine's parameters"
            elif instr.op == "result":
                call = instr.args[0]
                types = subroutines[call.attr].results if call.op == "invoke" and call in block.instrs else []
                if not 0 <= instr.attr < len(types) or types[instr.attr] != instr.type:
                    yield instr, "is not a result of a call in its block"
            elif is_subroutine and (instr.op == "barrier" or instr.op in SUB_GROUP_OPS):
                yield instr, "does not belong in a subroutine"


def _control_flow(function: Function) -> Iterator[Problem]:
    preds: dict[Block, set[Block]] = {block: set() for block in function.blocks}
    if function.blocks[0] is not function.entry or function.entry.preds or len(preds) < len(function.blocks):
        yield function.entry, "must be first and have no predecessor, and no block may be listed twice"
    results = set()
    for block in function.blocks:
        if not preds[block] and block is not function.entry:
            yield block, "comes before all its predecessors, or has none"
        for succ in block.succs:
            if succ not in preds or block in preds[succ]:
                yield block, "goes to a block that is not listed, or to one block twice"
            preds[succ].add(block)
        types = [value.type for value in block.operands]
        if not block.succs:
            results.add(tuple(types))
        if len(results) > 1 or (block.succs and types != {1: [], 2: ["i1"]}.get(len(block.succs))):
            yield block, "ends with the wrong operands"
    for block, actual in preds.items():
        if len(block.preds) != len(actual) or not actual.issuperset(block.preds):
            yield block, "has a stale list of predecessors"
        for phi in block.phis:
            if phi.incoming.keys() != actual:
                yield phi, "does not have one value for each predecessor"
            if any(value.type != phi.type for value in phi.incoming.values()):
                yield phi, "has a value of another type"


def _dominance(function: Function, stage: Stage) -> Iterator[Problem]:
    """Walks the dominator tree, with the set of the values that are available."""
    dominators = Dominators(function)
    available: dict[Value, None] = dict.fromkeys(function.params)
    marks = {function.entry: len(available)}
    defined: set[Value] = set()
    leaves = _LEAVES[stage]

    def unusable(operand: Value, user: Value | None = None) -> str | None:
        if operand.replacement is not None:
            return "uses a value that has been replaced"
        if isinstance(operand, leaves):
            return None
        if isinstance(operand, MemoryObject):
            is_target = user is not None and user.op in ACCESSES and operand not in user.args[1:]
            return None if is_target else "uses an object as a number"
        if operand not in available:
            return "uses a value whose definition does not dominate it"
        if operand.op == "invoke" and not (user and user.op == "result"):
            return "uses a call instead of one of its results"
        is_whole = operand.op == "load" and operand.attr.count > 1
        return "uses a load of several elements" if is_whole and not (user and user.op == "part") else None

    for block in dominators.preorder:
        while len(available) > marks[dominators.parent[block]]:
            available.popitem()
        for value in block.values():
            for operand in value.args:
                is_plain = operand in available and operand.op not in ("load", "invoke")
                if not is_plain and (problem := unusable(operand, value)):
                    yield value, problem
            if value in defined or value.replacement is not None:
                yield value, "is defined twice, or has been replaced"
            defined.add(value)
            available[value] = None
        marks[block] = len(available)
        for operand in block.operands:
            if problem := unusable(operand):
                yield block, problem
        for phi in (phi for succ in block.succs for phi in succ.phis):
            if problem := unusable(phi.incoming[block]):
                yield phi, problem


@cache
def _signature(op: str, stage: Stage, attr: type, result: str, *operands: str) -> str | None:
    operation = OPERATIONS.get(op)
    if operation is None or op == "phi":
        return "is not a declared operation"
    if stage not in operation.stages:
        return f"does not belong in {str(stage.name).lower()} code"
    if not issubclass(attr, operation.attr):
        return "has the wrong kind of attribute"
    if stage is not Stage.LOWERED and not all(map(_is_scalar, (result, *operands))):
        return "has a type that is not a scalar's"
    patterns = list(operation.operands)
    if patterns == ["..."]:
        patterns, operands = [], ()
    elif patterns and patterns[-1][0] == "*":
        patterns[-1:] = [patterns[-1][1:]] * (len(operands) - len(patterns) + 1)
    pairs = [*zip(patterns, operands, strict=False), (operation.result, result)]
    if op == "select" and operands[:1] == ("i1",):  # one condition may choose between whole vectors
        pairs[0] = "i1", "i1"
    if len(patterns) != len(operands) or "void" in operands or not _match(pairs):
        return f"does not have the types {' '.join(operation.operands)} -> {operation.result}"
    return None if _widths_fit(op, result, operands) else "has types of the wrong widths"


def _is_scalar(type: str) -> bool:
    return type == "void" or type in FLOAT_BITS or bool(_CLASSES["I"].fullmatch(type))


def _lanes(type: str) -> int:
    return lane_count(type) if is_vector(type) else 0


def _match(pairs: list[tuple[str, str]]) -> bool:
    bound: dict[str, str] = {}
    for pattern, type in pairs:
        is_right = _CLASSES[pattern].fullmatch(element_type(type)) if pattern in _CLASSES else pattern == type
        if not is_right or bound.setdefault(pattern, type) != type:
            return False
    return len(
        {_lanes(type) for pattern, type in bound.items() if pattern in ["I", "J", "F", "G", "B", "T"]}
    ) <= 1 or ("X" in bound)


def _widths_fit(op: str, result: str, operands: tuple[str, ...]) -> bool:
    if op in _GROWS:
        before, after = bits(element_type(operands[0])), bits(element_type(result))
        return before != after and (after > before) == _GROWS[op]
    if op == "bitcast":
        return len({bits(element_type(type)) * (_lanes(type) or 1) for type in (result, *operands)}) == 1
    if op == "pointer.pack":
        return result in OFFSET_BITS
    return operands[0] in OFFSET_BITS if op in ("pointer.object", "pointer.offset") else True


def _more_rules(instr: Instr, kernel: Kernel | None) -> str | None:
    op, attr = instr.op, instr.attr
    if op in _TESTS:
        return None if attr in _TESTS[op] else "has an unknown test"
    if op in IDS:
        return None if 0 <= attr < 3 else "has an unknown axis"
    if op == "part":
        load = instr.args[0]
        return None if load.op == "load" and 0 <= attr < load.attr.count else "is not an element of a load"
    if op == "barrier":
        return None if isinstance(attr, int) == (kernel is None) else "has the wrong kind of attribute"
    if op == "printf":
        return None if sum(count for _, count in attr.arguments) == len(instr.args) else "lacks operands"
    if kernel is None:
        return None
    if op == "call":
        callee = kernel.functions.get(attr)
        fits = callee and [each.type for each in callee.params] == [each.type for each in instr.args]
        return None if fits else "does not fit any of the kernel's functions"
    return _marks(instr, attr, kernel)


def _marks(instr: Instr, access: Access, kernel: Kernel) -> str | None:
    op, target = instr.op, instr.args[0]
    values = {"load": 0, "store": access.count, "atomic": 1 + (access.operation == "cmpxchg")}
    if access.count < 1 or len(instr.args) - 2 != values.get(op, len(instr.args) - 2):
        return "has the wrong number of elements"
    if access.alignment.bit_count() != 1:
        return "has an alignment that is no power of 2"
    if access.order and (access.count > 1 or access.order in _FORBIDDEN_ORDERS.get(op, ())):
        return "cannot have that memory order"
    if op == "atomic":
        known = _ON_FLOATS if instr.type in FLOAT_BITS else _ON_INTEGERS
        if not access.order or not (access.operation in known or access.operation == "xchg"):
            return "lacks a memory order, or an operation for its type"
    is_trusted = isinstance(target, MemoryObject) and target.trusted
    if kernel.stage is Stage.NEUTRAL and not isinstance(target, MemoryObject):
        return "does not name its object"
    if access.checked:
        is_needless = access.proven or (is_trusted and kernel.stage is Stage.NEUTRAL)
        return "is checked, though it is known to be inside" if is_needless else None
    return (
        None if access.proven or is_trusted or not kernel.options.checked else "has lost its check unproven"
    )
