"""What all functions of one random kernel share: its launch, its memory and its budget."""

from itertools import count
from math import prod
from random import Random

from tools.soak.case import ALIGNMENT, ZEROED_BYTES, Launch
from tools.soak.generator.types import FLOATS, INTEGERS, VECTORS, size_of
from tools.soak.marks import mark

_GROUPS = (
    ((16, 16, 1, 2, 3, 4, 7, 8, 17, 24, 32, 33, 64),),
    ((4, 16, 1, 2, 3, 5, 8, 16, 19), (4, 1, 2, 3, 4, 8)),
    ((4, 1, 2, 3, 16), (2, 1, 3), (2, 1, 3, 8)),
)
NOINLINE = "__attribute__((noinline)) "
_OFFSETS = (0, 0, 3, 16, 2**31 - 5, 2**32 - 9)


class Program:
    """Build time goes with the number of accesses, so a kernel spends a budget on them and on statements.

    Each kernel draws on a few types and shapes only. They then meet more often than if each drew on all.
    """

    def __init__(self, rng: Random, *, has_fences: bool = False) -> None:
        self.has_fences = has_fences  # The CPU needs none, but the sanitizer asks for them.
        self.rng, self.budget = rng, rng.choice([6, 8, 8, 10, 10, 12, 16])
        if rng.random() < 0.004:  # long kernels are built in another way
            self.budget = 120
        self.is_grouped = self.chance(40)  # it may ask for its group, and have barriers
        self.has_sub_groups = self.is_grouped and self.chance(40)
        self.sub_group_size = rng.choice([32, 32, 32, 16, 16, 8, 4, 64]) if self.has_sub_groups else 32
        self.is_generic = self.chance(20)  # OpenCL C 3.0
        self.options = "-cl-std=CL3.0" if self.is_generic else "-clq-unchecked" * self.chance(15)
        self.local_size = tuple(map(rng.choice, rng.choices(_GROUPS, [4, 5, 2])[0]))
        most = 7 // len(self.local_size) * rng.choice([1, 2])  # groups along an axis
        self.size = tuple(each * rng.randint(1, most) for each in self.local_size)
        self.is_ragged = self.is_generic and self.chance(50)  # the last groups may be smaller
        if self.is_ragged:
            self.size = tuple(
                size + rng.randrange(each) for size, each in zip(self.size, self.local_size, strict=True)
            )
        has_offset = self.chance(20)
        self.offset = tuple(rng.choice(_OFFSETS) * has_offset for _ in self.size)
        self.items, self.group_items = prod(self.size), prod(self.local_size)
        self.groups = prod(-(-size // each) for size, each in zip(self.size, self.local_size, strict=True))
        self.n = rng.choice([4, 1, 2, 3, 7, 16, 32, 40])
        self.is_aliased = self.chance(15)
        self.types = ["int", "uint", *rng.sample(INTEGERS, 2), rng.choice(FLOATS + INTEGERS[:1])]
        self.types += [rng.choice(VECTORS)] * self.chance(40)
        self.noinline = rng.choice([0, 60, 100])  # the chance that a helper stays a function
        self.weights: dict[str, float] = {}  # of the shapes
        self.has_used_given = False
        self._definitions: list[str] = []
        self._functions: dict[tuple[str, str, str], str] = {}
        self._numbers, self._counters = count(1), count()
        self._out_bytes = ZEROED_BYTES

    def chance(self, percent: int) -> bool:
        return self.rng.randrange(100) < percent

    def name(self, stem: str = "t") -> str:
        return f"{stem}{next(self._numbers)}"

    def define(self, text: str) -> None:
        """Adds to the program's scope, where names end with `$`."""
        if text not in self._definitions:
            self._definitions.append(text)

    def function(self, result: str, parameters: str, body: str) -> str:
        """Defines a function that stays one, and returns its name. An equal one is shared by its callers."""
        if (key := (result, parameters, body)) not in self._functions:
            self._functions[key] = name = self.name("kept") + "$"
            self.define(f"{NOINLINE}{result} {name}({parameters}) {{ {body} }}")
        return self._functions[key]

    def allocate(self, size: int) -> int:
        """The offset of a part of the output that nothing else touches."""
        start = -(-self._out_bytes // ALIGNMENT) * ALIGNMENT
        self._out_bytes = start + size
        return start

    def region(self, type: str, elements: int) -> str:
        buffer = self.rng.choice(["out", "out", "twin"])
        return f"((global {type} *)({buffer} + {self.allocate(elements * size_of(type))}))"

    def counter(self) -> str | None:
        """A pointer to an int that starts at zero, while there is one left."""
        number = next(self._counters)
        return f"((global int *)out + {number})" if 4 * number < ZEROED_BYTES else None

    def text(self, kernel: str) -> str:
        definitions = "".join(mark("statement", f"{each}\n") for each in self._definitions)
        required = f"__attribute__((intel_reqd_sub_group_size({self.sub_group_size})))\n"
        return (
            f"#pragma OPENCL FP_CONTRACT OFF\n{definitions}{required * (self.sub_group_size != 32)}{kernel}"
        )

    def launch(self, seed: int) -> Launch:
        local_size = self.local_size if self.is_grouped or self.chance(30) else None
        real = self.rng.choice([2.5, -0.75, 0.0, 1e30, -3e9, float("inf")])
        return Launch(
            self.size,
            local_size,
            self.offset,
            self.n,
            real,
            self._out_bytes,
            self.is_aliased,
            seed,
            self.sub_group_size,
        )
