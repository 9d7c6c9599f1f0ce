"""The primitives that library/sub_group.py rests on."""

from collections.abc import Callable
from functools import partial

from clq.compiler.ir.sub_groups import COMBINERS
from clq.compiler.ir.values import const
from clq.compiler.reader.calls import Call
from clq.compiler.reader.operands import Parts
from clq.compiler.reader.synchronization import fenced


def handlers(size: int) -> dict[str, Callable[[Call], Parts]]:
    return {
        "__clq_sub_group_size": lambda call: [const("i32", size)],
        "__clq_sub_group_id": lambda call: [call.build.emit("sub_group_id", "i64", (), 0)],
        # The mask only tells the passes its range.
        "__clq_sub_group_local_id": lambda call: [
            call.build.binary("and", call.build.emit("sub_group_local_id", "i64", (), 0), size - 1)
        ],
        "__clq_sub_group_barrier": _barrier,
        "__clq_sub_group_ballot": _ballot,
        "__clq_sub_group_shuffle": partial(_shuffle, size),
        **{
            f"__clq_sub_group_{kind}_{op.removeprefix('llvm.')}": partial(_combine, f"sub_group.{kind}", op)
            for kind in ("reduce", "scan", "exclusive_scan")
            for op in COMBINERS
        },
    }


def _barrier(call: Call) -> Parts:
    call.build.emit("sub_group.barrier", "void", (), fenced(call.args[0][0]).value)
    return []


def _ballot(call: Call) -> Parts:
    return [call.build.emit("sub_group.ballot", "i64", (call.build.compare("ne", call.args[0][0], 0),))]


def _shuffle(size: int, call: Call) -> Parts:
    parts, (lane,) = call.args
    lane = call.build.binary("and", lane, size - 1)
    return [call.build.emit("sub_group.shuffle", part.type, (part, lane)) for part in parts]


def _combine(kind: str, op: str, call: Call) -> Parts:
    return [call.build.emit(kind, call.result.scalar, [arg[0] for arg in call.args], op)]
