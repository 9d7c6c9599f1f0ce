"""Prints lowered functions as LLVM text."""

import struct
from collections.abc import Sequence
from functools import cache

from clq.compiler.ir.memory import MemoryObject
from clq.compiler.ir.operations import is_arithmetic, unhandled
from clq.compiler.ir.values import (
    Block,
    Const,
    Function,
    Instr,
    Literal,
    Value,
    bits,
    const,
    element_type,
    is_integer,
    is_vector,
    lane_count,
    vector_type,
)

CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "bitcast"}
    | {"ptrtoint", "inttoptr", "addrspacecast"}
)
_ALL_OPERANDS = {op: op for op in ("select", "fneg", "freeze")} | {
    op: f"{op}element" for op in ("extract", "insert")
}
_WEIGHTS = {
    True: ', !prof !{!"branch_weights", i32 4000, i32 1}',
    False: ', !prof !{!"branch_weights", i32 1, i32 4000}',
    None: "",
}


def constant_text(value: Const) -> str:
    if is_integer(value.type):
        return str(value.signed)
    if value.type == "half":
        return f"0xH{value.value:04X}"
    pattern = value.value
    if value.type == "float":
        # LLVM spells a float as a double. Converting a NaN would change its payload.
        if pattern & 0x7F800000 == 0x7F800000:
            pattern = (pattern >> 31) << 63 | 0x7FF << 52 | (pattern & 0x7FFFFF) << 29
        else:
            pattern = int.from_bytes(struct.pack(">d", *struct.unpack(">f", pattern.to_bytes(4))))
    return f"0x{pattern:016X}"


def constant_vector(elements: Sequence[Const]) -> Literal:
    type = elements[0].type
    if all(element is elements[0] for element in elements):
        text = f"splat ({type} {constant_text(elements[0])})"
    else:
        text = "<" + ", ".join(f"{type} {constant_text(element)}" for element in elements) + ">"
    return Literal(vector_type(len(elements), type), text)


def constant_bytes(name: str, data: bytes, address_space: int = 0) -> str:
    """The definition of a global that holds `data`."""
    text = "\\" + data.hex("\\") if data else ""
    return f'{name} = private addrspace({address_space}) constant [{len(data)} x i8] c"{text}", align 64'


class _Names(dict[Value, str]):
    def __missing__(self, value: Value) -> str:
        if isinstance(value, Const):
            name = constant_text(value)
        elif isinstance(value, Literal):
            name = value.text
        elif isinstance(value, MemoryObject):
            name = str(value.number)
        else:
            name = f"%v{len(self)}"
        self[value] = name
        return name


def print_function(
    function: Function, prefix: str = "internal", suffix: str = "", params: Sequence[str] = ()
) -> str:
    """`prefix` and `suffix` are its linkage and attributes; `params` are its parameters' attributes."""
    names = _Names()
    labels = {block: f"b{index}" for index, block in enumerate(function.blocks)}
    returned = next((block.operands for block in function.blocks if not block.succs), [])
    (result,) = function.results or [value.type for value in returned] or ["void"]
    declared = ", ".join(
        f"{param.type} {params[index] if params else ''} {names[param]}"
        for index, param in enumerate(function.params)
    )
    lines = [f'define {prefix} {result} @"{function.name}"({declared}) {suffix} {{']
    for block in function.blocks:
        lines.append(f"{labels[block]}:")
        for phi in block.phis:
            pairs = ", ".join(f"[{names[value]}, %{labels[pred]}]" for pred, value in phi.incoming.items())
            lines.append(f"{names[phi]} = phi {phi.type} {pairs}")
        for instr in block.instrs:
            if mask := _bound_last_operand(instr):
                lines.append(f"{names[mask]} = {_instruction(mask, mask.args, names)}")
            text = _instruction(instr, [*instr.args[:-1], mask] if mask else instr.args, names)
            lines.append(text if instr.type == "void" else f"{names[instr]} = {text}")
        lines.append(_terminator(block, names, labels))
    return "\n".join(lines) + "\n}\n"


def _terminator(block: Block, names: _Names, labels: dict[Block, str]) -> str:
    operands = [f"{value.type} {names[value]}" for value in block.operands]
    if not block.succs:
        return f"ret {operands[0] if operands else 'void'}"
    targets = [f"label %{labels[succ]}" for succ in block.succs]
    return "br " + ", ".join(operands + targets) + (_WEIGHTS[block.likely] if operands else "")


def _bound_last_operand(instr: Instr) -> Instr | None:
    """Keeps a shift's amount or a lane's number in range, also where no branch vouches for it.

    That is so in a lane that is off, and in code that has been speculated.
    """
    if instr.op in ("shl", "lshr", "ashr"):
        limit = bits(element_type(instr.type))
    elif instr.op in ("extract", "insert"):
        limit = lane_count(instr.args[0].type)
    else:
        return None
    last = instr.args[-1]
    known = last.args[1] if last.op == "and" else last
    if isinstance(known, Const) and known.value < limit:
        return None
    if isinstance(known, Literal) and known.text in _splats_below(limit, element_type(known.type)):
        return None
    scalar = const(element_type(last.type), limit - 1)
    operand = constant_vector([scalar] * lane_count(last.type)) if is_vector(last.type) else scalar
    return Instr("and" if limit.bit_count() == 1 else "llvm.umin", last.type, (last, operand))


@cache
def _splats_below(limit: int, type: str) -> frozenset[str]:
    return frozenset(constant_vector([const(type, number)]).text for number in range(limit))


def _instruction(instr: Instr, args: Sequence[Value], names: _Names) -> str:
    op, type, attr = instr.op, instr.type, instr.attr
    typed = [f"{arg.type} {names[arg]}" for arg in args]
    if op in _ALL_OPERANDS:
        return f"{_ALL_OPERANDS[op]} {', '.join(typed)}"
    if op in CASTS:
        return f"{op} {typed[0]} to {type}"
    if op == "advance":
        return f"getelementptr {f'[{attr} x i8]' if attr else 'i8'}, {typed[0]}, {typed[1]}"
    if op in ("read", "write"):
        kind = ("atomic " if attr.ordering else "") + ("volatile " if attr.volatile else "")
        text = f"load {kind}{type}, {typed[0]}" if op == "read" else f"store {kind}{typed[0]}, {typed[1]}"
        return f"{text} {attr.ordering}, align {attr.alignment}{attr.metadata}"
    if op.startswith("llvm.") and is_arithmetic(op):
        # LLVM works out the overloaded name and the declaration. `attr` holds immediate operands.
        return f"call {type} @{op}({', '.join(typed)}{attr or ''})"
    if op == "shuffle":
        lanes = ", ".join(f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in attr)
        return f"shufflevector {typed[0]}, {typed[1]}, <{len(attr)} x i32> <{lanes}>"
    if op == "alloca":
        space = type.removeprefix("ptr")
        return f"alloca [{attr} x i8], align {'16,' + space if space else '64'}"
    if op == "effect" and "{" in attr:
        return str(attr.format(*typed))
    if op in ("call", "effect", "fetch", "intrinsic"):
        return f'call {type} @"{attr}"({", ".join(typed)})'
    if not is_arithmetic(op):
        raise unhandled(instr, "the printer")
    return f"{op} {attr or ''} {typed[0]}, {names[args[1]]}"
