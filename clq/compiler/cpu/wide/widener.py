"""Emits a function for a whole chunk, by partial linearization of its control flow.

It walks the dominator tree. A uniform branch stays a branch. After a divergent one, the blocks run one after
another under masks, and a costly one is skipped if no lane is in it.
"""

from functools import partial
from math import inf

from attrs import evolve

from clq.compiler.cpu.analysis.divergence import Analysis
from clq.compiler.cpu.lowering.machine import Chunk
from clq.compiler.cpu.wide.blocks import BlockWidener
from clq.compiler.cpu.wide.budget import Budget
from clq.compiler.cpu.wide.flows import Flow, Flows, add_flows, branch
from clq.compiler.cpu.wide.lanes import Lanes, is_uniform
from clq.compiler.cpu.wide.loops import LoopWidener
from clq.compiler.cpu.wide.memory import Memory
from clq.compiler.cpu.wide.packs import Packs, Wide, compress
from clq.compiler.cpu.wide.strides import keep_stride
from clq.compiler.faults import Action, Site
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.memory import MemoryObject
from clq.compiler.ir.values import FALSE, TRUE, Block, Instr, Value, const

_SKIP_FROM_COST = 5
_CASES_PER_SKIP = 4  # a test to skip the rest of a switch costs more than a case's comparison
_MAX_SKIPPED_FLOWS = 16  # each needs phis after the branch that skips its region
_RETURN = Block()


