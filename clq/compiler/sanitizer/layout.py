"""The words that end a sanitized launch's block, and what the device must know to fill them in.

All but the first are facts of a specialized build, in which the checks that they rule out fold away.
devices/cpu/native/sanitizer.h has the same.
"""

from typing import NamedTuple

from attrs import frozen

from clq.compiler.findings import Legend
from clq.compiler.pointers import PointerUse, block_bytes
from clq.compiler.signature import Signature

# In a parameter's flags. From SKEW_SHIFT on, they say how far its address is from being aligned.
IS_ALIASED, HAS_UNSET, SKEW_SHIFT = 1, 2, 8


class Words(NamedTuple):
    """Their offsets."""

    inspection: int  # the device's own
    local_is_clean: int  # 1 once a group has shown that local memory needs no checks
    flags: int  # a word for each parameter
    end: int


def words(signature: Signature, use: PointerUse | None) -> Words:
    start = block_bytes(signature, use)
    return Words(start, start + 8, start + 16, start + 16 + 8 * len(signature.parameters))


@frozen
class BufferUse:
    granule: int = 0  # no access splits a run of this many bytes; 0 if there is no access
    alignment: int = 1  # the most that any needs
    reads: bool = False
    writes: bool = False


@frozen
class Instrumentation:
    """What the pass has found out. The device goes by the quick build's, which holds for every launch."""

    legend: Legend
    parameters: tuple[BufferUse, ...]
    variables: BufferUse
    variable_bytes: int
    followed: BufferUse  # through pointers in memory
    synchronizes: bool  # atomics may order its accesses
    groups_are_alike: bool  # in how they use local memory
