"""Random kernels whose indices are data, and a model of what each of their accesses must do."""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

CANARY, WRITTEN = 0xA5, 0xFF
PATTERN = bytes((7 * offset + 1) % 128 for offset in range(2048))  # what each object starts with
PRELUDE = """
typedef struct { uint a, b, c; } triple;
typedef struct { int before; global uchar *pointer; } holder;
constant uchar table[40] = {%s};
global uchar *passed(global uchar *p, int by) { return by ? p : p + by; }
"""
BUFFERS = ("at_end", "at_start", "sliced")  # where each lies between its guard pages
PARAMETERS = [f"global uchar *{name}{suffix}" for suffix in ("", "_out") for name in BUFFERS]
PARAMETERS += ["constant uchar *fixed", "global uchar *null", "local uchar *given"]
PARAMETERS += ["global ulong *results", "global ulong *stash", "global const long *wild", "int known"]
# Bytes, how to read `p[i]` as a ulong, and how to write it.
ACCESSES = {
    "uchar": (1, "r = p[i]", "p[i] = -1"),
    "ushort": (2, "r = p[i]", "p[i] = -1"),
    "uint": (4, "r = p[i]", "p[i] = -1"),
    "ulong": (8, "r = p[i]", "p[i] = -1"),
    "uchar4": (4, "r = as_uint(p[i])", "p[i] = 255"),
    "uint4": (16, "uint4 v = p[i]; r = as_ulong(v.lo) ^ as_ulong(v.hi)", "p[i] = -1"),
    "triple": (
        12,
        "triple v = p[i]; r = (v.a ^ v.c) | (ulong)v.b << 32",
        "triple v = {-1, -1, -1}; p[i] = v",
    ),
    "int": (4, "r = (uint)p[i]", "atomic_or(p + i, -1)"),
    "short": (4, "r = as_uint(vload2(i, p))", "vstore2((short2)-1, i, p)"),
}
INDEX_TYPES = {
    "int": (32, True),
    "long": (64, True),
    "uint": (32, False),
    "ulong": (64, False),
    "char": (8, True),
}


def wrapped(value, bits, signed=True):
    half = signed << bits - 1
    return (value + half) % (1 << bits) - half


class Guarded:
    """Bytes in a page of canaries, between two pages that nothing may touch."""

    def __init__(self, size, position):
        page = mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
        for start in (0, 2 * page):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), page, 0) == 0
        self.page = whole[page : 2 * page]
        start = {"at_end": page - size, "at_start": 0, "sliced": 1024}[position]
        self.range = slice(start, start + size)
        self._initial = np.full(page, CANARY, np.uint8)
        self.page[:] = CANARY
        self.page[self.range] = self._initial[self.range] = list(PATTERN[:size])

    def take_changes(self):
        """The offsets that were written, inside or not. Undoes them."""
        (changed,) = (self.page != self._initial).nonzero()
        assert set(self.page[changed].tolist()) <= {WRITTEN}
        self.page[:] = self._initial
        return {place - self.range.start for place in changed.tolist()}


class Data(NamedTuple):
    """What one statement gets at run time."""

    base: int
    active: int  # a bit for each work-item
    own: dict  # indices of single work-items, in place of their ids


class Touch(NamedTuple):
    item: int
    target: str
    offset: int


class Statement:
    def __init__(self, rng, number, kernel):
        self.number, self._kernel, self.writes = number, kernel, rng.random() < 0.4
        self.space = rng.choice(["global"] * 4 + ["private", "local"] + ["constant"] * (not self.writes))
        names = {
            "global": [name + "_out" * self.writes for name in BUFFERS * 3] + ["null"],
            "private": ["own_out" if self.writes else "own"],
            "local": ["given" if self.writes else "tile"],
            "constant": ["table", "fixed"],
        }[self.space]
        self.route = rng.choice(
            ["direct", "direct", "integer", "array", "select"]
            + ["call", "stash", "field"] * (self.space == "global")
        )
        self.targets = [rng.choice(names) for _ in range(2 if self.route in ("select", "array") else 1)]
        has_atomics = self.space in ("global", "local")
        self.type = rng.choice([type for type in ACCESSES if type != "int" or has_atomics])
        self.size = ACCESSES[self.type][0]
        self.skew = 0 if self.type == "int" else rng.choice([0, 0, 0, 1, 4, 6])
        self.index_type = rng.choice(["int", "int", *INDEX_TYPES])
        self.form = rng.choice(["strided", "strided", "own", "known", "clamped"])
        self.stride = rng.choice([1, 1, 1, 0, -1, 2, 3])
        self.is_fatal = self.writes or kernel.is_strict
        self.is_conditional = self.is_fatal or rng.random() < 0.5
        self.rounds = rng.choice([1, 1, 2, 5])

    def source(self):
        space, (first, *_, last), items = self.space, self.targets * 2, self._kernel.items
        data = f"(wild + {self.number * (items + 2)})"
        index = {
            "strided": f"({self.index_type}){data}[0] + id * {self.stride} + t",
            "own": f"{data}[2 + id] + t",
            "known": f"known + id * {self.stride} + t",
            "clamped": f"min((int){data}[0] + id, known) + t",
        }[self.form]
        pointer = {
            "select": f"id & 2 ? {last} : {first}",
            "array": "both[id >> 1 & 1]",
            "call": f"passed({first}, id)",
            "stash": "(global uchar *)((volatile global ulong *)stash)[id]",
            "field": "holders[id & 1].pointer",
        }.get(self.route, first)
        setup = {
            "array": f"{space} uchar *both[2] = {{{first}, {last}}};",
            "stash": f"stash[id] = (ulong){first};",
            "field": f"holder holders[2] = {{{{0, {first}}}, {{1, {first}}}}};",
        }.get(self.route, "")
        setup += f" {self.index_type} i = {index};"
        setup += f" {space} {self.type} *p = ({space} void *)(({pointer}) + {self.skew});"
        if self.route == "integer":
            setup += f" p = ({space} void *)((ulong)p + (ulong)i * {self.size}); i = 0;"
        condition = f"if ({data}[1] >> id & 1)" * self.is_conditional
        access = (
            f"ulong r = 0; {ACCESSES[self.type][1 + self.writes]}; results[{self.number * items} + id] += r;"
        )
        rounds = self.rounds if self.rounds < 5 else f"null ? 99 : {self.rounds}"  # hidden from the compiler
        return f"{condition} for (int t = 0, end = {rounds}; t < end; t++) {{ {setup} {access} }}"

    def touches(self, data):
        for item in range(self._kernel.items):
            for turn in range(self.rounds if data.active >> item & 1 or not self.is_conditional else 0):
                index = wrapped(self._index(data, item) + turn, *INDEX_TYPES[self.index_type])
                offset = wrapped(index, 64) * self.size + self.skew
                target = self.targets[(item >> 1 & 1) % len(self.targets)]
                yield Touch(item, target, wrapped(offset, 64) if self.route == "integer" else offset)

    def is_outside(self, touch):
        return not 0 <= touch.offset <= self._kernel.sizes[touch.target] - self.size

    def tamed(self, data):
        """Switches off the work-items that would fault. Their lanes still hold wild indices."""
        if not self.is_fatal:
            return data
        culprits = {touch.item for touch in self.touches(data) if self.is_outside(touch)}
        return data._replace(active=data.active & ~sum(1 << item for item in culprits))

    def _index(self, data, item):
        return {
            "strided": data.base + item * self.stride,
            "own": data.own.get(item, item),
            "known": self._kernel.known + item * self.stride,
            "clamped": min(wrapped(data.base + item, 32), self._kernel.known),
        }[self.form]


