"""Every operation of the IR, with its operands, types and effects. There are no others.

A signature lists the operands' types, then the result's. A letter is the same type wherever it stands,
and all letters but X and Y have the same number of lanes:

    I, J    integers        B       i1        X, Y    any type, with any number of lanes
    F, G    floats          T       any type  P       an address, or a vector of them
    *T      any number of T ...     any number of anything

Only lowered code has vectors and addresses. `verify.py` holds the IR to this table.
"""

from enum import Enum, Flag, auto
from types import NoneType
from typing import NamedTuple

from clq.compiler.findings import CheckSite, Origin
from clq.compiler.ir.memory import Access, Barrier, Fence, Printf, Raw, Wait
from clq.compiler.ir.probes import Probe
from clq.compiler.ir.values import Value


class Effect(Enum):
    NONE = auto()  # a function of its operands: may be shared, moved and dropped
    PINNED = auto()  # its result depends on where it stands: never shared or moved
    WRITES = auto()  # does more than give a result: never shared, moved or dropped


class Stage(Flag):
    """How far a function has come. Each operation exists in some stages only."""

    READ = auto()  # from the reader, until each access names its object
    NEUTRAL = auto()  # what the passes optimize, and what a back end is given
    LOWERED = auto()  # a back end's own code, which is printed for LLVM


class Operation(NamedTuple):
    name: str
    operands: tuple[str, ...]
    result: str
    effect: Effect
    stages: Stage
    attr: type | tuple[type, ...]  # of an instruction's `attr`
    is_arithmetic: bool  # works lane by lane, and LLVM has it under the same name
    may_trap: bool  # for operands that the branches round it rule out, so it is never speculated


OPERATIONS: dict[str, Operation] = {}
_SOURCE = Stage.READ | Stage.NEUTRAL


def _declare(
    names: str,
    signature: str,
    stages: Stage,
    effect: Effect = Effect.NONE,
    attr: type | tuple[type, ...] = NoneType,
    *,
    is_arithmetic: bool = False,
    may_trap: bool = False,
) -> None:
    *operands, _, result = signature.split()
    for name in names.split():
        OPERATIONS[name] = Operation(
            name, tuple(operands), result, effect, stages, attr, is_arithmetic, may_trap
        )


def _arithmetic(
    names: str, signature: str, attr: type | tuple[type, ...] = NoneType, *, may_trap: bool = False
) -> None:
    _declare(names, signature, _SOURCE | Stage.LOWERED, attr=attr, is_arithmetic=True, may_trap=may_trap)


def _intrinsics(names: str, signature: str, attr: type = NoneType) -> None:
    """`attr` is the text of the immediate operands."""
    _arithmetic(" ".join(f"llvm.{name}" for name in names.split()), signature, attr)


# Integers wrap. A shift's amount is below its width, and a float that is converted fits its integer.
_arithmetic("add sub mul and or xor shl lshr ashr", "I I -> I")
_arithmetic("udiv urem sdiv srem", "I I -> I", may_trap=True)
_arithmetic("fadd fsub fmul fdiv", "F F -> F")
_arithmetic("fneg", "F -> F")
_arithmetic("icmp", "I I -> B", str)
_arithmetic("fcmp", "F F -> B", str)
_arithmetic("select", "B T T -> T")
_arithmetic("trunc zext", "I -> J")
# With a true `attr`, the operand is within SMALL_INDEX of zero in each work-item that gets there.
_arithmetic("sext", "I -> J", (NoneType, bool))
SMALL_INDEX = 1 << 30
_arithmetic("fptrunc fpext", "F -> G")
_arithmetic("fptoui fptosi", "F -> I")
_arithmetic("uitofp sitofp", "I -> F")
_arithmetic("bitcast", "X -> Y")
_arithmetic("freeze", "T -> T")
_intrinsics("ctpop bswap bitreverse", "I -> I")
_intrinsics("abs ctlz cttz", "I -> I", str)
_intrinsics("smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat", "I I -> I")
_intrinsics("fshl fshr", "I I I -> I")
_intrinsics("fabs sqrt floor ceil trunc roundeven", "F -> F")
_intrinsics("copysign", "F F -> F")
_intrinsics("fma", "F F F -> F")
_intrinsics("is.fpclass", "F -> B", str)
_declare("rsqrt_estimate recip_estimate", "F -> F", _SOURCE)
# Of the pure function `attr`, in `Kernel.functions`.
_declare("call", "... -> X", _SOURCE | Stage.LOWERED, attr=str)
# Of the subroutine `attr`, in `Kernel.subroutines`, which may do all that a kernel may but wait at a barrier.
# It is used only by its `result`s, which follow it in its block; `attr` numbers those.
_declare("invoke", "... -> i1", _SOURCE, Effect.WRITES, str)
_declare("result", "i1 -> T", _SOURCE, Effect.PINNED, int)
_declare("phi", "*T -> T", _SOURCE | Stage.LOWERED, Effect.PINNED)

