"""A launch's sizes, as IR."""

from clq.compiler import abi
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import TRUE, Value


def local_size(build: Builder, axis: int, *, is_uniform: bool) -> Value:
    """Of the running group. Unless all are equal, the last one has what is left."""
    size = build.launch(abi.LOCAL_SIZE + 8 * axis)
    if is_uniform:
        return size
    whole = build.launch(abi.GLOBAL_SIZE + 8 * axis)
    if build.compare("eq", build.binary("urem", whole, size), 0) is TRUE:
        return size
    start = build.binary("mul", build.emit("group_id", "i64", (), axis), size)
    return build.binary("llvm.umin", size, build.binary("sub", whole, start))


def linear(build: Builder, position: list[Value], sizes: list[Value]) -> Value:
    """The number of a position, where x changes fastest."""
    row = build.binary("add", build.binary("mul", position[2], sizes[1]), position[1])
    return build.binary("add", build.binary("mul", row, sizes[0]), position[0])
