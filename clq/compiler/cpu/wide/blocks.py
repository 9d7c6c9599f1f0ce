"""Widens the instructions of one block."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from clq.compiler.cpu.lowering.estimates import ESTIMATES, estimate
from clq.compiler.cpu.wide.calls import emit_call
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.memory import Request
from clq.compiler.cpu.wide.packs import Wide
from clq.compiler.cpu.wide.sub_groups import SubGroup
from clq.compiler.cpu.wide.unanimity import unanimous
from clq.compiler.ir.kernel import IDS, OWN_IDS
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.operations import is_arithmetic, is_pure, unhandled
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import FALSE, Block, Instr, Value, const

if TYPE_CHECKING:
    from clq.compiler.cpu.wide.widener import Widener

WIDE_SUFFIX = ".wide"
_LOOKAHEAD = 400  # instructions
_MAX_COALESCED = 16


class BlockWidener:
    """Coalesces accesses that fill each other's gaps: loads move up to the first, and stores down to the
    last.

    Neither passes an instruction that it `conflicts` with, and all have the block's mask. The deferred stores
    have one object, so the first stands for all.
    """

    def __init__(self, widener: Widener, block: Block, mask: Wide) -> None:
        self._widener, self._instrs, self._mask = widener, block.instrs, mask
        self._memory, self._values = widener.memory, widener.values
        self._waiting: set[Value] = set(block.instrs)
        self._stores: list[Request] = []

    def emit(self) -> None:
        for index, instr in enumerate(self._instrs):
            if instr not in self._waiting:
                continue
            if instr.op in ACCESSES:
                self._access(instr, index)
            else:
                if self._stores and self._memory.conflicts(self._stores[0].instr, instr):
                    self._flush()
                self._compute(instr)
        self._flush()

    def _request(self, instr: Instr) -> Request:
        offset, *operands = map(self._widener.value, instr.args[1:])
        return Request(instr, offset, operands)

    def _access(self, instr: Instr, index: int) -> None:
        memory, request = self._memory, self._request(instr)
        if 0 < len(self._stores) < _MAX_COALESCED and memory.can_coalesce(self._stores, request):
            self._stores.append(request)
            return
        has_gaps = memory.has_gaps(request)
        defers = has_gaps and instr.op == "store"
        if self._stores and (defers or memory.conflicts(self._stores[0].instr, instr)):
            self._flush()
        if defers:
            self._stores.append(request)
            return
        requests = [request, *self._coalescable_loads(request, index)] if has_gaps else [request]
        for (each, _, _), results in zip(requests, memory.perform(requests, self._mask), strict=True):
            self._waiting.remove(each)  # only now, or a load that needs its result would count as ready
            self._widener.loaded[each] = results
            if results:
                self._values[each] = results[0]

    def _coalescable_loads(self, first: Request, index: int) -> list[Request]:
        found: list[Request] = []
        for later in self._instrs[index + 1 : index + _LOOKAHEAD]:
            if self._memory.conflicts(first.instr, later) or len(found) == _MAX_COALESCED - 1:
                break
            is_candidate = (
                later.op == "load" and later.args[0] is first.instr.args[0] and later in self._waiting
            )
            if is_candidate and self._compute_early(later.args[1]):
                request = self._request(later)
                found += [request] if self._memory.can_coalesce([first, *found], request) else []
        return found

    def _compute_early(self, value: Value) -> bool:
        """Emits a value ahead of its turn, unless it needs one that is not pure."""
        if value not in self._waiting:
            return True
        if not (isinstance(value, Instr) and is_pure(value.op)):
            return False
        for arg in value.args:  # recursion through `all` has a low limit
            if not self._compute_early(arg):
                return False
        self._compute(value)
        return True

    def _flush(self) -> None:
        self._memory.perform(self._stores, self._mask)
        self._stores = []

    def _compute(self, instr: Instr) -> None:
        self._waiting.remove(instr)
        widener, chunk, op = self._widener, self._widener.chunk, instr.op
        args = [widener.value(arg) for arg in instr.args]
        if op in ("part", "result"):
            self._values[instr] = widener.loaded[instr.args[0]][instr.attr]
        elif op == "invoke":
            widener.loaded[instr] = emit_call(widener, instr, args, self._mask)
        elif op in IDS:
            first = chunk.ids[op, instr.attr]
            self._values[instr] = (first,) if op not in OWN_IDS else widener.spread(first, instr.attr)
        elif op == "sub_group.barrier":
            pass  # Its lanes are in step, and no access passes it.
        elif op in SUB_GROUP_OPS:
            self._values[instr] = SubGroup(widener.packs, chunk.target).perform(instr, args, self._mask)
        elif op == "launch":
            self._values[instr] = (chunk.build.launch(instr.attr, instr.type),)
        elif op == "barrier":
            widener.barrier(instr, self._mask)
        elif op == "unanimous":
            self._values[instr] = (unanimous(widener.packs, instr.args[0], widener.value, self._mask),)
        elif op == "poll":
            chunk.poll()
        elif op == "wait":
            chunk.wait(instr)
        elif op == "fence":
            chunk.fence()
        elif op == "probe":
            masks, *columns = map(widener.packs.each, (self._mask, *args))
            self._values[instr] = tuple(self._probe(instr, *row) for row in zip(masks, *columns, strict=True))
        elif op == "call":
            self._values[instr] = widener.packs.map(partial(self._call, instr), *args)
        elif op in ESTIMATES:
            self._values[instr] = widener.packs.map(partial(estimate, chunk.build, chunk.target, op), *args)
        elif is_arithmetic(op):
            self._values[instr] = widener.packs.apply(op, instr.type, args, instr.attr)
        else:
            raise unhandled(instr, "the widener")

    def _probe(self, instr: Instr, mask: Lane, *args: Lane) -> Lane:
        lanes = self._widener.lanes
        zeros = lanes.vector(const(instr.args[-1].type, 0))
        if mask is FALSE:
            return zeros
        return self._widener.chunk.probe(instr, list(map(lanes.vector, args)), lanes.bit_mask(mask), zeros)

    def _call(self, instr: Instr, *args: Lane) -> Lane:
        lanes = self._widener.lanes
        if all(map(is_uniform, args)):
            return lanes.apply("call", instr.type, args, instr.attr)
        return lanes.on_vectors("call", instr.type, args, instr.attr + WIDE_SUFFIX)
