"""Branches, loops, jumps and calls."""

from tools.soak.generator.expressions import Index, extended
from tools.soak.generator.function import Control, Function, shape
from tools.soak.marks import mark, plain


def _parted(f: Function, control: Control) -> tuple[bool, Control]:
    """Decides whether a nested block is entered uniformly. If not, it can have no barrier."""
    uniform = f.chance(60 if control.together else 20)
    return uniform, control._replace(together=control.together and uniform)


@shape(4)
def branch(f: Function, control: Control) -> str | None:
    if control.depth <= 0:
        return None
    uniform, inner = _parted(f, control)
    text = f"if {f.condition(1, uniform)} {{{f.block(inner)}}}"
    return text + (mark("else", f" else {{{f.block(inner)}}}") if f.chance(40) else "")


@shape(2)
def guarded_division(f: Function, control: Control) -> str | None:
    """Only a comparison with what is not negative keeps the divisor from being zero."""
    if control.depth <= 0:
        return None
    divisor = plain(f.index(f.chance(20)).text)
    bound = f.rng.choice([f.loaded_index().text] * 3 + [f"({f.value('int', 0)} & 3)", "0"])
    name = f.program.name()
    with extended(f.divisors, name):
        quotient = f"{f.value(f.integer_type(), 0)} {f.rng.choice('/%')} {name}"
        use = f.rng.choice(
            [f"v0 += in[{f.index_below(1024)}];", f"v0 += in[{quotient} & 255];", f"v1 ^= {quotient};"]
        )
        body = mark("use", use) + (f.block(control._replace(together=False)) if f.chance(50) else "")
    f.program.budget -= 2
    return f"{{ int {name} = {divisor}; if ({bound} < {name}) {{ {body} }} }}"


@shape(1.5)
def switch(f: Function, control: Control) -> str | None:
    if control.depth <= 0:
        return None
    uniform, inner = _parted(f, control)
    # A `break` in it would leave the switch, and skip its barriers.
    inner = inner._replace(depth=min(inner.depth, 2))
    text = f"switch ({f.index_below(6, uniform=uniform)}) {{\n"
    for label in f.rng.sample(
        ["case 0", "case 1", "case 2: case 4", "case 3", "default"], f.rng.randint(2, 3)
    ):
        text += mark("case", f"{label}: {{{f.block(inner)}{'break;' * f.chance(70)} }}\n")
    return text + "}"


@shape(4)
def loop(f: Function, control: Control) -> str | None:
    if control.depth <= 0:
        return None
    rng, i = f.rng, f.program.name("i")
    uniform, inner = _parted(f, control)
    count = rng.randint(1, 4) if f.chance(30) else f"(int){f.index_below(6, uniform=uniform)}"
    start, step = f.index(1, uniform), f.small()
    extra = f" && {f.condition(0, uniform)}" if f.chance(20) else ""
    end = f"min({i} + {3 * step}, {start.high})"
    opening, closing, low, high = rng.choice(
        [
            (f"for (int {i} = 0, {i}n = {count}; {i} < {i}n{extra}; {i}++) {{", "}", 0, 5),
            (f"for (int {i} = {count}; {i} > 0{extra}; {i}--) {{", "}", 1, 5),
            (f"for (int {i} = {count}; {i} < 12; {i} = {i} * 2 + 1) {{", "}", 0, 11),
            (f"{{ int {i} = {count}; do {{", f"}} while (--{i} > 0{extra}); }}", 0, 5),
            (f"for (int {i} = {start.text}, {i}n = {end}; {i} < {i}n; {i} += {step}) {{", "}", *start[1:]),
        ]
    )
    counter = [Index(i, low, high)] * 3
    with extended(f.indices, *counter), extended(f.uniform_indices, *counter * uniform):
        body = f.block(inner._replace(loop="shared" if inner.together else "own"))
    return opening + body + (mark("statement", f"j = {i} & 63;\n") if f.chance(20) else "") + closing


@shape(3)
def jump(f: Function, control: Control) -> str | None:
    leave = ["goto end", "goto end", "return v0" if f.is_helper else "return"]
    jumps = leave * (control.may_leave or control.together) * (bool(control.loop) or f.chance(30))
    if control.loop == "own" or (control.loop and control.together):
        jumps += ["break", "continue"] * 2
    if not jumps:
        return None
    return f"if {f.condition(1, control.together)} {{ v1 += {f.small()}; {f.rng.choice(jumps)}; }}"