class WildKernel:
    """One work-group. Each statement has a line of its own, and what is written is never read by another."""

    def __init__(self, rng, statements=3):
        self.items, self.known = rng.choice([5, 16, 21, 32, 40]), rng.choice([0, 0, 1, 3, 9])
        self.is_strict = rng.random() < 0.4
        self.statements = [Statement(rng, number, self) for number in range(statements)]
        self.sizes = {
            name + end: rng.choice([4, 61, 160, 700, 2048]) for name in BUFFERS for end in ("", "_out")
        }
        self.sizes |= {
            "fixed": 200,
            "null": 0,
            "given": 336,
            "table": 40,
            "tile": 160,
            "own": 48,
            "own_out": 64,
        }
        used = {target for statement in self.statements for target in statement.targets}
        before, after = zip(*(self._around(name) for name in ("", *sorted(used))), strict=True)
        head = PRELUDE % ", ".join(map(str, PATTERN[:40]))
        head += f"kernel void k({', '.join(PARAMETERS)}) {{ int id = get_global_id(0); {' '.join(before)}\n"
        self.first_line = head.count("\n") + 1
        self.source = head + "\n".join([*(each.source() for each in self.statements), *after, "}"])

    def _around(self, name):
        """What fills one of the kernel's own arrays, and what counts the bytes written in it."""
        size, row = self.sizes.get(name), len(self.statements) * self.items
        fill = f"for (int t = 0; t < {size}; t++) {name}[t] = (7 * t + 1) % 128;"
        count = f"for (int t = 0; t < {size}; t++) results[{row} + id] += {name}[t] == {WRITTEN} ? t + 1 : 0;"
        barrier = "barrier(CLK_LOCAL_MEM_FENCE);"
        return {
            "own": (f"uchar own[{size}]; {fill}", ""),
            "own_out": (f"uchar own_out[{size}];", count),
            "tile": (f"local uchar tile[{size}]; if (id == 0) {fill} {barrier}", ""),
            "given": ("", barrier + count),
        }.get(name, ("", ""))

    def wild(self, data):
        rows = [
            [each.base, each.active, *(each.own.get(item, item) for item in range(self.items))]
            for each in data
        ]
        return np.array([[wrapped(value, 64) for value in row] for row in rows], np.int64)


class Model:
    """What a launch must do."""

    def __init__(self, kernel, data):
        self.results = [[0] * kernel.items for _ in data]
        self.written = {name: set() for name in kernel.sizes}
        self.faults, self.stray_reads = {}, {}  # the touches outside, by line
        own = [set() for _ in range(kernel.items)]
        for statement, given in zip(kernel.statements, data, strict=True):
            for touch in statement.touches(given):
                item, target, offset = touch
                span = range(offset, offset + statement.size)
                if statement.is_outside(touch):
                    found = self.faults if statement.is_fatal else self.stray_reads
                    found.setdefault(kernel.first_line + statement.number, []).append((touch, statement.size))
                elif statement.writes:
                    (own[item] if target == "own_out" else self.written[target]).update(span)
                else:
                    high, low = divmod(int.from_bytes(PATTERN[offset : span.stop], "little"), 1 << 64)
                    self.results[statement.number][item] += high ^ low
        self.results.append([sum(place + 1 for place in (*each, *self.written["given"])) for each in own])
        self.results = [[value % (1 << 64) for value in row] for row in self.results]
