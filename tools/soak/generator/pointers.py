"""Pointers that are chosen at run time, kept in memory, passed through integers, or held in tables."""

from collections.abc import Callable

from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.memory import of_each_item
from tools.soak.marks import mark


class _Pointers:
    """Makes pointers of one type, from origins with 8 elements after them. `lines` run before their use."""

    def __init__(self, f: Function, space: str, element: str, origin: Callable[[], str]) -> None:
        self.f, self.space, self.element, self.origin = f, space, element, origin
        self.type = f"{space} {element} *".lstrip()
        self.lines: list[str] = []

    def pointer(self, depth: int) -> str:
        return mark(self.type, f"({self._pointer(depth)})", f"({self.origin()})")

    def _pointer(self, depth: int) -> str:
        f, type, name = self.f, self.type, self.f.program.name("p")
        if depth == 0:
            return self.origin() + (f" + {f.index_below(4, 0)}" if f.chance(40) else "")
        a, b = self.pointer(depth - 1), self.pointer(0)
        which = f.rng.choice([f.index_below(2, 0), f.index_below(2, 0), "1"])
        if f.chance(25):  # Such a pointer might outlast the launch, and is followed through its table.
            owner = of_each_item(f)
            slots = f"({f.program.region('ulong', 2 * owner.slots)} + {owner.slot} * 2)"
            kept = f"{slots}[0] = (ulong){a}; {slots}[1] = (ulong){b}; ulong {name} = {slots}[{which}];"
            self._line(f"{kept} {slots}[0] = {slots}[1] = 0;")
            return self._from_integer(name)
        match f.rng.randrange(8 if f.program.noinline else 6):
            case 0:
                return f"{f.condition(0)} ? {a} : {b}"
            case 1:
                self._line(f"{type}{name}[2] = {{{a}, {b}}};")
                return f"{name}[{which}]"
            case 2:
                self._line(f"struct {{ char c; {type}to; }} {name}[2] = {{{{1, {a}}}, {{2, {b}}}}};")
                return f"{name}[{which}].to"
            case 3:
                self._line(f"{type}{name} = {a}; {type}{name}b = {b}; {type}*{name}p = &{name};")
                self._line(f"if {f.condition(0)} {name}p = &{name}b;")
                return f"*{name}p"
            case 4:
                self._line(f"ulong {name}[2] = {{(ulong){a}, (ulong){b}}};")
                return self._from_integer(f"{name}[{which}]")
            case 6:
                choose = f.program.function(type, f"{type}a, {type}b, int c", "return c ? a : b;")
                return f"{choose}({a}, {b}, {which})"
            case 7:
                same = f.program.function("ulong", "ulong a", "return a;")
                return self._from_integer(f"{same}((ulong){a})")
        return self._from_integer(f"(ulong){a}")

    def _from_integer(self, address: str) -> str:
        """Another pointer's low bits, or a difference of two, are only numbers."""
        f, size = self.f, f"sizeof({self.element})"
        other = f"(ulong)(in + {f.index_below(64, 0)})"
        steps = f.rng.choice(["0", f"({other} >> 2 & 1)", f"(({other} - (ulong)in) / 4 % 2)"])
        shift = f.rng.choice([f"{steps} * {size}", f"({other} & 4) / 4 * {size}"])
        if self.element in ("int", "uint") and f.chance(50):
            shift = f"({other} & 4)"
        return f"({self.type})({address} + {mark('shift', shift, '0')})"

    def _line(self, text: str) -> None:
        self.lines.append(mark("statement", f"{text}\n"))
        self.f.program.budget -= 1.5

    def statement(self, may_write: bool) -> str:
        f, name = self.f, self.f.program.name("p")
        pointer, at = self.pointer(f.rng.choice([0, 1, 1, 2])), f.index_below(2, 0)
        uses = [f"v0 += {name}[{at}];"] * 3 + [f"{name}[{at}] += {f.value('int', 0)};"] * 4 * may_write
        uses += [
            f"v1 += ({name} == {self.origin()}) + 2 * ({name} != 0) + *{name};",
            f"for ({self.type}last = {name} + (j & 1); {name} <= last; {name}++) v0 = v0 * 3 + *{name};",
        ]
        use = self._use_in_a_function(name, at, may_write) if f.chance(f.program.noinline // 2) else None
        f.program.budget -= 2
        return f"{{\n{''.join(self.lines)}{self.type}{name} = {pointer};\n{use or f.rng.choice(uses)}\n}}"

    def _use_in_a_function(self, name: str, at: str, may_write: bool) -> str:
        """Which gets the pointer itself, or the address of its variable."""
        f, is_indirect = self.f, self.f.chance(30)
        if f.chance(40):
            return self._use_through_a_struct(name, at, may_write)
        element = "(*p)[at]" if is_indirect else "p[at]"
        body = f"return {element} += by;" if may_write and f.chance(60) else f"return {element} + by;"
        use = f.program.function("int", f"{self.type}{'*' * is_indirect}p, int at, int by", body)
        return f"v0 += {use}({'&' * is_indirect}{name}, {at}, {f.value('int', 0)});"

    def _use_through_a_struct(self, name: str, at: str, may_write: bool) -> str:
        """Of which the caller changes some fields between calls, and the functions others."""
        f, state = self.f, self.f.program.name("s")
        type = f"state_{self.space}_{self.element}$"
        f.program.define(f"typedef struct {{ char c; {self.type}p; int at, sum; }} {type};")
        changes = ["", "", "s->at ^= 1;", "s->c++;", *["s->p[s->at] += s->c;"] * may_write]
        body = f"s->sum = s->sum * 3 + s->p[s->at] + s->c; {f.rng.choice(changes)}"
        use = f.program.function("void", f"{type} *s", body)
        if f.chance(40):
            use = f.program.function("void", f"{type} *s", f"if (s->c & 1) {use}(s); {use}(s);")
        change = f.rng.choice(["at ^= 1", f"c = {f.value('int', 0)}", f"p = {self.origin()}"])
        return (
            f"{type} {state} = {{5, {name}, {at}, v1}}; {use}(&{state});"
            f" if {f.condition(0)} {state}.{change}; {use}(&{state}); v0 += {state}.sum + {state}.c;"
        )


@shape(1.5)
def through_input_pointers(f: Function, control: Control) -> str:
    origins = ["in", "in + 5", "in + x", "(global uint *)floats", "(global uint *)doubles + 3"]
    return _Pointers(f, "global", "uint", lambda: f.rng.choice(origins)).statement(may_write=False)


@shape(0.7)
def through_output_pointers(f: Function, control: Control) -> str:
    owner = of_each_item(f)
    origins = [f"{f.program.region('int', 8 * owner.slots)} + {owner.slot} * 8" for _ in range(2)]
    return _Pointers(f, "global", "int", lambda: f.rng.choice(origins)).statement(may_write=True)


@shape(0.7)
def through_private_pointers(f: Function, control: Control) -> str:
    names = [f.program.name("own") for _ in range(2)]
    for name in names:
        f.declare(f"int {name}[8] = {{x, 2, n, 4}};")
    origins = names
    if f.program.is_generic:  # where a plain pointer may point anywhere
        origins = [*names, f"(int *){f.program.region('int', 8 * f.program.items)} + id * 8"]
    text = _Pointers(f, "", "int", lambda: f.rng.choice(origins)).statement(may_write=True)
    return f"{text} v1 += {names[0]}[1] + {names[1]}[0];"


@shape(1)
def to_a_variable(f: Function, control: Control) -> str:
    return f"*({f.condition(0)} ? &v0 : &v1) += {f.value('int', 1)};"


@shape(1.3)
def through_constant_pointers(f: Function, control: Control) -> str:
    program, rng = f.program, f.rng
    element, origins = rng.choice(["char", "int", "short"]), []
    count = rng.choice([1, 2, 3, 3, 14])
    for _ in range(count):
        if element == "char":
            origins.append(f'"{"".join(rng.choices("abcdefgh", k=10))}"')
        else:
            origins.append(name := program.name("table") + "$")
            program.define(
                f"constant {element} {name}[10] = {{{', '.join(rng.choices('123456789', k=10))}}};"
            )
    entries = [f"{each} + {rng.randrange(2)}" for each in origins]
    name = program.name("pointers") + "$"
    if count == 1:
        program.define(f"constant {element} *constant {name} = {entries[0]};")
        template = name
    elif f.chance(60):
        program.define(f"constant {element} *constant {name}[] = {{{', '.join(entries)}}};")
        template = f"{name}[{{}}]"
    else:
        rows = ", ".join(f"{{7, {entry}}}" for entry in entries)
        program.define(f"constant struct {{ int key; constant {element} *to; }} {name}[] = {{{rows}}};")
        template = f"{name}[{{}}].to"

    def origin() -> str:
        if element != "char" and f.chance(30):  # whether equal strings are one object is not defined
            return rng.choice(origins)
        return template.format(rng.choice([rng.randrange(count), f"(uint)x % {count}", f"n % {count}"]))

    return _Pointers(f, "constant", element, origin).statement(may_write=False)
