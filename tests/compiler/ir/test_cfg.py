import random

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.values import Block, Function


def reachable_without(entry, removed):
    found = [] if entry is removed else [entry]
    for block in found:
        found += [succ for succ in block.succs if succ is not removed and succ not in found]
    return found


def test_a_block_dominates_what_cannot_be_reached_without_it():
    chance = random.Random(0)
    for _ in range(200):
        function, others = Function("k"), [Block() for _ in range(12)]
        for block in (function.entry, *others):
            block.succs = chance.sample(others, chance.choice([1, 2, 2]))
        function.reorder()
        dominators = Dominators(function)
        for block in function.blocks:
            cut_off = set(function.blocks).difference(reachable_without(function.entry, block))
            assert {each for each in function.blocks if dominators.dominates(block, each)} == cut_off
