"""The two functions that fill in the report. They are out of line, so that a check stays short."""

from clq.compiler import abi, faults
from clq.compiler.amdgpu import code
from clq.compiler.amdgpu.machine import IN_DEVICE_MEMORY, close_gate, position, recorder_name, set_flag
from clq.compiler.amdgpu.storage import ARGUMENTS, GLOBAL, GpuBuilder
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import Block, Function, Literal, Value, const, size_of

_FAULTED, _READS = 4, 8  # in the report's head
_SITE, _OBJECT = Literal("i32", "%site"), Literal("i32", "%object")
_OFFSET, _SIZE = Literal("i64", "%offset"), Literal("i64", "%size")


def recorder(fatal: bool) -> Function:
    function = Function(recorder_name(fatal), [ARGUMENTS, _SITE, _OBJECT, _OFFSET, _SIZE])
    build, done = GpuBuilder(function.entry, share=False), Block()
    report = build.argument(code.REPORT, GLOBAL)
    if fatal:
        _claim(build, build.advance(report, _FAULTED), const("i32", 1), done)
        set_flag(build, code.STOP)
        close_gate(build)
        record = build.advance(report, faults.FAULT_OFFSET)
    else:
        word = build.resize(build.binary("mul", build.binary("lshr", _SITE, 5), 4), "i64")
        bit = build.binary("shl", const("i32", 1), build.binary("and", _SITE, 31))
        _claim(build, build.advance(build.argument(code.SEEN, GLOBAL), word), bit, done)
        close_gate(build)
        index = build.resize(_atomic(build, "add", build.advance(report, _READS), const("i32", 1)), "i64")
        build.leave_if(build.compare("uge", index, faults.MAX_READS), done)
        start = build.binary("add", build.binary("mul", index, faults.RECORD.size), faults.READS_OFFSET)
        record = build.advance(report, start)
    ids = [
        build.binary("add", position(build, "global_index", axis), build.launch(abi.GLOBAL_OFFSET + 8 * axis))
        for axis in range(3)
    ]
    for field in (_SITE, _OBJECT, _OFFSET, _SIZE, *ids):
        build.emit("write", "void", (field, record), Raw(4))
        record = build.advance(record, size_of(field.type))
    function.reorder()
    return function


def _claim(build: GpuBuilder, word: Value, bit: Value, otherwise: Block) -> None:
    """Goes on in the one work-item that is the first to set the bit. A plain look spares most the atomic."""

    def leave_if_set(value: Value) -> None:
        build.leave_if(build.compare("ne", build.binary("and", value, bit), 0), otherwise)

    leave_if_set(build.emit("read", "i32", (word,), Raw(4)))
    leave_if_set(_atomic(build, "or", word, bit))


def _atomic(build: GpuBuilder, operation: str, address: Value, operand: Value) -> Value:
    template = f'atomicrmw {operation} {{}}, {{}} syncscope("agent") monotonic{IN_DEVICE_MEMORY}'
    return build.emit("effect", "i32", (address, operand), template)
