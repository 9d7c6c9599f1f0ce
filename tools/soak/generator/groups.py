"""Barriers that carry data between the work-items of a group."""

from tools.soak.generator.atomics import COMMUTING
from tools.soak.generator.expressions import Array, extended
from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.types import INTEGERS
from tools.soak.marks import mark

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"


def _shared_array(f: Function) -> Array:
    """With an element for each member of the group. Nothing else uses it."""
    program, count = f.program, f.program.group_items
    if not program.has_used_given and f.chance(35):
        program.has_used_given = True
        return Array("given", "int", count)
    type = f.rng.choice(["int", f.type()])
    if f.is_helper or f.chance(20):
        type = type if type in INTEGERS else "int"
        return Array(f"({program.region(type, count * program.groups)} + group * {count})", type, count)
    name = program.name("tile")
    f.declare(f"__local {type} {name}[{count}];")
    return Array(name, type, count)


@shape(12)
def exchange(f: Function, control: Control) -> str | None:
    if not control.together:
        return None
    rng, shared = f.rng, _shared_array(f)
    name, type, count = shared

    def member() -> str:
        index = f.index_below(count)
        return f"(uint){index} % members" if f.program.is_ragged else index

    own = rng.choice(["lid", "lid", "members - 1 - lid", "(lid + n) % members"])
    # The readers of the last round must be done.
    text = _BARRIER * (bool(control.loop) or f.is_helper) + f"{name}[{own}] = {f.value(type, 1)};\n{_BARRIER}"
    f.program.budget -= 3
    if type == "int" and f.chance(20) and f.can_afford(2):
        text += mark("phase", f"atomic_{rng.choice(COMMUTING)}({name} + {member()}, v1);\n{_BARRIER}")
    elif f.chance(20) and f.can_afford(4):
        halve = f"if (lid < s) {name}[lid] += {name}[lid + s];"
        text += mark("phase", f"for (int s = members / 2; s > 0; s >>= 1) {{ {halve} {_BARRIER}}}\n")
    read = f.program.name()
    text += mark("phase", f"{{ {type} {read} = {name}[{member()}]; v0 += {f.bits_of(read, type)}; }}")
    if control.depth > 0 and not f.program.is_ragged and f.chance(40):
        with extended(f.readable, shared):
            text += mark("phase", f"{{{f.block(control)}}}")
    return text


@shape(1)
def lone_barrier(f: Function, control: Control) -> str | None:
    """Every live value must survive it."""
    return _BARRIER if control.together else None
