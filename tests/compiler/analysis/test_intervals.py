"""Every rule of interval arithmetic, on all intervals of three bits."""

from itertools import combinations_with_replacement, product

import pytest

from clq.compiler.analysis import intervals
from clq.compiler.ir.fold import NEGATED, evaluate
from clq.compiler.ir.values import TRUE, Instr, Value, const

ALL = list(combinations_with_replacement(range(-4, 4), 2))
NUMBERS = list(product(range(-4, 4), repeat=2))
DIVISIONS, SHIFTS = ("udiv", "urem", "sdiv", "srem"), ("shl", "lshr", "ashr")
OTHERS = ("add", "sub", "mul", "and", "or", "xor", "llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")


def table(op, type, attr=None):
    return {(x, y): evaluate(op, type, (const("i3", x), const("i3", y)), attr) for x, y in NUMBERS}


def members(a, b):
    return product(range(a[0], a[1] + 1), range(b[0], b[1] + 1))


@pytest.mark.parametrize("op", [*DIVISIONS, *SHIFTS, *OTHERS])
def test_a_result_is_in_its_interval(op):
    operands, results = (Value("i3"), Value("i3")), table(op, "i3")
    for a, b in product(ALL, ALL):
        low, high = intervals.transfer(
            Instr(op, "i3", operands), dict(zip(operands, (a, b), strict=True)).get
        )
        for x, y in members(a, b):
            is_ruled_out = (op in DIVISIONS and y == 0) or (op in SHIFTS and not 0 <= y < 3)
            assert is_ruled_out or low <= results[x, y].signed <= high, (a, b, x, y)


@pytest.mark.parametrize("test", NEGATED)
def test_a_comparison_decides_and_restricts_only_what_it_must(test):
    results = table("icmp", "i1", test)
    for a, b in product(ALL, ALL):
        outcome, (low, high) = intervals.decide(test, a, b, "i3"), intervals.restrict(a, test, b)
        for x, y in members(a, b):
            holds = results[x, y] is TRUE
            assert outcome in (None, holds), (a, b)
            assert not holds or low <= x <= high, (a, b)
