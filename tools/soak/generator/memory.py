"""Loads and stores in global memory. Each place that is written has one owner among the work-items."""

from typing import NamedTuple

from tools.soak.case import INPUT_ELEMENTS
from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.types import VECTORS, element_of, is_real, lanes_of, size_of
from tools.soak.marks import mark, plain


class Ownership(NamedTuple):
    """The work-items for which `guard` holds have different slots, below `slots`."""

    guard: str
    slot: str
    slots: int


class Place(NamedTuple):
    """A part of the output in which each slot has `fields` elements."""

    owner: Ownership
    type: str
    fields: int
    templates: list[str]  # ways to name the field {0} of the own slot


def of_each_item(f: Function) -> Ownership:
    items = f.program.items
    slot, slots = f.rng.choice(
        [
            *[("id", items)] * 5,
            *[("(size_t)id", items), ("(id + n)", items + f.program.n), (f"({items - 1} - id)", items)],
            *[("((z * w + x) * h + y)", items), ("(id ^ 1)", items + 1), ("(id ^ n)", items + 64)],
            *[
                ("(id / 2 * 4 + id % 2)", 2 * items + 4),
                (f"(id % n * ({items} / n + 1) + id / n)", items + 64),
            ],
        ]
    )
    return Ownership("", slot, slots)


def of_chosen_items(f: Function) -> Ownership:
    """One work-item for each column, row or group, or one in all. Memory often says which."""
    program = f.program
    w, h, d = (*program.size, 1, 1)[:3]

    def choice(key: str, count: int) -> str:
        loaded = f"small[{key}]" + f" % {count}" * (count < 8)
        return f.rng.choice([loaded, loaded, loaded, f"{key} % {count}", f"n % {count}", "0", str(count - 1)])

    owners = [Ownership(f"id == {choice('0', program.items)}", "0", 1)]
    if h > 1:
        owners += [Ownership(f"y == {choice('x', h)}", "(z * w + x)" if d > 1 else "x", w * d)] * 4
        owners += [Ownership(f"x == {choice('y', w)}", "(z * h + y)" if d > 1 else "y", h * d)] * 2
    if program.is_grouped:
        owners.append(Ownership(f"lid == {choice('group', program.group_items)}", "group", program.groups))
    return f.rng.choice(owners)


