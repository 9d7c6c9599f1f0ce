"""The passes keep the results of programs whose integers wrap all the time, wherever their fuel ends."""

import random

import pytest

from clq.compiler.debugging import Settings
from clq.compiler.ir.fuel import Fuel
from clq.compiler.pipeline import optimize
from tests.compiler.passes.narrow_programs import ARGUMENTS, SIZES, Generator, interpret

SIZE_WORDS = {slot + field: size for slot, size in SIZES.items() for field in (8, 16)}


def compare(seed):
    """Returns how many runs it has compared."""
    chance = random.Random(seed)
    known = SIZE_WORDS if seed % 3 else {}
    written, optimized = Generator(seed).kernel(known), Generator(seed).kernel(known)
    optimized.settings = Settings(verify=True)
    optimized.fuel = Fuel(limit=chance.randrange(200) if seed % 4 == 0 else None)
    optimize(optimized, thorough=True)
    compared = 0
    for _ in range(8):
        words = SIZE_WORDS | {
            offset: chance.choice([chance.randrange(8), chance.randrange(256)]) for offset in ARGUMENTS
        }
        if wanted := interpret(written.function, words, 300):
            assert interpret(optimized.function, words, 3000) == wanted, f"seed {seed}, {words}"
            compared += 1
    return compared


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1500), marks=pytest.mark.slow)], ids=str)
def test_random_programs(seeds):
    assert sum(map(compare, seeds)) > 4 * len(seeds)
