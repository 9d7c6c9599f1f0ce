"""Random kernels, and a model that finds their races by comparing every two accesses.

`python -m tests.compiler.sanitizer.model N [SEED]` runs N examples.
"""

import random
import sys
from collections import defaultdict
from itertools import combinations, count
from typing import NamedTuple

import numpy as np
import trio

import clq
from tests.compiler.cpu.paths import Path
from tests.compiler.sanitizer.support import sanitize, summary

LAUNCHES = 10  # of each kernel, with other sizes, scalars and data
SUB_GROUP, ELEMENTS = 32, 512
TYPES = {"int": "i4", "short": "i2", "char": "i1"}
# Idle groups between those that work put their work-items far apart, as in a large launch.
SPREAD = """#undef g
#undef group
#define group (int)(get_group_id(0) / {0})
#define g (group * n + l)
#line 1
"""
# These read the same in C and in Python. `d` is an array of data, and `n` the size of a group.
OWN = {
    "t": ["l", "l", "n - 1 - l", "(l + a) % n", "2 * l", "2 * l + 1", "l + n", "(l + r) % n"],
    "x": ["g", "g", "group * n + n - 1 - l", "2 * g", "2 * g + 1", "group * n + (l + a) % n", "g + r * 128"],
}
WILD = ["0", "a", "l / 2", "l * b", "g * b", "d[g]", "l", "group", "(g + a) % 64", "l ^ 1", "l + r"]
CONDITIONS = ["1"] * 5 + ["l == 0", "l < a", "g == a", "l % 2 == b", "d[g] % 4 == 0", "group == 0", "r == 1"]
BARRIERS = {"LOCAL;": "t", "GLOBAL;": "x", "barrier(3);": "tx"}


class Statement(NamedTuple):
    kind: str
    array: str = ""
    index: str = "0"
    condition: str = "1"
    variable: int = 0
    number: int = 0
    is_byte: bool = False  # It accesses only the element's first byte.

    def text(self, line):
        place, variable = f"{self.array}[{self.index}]", f"v{self.variable}"
        place = f"*(global char *)&{place}" if self.is_byte else place
        if self.kind in BARRIERS:
            return self.kind
        if self.kind == "sub_group":
            return f"sub_group_barrier({self.number});"
        action = {
            "read": f"{variable} = {place};",
            "add": f"{variable} += {place};",
            "own": f"{place} = g + {1000 * line} + ({variable} << 20);",
            "same": f"{place} = {self.number};",
            "count": f"atomic_inc(&{place});",
            "set": f"{variable} = l;",
            "test": f"if ({variable} == -5) out[g] = 1;",
            "output": f"out[g] = {variable};",
        }[self.kind]
        return f"if ({self.condition}) {{ {action} }}"


def generate(rng):
    """Statements for a loop of two turns. Half are careful, so that one slip or none decides the outcome."""
    is_careful, statements = rng.random() < 0.6, []
    arrays, has_bytes = rng.choice(["ttx", "txxx"]), rng.random() < 0.2
    if rng.random() < 0.6:
        statements += [Statement("same", "t", f"l + {at} * n") for at in range(2)] + [Statement("LOCAL;")]
    for _ in range(rng.randint(2, 6)):
        array, kind = (
            rng.choice(arrays),
            rng.choice(["read", "add", "own", "own", "same", "count", "set", "test"]),
        )
        indices = OWN[array] if rng.random() < (0.93 if is_careful else 0.6) else WILD
        fields = rng.choice(indices), rng.choice(CONDITIONS), rng.randrange(3), rng.randrange(2)
        is_byte = has_bytes and array == "x" and kind != "count" and rng.random() < 0.5
        statements.append(Statement(kind, array, *fields, is_byte))
        if rng.random() < (0.9 if is_careful else 0.3):
            barrier = (
                "barrier(3);" if is_careful and rng.random() < 0.8 else rng.choice([*BARRIERS, "sub_group"])
            )
            statements.append(Statement(barrier, number=rng.randint(1, 3)))
    return [*statements, Statement("output", variable=rng.randrange(3))]


def source_of(statements, type, spread):
    """Statement i is on line i + 2."""
    head = (
        f"kernel void k(global int *out, global {type} *x, global const int *d, int a, int b) {{"
        f" local int t[{ELEMENTS}]; int n = get_local_size(0), v0 = 0, v1 = 0, v2;"
        f" if (get_group_id(0) % {spread}) return; for (int r = 0; r < 2; r++) {{"
    )
    head = SPREAD.format(spread) * (spread > 1) + head
    return "\n".join([head, *(each.text(line) for line, each in enumerate(statements, 2)), "}}"])


class Event(NamedTuple):
    line: int
    item: int
    kind: str  # "read", "write" or "atomic"
    value: int  # but for its high bits, which tell no two stores apart that the others do not
    is_byte: bool
    phase: int  # barriers passed
    sub_phase: int


