"""The hardware's estimates of 1 / x and 1 / sqrt(x), with the same bits at every width."""

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.target import has_feature, is_x86
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.printer import constant_vector
from clq.compiler.ir.values import Value, const, is_vector, lane_count, vector_type

ESTIMATES = ("rsqrt_estimate", "recip_estimate")
_ONE = const("float", 0x3F800000)


def estimate(build: Builder, target: CpuTarget, op: str, value: Value) -> Value:
    count = lane_count(value.type) if is_vector(value.type) else 1
    if not is_x86(target):  # Arm's estimates have too few bits
        one = constant_vector([_ONE] * count) if count > 1 else _ONE
        return build.binary(
            "fdiv", one, build.emit("llvm.sqrt", value.type, (value,)) if op[1] == "s" else value
        )
    name = "rsqrt" if op == "rsqrt_estimate" else "rcp"
    if count == 1:
        first = const("i32", 0)
        padded = build.emit("insert", vector_type(4, "float"), (constant_vector([_ONE] * 4), value, first))
        return build.emit("extract", "float", (estimate(build, target, op, padded), first))
    if has_feature(target, "avx512vl"):
        everything = const(f"i{max(count, 8)}", -1)
        return build.emit(
            "intrinsic", value.type, (value, value, everything), f"llvm.x86.avx512.{name}14.ps.{32 * count}"
        )
    if count == 4:
        return build.emit("intrinsic", value.type, (value,), f"llvm.x86.sse.{name}.ps")
    if count == 8 and has_feature(target, "avx"):
        return build.emit("intrinsic", value.type, (value,), f"llvm.x86.avx.{name}.ps.256")
    halves = [estimate(build, target, op, half) for half in build.halves(value)]
    return build.emit("shuffle", value.type, halves, tuple(range(count)))
