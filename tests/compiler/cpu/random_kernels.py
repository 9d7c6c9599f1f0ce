"""Random kernels that are free of races and stay inside their memory."""

from math import prod
from typing import NamedTuple

import numpy as np

import clq
from tests.compiler.cpu.random_expressions import (
    FLOATS,
    INPUT_ELEMENTS,
    INTEGERS,
    VECTORS,
    Expressions,
    Index,
    element_of,
    lanes_of,
)

TYPES = ("int", "uint", *INTEGERS, *FLOATS)
TOTALS = 64  # counters in one region
PRELUDE = """
#define QUOTIENT(a, b) (b > 0 ? a / b : a)
#define TRANSPOSED ((z * w + x) * (int)get_global_size(1) + y)
#define PLAIN(type, x) (x == x ? x : (type)0)
typedef struct { uchar a; int b[3]; short c; long d; } record;
typedef union { uint words[4]; uchar bytes[16]; ushort halves[8]; ulong longs[2]; } overlay;
constant int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
int search(global const uint *data, int from, int count) {
    for (int i = 0; i < count; i++) if (data[from + i] % 5 == 0) return i;
    return -1;
}
int hunt(int a, int rounds) {
    for (int i = 0; i < rounds; i++) {
        a = a * 3 + i;
        for (int j = 0; j < (a & 3); j++) if ((a + j) % 7 == 0) return a + j;
    }
    return a;
}
void order(int *a, int *b) { if (*a > *b) { int t = *a; *a = *b; *b = t; } }
record changed(record r, int by) { r.b[by & 1] += by; if (by & 2) return r; r.c ^= r.a; return r; }
"""
PARAMETERS = "global ulong *out, global uint *in, global float *floats, global double *doubles"
# Each gives every work-item a place of its own, below 4 * ITEMS + 64.
OWN_PLACES = (
    *("id + n", "TRANSPOSED", "ITEMS - 1 - id", "id * 2", "id * 3 + 1", "id ^ 1", "id ^ n"),
    *("id / 2 * 4 + id % 2", "id % n * (ITEMS / n + 1) + id / n"),
)


class Geometry(NamedTuple):
    size: tuple
    local_size: tuple
    offset: tuple

    @property
    def items(self):
        return prod(self.size)

    @property
    def group_items(self):
        return prod(self.local_size)