def _new_place(f: Function) -> Place:
    program, rng = f.program, f.rng
    owner = of_chosen_items(f) if f.chance(50 if len(program.size) > 1 else 15) else of_each_item(f)
    type, fields = f.type(), rng.choice([1, 2, 2, 3, 4])
    index = f"{owner.slot} * {fields} + {{0}}" if f.chance(80) else f"{{0}} * {owner.slots} + {owner.slot}"
    elements = owner.slots * fields
    start = program.allocate((elements + 3) // 4 * 4 * size_of(type))
    buffers = ["out", "twin"] if program.is_aliased else [rng.choice(["out", "twin"])]
    if f"{type}4" in VECTORS and f.chance(25):  # neighbours share a vector
        template = f"((global {type}4 *)(BUFFER + {start}))[({index}) / 4][({index}) % 4]"
    else:
        template = f"(({'volatile ' * f.chance(5)}global {type} *)(BUFFER + {start}))[{index}]"
    return Place(owner, type, fields, [template.replace("BUFFER", buffer) for buffer in buffers])


@shape(7)
def own_accesses(f: Function, control: Control) -> str:
    """Accesses to one slot, which the widener joins. They often meet in a field, so their order counts."""
    if not f.places or f.chance(50):
        f.places.append(_new_place(f))
    place = f.rng.choice(f.places)
    steps = [
        _access(f, place) for _ in range(f.rng.choice([1, 2, 3, 3, 4]) if place.type not in VECTORS else 1)
    ]
    f.program.budget -= 0.7 * len(steps) * lanes_of(place.type) + bool(place.owner.guard)
    text = "".join(mark("access", f"{step}\n") for step in steps)
    return f"if ({place.owner.guard}) {{\n{text}}}" if place.owner.guard else text


def _access(f: Function, place: Place) -> str:
    rng, type = f.rng, place.type
    field = f.index_below(place.fields, 0) if f.chance(10) else rng.randrange(place.fields)
    target = rng.choice(place.templates).format(field)
    if f.chance(20):
        return f"v{rng.randrange(2)} += {f.bits_of(plain(target), type)};"
    value = f.storable(f.value(type, rng.choice([0, 0, 1, 2])), type)
    if lanes_of(type) == 3 or (type in VECTORS and f.chance(30)):  # a whole store may change the padding
        return f"vstore{lanes_of(type)}({value}, 0, (global {element_of(type)} *)&{target});"
    if type in VECTORS and f.chance(30):
        return f"{target}[{f.index_below(lanes_of(type), 0)}] = ({value}).s0;"
    if not is_real(type) and size_of(type) > 1 and not target.endswith("% 4]") and f.chance(8):
        return f"((global uchar *)&{target})[{rng.randrange(size_of(type))}] = v0;"
    guard = f"if {f.condition(0)} " if f.chance(10) else ""
    return f"{guard}{target} {'=' if is_real(type) else rng.choice(['=', '=', '=', '+='])} {value};"


@shape(2)
def overwrites(f: Function, control: Control) -> str | None:
    """One work-item of each column stores to a field again and again. Rows share some of the values."""
    if len(f.program.size) != 2 or f.program.size[1] == 1:
        return None
    (w, h), fields = f.program.size, f.rng.choice([2, 2, 3])
    region, values = f.program.region("int", w * fields), ["y", "y + 100", "x", "-1", "n"]
    stores = (
        mark("access", f"{region}[x * {fields} + {f.rng.randrange(2)}] = {f.rng.choice(values)};\n")
        for _ in range(f.rng.randint(3, 5))
    )
    f.program.budget -= 4
    return f"if (small[x] % {h} == y) {{\n{''.join(stores)}}}"


@shape(1.5)
def neighbouring_loads(f: Function, control: Control) -> str:
    """Fields of a record, or the points of a stencil."""
    rng, type, pitch = f.rng, f.integer_type(), f.rng.randint(1, 4)
    base, name = f.index_below(INPUT_ELEMENTS // 4 - 32, 0), f.program.name()
    offsets = [rng.choice([0, 1, 2, 3, min(f.program.size[0], 64)]) for _ in range(rng.randint(2, 3))]
    f.program.budget -= 0.7 * len(offsets)
    loads = (mark("access", f" v0 = v0 * 3 + {name}[{offset}];") for offset in offsets)
    return f"{{ global {type} *{name} = (global {type} *)in + {base} * {pitch};{''.join(loads)} }}"


@shape(0.5)
def struct_copy(f: Function, control: Control) -> str:
    """Short copies are unrolled, and long ones are loops. It has no padding, which a copy may change."""
    type, count, name = f.integer_type(), f.rng.choice([2, 3, 5, 70]), f.program.name("block") + "$"
    f.program.define(f"typedef struct {{ {type} items[{count}]; }} {name};")
    owner = of_each_item(f)
    target = f"((global {name} *){f.program.region(type, count * owner.slots)})[{owner.slot}]"
    source = f.rng.choice([target, f"((global {name} *)in)[{f.index_below(50, 0)}]"])
    change = mark("statement", f"t.items[{f.index_below(count, 0)}] += v0;")
    f.program.budget -= 5
    return f"{{ {name} t = {source}; {change} {target} = t; }}"


@shape(0.7)
def row_sum(f: Function, control: Control) -> str | None:
    """Each work-item goes along a row of its own, as in the product of a matrix and a vector."""
    if control.depth < 2:
        return None
    row, pitch, end = f.index_below(100, 0), f.rng.choice(["64", "n", "41"]), f.rng.choice(["n", "37", "64"])
    factor = f.rng.choice(["", " * in[t]", " * v1"])
    f.program.budget -= 6
    return f"for (int t = 0, row = {row}; t < {end}; t++) v0 += in[row * {pitch} + t]{factor};"


@shape(1.5)
def walk(f: Function, control: Control) -> str | None:
    """A loop that is long enough to have its checks hoisted, or to be unrolled in part."""
    if control.depth < 2:
        return None
    rng, type, pitch = f.rng, f.integer_type(), f.rng.choice([0, 1, 17, 64])
    # `in` holds 4,100 longs, and the index below adds up to 1,205.
    rows = [each for each in f.indices + f.uniform_indices if each.low >= 0 and each.high * pitch < 2800]
    start, end = rng.choice(["0", "0", "1", "x & 3"]), rng.choice(["64", "n + 21", "n", "j", "in[n] % 64"])
    index = rng.choice(["t", "t", "t * 2 + 1", "70 - t", "t * 17 + x % 16"])
    element = f"((global {type} *)in)[{rng.choice(rows).text if rows else 0} * {pitch} + {index}]"
    body = rng.choice([f"v0 = v0 * 3 + {element};", f"v0 += {element};"])
    if f.chance(35):
        own = f"{f.program.region(type, 72 * f.program.items)}[id * 72 + {rng.choice(['t', '70 - t'])}]"
        body = rng.choice([f"{own} = {element};", f"{own} += v1 ^= {element};"])
    guard = rng.choice(["", "", "", "if (v1 & 1)", "if (t < n) v1++; else", "if (v0 % 9 == 0) break;"])
    body = f"{{ {mark('guard', guard)} {body} }}"
    first, step = f"{rng.choice(['int', 'int', 'uint', 'size_t', 'short'])} t = {start}", rng.choice("11123")
    f.program.budget -= 6
    if f.chance(25):
        return f"{{ {first}; do {body} while ((t += {step}) < {end}); }}"
    return f"for ({first}; t {rng.choice(['<', '<', '<='])} {end}; t += {step}) {body}"


@shape(1.2)
def near_load(f: Function, control: Control) -> str:
    """Neighbours read close to each other but by no constant step, often at an end of the input."""
    rng, last, step = f.rng, INPUT_ELEMENTS - 1, f.rng.choice(["n", "1", "3", "8", "17"])
    near = rng.choice([f"id ^ {step}", f"id * 3 / {step}", f"abs(x - {step})", "(id + n) % 11", "x * n"])
    index = f"({rng.choice(['int', 'uint', 'long'])})({near}) % {last}"
    f.program.budget -= 1
    return f"v0 = v0 * 3 + in[{rng.choice([index, f'{last} - {index}', f'{index} / 2 + n'])}];"


@shape(1)
def look_up(f: Function, control: Control) -> str:
    """In a table that a few vectors hold."""
    type, count, name = f.integer_type(), f.rng.choice([1, 4, 7, 16, 20, 33, 64, 100]), f.program.name() + "$"
    values = ", ".join(str(f.rng.randrange(128)) for _ in range(count))
    f.program.define(f"constant {type} {name}[{count}] = {{{values}}};")
    f.program.budget -= 1
    return f"v0 = v0 * 3 + {name}[{f.index_below(count)}];"


@shape(1)
def range_walk(f: Function, control: Control) -> str | None:
    """The work-items share out a range, and leave the loop at most an iteration apart."""
    if control.depth < 2:
        return None
    rng, items = f.rng, f.program.items
    type, end = (
        rng.choice(["int", "uint", "long", "size_t"]),
        min(4 * items + rng.randrange(9), INPUT_ELEMENTS),
    )
    own = f"{f.program.region('int', end)}[t]"
    body = rng.choice(["v0 = v0 * 3 + in[t];", f"{own} = in[t] ^ v1;", f"v1 += {own} += in[t];"])
    f.program.budget -= 5
    return rng.choice(
        [
            f"for ({type} t = id; t < {end}; t += {items}) {body}",
            f"for ({type} t = id, c = 0; c < n; c++, t += {items}) {{ if (t >= {end}) break; {body} }}",
            f"for (int t = {end - 1} - id; t >= 0; t -= {items}) {body}",
        ]
    )


@shape(1)
def stencil(f: Function, control: Control) -> str:
    """Taps that are clamped, wrapped or left out at the ends of a row."""
    rng, end, text = f.rng, f.rng.choice(["w", "w", "n", "(w - 1 | 1)"]), ""
    for _ in range(rng.randint(2, 4)):
        at = f"(x + {rng.randint(-3, 3)})"
        tap = rng.choice(
            [
                f"in[clamp({at}, 0, {end} - 1)]",
                f"({at} >= 0 && {at} < {end} ? in[{at}] : 7)",
                f"((uint){at} < {end} ? in[{at}] : 7)",
                f"in[(x + {rng.randrange(4)}) % {end}]",
                f"(({at} == 0) + 2 * ({at} != {end}) + 4 * ({end} <= {at}))",
            ]
        )
        text += mark("access", f"v0 = v0 * 3 + {tap};\n")
    f.program.budget -= 3
    return f"{{\n{text}}}"