# Along the axis `attr`. The global index lacks the global offset.
_declare("global_index local_id group_id", "-> i64", _SOURCE, attr=int)
_declare("sub_group_id sub_group_local_id", "-> i64", _SOURCE, attr=int)  # only along x
# Among the lanes of a sub-group that are on. `sub_groups.py` has the rules, and the operations for `attr`.
# A barrier of the source's own has its fence flags.
_declare("sub_group.barrier", "-> void", _SOURCE, Effect.WRITES, (NoneType, int))
_declare("sub_group.ballot", "B -> i64", _SOURCE, Effect.PINNED)
_declare("sub_group.shuffle", "T i32 -> T", _SOURCE, Effect.PINNED)  # gives 0 for a lane that is off
_declare("sub_group.reduce", "T i32 -> T", _SOURCE, Effect.PINNED, str)  # in clusters of that many lanes
_declare("sub_group.scan sub_group.exclusive_scan", "T -> T", _SOURCE, Effect.PINNED, str)
# The bytes of the launch block at the offset `attr`.
_declare("launch", "-> T", _SOURCE, attr=int)

# (object, offset, ...). A load of several elements is used only by its `part`s; `attr` numbers those.
# An unused load stays if it is checked, volatile or atomic.
_declare("load", "i32 i64 -> T", _SOURCE, Effect.PINNED, Access)
_declare("part", "T -> T", _SOURCE, Effect.PINNED, int)
_declare("store", "i32 i64 *T -> void", _SOURCE, Effect.WRITES, Access)
# Has one more operand, or the expected and the new value for "cmpxchg". Gives the old value.
_declare("atomic", "i32 i64 *T -> T", _SOURCE, Effect.WRITES, Access)
_declare("fence", "-> void", _SOURCE, Effect.WRITES, Fence)
# In lowered code, `attr` is the number of its site.
_declare("barrier", "-> void", _SOURCE | Stage.LOWERED, Effect.WRITES, (Barrier, int))

# (object, offset, source object, source offset, bytes), and (object, offset, byte, bytes).
_declare("copy", "i32 i64 i32 i64 i64 -> void", Stage.READ, Effect.WRITES, Access)
_declare("fill", "i32 i64 i8 i64 -> void", Stage.READ, Effect.WRITES, Access)
_declare("printf", "... -> i32", Stage.READ, Effect.WRITES, Printf)
# A pointer as an integer, whose top bits are the object's number, and back.
_declare("pointer.pack", "i32 i64 -> I", Stage.READ)
_declare("pointer.object", "I -> i32", Stage.READ)
_declare("pointer.offset", "I -> i64", Stage.READ)
# An integer that compares as the pointer does.
_declare("pointer.key", "i32 i64 -> i64", Stage.READ)
_declare("object.space", "i32 -> i32", Stage.READ)
# (image, the field's number in `abi.IMAGE`)
_declare("image.field", "i32 I -> i32", Stage.READ)

# With -clq-sanitize. The reader marks a zero that no assignment gave, and the condition of a branch or
# (whether it went wrong, a detail). `instrument` turns these into `probe`s, of which some give tags.
_declare("unset", "T -> T", _SOURCE, attr=Origin)
_declare("check", "... -> void", _SOURCE, Effect.WRITES, CheckSite)
_declare("probe", "... -> X", Stage.NEUTRAL, Effect.WRITES, Probe)

# Returns if the launch must stop.
_declare("poll", "-> void", Stage.NEUTRAL, Effect.WRITES)
# In a loop that waits for other work-items, which should now run; or after one.
_declare("wait", "-> void", Stage.NEUTRAL, Effect.WRITES, Wait)
# In a loop's header: it ends soon, and needs no `poll`. No back end sees it.
_declare("short", "-> void", _SOURCE, Effect.WRITES)
# The condition, or false if a neighbouring work-item's is.
_declare("unanimous", "B -> B", Stage.NEUTRAL, Effect.PINNED)

# (address, steps), of `attr` bytes each, or of one.
_declare("advance", "X Y -> P", Stage.LOWERED, attr=(int, NoneType))
_declare("ptrtoint", "P -> I", Stage.LOWERED)
_declare("inttoptr", "I -> P", Stage.LOWERED)
_declare("addrspacecast", "X -> P", Stage.LOWERED)
_declare("read", "P -> X", Stage.LOWERED, Effect.PINNED, Raw)
_declare("write", "X P -> void", Stage.LOWERED, Effect.WRITES, Raw)
# Of `attr` bytes.
_declare("alloca", "-> P", Stage.LOWERED, Effect.PINNED, int)
# (vector, lane), (vector, value, lane), and two vectors with the lanes to take in `attr`.
_declare("extract", "X I -> Y", Stage.LOWERED)
_declare("insert", "X Y I -> X", Stage.LOWERED)
_declare("shuffle", "X X -> Y", Stage.LOWERED, attr=tuple)
# Calls of `attr`: a target's pure intrinsic, a function that reads memory, and any other function.
# An `effect` whose `attr` has braces is a template of any other instruction, over its typed operands.
_declare("intrinsic", "... -> X", Stage.LOWERED, attr=str)
_declare("fetch", "... -> X", Stage.LOWERED, Effect.PINNED, str)
_declare("effect", "... -> X", Stage.LOWERED, Effect.WRITES, str)


def is_pure(op: str) -> bool:
    """Like every question about an operation, this raises KeyError for one that is not declared."""
    return OPERATIONS[op].effect is Effect.NONE


def has_effects(op: str) -> bool:
    return OPERATIONS[op].effect is Effect.WRITES


def is_arithmetic(op: str) -> bool:
    return OPERATIONS[op].is_arithmetic


def unhandled(instr: Value, where: str) -> AssertionError:
    """For the last branch of a choice among operations."""
    return AssertionError(f"{where} does not handle the operation '{instr.op}'")
