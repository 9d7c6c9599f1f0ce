"""Calls into devices/cpu/native/probes.c, each for all lanes of a pack."""

import struct
from collections.abc import Sequence

from attrs import astuple

from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.storage import LAUNCH
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.probes import GETS_TAGS, Probe, Task
from clq.compiler.ir.values import Value, const

FUNCTION = "clq_probe"
DECLARATION = f"declare i32 @{FUNCTION}(ptr, ptr, ptr, i64, i64, i32) nounwind"
PROBE = struct.Struct("<7BxHHI")
OPERAND_BYTES = 16 * 8
_TAGS = 3  # the operand whose place the result takes


def call_probe(
    build: CodeBuilder,
    probe: Probe,
    operands: Sequence[Value],
    lanes: Value,
    data: Value,
    memory: Value | None,
) -> Value | None:
    """Operands are vectors, or one work-item's scalars. If it gives tags, returns whether any is unset.

    `data` is room for them, and `memory` the object that is `written`.
    """
    for index, operand in enumerate(operands):
        build.emit("write", "void", (operand, build.advance(data, index * OPERAND_BYTES)), Raw())
    halves = (const("i64", half) for half in struct.unpack("<2Q", PROBE.pack(*astuple(probe)[:-1])))
    found = build.emit("effect", "i32", (LAUNCH, data, memory or data, *halves, lanes), FUNCTION)
    return build.compare("ne", found, 0) if probe.task is Task.ACCESS and probe.flags & GETS_TAGS else None


def read_tags(build: CodeBuilder, any_unset: Value, data: Value, zeros: Value) -> Value:
    def read() -> list[Value]:
        return [build.emit("read", zeros.type, (build.advance(data, _TAGS * OPERAND_BYTES),), Raw())]

    return build.either(any_unset, read, lambda: [zeros], likely=False)[0]
