"""Random expressions whose every bit is fixed, and indices that stay inside."""

from typing import NamedTuple

INTEGERS = ("int", "uint", "long", "ulong", "short", "ushort", "char", "uchar")
FLOATS = ("float", "double")
VECTORS = ("int2", "uint4", "uchar4", "short2", "uchar8", "long2", "float4", "float3", "ushort3")
INPUT_ELEMENTS = 4096  # of any type
CONSTANTS = (0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 31, 100, 127, 250, 65530, 2147483640, -1, -2, -7, -2147483647)

# Each capital is an operand: K a constant, D a positive divisor, Q a condition.
_ARITHMETIC = ["A + B", "A - B", "A * B", "A + K", "A * K", "-A", "Q ? A : B"]
_FOR_FLOATS = [*_ARITHMETIC, "A / D", "A < B ? A : B"]
_FOR_VECTORS = ["A + B", "A - B", "A * B", "A + K", "Q ? A : B", "A < B ? A : B"]
_FOR_INTEGERS = [
    *_ARITHMETIC,
    *("A & B", "A | B", "A ^ B", "A & K", "A | K", "A ^ K", "~A", "A << B", "A >> B", "A << D", "A >> D"),
    *("A / D", "A % D", "min(A, B)", "max(A, B)", "min(A, K)", "max(A, K)", "abs(A)", "Q", "QUOTIENT(A, B)"),
]


def element_of(type):
    return type.rstrip("2348")


def lanes_of(type):
    return int(type[len(element_of(type)) :] or 1)


class Index(NamedTuple):
    text: str
    low: int
    high: int


