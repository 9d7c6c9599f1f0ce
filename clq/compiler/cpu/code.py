"""A kernel's machine code for the CPU, and what the device must know to run it."""

from attrs import frozen

from clq.compiler.abi import Size3
from clq.compiler.faults import Sites
from clq.compiler.findings import Mistake
from clq.compiler.pointers import PointerUse
from clq.compiler.sanitizer.layout import Instrumentation

# void ENTRY(const void *launch_block, struct clq_report *report, void *scratch, uint64_t first, uint64_t end)
# runs tasks [first, end). `scratch` is the thread's own, is aligned to 128 bytes, and may hold anything.
ENTRY = "clq_kernel"
# uint32_t ADMITS(const void *launch_block) says whether a build that has a precondition may run a launch.
ADMITS = "clq_admits"
# What the code may import, apart from the C library. See checks.c and probes.c in devices/cpu/native/.
IMPORTS = ("clq_slow_access", "clq_probe")
STACK_BYTES = 64 << 20  # of a thread that runs kernels: unoptimized code has a slot for each value
MAX_WORK_GROUP_SIZE = 4096


@frozen
class CpuTarget:
    triple: str
    cpu: str
    features: str
    width: int  # work-items in a vector; 1 runs them one at a time
    cores: int = 1
    fast_gathers: bool = False  # else a load for each lane is faster than the instruction
    has_red_zone: bool = True


@frozen
class CpuCode:
    object_file: bytes
    # A task is a tile of this many work-items, or one work-group if there is no tile.
    tile: Size3 | None
    task_axes: Size3  # along which successive tasks go, the fastest first
    local_bytes: int  # of the __local variables that the kernel declares
    private_bytes: int  # of one work-item's arrays
    chunk: Size3  # the work-items that run together
    fixed_scratch_bytes: int
    scratch_bytes_per_chunk: int  # for each chunk of a group, after the __local arguments
    waiting_bytes: int  # of stack that a group needs while it waits for others; 0 if none does
    sites: Sites
    written: frozenset[int]  # the parameters that it may write through, const or not
    pointers: PointerUse | None
    prints: bool
    has_precondition: bool
    width: int
    notes: tuple[str, ...]  # for the build log, such as why it was not widened
    sanitizer: Instrumentation | None = None
    mistakes: tuple[Mistake, ...] = ()
