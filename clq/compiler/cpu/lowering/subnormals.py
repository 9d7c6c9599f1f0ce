"""-cl-denorms-are-zero: the processor's mode that flushes subnormal numbers, for as long as a kernel runs."""

from clq.compiler.cpu.code import ENTRY, CpuTarget
from clq.compiler.cpu.target import is_x86

# Makes LLVM fold constants as the processor will compute.
ATTRIBUTE = '"denormal-fp-math"="preserve-sign,preserve-sign"'
INNER_ENTRY = "flushing"

_PARAMETERS = "ptr %launch, ptr %report, ptr %scratch, i64 %first, i64 %end"
_CALL = f"call void @{INNER_ENTRY}({_PARAMETERS})"

_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO, _AARCH64_FZ = 1 << 15, 1 << 6, 1 << 24
_X86 = f"""
  %before = alloca i32
  %during = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %before)
  %usual = load i32, ptr %before
  %mode = or i32 %usual, {_FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO}
  store i32 %mode, ptr %during
  call void @llvm.x86.sse.ldmxcsr(ptr %during)
  {_CALL}
  call void @llvm.x86.sse.ldmxcsr(ptr %before)
"""
_AARCH64 = f"""
  %usual = call i64 @llvm.aarch64.get.fpcr()
  %mode = or i64 %usual, {_AARCH64_FZ}
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  {_CALL}
  call void @llvm.aarch64.set.fpcr(i64 %usual)
"""


def flushing_entry(target: CpuTarget) -> str:
    """The entry point, as a wrapper round INNER_ENTRY."""
    return f"define void @{ENTRY}({_PARAMETERS}) #0 {{{_X86 if is_x86(target) else _AARCH64}  ret void\n}}"
