"""A sub-group's operations under branches and in loops, and code that counts on a warp.

The oracle lets the work-items that wait at the first line go on together. So each operation has a line of its
own, and each turn of a loop and each whole statement ends with a meeting that only the oracle sees.
"""

from tools.soak.generator.expressions import Index, extended
from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.types import FLOATS, INTEGERS
from tools.soak.marks import mark

_MEET = "\n#ifndef __OPENCL_C_VERSION__\nsub_group_barrier(0);\n#endif\n"
_LANE = "(int)get_sub_group_local_id()"
_QUERIES = ("sub_group_id", "sub_group_local_id", "sub_group_size", "num_sub_groups", "max_sub_group_size")


def _may_stand(f: Function, control: Control) -> bool:
    """Where all that have not returned are together: outside any branch or loop that parts them."""
    is_outermost = not f.is_helper and control.depth == Control().depth
    return f.program.has_sub_groups and (control.together or is_outermost)


def _operation(f: Function) -> str:
    rng, size = f.rng, f.program.sub_group_size
    type = rng.choice(["int", "uint", rng.choice(INTEGERS), rng.choice(FLOATS)])
    value = f"({type})({f.value(type, 1)})"
    combiner = rng.choice(["add", "add", "min", "max", "mul", *["and", "or", "xor"] * (type in INTEGERS)])
    lane = rng.choice(
        [str(rng.randrange(size)), str(rng.randint(1, 4)), f.index_below(size, 0), f"u % {size}"]
    )
    kind = rng.choice(["reduce", "scan_inclusive", "scan_exclusive"])
    type, call = rng.choice(
        [
            *[(type, f"sub_group_non_uniform_{kind}_{combiner}({value})")] * 3,
            (
                type,
                f"sub_group_clustered_reduce_{combiner}({value}, {1 << rng.randrange(size.bit_length())})",
            ),
            *[(type, f"sub_group_shuffle{rng.choice(['', '_xor', '_up', '_down'])}({value}, {lane})")] * 2,
            (type, f"sub_group_rotate({value}, {lane})"),
            (type, f"sub_group_broadcast_first({value})"),
            ("uint", f"sub_group_ballot({f.condition(1)} != 0).{rng.choice('xxy')}"),
            ("int", f"sub_group_non_uniform_{rng.choice(['any', 'all'])}({f.condition(1)} != 0)"),
            ("int", "sub_group_elect()"),
            ("uint", f"get_{rng.choice(_QUERIES)}()"),
        ]
    )
    name = f.program.name()
    f.program.budget -= 1
    return mark(
        "statement", f"{{\n{type} {name} = {call};\nv{rng.randrange(2)} += {f.bits_of(name, type)}; }}\n"
    )


def _nested(f: Function, depth: int, next_turn: str = "") -> str:
    rng, text = f.rng, ""
    for _ in range(rng.randint(1, 2)):
        kinds = ["operation", "operation", "other", *["jump"] * bool(next_turn)]
        kind = rng.choice(kinds + ["branch", "branch", "loop"] * (depth > 0 and f.program.budget > -2))
        if kind == "branch":
            condition = rng.choice([f.condition(1), f"({_LANE} < {f.index_below(40, 0, uniform=True)})"])
            other = mark("else", f" else {{\n{_nested(f, depth - 1, next_turn)}}}") * f.chance(40)
            text += mark("statement", f"if {condition} {{\n{_nested(f, depth - 1, next_turn)}}}{other}\n")
        elif kind == "loop":
            text += mark("statement", _loop(f, depth))
        elif kind == "jump":
            text += mark("statement", f"if {f.condition(1)} goto {next_turn};\n")
        else:
            text += _operation(f) if kind == "operation" else f.statement(Control(depth=1))
    return text


def _loop(f: Function, depth: int) -> str:
    i, label, size = f.program.name("i"), f.program.name("next"), f.program.sub_group_size
    head, high = f.rng.choice(
        [
            (f"int {i} = 0, {i}n = {f.index_below(6)}; {i} < {i}n; {i}++", 5),
            (f"int {i} = {_LANE}; {i} < 3 * n; {i} += {size}", 119),
            (f"int {i} = 1; {i} < {size}; {i} *= 2", size - 1),
        ]
    )
    leave = mark("statement", f"if {f.condition(1)} break;\n") * f.chance(25)
    with extended(f.indices, *[Index(i, 0, high)] * 3):
        body = _nested(f, depth - 1, label)
    return f"for ({head}) {{\n{body}{label}:;{_MEET}{leave}}}\n"


@shape(25)
def sub_group(f: Function, control: Control) -> str | None:
    return _MEET + _nested(f, 2) + _MEET if _may_stand(f, control) else None


@shape(10)
def strided_loop(f: Function, control: Control) -> str | None:
    """Lanes leave it at most an iteration apart."""
    if not f.program.has_sub_groups or control.depth <= 0:
        return None
    i, step = f.program.name("i"), f.rng.choice(["get_sub_group_size()", "get_max_sub_group_size()", "7"])
    with extended(f.indices, *[Index(i, 0, 159)] * 3):
        body = f"v0 += in[{i}];\n" + f.block(Control(depth=1))
    return f"for (int {i} = {_LANE}; {i} < {f.rng.choice(['4 * n', '160', '70'])}; {i} += {step}) {{ {body}}}"


@shape(12)
def warp(f: Function, control: Control) -> str | None:
    """Exchanges through volatile local memory, with no barrier."""
    if not (f.program.has_sub_groups and control.together) or f.is_helper:
        return None
    rng, size, tile = f.rng, f.program.sub_group_size, f.program.name("warp")
    f.declare(f"__local volatile int {tile}[{f.program.group_items}];")
    own, first, text = f"{tile}[lid]", f"lid / {size} * {size}", ""

    def member() -> str:
        return f"{tile}[min({first} + (int){f.index_below(size, 0)}, members - 1)]"

    for _ in range(rng.randint(1, 3)):
        s, read = f.program.name("s"), f.program.name()
        step = f"{{ int {read} = {tile}[lid - {s}];{_MEET}{own} += {read}; }}{_MEET}"
        choices = [
            f"for (int {s} = 1; {s} < {size}; {s} *= 2) {{ if (lid % {size} >= {s}) {step}}}",
            f"if (lid % {size} == {rng.randrange(size)}) {tile}[{first}] = {f.value('int', 1)};",
            f"if {f.condition(1)} {{ int {read} = {member()};{_MEET}{own} ^= {read}; }}",
            f"if {f.condition(1)} {own} += {f.value('int', 1)};",
        ]
        text += mark("phase", f"{rng.choice(choices)}{_MEET}")
    f.program.budget -= 3
    return f"{_MEET}{own} = {f.value('int', 1)};{_MEET}{text}v0 += {member()};{_MEET}"
