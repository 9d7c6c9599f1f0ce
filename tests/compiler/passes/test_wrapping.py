"""The passes keep the results of programs whose integers wrap all the time, wherever their fuel ends."""

import random

import pytest

from clq.compiler.debugging import Settings
from clq.compiler.ir.fuel import Fuel
from clq.compiler.ir.kernel import PRECONDITION
from clq.compiler.passes.pipeline import optimize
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


def compare_admitted(seed):
    """Returns how many launches the build's precondition has admitted, and how many it has refused."""
    chance = random.Random(seed)

    def launch():
        sizes = {slot: chance.choice([size, size, chance.randrange(1, 300)]) for slot, size in SIZES.items()}
        words = {slot + field: size for slot, size in sizes.items() for field in (8, 16)}
        return words | {offset: chance.randrange(chance.choice([4, 8, 256])) for offset in ARGUMENTS}

    written, optimized = Generator(seed).kernel({}), Generator(seed).kernel({})
    optimized.settings = Settings(verify=True)
    optimize(optimized, thorough=True, example=launch())
    test, counts = optimized.functions.get(PRECONDITION), [0, 0]
    for words in (launch() for _ in range(12) if test):
        is_refused = not interpret(test, words, 1)
        counts[is_refused] += 1
        if not is_refused and (wanted := interpret(written.function, words, 300)):
            assert interpret(optimized.function, words, 3000) == wanted, f"seed {seed}, {words}"
    return counts


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 400), marks=pytest.mark.slow)], ids=str)
def test_no_access_is_outside_in_a_launch_that_passes_the_precondition(seeds):
    admitted, refused = map(sum, zip(*map(compare_admitted, seeds), strict=True))
    assert min(admitted, refused) > len(seeds)


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1500), marks=pytest.mark.slow)], ids=str)
def test_random_programs(seeds):
    assert sum(map(compare, seeds)) > 4 * len(seeds)
