"""One random function: the kernel, or a helper that it calls. Both may hold any statement."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tools.soak.case import PARAMETERS, kernel_head
from tools.soak.generator.expressions import Array, Expressions, Index
from tools.soak.generator.program import NOINLINE, Program
from tools.soak.marks import mark, plain


class Control(NamedTuple):
    """Where a statement stands."""

    depth: int = 3  # how many more blocks may nest
    together: bool = False  # the whole group gets here, so a barrier may
    may_leave: bool = False  # no barrier follows, so some work-items may return without the others
    loop: str = ""  # the innermost: "own", or "shared" by a group that must stay together


Shape = Callable[["Function", Control], str | None]
_SHAPES: dict[Shape, float] = {}


def shape(weight: float) -> Callable[[Shape], Shape]:
    """Registers a kind of statement. It returns its text, or None where it cannot stand.

    The shrinker may remove any statement, so none may rest on another for being defined.
    """

    def register(function: Shape) -> Shape:
        _SHAPES[function] = weight
        return function

    return register


class Function(Expressions):
    """It always has the ints `v0` and `v1`, an index `j` from 0 to 63, and a uniform one `u`."""

    def __init__(self, program: Program, is_helper: bool = False) -> None:
        super().__init__(program)
        self.is_helper = is_helper
        self.arrays: list[Array] = []  # private ones
        self.places: list = []  # see memory.py
        self._declarations: list[str] = []
        self._ids = self._define_ids()
        self.declare(f"int j = {self.index_below(64, 0)}, u = n;")
        self.indices.append(Index("j", 0, 63))
        self.uniform_indices.append(Index("u", 0, 63))
        if is_helper:
            self.declare("int v1 = *p;")
            self.variables |= {"v0": "int", "v1": "int"}
        for number in range(len(self.variables), self.rng.randint(2, 3)):
            type = "int" if number < 2 else self.rng.choice(program.types[2:])
            self.declare(f"{type} v{number} = {self.value(type, self.chance(50))};")
            self.variables[f"v{number}"] = type

    def declare(self, text: str) -> None:
        """At the function's start, where no jump passes it."""
        self._declarations.append(text)

    def statement(self, control: Control) -> str:
        program, weights = self.program, self.program.weights
        if not weights:
            weights |= {
                each.__name__: weight * self.rng.choice([0.1, 0.1, 1, 3]) for each, weight in _SHAPES.items()
            }
        program.budget -= 1
        if program.budget < 0:
            return mark("statement", f"v{self.rng.randrange(2)} += {self.value('int', 1)};\n")
        while True:
            (chosen,) = self.rng.choices(list(_SHAPES), list(weights.values()))
            if text := chosen(self, control):
                return mark("statement", f"{text}\n")

    def block(self, control: Control) -> str:
        control = control._replace(depth=control.depth - 1)
        text = "\n" + self.statement(control)
        while self.program.budget > 1 and self.chance(40):
            text += self.statement(control)
        return text

    def as_kernel(self) -> str:
        program, body = self.program, ""
        last_barrier = program.budget * self.rng.choice([0, 0, 0.4])
        while program.budget > 0:
            together = program.is_grouped and program.budget > last_barrier
            body += self.statement(Control(together=together, may_leave=not together))
        result = mark("statement", f"{program.region('uint', program.items)}[id] = {self._digest()};\n")
        return self._text(kernel_head(), f"{body}end:;\n{result}")

    def as_helper(self, name: str, control: Control) -> list[str]:
        """Defines `int name(int v0, int *p, ...)`, and returns which parameters of the kernel follow."""
        body = self.block(Control(min(control.depth, 2), control.together, may_leave=not control.together))
        body += f"end: *p = v1;\nreturn {self._digest()};\n"
        passed = _mentioned(PARAMETERS, self._text("", body))
        parameters = ["int v0", "int *p", *(PARAMETERS[each] + each for each in passed)]
        kept = mark("attribute", NOINLINE) * self.chance(self.program.noinline)
        self.program.define(self._text(f"{kept}int {name}({', '.join(parameters)})", body))
        return passed

    def _digest(self) -> str:
        values = [*self.variables.items()]
        values += [
            (f"{each.text}[{plain(self.index_below(each.size, 0))}]", each.type) for each in self.arrays
        ]
        terms = (f"{self.bits_of(*value)} * {2 * number + 1}u" for number, value in enumerate(values))
        return " + ".join(mark("term", term, "0") for term in terms)

    def _text(self, head: str, body: str) -> str:
        body = "".join(mark("statement", f"{each}\n") for each in self._declarations) + body
        for name, text in reversed(self._ids.items()):
            if _mentioned([name], body):
                body = mark("statement", f"int {name} = {text};\n") + body
        return f"{head} {{\n{body}}}"

    def _define_ids(self) -> dict[str, str]:
        """The names for a work-item's place, of which each uses only those before it."""
        program, rng = self.program, self.rng
        axes = range(len(program.size))
        ids = {}
        by_group = program.is_grouped and not program.is_ragged and self.chance(30)
        for axis, (name, extent) in enumerate(zip("xyz", "whd", strict=True)):
            ids[name], ids[extent] = f"get_global_id({axis})", f"get_global_size({axis})"
            if axis not in axes:
                continue
            if by_group:
                ids[name] = f"get_group_id({axis}) * get_local_size({axis}) + get_local_id({axis})"
            elif program.offset[axis] or self.chance(10):
                ids[name] += f" - get_global_offset({axis})"
            if self.chance(25):
                ids[extent] = str(program.size[axis])
            self.indices += [Index(name, 0, program.size[axis] - 1)] * 2
        by_rows, by_columns = (
            ["x", "y * w + x", "(z * h + y) * w + x"],
            ["x", "x * h + y", "(x * h + y) * d + z"],
        )
        ids["id"] = rng.choice([by_rows, by_rows, by_rows, by_columns])[axes[-1]]
        self.indices += [Index("id", 0, program.items - 1)] * 2
        self.uniform_indices += [Index("n", 1, 40), Index("w", 1, program.size[0])]
        if program.is_grouped:
            for axis in axes:
                ids[f"l{'xyz'[axis]}"] = f"get_local_id({axis})"
                self.indices.append(Index(f"l{'xyz'[axis]}", 0, program.local_size[axis] - 1))
            ids["lid"] = _linear("get_local_id", "get_local_size", axes)
            ids["group"] = _linear("get_group_id", "get_num_groups", axes)
            ids["members"] = " * ".join(f"get_local_size({axis})" for axis in axes)
            if not program.is_ragged and self.chance(50):
                ids["members"] = str(program.group_items)
            self.indices.append(Index("lid", 0, program.group_items - 1))
            self.uniform_indices.append(Index("group", 0, program.groups - 1))
        return ids


def _linear(id: str, size: str, axes: range) -> str:
    text = f"{id}({axes[-1]})"
    for axis in reversed(axes[:-1]):
        text = f"({text}) * {size}({axis}) + {id}({axis})"
    return text


def _mentioned(names: "list[str] | dict[str, str]", text: str) -> list[str]:
    words = set(re.findall(r"(?<![.\w])\w+", plain(text)))
    return [name for name in names if name in words]