@shape(1.5)
def tangle(f: Function, control: Control) -> str | None:
    """A random graph of gotos. Jumps back make loops, often with several entries. Fuel ends them."""
    if control.depth <= 0:
        return None
    rng, fuel = f.rng, f.program.name("fuel")
    labels = [f.program.name("at") for _ in range(rng.randint(2, 4))]
    has_loops, inner = f.chance(60), control._replace(together=False, depth=0)
    text = ""
    for number, label in enumerate(labels):
        target = rng.randrange(0 if has_loops and number else number, len(labels))
        condition = f.condition(0) if target >= number or f.chance(50) else "1"
        if target < number:
            condition = rng.choice([f"{condition} && {fuel}++ < 4", f"++{fuel} < 5 && {condition}"])
        step = f.statement(inner) if f.chance(50) else mark("statement", f"v{number % 2} += {f.small()};\n")
        text += mark("goto", f"if ({condition}) goto {labels[target]};\n") + f"{step}{label}:;\n"
    if has_loops:
        text += mark("goto", f"if (++{fuel} < 4) goto {rng.choice(labels)};\n")
    text = f"{{ int {fuel} = {rng.choice(['0', 'v0 & 3'])};\n{text}}}"
    return _dead(f, text) if f.chance(35) else text


@shape(0.2)
def loop_entered_by_a_switch(f: Function, control: Control) -> str:
    i, inner = f.program.name("i"), control._replace(together=False, depth=0, loop="own")
    first, second = f.statement(inner), f.statement(inner)
    entry = f"int {i} = {f.index_below(6)}; switch ({i} & 1)"
    return f"{{ {entry} {{ case 0: do {{\n{first}case 1:;\n{second}}} while (({i} -= 2) > 0); }} }}"


@shape(0.7)
def dead_code(f: Function, control: Control) -> str | None:
    return _dead(f, f.block(control._replace(together=False))) if control.depth > 0 else None


def _dead(f: Function, text: str) -> str:
    """Which clang cannot tell. Passes can, at different stages."""
    name = f.program.name()
    value = f.rng.choice(["1", "1", "n - 40", "x & 3", "(int)get_work_dim()"])
    return f"{{ int {name} = {value}; if ({name} > 5) {{ {text} }} }}"


@shape(3)
def call(f: Function, control: Control) -> str | None:
    if control.depth <= 0:
        return None
    name, before = f.program.name("helper") + "$", f.program.budget
    passed = Function(f.program, is_helper=True).as_helper(name, control)
    cost, text = before - f.program.budget, ""
    for _ in range(2 if f.chance(30) and f.can_afford(cost) else 1):
        pointer = f.rng.choice(["&v1", "&v1", f"{f.condition(0)} ? &v0 : &v1"])
        first = f.rng.choice([f.value("int", 1), f.value("int", 1), f.index(1, f.chance(50)).text])
        guard = f"if {f.condition(0, control.together)} " * f.chance(30)
        text += mark("statement", f"{guard}v0 = {name}({', '.join([first, pointer, *passed])});\n")
    return text


@shape(1)
def call_with_values(f: Function, control: Control) -> str | None:
    """Values of any type go into a function and come out of it, bare or in a struct."""
    if not f.program.noinline:
        return None
    name, type = f.rng.choice(list(f.variables.items()))
    f.program.budget -= 1
    first, second, which = f.value(type, 1), f.value(type, 0), f.index_below(2, uniform=f.chance(50))
    if f.chance(50):
        choose = f.program.function(type, f"{type} a, {type} b, int c", "if (c) return a; return b;")
        return f"{name} = {choose}({first}, {second}, {which});"
    pair, given = f"pair_of_{type}$", f.program.name()
    f.program.define(f"typedef struct {{ char c; {type} of[2]; }} {pair};")
    copy = f.program.function(pair, f"{pair} s, int c", "s.of[0] = s.of[c]; s.c++; return s;")
    changed = f"{copy}({given}, {which})"
    return f"{{ {pair} {given} = {{3, {{{first}, {second}}}}}; {name} = {changed}.of[0]; v1 += {given}.c; }}"
