"""Control dependence: which branches decide whether a block runs."""

from collections import defaultdict
from collections.abc import Iterator

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.values import Block, Function


class Control:
    """By the post-dominator tree, as Ferrante, Ottenstein and Warren do it. Needs `always_ends`."""

    def __init__(self, function: Function) -> None:
        backwards = Function("")
        mirrors = {block: Block() for block in function.blocks}
        for block, mirror in mirrors.items():
            mirror.succs = [mirrors[pred] for pred in block.preds]
        backwards.entry.succs = [mirrors[block] for block in function.blocks if not block.succs]
        backwards.reorder()
        self.always_ends = len(backwards.blocks) > len(mirrors)
        originals, parents = (
            {mirror: block for block, mirror in mirrors.items()},
            Dominators(backwards).parent,
        )
        # Where the paths from each block meet again; None if only by returning.
        self.join = {
            block: originals.get(parents[mirror]) for block, mirror in mirrors.items() if mirror in parents
        }

    def governed(self, branch: Block, succ: Block) -> Iterator[Block]:
        """The blocks that surely run if it takes this edge, and may not otherwise."""
        block: Block | None = succ
        while block is not None and block is not self.join[branch]:
            yield block
            block = self.join[block]

    def governors(self) -> dict[Block, list[tuple[Block, Block]]]:
        """For each block, the edges that govern it directly."""
        found: dict[Block, list[tuple[Block, Block]]] = defaultdict(list)
        for edge in (
            (branch, succ) for branch in self.join if len(branch.succs) == 2 for succ in branch.succs
        ):
            for block in self.governed(*edge):
                found[block].append(edge)
        return found