def expected(statements, size, n, names, x_is_set, type):
    """The pairs of lines that race, and the lines that use an unset value. The latter hold if none races."""
    events, unset_uses = defaultdict(list), set()
    is_set = defaultdict(lambda: False)
    variables = [[True, True, False] for _ in range(size)]
    phases, sub_phases = {"t": 0, "x": 0}, {"t": 0, "x": 0}
    for r, (line, each) in ((r, numbered) for r in range(2) for numbered in enumerate(statements, 2)):
        for array in BARRIERS.get(each.kind, ""):
            phases[array] += 1
        for array in ("", "t", "x", "tx")[each.number] if each.kind == "sub_group" else "":
            sub_phases[array] += 1
        for g in () if each.kind in (*BARRIERS, "sub_group") else range(size):
            scope = names | {"g": g, "l": g % n, "group": g // n, "n": n, "r": r}
            if not eval(each.condition, scope):
                continue
            own, kind = variables[g], each.kind
            place = (each.array, g // n * (each.array == "t"), eval(each.index.replace("/", "//"), scope))
            was_set = is_set[place] or (each.array == "x" and x_is_set)
            if kind in ("read", "add", "set"):
                own[each.variable] = kind == "set" or (was_set and (kind == "read" or own[each.variable]))
            elif kind in ("test", "output"):
                unset_uses |= set() if own[each.variable] else {line}
            else:
                is_set[place] = {"own": own[each.variable], "same": True, "count": was_set}[kind]
                if each.array == "x" and not is_set[place]:
                    unset_uses.add(line)
                    is_set[place] = kind != "count"
            if touch := {
                "read": "read",
                "add": "read",
                "own": "write",
                "same": "write",
                "count": "atomic",
            }.get(kind):
                value = each.number if kind == "same" else g + 1000 * line
                is_byte = each.is_byte or (each.array, type) == ("x", "char")
                events[place].append(
                    Event(line, g, touch, value, is_byte, phases[each.array], sub_phases[each.array])
                )
    pairs = (pair for place in events.values() for pair in combinations(place, 2) if _race(*pair, n))
    return {tuple(sorted((a.line, b.line))) for a, b in pairs}, unset_uses


def _race(a, b, n):
    is_same = (a.value - b.value) % 256 == 0 if a.is_byte or b.is_byte else a.value == b.value
    if a.item == b.item or (a.kind == b.kind and (a.kind != "write" or is_same)):
        return False
    if a.item // n != b.item // n:
        return True
    same_sub_group = a.item % n // SUB_GROUP == b.item % n // SUB_GROUP
    return a.phase == b.phase and not (same_sub_group and a.sub_phase != b.sub_phase)


async def check(seed, launches=LAUNCHES):
    """Returns for each launch whether it has a race, and whether it uses an unset value."""
    rng, outcomes = random.Random(seed), []
    statements, width = generate(rng), rng.choice([1, 4, 8, 16])
    has_atomics = any((each.kind, each.array) == ("count", "x") for each in statements)
    type, spread = "int" if has_atomics else rng.choice([*TYPES]), rng.choice([1, 1, 1, 701])
    source = source_of(statements, type, spread)
    for launch in range(launches):
        n, groups = rng.choice([(4, 3), (16, 1), (16, 4), (40, 2), (64, 2)])
        data = np.array([rng.randrange(rng.choice([8, ELEMENTS])) for _ in range(n * groups)], np.int32)
        names, x_is_set = (
            {"a": rng.randrange(n), "b": rng.randrange(3), "d": data.tolist()},
            rng.random() < 0.7 or any(each.is_byte for each in statements),
        )

        def arguments(ctx, data=data, names=names, x_is_set=x_is_set):
            x = (ctx.zeros if x_is_set else ctx.empty)(ELEMENTS, TYPES[type])
            return ctx.empty(ELEMENTS, np.int32), x, ctx.buffer(data), names["a"], names["b"]

        path = Path(width, "-clq-eager" * (launch == 1), rng.choice([1, 2, 3]))
        found = summary(await sanitize(source, n * groups * spread, n, path, "-w", arguments))
        races, uses = expected(statements, n * groups, n, names, x_is_set, type)
        wanted = races or {(clq.UninitializedWarning, line) for line in uses}
        found = {each for each in found if not races or each[0] is not clq.UninitializedWarning}
        assert found == wanted, (
            f"{found} != {wanted}: {seed=} {launch=} {path} {n=} {groups=} {names}\n{source}"
        )
        outcomes.append((bool(races), bool(uses and not races)))
    return outcomes


async def main(examples, first):
    outcomes, failures = [], 0
    for seed in count(first):
        if len(outcomes) >= examples:
            break
        try:
            outcomes += await check(seed)
        except AssertionError as error:
            failures += 1
            print(error, flush=True)
    races, uses = map(sum, zip(*outcomes, strict=True))
    print(
        f"{len(outcomes)} examples: {races} with races, {uses} with unset values; {failures} kernels differ"
    )
    return failures


if __name__ == "__main__":
    sys.exit(trio.run(main, int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else random.randrange(10**9)))
