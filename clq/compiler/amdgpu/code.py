"""A kernel's code object, and how a launch talks to it.

A kernel's one argument is a PREAMBLE followed by the launch block. It lies in host memory, so the
host can write `stop` while the kernel runs, and can read `attention` without a copy.

Launches are chained on the GPU, where nothing can be taken back. So the launches of a stream share a
report, whose first word is a gate: a launch that faults, reads out of bounds or obeys `stop` writes
its number there, and every other launch then returns at once, until the host has cleared the report.
"""

import struct

from attrs import frozen

from clq.compiler.faults import Sites
from clq.compiler.pointers import PointerUse

ENTRY = "clq_kernel"
DESCRIPTOR = f"{ENTRY}.kd"

# The addresses of the report, of one bit a site (set once it has been reported), and of the preamble
# itself; the launch's number, never 0; the packet's group size; then three flags that start as 0.
PREAMBLE = struct.Struct("<QQQI3I24x")
REPORT, SEEN, SELF, NUMBER, GROUP_SIZE = 0, 8, 16, 24, 28
STOP = 40  # set by the host to cancel, and by a fault
STOPPED = 44  # the kernel obeyed it
ATTENTION = 48  # the kernel closed the gate

# The lengths of `s_sleep`, by which the simulator tells whether waves that wait can ever go on.
SLEEP_AFTER_WAIT, SLEEP, SLEEP_FOR_GROUPS = range(3)


@frozen
class AmdCode:
    code_object: bytes
    resources: dict[str, int]  # wave_size, sgprs, vgprs, local_bytes, and a work-item's scratch_bytes
    argument_bytes: int
    local_slots: tuple[int, ...]  # where the launch block describes __local arguments
    table_slot: int  # where its trailer, if it has one, describes the table of buffers
    sites: Sites
    written: frozenset[int]  # the parameters that it may write through, const or not
    pointers: PointerUse | None
    prints: bool
    minds_groups: bool  # if not, the packet may have groups of any size