class Expressions:
    def __init__(self, rng, geometry, grouped):
        self.rng, self.items = rng, geometry.items
        self.variables = {}  # the type of each, by name
        self.uniform_indices = [Index("n", 1, 40), Index("w", 1, geometry.size[0])]
        self.indices = [Index("id", 0, self.items - 1)] * 2
        self.indices += [Index("xyz"[axis], 0, size - 1) for axis, size in enumerate(geometry.size)]
        if grouped:
            self.indices.append(Index("lid", 0, geometry.group_items - 1))
            self.uniform_indices.append(Index("group", 0, self.items // geometry.group_items - 1))

    def chance(self, percent):
        return self.rng.randrange(100) >= 100 - percent

    def small(self):
        return self.rng.choice((1, 2, 3, 4, 5, 7, 8, 16, 17, 32, 64))

    def index(self, depth=2, uniform=False):
        """The patterns that the widener follows to keep an access contiguous."""
        rng, k = self.rng, self.small()
        if depth == 0 or self.chance(25):
            return rng.choice(self.uniform_indices if uniform or self.chance(25) else self.indices)
        (a, low, high), b = self.index(depth - 1, uniform), self.index(depth - 1, uniform)
        reach, hull = max(-low, high), (min(low, b.low), max(high, b.high))
        products = [x * y for x in (low, high) for y in (b.low, b.high)]
        text, low, high = rng.choice(
            [
                (f"{a} + {k}", low + k, high + k),
                (f"{a} - {k}", low - k, high - k),
                (f"{a} * {k}", low * k, high * k),
                (f"{a} + {b.text}", low + b.low, high + b.high),
                (f"{a} - {b.text}", low - b.high, high - b.low),
                (f"{a} * {b.text}", min(products), max(products)),
                (f"{high} - {a}", 0, high - low),
                (f"{a} / {rng.choice([k, 'n'])}", min(low, 0), max(high, 0)),
                (f"{a} % {rng.choice([k, 'n'])}", -63 * (low < 0), 63),
                (f"{a} >> {k % 6}", min(low, 0), max(high, 0)),
                (f"{a} & {rng.choice([k, k - 1, '(n - 1)'])}", 0, 64),
                (f"{a} {rng.choice('^|')} {rng.choice([k, 'n'])}", (-reach - 64) * (low < 0), reach + 64),
                (f"{rng.choice(['min', 'max'])}({a}, {b.text})", *hull),
                (f"clamp({a}, 0, {rng.choice([k, 'n'])})", 0, 64),
                (f"{a} < {rng.choice([k, 'n'])} ? {a} : {b.text}", *hull),
                (f"(int)(uchar)({a} + {256 - k})", 0, 255),
                (f"(int)(char)({a} + {128 - k})", -128, 127),
            ]
        )
        return Index(f"({text})", low, high) if max(-low, high) < 1 << 20 else b

    def index_below(self, size, depth=1, uniform=False):
        if depth and not uniform and self.chance(15):
            return f"{self.value('uint', depth - 1)} % {size}u"
        text, low, high = self.index(uniform=uniform)
        if low >= 0 and high < size:
            return self.rng.choice(["", "(uint)", "(size_t)"]) + text
        if high - low < size:
            return f"{text} - {low}"
        mask = (1 << size.bit_length() - 1) - 1
        return self.rng.choice(
            [f"clamp({text}, 0, {size - 1})", f"(uint){text} % {size}u", f"({text} & {mask})"]
        )

    def condition(self, depth=1, uniform=False):
        rng = self.rng
        test = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        if depth and self.chance(25):
            joiner = rng.choice(["&&", "||", "&", "^"])
            return f"({self.condition(depth - 1, uniform)} {joiner} {self.condition(depth - 1, uniform)})"
        if uniform or self.chance(55):
            a, uniform = self.index(1, uniform or self.chance(30)), uniform or self.chance(70)
            b = self.index(1, uniform).text if self.chance(40) else rng.randint(a.low, a.high)
            return f"({rng.choice(['', '', '(uint)'])}{a.text} {test} {b})"
        if self.chance(50):
            return f"(({self.value('uint', depth)} & {self.small()}) != 0)"
        type = rng.choice(INTEGERS + FLOATS)
        return f"({self.value(type, depth)} {test} {self.value(type, depth)})"

    def value(self, type, depth=2):
        if depth == 0 or self.chance(20):
            return self._leaf(type, depth)
        rng = self.rng
        if type in INTEGERS and self.chance(15):
            return f"({type}){self.value(rng.choice(INTEGERS), depth - 1)}"
        choices = _FOR_VECTORS if type in VECTORS else _FOR_FLOATS if type in FLOATS else _FOR_INTEGERS
        name, _, template = rng.choice(choices).rpartition("(")
        text = "".join(self._operand(letter, type, depth - 1) for letter in template)
        return f"({type})({name}{'(' * bool(name)}{text})"

    def _operand(self, letter, type, depth):
        if letter in "AB":
            return self.value(type, depth)
        if letter == "K":
            return f"({element_of(type)}){self.rng.choice(CONSTANTS)}"
        if letter == "D":
            return str(self.rng.choice([self.small(), "n", f"(({self.value('int', 0)} & 31) + 1)"]))
        return self.condition(0) if letter == "Q" else letter

    def _leaf(self, type, depth):
        rng, element = self.rng, element_of(type)
        fitting = [name for name, own in self.variables.items() if self._converts(own, type)]
        if fitting and self.chance(55):
            name = rng.choice(fitting)
            is_part = self.variables[name] in VECTORS and type not in VECTORS
            return f"({type}){name}{rng.choice(['.x', '.y']) * is_part}"
        if self.chance(45):
            return f"({type})({element}){self.index(1).text}"
        source, size = {"float": "floats", "double": "doubles"}.get(element, "in"), INPUT_ELEMENTS
        if self.chance(15):
            index = self.index().text
            inside = f"((global {type} *){source})[{index}]"
            return f"({type})({index} >= 0 && {index} < {size} ? {inside} : ({type})0)"
        index = self.index_below(size, depth, uniform=self.chance(20))
        if type in VECTORS and self.chance(40):
            return f"vload{lanes_of(type)}({index}, (global {element} *){source})"
        return f"((global {type} *){source})[{index}]"

    @staticmethod
    def _converts(own, wanted):
        """A float outside an integer's range converts to no fixed value."""
        if wanted in VECTORS:
            return own == wanted
        return wanted in FLOATS or element_of(own) not in FLOATS
