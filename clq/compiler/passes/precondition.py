"""Moves bounds checks out of a general build, into one test of the launch block."""

from collections.abc import Iterator

from attrs import evolve

from clq.compiler import abi
from clq.compiler.analysis.bounds import Bounds
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import PRECONDITION, Kernel, access_bytes, accessible_bytes
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.operations import SMALL_INDEX
from clq.compiler.ir.values import TRUE, Block, Const, Function, Instr, Value
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.simplify import remove_dead_code

_MAX_SIZE = 4000  # instructions: of the kernel, and of the test before its dead code goes
_FAR = 1 << 40  # A clamp to this or more is against overflow.
_GLOBAL_SIZES = range(abi.GLOBAL_SIZE, abi.LOCAL_SIZE, 8)
_LINEAR = ("add", "sub", "mul", "llvm.smin", "llvm.smax")


def assume_precondition(kernel: Kernel, example: dict[int, int]) -> bool:
    """Drops the checks and the guards against overflow that the launch's sizes and scalars can settle.

    What they must be for that goes into the function PRECONDITION. It asks only for what holds in `example`,
    the words of a launch block, and always that no global size is above SMALL_INDEX. Assumes that the device
    runs this build only for launches that pass it, and what `propagate_ranges` assumes.
    """
    function = kernel.function
    if function.size() > _MAX_SIZE or kernel.has_sub_groups():
        return False
    if any(example.get(offset, 1) > SMALL_INDEX for offset in _GLOBAL_SIZES):
        return False
    loop_simplify(function)
    loops = Loops(function)
    if not loops.reducible:
        return False
    test = Function(PRECONDITION, results=["i32"])
    build = kernel.builder(test.entry, share=True)
    bounds, chosen = Bounds(kernel, loops, build, example), []
    required: Value = TRUE
    for instr, block in _candidates(function):
        if len(test.entry.instrs) > _MAX_SIZE:
            break
        if instr.op in ACCESSES:
            last = build.binary("sub", accessible_bytes(build, instr), access_bytes(instr))
            condition = bounds.within(instr.args[1], block, 0, last)
        elif instr.op in ("sext", "zext"):
            condition = bounds.within(instr.args[0], block, -SMALL_INDEX * (instr.op == "sext"), SMALL_INDEX)
        else:
            condition = bounds.within(instr.args[0], block, -_FAR, _FAR)
        if bounds.holds(condition) and kernel.fuel.take("leaves to the precondition", instr):
            required = build.binary("and", required, condition)
            chosen.append(instr)
    for instr in chosen:
        if instr.op in ACCESSES:
            instr.attr = evolve(instr.attr, checked=False, proven=True)
        elif instr.op in ("sext", "zext"):
            instr.op, instr.attr = "sext", True
        else:
            instr.replacement = instr.args[0]
    function.resolve()
    if required is not TRUE:
        for offset in _GLOBAL_SIZES:
            required = build.binary("and", required, build.compare("ule", build.launch(offset), SMALL_INDEX))
        test.entry.operands = [build.resize(required, "i32")]
        remove_dead_code(test)
        kernel.functions[PRECONDITION] = test
    return bool(chosen)


def _candidates(function: Function) -> Iterator[tuple[Instr, Block]]:
    """The checked accesses, and the extensions and far clamps on the way to any access's offset."""
    in_offsets: set[Value] = set()
    pending = [instr.args[1] for instr in function.instructions() if instr.op in ACCESSES]
    for value in pending:
        if value not in in_offsets:
            in_offsets.add(value)
            pending += value.args if value.op in _LINEAR else ()
    for block in function.blocks:
        for instr in block.instrs:
            if instr.attr.checked if instr.op in ACCESSES else instr in in_offsets and _guards(instr):
                yield instr, block


def _guards(instr: Instr) -> bool:
    if instr.op in ("sext", "zext"):
        return instr.args[0].type == "i32"
    bound = instr.args[1] if instr.op in ("llvm.smin", "llvm.smax") else None
    return isinstance(bound, Const) and bound.signed * (1 if instr.op == "llvm.smin" else -1) >= _FAR
