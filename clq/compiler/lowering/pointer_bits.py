"""A pointer as an integer: its object's number in the top bits, plus its signed offset."""

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import OBJECT, OFFSET_BITS
from clq.compiler.ir.values import Value


def pack(build: Builder, start: Value, offset: Value) -> Value:
    """`start` is the pointer at offset 0. A wild offset is clamped, so that it cannot reach the number."""
    reach = 1 << OFFSET_BITS[start.type] - 2
    offset = build.binary("llvm.smin", build.binary("llvm.smax", offset, -reach), reach)
    return build.binary("add", start, build.resize(offset, start.type))


def object_of(build: Builder, packed: Value) -> Value:
    return build.resize(_number(build, packed), OBJECT)


def offset_of(build: Builder, packed: Value) -> Value:
    start = build.binary("shl", _number(build, packed), OFFSET_BITS[packed.type])
    return build.resize(build.binary("sub", packed, start), "i64", signed=True)


def _number(build: Builder, packed: Value) -> Value:
    shift = OFFSET_BITS[packed.type]
    return build.binary("lshr", build.binary("add", packed, 1 << shift - 1), shift)
