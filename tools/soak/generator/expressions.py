"""Random expressions without side effects: values that are defined, and indices that stay inside."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from tools.soak.case import INPUT_ELEMENTS
from tools.soak.generator.program import Program
from tools.soak.generator.types import FLOATS, INTEGERS, VECTORS, element_of, is_real, lanes_of, size_of
from tools.soak.marks import mark, plain

T = TypeVar("T")

_CONSTANTS = (0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 31, 100, 127, 250, 65530, 2147483640, -1, -2, -7, -2147483647)
_LONG_CONSTANTS = (2**32, 2**32 - 1, 2**63 - 1, -(2**63) + 1, 2**48 + 5)
_REAL_CONSTANTS = (
    "0.0f",
    "-0.0f",
    "1.0f",
    "-1.0f",
    "2.0f",
    "0.5f",
    "0.1f",
    "3.0f",
    "255.0f",
    "1e30f",
    "1e-40f",
)
_SMALL = (1, 2, 3, 4, 5, 7, 8, 16, 17, 32, 64)

# Each capital is an operand. A and B have the result's type T, and K is a constant of it. D is a positive
# divisor, S a shift's distance, Q a condition, I any integer, R any float and C one that is converted to T.
_ARITHMETIC = ["A + B", "A - B", "A * B", "A + K", "A * K", "K - A", "-A", "Q ? A : B"]
_BITWISE = ["A & B", "A | B", "A ^ B", "A & K", "A | K", "A ^ K", "~A", "min(A, B)", "max(A, K)"]
_FOR_INTEGERS = [
    *(_ARITHMETIC + _BITWISE + ["A << S", "A >> S", "A / D", "A % D", "I", "I", "Q"]) * 2,
    *("abs(A)", "abs_diff(A, B)", "add_sat(A, B)", "sub_sat(A, K)", "hadd(A, B)", "mul_hi(A, B)", "clz(A)"),
    *("popcount(A)", "rotate(A, B)", "bitselect(A, B, K)", "min(A, K)", "max(A, B)", "!A"),
    *("C", "convert_T(R)", "convert_T_sat(R)", "convert_T_sat(I)"),
]
_FOR_FLOATS = [
    *_ARITHMETIC,
    *("A / B", "A / K", "A < B ? A : B", "I", "I", "R", "fabs(A)", "floor(A)", "trunc(A)", "rint(A)"),
    *("fma(A, B, K)", "A * B + A", "sqrt(A)", "round(A)", "fmod(A, B)", "nextafter(A, B)", "ldexp(A, S)"),
]
_FOR_VECTORS = [*_ARITHMETIC, "A < B ? A : B"]
_FOR_INTEGER_VECTORS = [*_FOR_VECTORS, *_BITWISE, "add_sat(A, B)"]


class Index(NamedTuple):
    """An expression of type int, with its bounds."""

    text: str
    low: int
    high: int


class Array(NamedTuple):
    text: str
    type: str
    size: int


@contextmanager
def extended(items: list[T], *more: T) -> Iterator[None]:
    """Puts names in scope for a block."""
    items += more
    yield
    for each in more:
        items.remove(each)


class Expressions:
    """The names in scope at one place of a function, and expressions over them.

    A uniform expression has one value for a whole group.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.rng, self.chance = program, program.rng, program.chance
        self.variables: dict[str, str] = {}  # the type of each
        self.indices: list[Index] = []
        self.uniform_indices: list[Index] = []
        self.divisors: list[str] = []  # ints that a guard has shown to be positive
        self.readable: list[Array] = []  # apart from the inputs

    def small(self) -> int:
        return self.rng.choice(_SMALL)

    def type(self) -> str:
        return self.rng.choice(self.program.types)

    def integer_type(self) -> str:
        return self.rng.choice([type for type in self.program.types if type in INTEGERS])

    def can_afford(self, cost: float) -> bool:
        """Spends the cost, if anything is left."""
        if self.program.budget <= 0:
            return False
        self.program.budget -= cost
        return True

    def index(self, depth: int = 2, uniform: bool = False) -> Index:
        """The patterns that the widener follows to keep an access contiguous."""
        rng, k = self.rng, self.small()
        if depth == 0 or self.chance(30):
            if not uniform and self.chance(8) and self.can_afford(1):
                return self.loaded_index()
            return rng.choice(self.uniform_indices if uniform or self.chance(20) else self.indices)
        (a, low, high), b = self.index(depth - 1, uniform), self.index(0, uniform)
        reach, hull = max(-low, high), (min(low, b.low), max(high, b.high))
        products = [x * y for x in (low, high) for y in (b.low, b.high)]
        divisor = rng.choice([k, "n", *self.divisors * 4 * (not uniform)])
        same = plain(a)
        text, low, high = rng.choice(
            [
                (f"{a} + {k}", low + k, high + k),
                (f"{a} - {k}", low - k, high - k),
                (f"{a} * {k}", low * k, high * k),
                (f"{a} + {b.text}", low + b.low, high + b.high),
                (f"{a} - {b.text}", low - b.high, high - b.low),
                (f"{a} * {b.text}", min(products), max(products)),
                (f"{high} - {a}", 0, high - low),
                (f"{a} / {divisor}", min(low, 0), max(high, 0)),
                (f"{a} % {divisor}", min(low, 0), max(high, 0)),
                (f"{a} >> {k % 6}", min(low, 0), max(high, 0)),
                (f"{a} & {rng.choice([k, k - 1, '(n - 1)'])}", 0, 64),
                (f"{a} {rng.choice('^|')} {rng.choice([k, 'n'])}", (-reach - 64) * (low < 0), reach + 64),
                (f"{rng.choice(['min', 'max'])}({a}, {b.text})", *hull),
                (f"clamp({a}, 0, {rng.choice([k, 'n'])})", 0, 64),
                (f"{same} < {rng.choice([k, 'n'])} ? {same} : {b.text}", *hull),
                (f"(int)(uchar)({a} + {256 - k})", 0, 255),
                (f"(int)(char)({a} + {128 - k})", -128, 127),
            ]
        )
        return Index(f"({text})", low, high) if max(-low, high) < 1 << 20 else b

    def loaded_index(self) -> Index:
        return Index(f"small[{self.index_below(self.program.items, 0)}]", 0, 7)

    def index_below(self, size: int, depth: int = 1, uniform: bool = False) -> str:
        kind = "uniform index" if uniform else "index"
        return mark(f"{kind} below {size}", self._index_below(size, depth, uniform), "0")

    def _index_below(self, size: int, depth: int, uniform: bool) -> str:
        if depth and not uniform and self.chance(12):
            return f"({self.value('uint', depth - 1)} % {size}u)"
        if depth and not uniform and self.divisors and self.chance(50):
            operator, divisor = self.rng.choice("/%"), self.rng.choice(self.divisors)
            return f"((int){self.index_below(size, 0)} {operator} {divisor})"
        text, low, high = self.index(depth + 1, uniform)
        if low >= 0 and high < size:
            return self.rng.choice(["", "", "(uint)", "(size_t)"]) + text
        if high - low < size:
            return f"({text} - {low})"
        mask = (1 << size.bit_length() - 1) - 1
        return self.rng.choice(
            [f"clamp({text}, 0, {size - 1})", f"((uint){text} % {size}u)", f"({text} & {mask})"]
        )

    def condition(self, depth: int = 1, uniform: bool = False) -> str:
        return mark("uniform condition" if uniform else "condition", self._condition(depth, uniform), "(1)")

    def _condition(self, depth: int, uniform: bool) -> str:
        rng, test = self.rng, self.rng.choice(["<", "<=", ">", ">=", "==", "!="])
        if depth and self.chance(20):
            joiner = rng.choice(["&&", "||", "&", "^"])
            return f"({self.condition(0, uniform)} {joiner} {self.condition(0, uniform)})"
        if uniform or self.chance(55):
            a = self.index(1, uniform or self.chance(20))
            b = (
                self.index(1, uniform or self.chance(50)).text
                if self.chance(35)
                else rng.randint(a.low, a.high)
            )
            return f"({rng.choice(['', '', '(uint)'])}{a.text} {test} {b})"
        if self.chance(50):
            return f"(({self.value('uint', depth)} & {self.small()}) != 0)"
        type = element_of(self.type())
        return f"({self.value(type, depth)} {test} {self.value(type, 0)})"

    def value(self, type: str, depth: int = 2) -> str:
        return mark(type, f"(({type})({self._value(type, depth)}))", f"(({type})1)")

    def _value(self, type: str, depth: int) -> str:
        if depth == 0 or self.chance(15):
            return self._leaf(type, depth)
        if type in VECTORS and self.chance(35):
            return self._rearranged(type, depth - 1)
        if type in VECTORS:
            templates = _FOR_VECTORS if is_real(type) else _FOR_INTEGER_VECTORS
        else:
            templates = (
                _FOR_FLOATS if is_real(type) else _FOR_INTEGERS + ["A / D", "A % D"] * 8 * len(self.divisors)
            )
        template = self.rng.choice(templates).replace("T", type)
        return re.sub("[A-Z]", lambda letter: self._operand(letter[0], type, depth - 1), template)

    def _operand(self, letter: str, type: str, depth: int) -> str:
        rng = self.rng
        match letter:
            case "A":
                return self.value(type, depth)
            case "B":
                return self.value(type, rng.randint(0, depth))
            case "K":
                return self.constant(type)
            case "D":
                computed = f"(({self.value('int', 0)} & 31) + 1)" if self.chance(30) else "n"
                return rng.choice([str(self.small()), computed, *self.divisors * 4])
            case "S":
                bits = max(8 * size_of(type), 32)
                return (
                    f"({self.value('int', 0)} & {bits - 1})" if self.chance(30) else str(rng.randrange(bits))
                )
            case "I":
                return self.value(self.integer_type(), depth)
            case "R":
                return self.value(rng.choice(["float", *FLOATS]), depth)
            case "C":
                source = rng.choice(FLOATS)
                return self.converted(self.value(source, depth), source, type)
        return self.condition(0)

    def constant(self, type: str) -> str:
        element = element_of(type)
        choices = _REAL_CONSTANTS if is_real(type) else _CONSTANTS + _LONG_CONSTANTS * ("long" in type)
        return f"({type})" * (type in VECTORS) + f"(({element}){self.rng.choice(choices)})"

    def _rearranged(self, type: str, depth: int) -> str:
        rng, lanes = self.rng, lanes_of(type)
        if self.chance(35):
            return f"({type}){{{', '.join(self.value(element_of(type), 0) for _ in range(lanes))}}}"
        if self.chance(50):
            return f"{self.value(type, depth)}.s{''.join(str(rng.randrange(lanes)) for _ in range(lanes))}"
        if type in ("uchar4", "short2", "int2") and self.chance(50):
            return f"as_{type}({self.value('long' if type == 'int2' else 'int', depth)})"
        sources = [
            each for each in VECTORS if lanes_of(each) == lanes and (is_real(type) or not is_real(each))
        ]
        return f"convert_{type}({self.value(rng.choice(sources), depth)})"

    def _leaf(self, type: str, depth: int) -> str:
        rng, element = self.rng, element_of(type)
        if self.chance(60 if self.readable else 25) and self.can_afford(lanes_of(type) ** 0.5):
            return self._load(type, depth)
        fitting = [name for name, own in self.variables.items() if type not in VECTORS or own == type]
        if fitting and self.chance(65):
            name = rng.choice(fitting)
            return name if type in VECTORS else self._element(name, self.variables[name], type)
        if is_real(type) and self.chance(40):
            return f"({element})real"
        return f"({element}){self.index(1).text}"

    def _load(self, type: str, depth: int) -> str:
        element = element_of(type)
        if self.readable and type not in VECTORS and self.chance(85):
            array = self.rng.choice(self.readable)
            return self._element(f"{array.text}[{self.index_below(array.size, depth)}]", array.type, type)
        if self.chance(20):  # lanes that are off point outside
            index = plain(self.index().text)
            return f"({element})({index} >= 0 && {index} < {self.program.items} ? small[{index}] : 9)"
        source = {"float": "floats", "double": "doubles"}.get(element, "in")
        index = self.index_below(INPUT_ELEMENTS, depth, uniform=self.chance(15))
        if type in VECTORS and self.chance(40):
            return f"vload{lanes_of(type)}({index}, (global {element} *){source})"
        return f"((global {type} *){source})[{index}]"

    def _element(self, text: str, own: str, wanted: str) -> str:
        if (lanes := lanes_of(own)) > 1:
            text += f"[{self.index_below(lanes, 0)}]" if self.chance(30) else f".s{self.rng.randrange(lanes)}"
        return self.converted(text, element_of(own), wanted)

    def converted(self, text: str, own: str, wanted: str) -> str:
        """The oracle's casts of floats agree with clq's only for numbers, and for 32 bits or more."""
        if is_real(wanted) or not is_real(own):
            return text
        if size_of(wanted) >= 4 and self.chance(50):
            return f"({wanted}){self.storable(text, own)}"
        return f"convert_{wanted}({text})"

    def storable(self, text: str, type: str) -> str:
        """A NaN's bits are not defined, so none leaves the kernel."""
        if not is_real(type):
            return text
        self.program.define(f"{type} {type}_or_0$({type} a) {{ return a == a ? a : ({type})0; }}")
        return f"{type}_or_0$({text})"

    def bits_of(self, text: str, type: str) -> str:
        """A uint that depends on all of a variable."""
        if type in VECTORS:
            lanes = (self.bits_of(f"{text}.s{lane}", element_of(type)) for lane in range(lanes_of(type)))
            return f"({' + '.join(f'{each} * {2 * lane + 1}u' for lane, each in enumerate(lanes))})"
        if is_real(type):
            text = f"as_{'uint' if type == 'float' else 'ulong'}({self.storable(text, type)})"
        return f"(uint)({text} ^ {text} >> 32)" if size_of(type) == 8 else f"(uint){text}"