class Widener:
    """Assumes a reducible function in loop normal form, whose blocks are in reverse postorder, so that all
    flows into a block are known before it is emitted. `values` has each source value's latest `Wide`.
    """

    def __init__(self, chunk: Chunk, analysis: Analysis) -> None:
        self.chunk, self.analysis, self.build = chunk, analysis, chunk.build
        self.lanes = Lanes(chunk.build, chunk.plan.width, keep_stride, chunk.target)
        self.packs = Packs(self.lanes, chunk.plan.pack_count, Budget(analysis.function.size()))
        self.values: dict[Value, Wide] = {}
        self.memory = Memory(chunk, self.packs)
        self._loops = LoopWidener(self)
        self.loaded: dict[Value, list[Wide]] = {}
        returns = (block for block in analysis.function.blocks if not block.succs)
        self._results = [Value(each.type) for each in next(returns, _RETURN).operands]  # keys in its flow
        self._present: Wide = (TRUE,)  # the lanes that are work-items

    def kernel(self) -> None:
        """Lanes past the end of the group or the range start off. A chunk always has one that is on."""
        chunk, build = self.chunk, self.build
        present: Wide = (TRUE,)
        is_full: Value = TRUE
        for axis, (position, extent) in chunk.edges.items():
            present = self.packs.both(
                present, self.packs.apply("icmp", "i1", (self.spread(position, axis), (extent,)), "slt")
            )
            end = build.binary("add", position, chunk.plan.chunk[axis])
            is_full = build.binary("and", is_full, build.compare("sle", end, extent))
        if not chunk.plan.versions_full_chunks:
            is_full = FALSE
        branch(self.packs, is_full, partial(self._run, (TRUE,)), partial(self._run, present))

    def _run(self, present: Wide) -> Flows:
        self._present = present
        self._loops.forget_layouts()
        self.packs.assume_nonempty(present)
        self.region(self.analysis.function.entry, Flow(TRUE, present, {}))
        return {}

    def function(self, args: list[Wide], mask: Wide) -> list[Wide]:
        """The results of a function that is called. Assumes that some lane is on."""
        function = self.analysis.function
        self.values.update(zip(function.params, args, strict=True))
        self.packs.assume_nonempty(mask)
        returned = self.region(function.entry, Flow(TRUE, mask, {})).get(_RETURN)
        if returned is None:  # it ends only if the launch stops
            return [(const(type, 0),) for type in function.results]
        return [returned.values[key] for key in self._results]

    def value(self, source: Value) -> Wide:
        if isinstance(source, MemoryObject):
            return (const(source.type, source.number),)
        return self.values.get(source) or (source,)

    def region(self, block: Block, flow: Flow, *, is_iteration: bool = False) -> Flows:
        """Emits a block with all that it dominates, and returns the flows that leave them."""
        mask = flow.mask
        while True:
            loop = None if is_iteration else self.analysis.loops.by_header.get(block)
            self.values |= {phi: flow.values[phi] for phi in block.phis}
            pending = self._loops.emit(loop, mask) if loop else self._block(block, mask)
            node: Block | Loop = loop or block
            children, is_iteration = self.analysis.tree[node], False
            for child in children:
                pending = self._reconverged(pending, mask)
                if child in pending:
                    flow = pending.pop(child)
                    if not pending and child is children[-1]:
                        block = child  # a loop instead of recursion, since such chains are long
                        break
                    pending = self._guarded(child, flow, pending)
            else:
                return self._reconverged(pending, mask)

    def _guarded(self, block: Block, flow: Flow, pending: Flows) -> Flows:
        """Adds the flows that leave `block`'s region to the pending ones.

        A flow's `when` becomes a real branch unless the region is empty, so inside it the mask is exact.
        """
        cost, likely = self.analysis.costs[block], _is_likely(block)
        is_costly = cost == inf or likely is False or (cost >= _SKIP_FROM_COST and not likely)
        gains = is_costly and self.analysis.outflows[block] <= _MAX_SKIPPED_FLOWS
        gains &= self.analysis.case_numbers.get(block, 0) % _CASES_PER_SKIP == 0
        skips = gains or block in self.analysis.needs_a_lane

        def enter(when: Value = TRUE) -> Flows:
            flows, more = dict(pending), self.region(block, flow)
            self.packs.budget.spend((len(flows) + len(more)) // _MAX_SKIPPED_FLOWS)
            if when is not TRUE:
                both = partial(self.build.binary, "and", when)
                more = {target: evolve(each, when=both(each.when)) for target, each in more.items()}
            add_flows(self.packs, flows, more)
            return flows

        def enter_nonempty() -> Flows:
            if skips or flow.nonempty:
                self.packs.assume_nonempty(flow.mask)
            return enter()  # so its blends are skipped with it

        if cost == 0:
            return enter(flow.when)
        condition = flow.when
        if skips and not flow.nonempty:
            condition = self.build.binary("and", condition, self.packs.any(flow.mask))
        return branch(self.packs, condition, enter_nonempty, lambda: pending, likely)

    def _reconverged(self, flows: Flows, mask: Wide) -> Flows:
        """If only one flow is left, all the lanes that entered are in it."""
        if len(flows) != 1:
            return flows
        return {target: self._flow(mask, flow.values) for target, flow in flows.items()}

    def _flow(self, mask: Wide, values: dict[Value, Wide]) -> Flow:
        return Flow(TRUE, mask, values, nonempty=self.packs.is_nonempty(mask))

    def _block(self, block: Block, mask: Wide) -> Flows:
        BlockWidener(self, block, mask).emit()
        if not block.succs:
            results = dict(zip(self._results, map(self.value, block.operands), strict=True))
            return {_RETURN: Flow(TRUE, mask, results)}
        if len(block.succs) == 1:
            return {block.succs[0]: self.edge(block, block.succs[0], mask)}
        condition = self.value(block.operands[0])
        if len(condition) == 1 and isinstance(condition[0], Value) and is_uniform(condition[0]):
            # Not `partial`: a long switch nests deeply, and calls through C have a low limit.
            yes, no = block.succs
            return branch(
                self.packs,
                condition[0],
                lambda: self._follow(block, yes, mask),
                lambda: self._follow(block, no, mask),
                block.likely,
            )
        self._loops.note_divergence(block, condition)
        flows: Flows = {}
        for succ, taken in zip(block.succs, (condition, self.packs.negate(condition)), strict=True):
            add_flows(self.packs, flows, {succ: self.edge(block, succ, self.packs.both(mask, taken))})
        return flows

    def _follow(self, block: Block, succ: Block, mask: Wide) -> Flows:
        flow = self.edge(block, succ, mask)
        return self.region(succ, flow) if succ in self.analysis.tree[block] else {succ: flow}

    def edge(self, source: Block, target: Block, mask: Wide) -> Flow:
        values: dict[Value, Wide] = {phi: self.value(phi.incoming[source]) for phi in target.phis}
        values |= {value: self.values[value] for value in self.analysis.exit_values[target]}
        self.packs.budget.spend(len(values))
        return self._flow(mask, values)

    def spread(self, first: Value, axis: int) -> Wide:
        """An id in every lane, from that of the chunk's first work-item."""
        plan = self.chunk.plan
        starts = [
            self.build.binary("add", first, plan.pack_origin(pack)[axis]) for pack in range(plan.pack_count)
        ]
        return compress([self.lanes.strided(start, plan.lane_offsets(axis)) for start in starts])

    def barrier(self, instr: Instr, mask: Wide) -> None:
        """Faults unless all the chunk's work-items are here. Assumes that some lane is on."""
        chunk, build = self.chunk, self.build
        if mask != self._present:
            partial_group, rest = Block(), Block()
            missing = self.packs.any(self.packs.both(self._present, self.packs.negate(mask)))
            build.block.branch(missing, partial_group, rest, likely=False)
            build.block = partial_group
            with build.scope():
                chunk.slow.fault(Site(Action.BARRIER, instr.attr.place))
            partial_group.jump(chunk.exit)
            build.block = rest
        chunk.barrier(instr)


def _is_likely(block: Block) -> bool | None:
    pred = block.preds[0]
    if len(block.preds) > 1 or len(pred.succs) < 2 or pred.likely is None:
        return None
    return pred.likely == (block is pred.succs[0])