def random_geometry(rng):
    local_size = rng.choice(
        [
            (rng.choice([16, 1, 2, 3, 4, 7, 8, 17, 24, 32, 33, 64]),),
            (rng.choice([4, 1, 2, 3, 5, 8, 16, 19]), rng.choice([4, 1, 2, 3, 8])),
            (rng.choice([4, 1, 2, 3, 16]), rng.choice([2, 1, 3]), rng.choice([2, 1, 3, 8])),
        ]
    )
    size = tuple(each * rng.randint(1, 7 // len(local_size)) for each in local_size)
    offsets = [0, 0, 0, 3, 16, 2**31 - 5, 2**32 - 9] if rng.randrange(3) == 2 else [0]
    return Geometry(size, local_size, tuple(rng.choice(offsets) for _ in size))


class Control(NamedTuple):
    """Where a statement stands."""

    depth: int = 3
    together: bool = False  # the whole group gets here, so a barrier may
    may_leave: bool = False  # some work-items may return without the others
    loop: str = ""  # "own", or "shared" by a group that must stay together


class RandomKernel:
    def __init__(self, rng, statements=8):
        self.rng, self.geometry, self.n = rng, random_geometry(rng), rng.choice([4, 1, 2, 3, 7, 16, 32, 40])
        self._grouped = rng.randrange(2) == 1
        self._random = Expressions(rng, self.geometry, self._grouped)
        self._region_words = 2 * (4 * self.geometry.items + TOTALS)
        self._regions = self._names = 0
        lines = self._declarations()
        for number in range(statements):
            together = self._grouped and number < statements * 2 // 3
            lines += self._statement(Control(together=together, may_leave=not together))
        lines.append("end:;")
        lines += map(self._store, [*self._random.variables])
        lines += [
            self._store(f"{name}[{self._random.index_below(size)}]", type)
            for name, size, type in self._arrays
        ]
        body = "\n".join(lines)
        head = f"#define ITEMS {self.geometry.items}\nkernel void k({PARAMETERS}, local int *given, int n)"
        self.source = f"{PRELUDE}{head} {{\n{body}\n}}"

    def arrays(self):
        rng = np.random.default_rng(0)
        words = rng.integers(2**32, size=4 * INPUT_ELEMENTS + 4, dtype=np.uint32)
        reals = rng.normal(0, 9, words.size)
        return np.zeros(self._regions * self._region_words, np.uint64), words, reals.astype(np.float32), reals

    async def run(self, ctx, options):
        size, local_size, offset = self.geometry
        queue, buffers = ctx.queue(), list(map(ctx.buffer, self.arrays()))
        kernel = ctx.program(self.source, options=f"-w {options}").kernel("k")
        args = (*buffers, clq.Local(4 * self.geometry.group_items), self.n)
        await queue.enqueue_nd_range(kernel, size, local_size, args=args, global_offset=offset)
        return await queue.read(buffers[0])

    def _declarations(self):
        rng, random = self.rng, self._random
        ids = [f"get_global_id({axis}) - get_global_offset({axis})" for axis in range(3)]
        if self._grouped and random.chance(30):
            ids = [
                f"get_group_id({axis}) * get_local_size({axis}) + get_local_id({axis})" for axis in range(3)
            ]
        lines = [f"int {name} = {id};" for name, id in zip("xyz", ids, strict=True)]
        orders = ["(z * get_global_size(1) + y) * w + x"] * 2 + [
            "(x * get_global_size(1) + y) * get_global_size(2) + z"
        ]
        lines.append(f"int w = get_global_size(0), id = {rng.choice(orders)};")
        if self._grouped:
            lines += [
                "int lid = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)"
                " + get_local_id(0);",
                "int group = (get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0)"
                " + get_group_id(0);",
                f"local int tile[{self.geometry.group_items}];",
            ]
        lines.append(f"int j = {random.index_below(256)}, u = n;")
        random.indices.append(Index("j", 0, 255))
        random.uniform_indices.append(Index("u", 0, 63))
        self._arrays = []
        types = ["int", "int", rng.choice(TYPES + VECTORS)]
        for number, type in enumerate(types):
            lines.append(f"{type} v{number} = {random.value(type, 1)};")
            random.variables[f"v{number}"] = type
        type, size = rng.choice(TYPES + VECTORS), rng.choice([4, 1, 2, 3, 8, 13, 40])
        lines.append(f"{type} own[{size}] = {{0}}; record r[2] = {{0}}; overlay o = {{{{1, 2, 3, 4}}}};")
        parts = [("r[j & 1].b", 3, "int"), ("r[1].b", 3, "int"), ("o.words", 4, "uint")]
        parts += [("o.bytes", 16, "uchar"), ("o.halves", 8, "ushort"), ("o.longs", 2, "ulong")]
        self._arrays = [("own", size, type), *(rng.choice(parts) for _ in range(rng.randrange(3)))]
        return lines

    def _name(self):
        self._names += 1
        return f"t{self._names}"

    def _region(self, type, per_item=4):
        """A part of the output that nothing else touches."""
        start = self._regions * self._region_words
        self._regions += per_item // 4
        return f"((global {type} *)(out + {start}))"

    def _store(self, value, type=None):
        type = type or self._random.variables[value]
        if element_of(type) in FLOATS:  # the bits of a NaN are not fixed
            value = f"PLAIN({type}, ({value}))"
        place = self.rng.choice(OWN_PLACES) if self._random.chance(50) else "id"
        if lanes_of(type) == 3 or (type in VECTORS and self._random.chance(30)):
            return f"vstore{lanes_of(type)}({value}, {place}, {self._region(element_of(type))});"
        adds = element_of(type) in INTEGERS and self._random.chance(30)
        return f"{self._region(type)}[{place}] {'+' * adds}= {value};"

    def _variable(self):
        return self.rng.choice(list(self._random.variables.items()))

    def _block(self, control, *ending):
        control = control._replace(depth=control.depth - 1)
        return [line for _ in range(self.rng.randint(1, 2)) for line in self._statement(control)] + [*ending]

    def _statement(self, control):
        kinds = [
            self._assign,
            self._assign,
            self._output,
            self._private,
            self._private,
            self._pointer,
            self._atomic,
        ]
        kinds += [self._branch, self._branch, self._loop, self._loop, self._switch] * (control.depth > 0)
        kinds += [self._walk, self._fields] * 2
        kinds += [self._exchange] * 4 * control.together + [self._jump] * (3 if control.loop else 1)
        return self.rng.choice(kinds)(control)

    def _assign(self, control):
        random, (name, type) = self._random, self._variable()
        if random.chance(20):
            return [f"j = {random.index_below(256)};"]
        if control.together and random.chance(20):
            return [f"u = {random.index_below(64, uniform=True)};"]
        if type in VECTORS and random.chance(30):
            return [f"{name}.y = {random.value(element_of(type))};"]
        return [f"{name} {self.rng.choice(['=', '+=', '+='])} {random.value(type)};"]

    def _output(self, control):
        type = self.rng.choice(TYPES + VECTORS)
        return [self._store(self._random.value(type), type)]

    def _private(self, control):
        random, (name, size, type) = self._random, self.rng.choice(self._arrays)
        index = self.rng.randrange(size) if random.chance(25) else random.index_below(size)
        if random.chance(60):
            return [f"{name}[{index}] += {random.value(type, 1)};"]
        if type in INTEGERS:
            return [f"v0 += {name}[{index}];"]
        return [self._store(f"{name}[{index}]", type)]

    def _walk(self, control):
        """A loop that is long enough to have its checks hoisted, or to be unrolled in part."""
        rng, type, pitch = self.rng, self.rng.choice(INTEGERS), self.rng.choice([0, 1, 17, 64])
        rows = self._random.indices + self._random.uniform_indices
        row = rng.choice([each for each in rows if each.high * pitch < 3700 and each.low >= 0])
        start, end = rng.choice(["0", "1", "x & 3"]), rng.choice(["64", "n + 21", "j / 4", "in[n] % 64"])
        index = rng.choice(["t", "t", "t * 2 + 1", "70 - t"])
        element = f"((global {type} *)in)[{row.text} * {pitch} + {index}]"
        own = f"{self._region(type, 72)}[id * 72 + {rng.choice(['t', '70 - t'])}]"
        body = rng.choice(
            [
                f"v0 = v0 * 3 + {element};",
                f"v0 += {element};",
                f"{own} = {element};",
                f"{own} += v1 ^= {element};",
            ]
        )
        guard = rng.choice(["", "", "", "if (v1 & 1)", "if (t < n) v1++; else", "if (v0 % 9 == 0) break;"])
        first, step = f"{rng.choice(['int', 'uint', 'size_t', 'short'])} t = {start}", rng.choice("1123")
        loops = [
            f"for ({first}; t {test} {end}; t += {step}) {{ {guard} {body} }}" for test in ("<", "<", "<=")
        ]
        return [
            rng.choice([*loops, f"{{ {first}; do {{ {guard} {body} }} while ((t += {step}) < {end}); }}"])
        ]

    def _fields(self, control):
        """Neighbouring accesses, which the widener joins."""
        rng, type, pitch = self.rng, self.rng.choice(INTEGERS), self.rng.randint(2, 4)
        owner = rng.choice(["id", "(ITEMS - 1 - id)", "TRANSPOSED"])
        places = {
            "read": f"((global {type} *)in + {rng.choice(['x', 'y', 'j', '(99 - y)'])} * {pitch})",
            "own": f"({self._region(type)} + {owner} * {pitch})",
        }
        steps = ["v0 += {read}[{0}];", "{own}[{0}] = v0++;", "{own}[{0}] = {read}[{0}];", "v1 ^= {own}[{0}];"]
        return [rng.choice(steps).format(rng.randrange(pitch), **places) for _ in range(rng.randint(2, 6))]

    def _pointer(self, control):
        random, p = self._random, self._name()
        condition, index = random.condition(0), random.index_below(INPUT_ELEMENTS - 64)
        choices = [
            f"{{ int *{p} = {condition} ? &v0 : &v1; *{p} += {random.value('int', 1)}; }}",
            f"{{ global uint *{p} = {condition} ? in + 3 : (global uint *)floats; v1 ^= {p}[{index}]; }}",
            f"for (global uint *{p} = in + ({index}), *end = {p} + (j & 3); {p} < end; {p}++) v0 += *{p};",
            f"{{ global uint *{p}[2] = {{in, (global uint *)floats}}; v0 += {p}[{condition}][{index}]; }}",
            f"v1 += search(in, {index}, {random.index_below(9)});",
            f"v0 += table[{random.index_below(8)}];",
            "order(&v0, &v1);",
            f"v0 = hunt({random.value('int', 0)}, {random.index_below(5)});",
            f"r[{condition}] = changed(r[{random.index_below(2)}], v0); v1 += r[0].b[1] + r[1].c;",
        ]
        return [self.rng.choice(choices)]

    def _atomic(self, control):
        rng, random, totals = self.rng, self._random, self._region(self.rng.choice(["int", "uint"]))
        place = f"{totals} + ({random.index_below(TOTALS, uniform=random.chance(50))})"
        if random.chance(25):  # whoever draws a ticket, the same ones are drawn
            mark = f"if (t < ITEMS) {totals}[t + 1] = t + 1;"
            return [f"{{ int t = atomic_inc({totals}); {mark} }}"]
        if random.chance(25):
            retry = (
                f"do {{ seen = now; now = atomic_cmpxchg({place}, seen, seen + v0); }} while (now != seen);"
            )
            return [f"{{ int seen, now = *({place}); {retry} }}"]
        operation = rng.choice(["add", "sub", "min", "max", "or", "xor"])
        return [f"atomic_{operation}({place}, {random.value('int', 1)});"]

    def _parted(self, control):
        """Decides whether the group stays together in a nested block."""
        stays = control.together and self._random.chance(60)
        return stays, control._replace(together=stays)

    def _branch(self, control):
        uniform, inner = self._parted(control)
        lines = [f"if {self._random.condition(uniform=uniform)} {{", *self._block(inner)]
        return [*lines, *(["} else {", *self._block(inner)] if self._random.chance(50) else []), "}"]

    def _switch(self, control):
        uniform, inner = self._parted(control)
        lines = [f"switch ({self._random.index_below(5, uniform=uniform)}) {{"]
        inner = inner._replace(depth=min(inner.depth, 2))
        for label in self.rng.sample(["case 0", "case 1", "case 2: case 4", "default"], 3):
            lines += [f"{label}: {{", *self._block(inner, *["break;"] * self._random.chance(70)), "}"]
        return [*lines, "}"]

    def _loop(self, control):
        rng, random, i = self.rng, self._random, self._name()
        uniform, inner = self._parted(control)
        count = (
            rng.randint(1, 5)
            if random.chance(35)
            else random.index_below(6, uniform=uniform or random.chance(30))
        )
        start = random.index(1, uniform or random.chance(30))
        step, extra = random.small(), f" && {random.condition(0, uniform)}" * random.chance(20)
        opening, closing, low, high = rng.choice(
            [
                (f"for (int {i} = 0, {i}n = {count}; {i} < {i}n{extra}; {i}++) {{", "}", 0, 5),
                (f"for (int {i} = {count}; {i} > 0{extra}; {i}--) {{", "}", 1, 5),
                (f"for (int {i} = {count}; {i} < 20; {i} = {i} * 2 + 1) {{", "}", 0, 19),
                (f"{{ int {i} = {count}; do {{", f"}} while (--{i} > 0{extra}); }}", 0, 5),
                (
                    f"for (int {i} = {start.text}, {i}n = min({i} + {4 * step}, {start.high});"
                    f" {i} < {i}n; {i} += {step}) {{",
                    "}",
                    *start[1:],
                ),
            ]
        )
        indices = random.uniform_indices if uniform else random.indices
        indices += [Index(i, low, high)] * 3
        inner = inner._replace(loop="shared" if uniform else "own")
        body = self._block(inner, *([f"j = {i} & 255;"] * random.chance(25)))
        del indices[-3:]
        return [opening, *body, closing]

    def _jump(self, control):
        jumps = ["return", "goto end"] * (control.may_leave or control.together)
        if control.loop == "own" or (control.loop and control.together):
            jumps += ["break", "continue"] * 2
        if not jumps:
            return self._assign(control)
        condition = self._random.condition(uniform=control.together)
        return [f"if {condition} {{ {self._store(self._variable()[0])} {self.rng.choice(jumps)}; }}"]

    def _exchange(self, control):
        rng, random, count = self.rng, self._random, self.geometry.group_items
        shared = rng.choice(["tile", "given", f"({self._region('int')} + group * {count})"])
        barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
        own = rng.choice(["lid", f"{count - 1} - lid", f"(lid + n) % {count}"])
        line = f"{shared}[{own}] = {random.value('int', 1)}; {barrier} "
        if random.chance(25):
            line += f"atomic_add({shared} + ({random.index_below(count)}), v1); {barrier} "
        elif random.chance(25):
            halve = f"if (lid < s) {shared}[lid] += {shared}[lid + s];"
            line += f"for (int s = {count // 2}; s > 0; s >>= 1) {{ {halve} {barrier} }} "
        return [f"{line}v{rng.randrange(2)} += {shared}[{random.index_below(count)}]; {barrier}"]
