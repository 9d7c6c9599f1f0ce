"""Dominators and loops. Both need a function that has just been reordered."""

from __future__ import annotations

from clq.compiler.ir.values import Block, Function


class Dominators:
    """The dominator tree, by the iteration of Cooper, Harvey and Kennedy."""

    def __init__(self, function: Function) -> None:
        blocks = function.blocks
        self.rank = {block: index for index, block in enumerate(blocks)}
        self.parent = {blocks[0]: blocks[0]}
        while self._improve(blocks):
            pass
        self.children: dict[Block, list[Block]] = {block: [] for block in blocks}
        self._size = dict.fromkeys(blocks, 1)
        for block in blocks[1:]:
            self.children[self.parent[block]].append(block)
        for block in reversed(blocks[1:]):
            self._size[self.parent[block]] += self._size[block]
        self._start = {blocks[0]: 0}
        self.preorder = list(blocks)
        for block in blocks:
            self.preorder[self._start[block]] = block
            following = self._start[block] + 1
            for child in self.children[block]:
                self._start[child] = following
                following += self._size[child]

    def _improve(self, blocks: list[Block]) -> bool:
        changed = False
        for block in blocks[1:]:
            first = self._common([pred for pred in block.preds if pred in self.parent])
            if self.parent.get(block) is not first:
                self.parent[block], changed = first, True
        return changed

    def _common(self, blocks: list[Block]) -> Block:
        """Their nearest common ancestor. No path is walked twice, since a join may have thousands."""
        found, below = blocks.pop(), set()
        for other in blocks:
            while other is not found and other not in below:
                if self.rank[other] > self.rank[found]:
                    below.add(other)
                    other = self.parent[other]
                else:
                    below.add(found)
                    found = self.parent[found]
        return found

    def dominates(self, a: Block, b: Block) -> bool:
        return 0 <= self._start[b] - self._start[a] < self._size[a]

    def subtree(self, block: Block) -> list[Block]:
        return self.preorder[self._start[block] : self._start[block] + self._size[block]]

    def frontiers(self) -> dict[Block, list[Block]]:
        found: dict[Block, list[Block]] = {block: [] for block in self.rank}
        for block in self.rank:
            for runner in block.preds if len(block.preds) > 1 else ():
                while runner is not self.parent[block] and found[runner][-1:] != [block]:
                    found[runner].append(block)
                    runner = self.parent[runner]
        return found


class Loop:
    """A natural loop: its header dominates its blocks. Normal form gives it one preheader and one latch."""

    def __init__(self, header: Block, latches: list[Block], blocks: list[Block]) -> None:
        self.header, self.latches = header, latches
        self.blocks = blocks  # in reverse postorder, those of inner loops too
        self.members = set(blocks)
        self.parent: Loop | None = None
        self.children: list[Loop] = []

    @property
    def preheader(self) -> Block:
        (block,) = (pred for pred in self.header.preds if pred not in self.members)
        return block

    def exits(self) -> list[tuple[Block, Block]]:
        return [(block, succ) for block in self.blocks for succ in block.succs if succ not in self.members]

    def size(self) -> int:
        return sum(len(block.instrs) + 1 for block in self.blocks)


class Loops:
    """The natural loops, outer ones first."""

    def __init__(self, function: Function) -> None:
        self.dominators = dominators = Dominators(function)
        self.by_header: dict[Block, Loop] = {}
        self.innermost: dict[Block, Loop] = {}
        self.reducible = True
        for header in function.blocks:
            backward = [pred for pred in header.preds if dominators.rank[pred] >= dominators.rank[header]]
            latches = [pred for pred in backward if dominators.dominates(header, pred)]
            self.reducible &= len(latches) == len(backward)
            if latches:
                self._add(header, latches)

    def _add(self, header: Block, latches: list[Block]) -> None:
        members, pending = {header}, list(latches)
        while pending:
            block = pending.pop()
            if block not in members:
                members.add(block)
                pending += block.preds
        loop = Loop(header, latches, sorted(members, key=self.dominators.rank.__getitem__))
        loop.parent = self.innermost.get(header)
        if loop.parent:
            loop.parent.children.append(loop)
        self.by_header[header] = loop
        self.innermost.update(dict.fromkeys(members, loop))

    def all(self) -> list[Loop]:
        return list(self.by_header.values())
