"""Assignments to variables and to private arrays, structs and unions."""

from tools.soak.generator.expressions import Array
from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.types import VECTORS, element_of, is_real, lanes_of

_RECORD = "typedef struct { uchar a; int b[3]; short c; long d; } record$;"
_OVERLAY = "typedef union { uint words[4]; uchar bytes[16]; ushort halves[8]; ulong longs[2]; } overlay$;"
_CHANGED = """record$ changed$(record$ r, int by) {
r.b[by & 1] += by; if (by & 2) return r; r.c ^= r.a; return r; }"""


def assignment(f: Function, target: str, type: str, depth: int = 2) -> str:
    operator = f.rng.choice(["=", "+=", "+=", "-=" if is_real(type) else "^="])
    return f"{target} {operator} {f.value(type, depth)};"


@shape(4)
def assign(f: Function, control: Control) -> str:
    name, type = f.rng.choice(list(f.variables.items()))
    if type in VECTORS and f.chance(50):
        lanes = lanes_of(type)
        part = f.rng.choice([f".s{f.rng.randrange(lanes)}", f"[{f.index_below(lanes, 0)}]"])
        return f"{name}{part} = {f.value(element_of(type))};"
    return assignment(f, name, type, 3)


@shape(0.7)
def rotate_variables(f: Function, control: Control) -> str:
    """In a loop, the phis then feed each other."""
    return f"{{ int t = v0; v0 = v1; v1 = {f.rng.choice(['t', 'j; j = t & 63'])}; }}"


@shape(1)
def assign_index(f: Function, control: Control) -> str:
    if control.together and f.chance(50):
        return f"u = {f.index_below(64, uniform=True)};"
    return f"j = {f.index_below(64)};"


@shape(1)
def bound_by_a_float(f: Function, control: Control) -> str:
    """A conversion decides the control flow, so LLVM would make the most of one that is undefined."""
    real = f.value("float", f.chance(40))
    converted = f"(int){f.converted(real, 'float', f.rng.choice(['int', f.integer_type()]))}"
    i = f.program.name("i")
    return f"for (int {i} = clamp({converted}, 0, 4); {i} > 0; {i}--) v0 = v0 * 3 + {f.value('int', 0)};"


@shape(2.5)
def private_array(f: Function, control: Control) -> str:
    if not f.arrays or f.chance(20):
        _declare_arrays(f)
    text, type, size = f.rng.choice(f.arrays)
    index = f.rng.randrange(size) if f.chance(30) else f.index_below(size)
    f.program.budget -= 2
    return assignment(f, f"{text}[{index}]", type, 1)


def _declare_arrays(f: Function) -> None:
    rng, name = f.rng, f.program.name("own")
    if f.chance(60):
        type, size = f.type(), rng.choice([4, 1, 2, 3, 5, 8, 13, 40])
        start = ", ".join(f.constant(type) for _ in range(min(size, rng.choice([1, 4]))))
        f.declare(f"{type} {name}[{size}] = {{{start}}};")
        parts = [Array(name, type, size)]
    elif f.chance(50):
        f.program.define(_RECORD)
        f.declare(f"record$ {name}[2] = {{{{1, {{2, 3, 4}}}}, {{5, {{x, n}}}}}};")
        parts = [Array(f"{name}[{rng.choice(['j & 1', '1'])}].b", "int", 3)]
    else:
        f.program.define(_OVERLAY)
        f.declare(f"overlay$ {name} = {{{{1, x, 3, n}}}};")
        views = [("words", "uint", 4), ("bytes", "uchar", 16), ("halves", "ushort", 8), ("longs", "ulong", 2)]
        parts = [Array(f"{name}.{view}", type, size) for view, type, size in rng.sample(views, 2)]
    f.arrays += parts
    f.readable += parts[:1]


@shape(0.4)
def struct_by_value(f: Function, control: Control) -> str:
    name = f.program.name("records")
    f.program.define(_RECORD)
    f.program.define(_CHANGED)
    f.program.budget -= 4
    f.declare(f"record$ {name}[2] = {{{{1, {{2, x, 4}}, 9}}, {{5, {{n}}}}}};")
    target, source = (f.rng.choice(["0", "1", f.index_below(2)]) for _ in range(2))
    return f"{name}[{target}] = changed$({name}[{source}], v0); v1 += {name}[0].b[1] + {name}[1].c;"
