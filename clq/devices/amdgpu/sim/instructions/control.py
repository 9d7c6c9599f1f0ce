"""Branches, calls, barriers, and the hints that change no result."""

from enum import Enum, auto

import numpy as np

from clq.compiler.amdgpu.code import SLEEP_AFTER_WAIT, SLEEP_FOR_GROUPS
from clq.devices.amdgpu.sim.memory import Array, SimulatorFault
from clq.devices.amdgpu.sim.operations import Row
from clq.devices.amdgpu.sim.waves import Waves


class Wait(Enum):
    AT_BARRIER = auto()
    FOR_EVER = auto()
    ASLEEP = auto()
    FOR_GROUPS = auto()  # asleep too
    OVER = auto()  # It has stopped waiting.


# Where the waves go on: all at one address, each at its own, or not now.
Transfer = int | Array | Wait
_RELEASE_REGISTERS = 3


def nothing() -> None:
    """Every instruction completes at once and there are no caches, so there is nothing to wait for."""


def _branch(waves: Waves, words: Array) -> int:
    return waves.next_pc + 4 * int(words[0, 0])


def _branch_if(waves: Waves, words: Array, condition: Array) -> Transfer | None:
    taken = np.count_nonzero(condition)
    if taken == 0:
        return None
    target = _branch(waves, words)
    return target if taken == len(condition) else np.where(condition, target, waves.next_pc)


def _branch_unless(waves: Waves, words: Array, condition: Array) -> Transfer | None:
    return _branch_if(waves, words, condition == 0)


def _next_address(waves: Waves) -> Array:
    return np.full((1, 1), waves.next_pc, np.uint64)


def _set_subnormal_mode(waves: Waves, mode: Array) -> None:
    waves.float_subnormals = bool(mode[0, 0] & 3)


def _sleep(length: Array) -> Transfer:
    return {SLEEP_AFTER_WAIT: Wait.OVER, SLEEP_FOR_GROUPS: Wait.FOR_GROUPS}.get(
        int(length[0, 0]), Wait.ASLEEP
    )


def _trap(number: Array) -> None:
    raise SimulatorFault(f"trap {number[0, 0]}")


def _send_message(message: Array) -> None:
    if message[0, 0] != _RELEASE_REGISTERS:
        raise SimulatorFault(f"unknown message {message[0, 0]}")


_HINTS = {
    0: "nop", 4: "set_inst_prefetch_distance", 5: "clause", 7: "delay_alu", 8: "waitcnt_depctr",
    9: "waitcnt", 53: "setprio",
}  # fmt: skip

SOPP: list[Row] = [
    *[(opcode, name, "->", nothing) for opcode, name in _HINTS.items()],
    (3, "sleep", "u16 ->", _sleep),
    (16, "trap", "u16 ->", _trap),
    (18, "denorm_mode", "waves u16 ->", _set_subnormal_mode),
    (32, "branch", "waves i16 ->", _branch),
    (33, "cbranch_scc0", "waves i16 scc ->", _branch_unless),
    (34, "cbranch_scc1", "waves i16 scc ->", _branch_if),
    (35, "cbranch_vccz", "waves i16 vcc:u32 ->", _branch_unless),
    (36, "cbranch_vccnz", "waves i16 vcc:u32 ->", _branch_if),
    (37, "cbranch_execz", "waves i16 exec:u32 ->", _branch_unless),
    (38, "cbranch_execnz", "waves i16 exec:u32 ->", _branch_if),
    (48, "endpgm", "->", lambda: Wait.FOR_EVER),
    (54, "sendmsg", "u16 ->", _send_message),
    (61, "barrier", "->", lambda: Wait.AT_BARRIER),
]

SOP1: list[Row] = [
    (71, "getpc_b64", "waves -> u64", _next_address),
    (72, "setpc_b64", "u64 ->", lambda target: target),
    (73, "swappc_b64", "waves u64 -> u64 transfer", lambda waves, target: (_next_address(waves), target)),
]

SOPK: list[Row] = [
    (opcode, f"waitcnt_{counter}", "->", nothing)
    for opcode, counter in enumerate(["vscnt", "vmcnt", "expcnt", "lgkmcnt"], 24)
]
