"""The state of a batch of work-groups: registers, local memory and scratch."""

import numpy as np

from clq.devices.amdgpu.sim.memory import Array, Memory

LANES = 32
VCC, NULL, M0, EXEC, SCC = 106, 124, 125, 126, 253
# The high words of the flat addresses that mean local memory and scratch.
LOCAL_APERTURE, SCRATCH_APERTURE = 0x1000_0000, 0x2000_0000
# What nothing has written yet. Zero would hide a missing initialization.
_JUNK = 0x4BAD_F00D
_EVERY_LANE = np.full((1, 1), 0xFFFF_FFFF, np.uint32)


def to_lanes(mask: Array) -> Array:
    """One word a wave becomes one bool a lane."""
    bits = np.unpackbits(np.ascontiguousarray(mask).view(np.uint8), bitorder="little")
    return bits.view(np.bool_).reshape(-1, LANES)


def to_mask(lanes: Array) -> Array:
    return np.packbits(lanes, bitorder="little").view(np.uint32).reshape(-1, 1)


def _junk(*shape: int) -> Array:
    return np.full(shape, _JUNK, np.uint32)


class Waves:
    """All waves of a batch. An instruction acts on the selected ones, which are at the same address.

    A scalar register has the shape (waves, 1) and a vector register (waves, 32), so they broadcast.
    """

    def __init__(
        self, memory: Memory, groups: int, per_group: int, vgprs: int, local_bytes: int, scratch_bytes: int
    ) -> None:
        self.memory = memory
        self.total = groups * per_group
        self.per_group = per_group
        self.sgprs: dict[int, Array] = dict(enumerate(_junk(128, self.total, 1)))
        self.sgprs[SCC] = np.zeros((self.total, 1), np.bool_)
        # Those that are known to be the same in every wave, as (1, 1), which is cheaper to compute with.
        self._uniform: dict[int, Array] = {}
        self.vgprs: list[Array] = list(_junk(vgprs, self.total, LANES))
        self.local = _junk(groups, -(-local_bytes // 4)).view(np.uint8)
        self.scratch = _junk(self.total * LANES, -(-scratch_bytes // 4)).view(np.uint8)
        self.next_pc = 0
        # One mode serves all waves, because code changes it only for a stretch without branches.
        self.float_subnormals = True
        self.select(np.arange(self.total))

    def select(self, numbers: Array) -> None:
        self.numbers = numbers
        self.shape = (len(numbers), LANES)
        # A slice reads and writes registers in place.
        first, last = int(numbers[0]), int(numbers[-1])
        self.rows = slice(first, last + 1) if last - first + 1 == len(numbers) else numbers
        self._is_everyone = 1 < len(numbers) == self.total
        self._read_exec()

    def read_scalar(self, register: int) -> Array:
        value = self._uniform.get(register)
        return self.sgprs[register][self.rows] if value is None else value

    def write_scalar(self, register: int, value: Array) -> None:
        self.sgprs[register][self.rows] = value
        if self._is_everyone and len(value) == 1:
            self._uniform[register] = value
        elif self._uniform:
            self._uniform.pop(register, None)
        if register == EXEC:
            self._read_exec()

    def _read_exec(self) -> None:
        self.mask = self.sgprs[EXEC][self.rows]
        self.active: Array | None = None  # None if every lane is
        if self.mask.min() != 0xFFFF_FFFF:
            self.active = to_lanes(self.mask)
        else:
            self.mask = _EVERY_LANE
            if self._is_everyone:
                self._uniform[EXEC] = _EVERY_LANE

    def write_lanes(self, register: Array, value: Array) -> None:
        if self.active is None:
            register[self.rows] = value
        elif isinstance(self.rows, slice):
            np.copyto(register[self.rows], value, where=self.active)
        else:
            register[self.rows] = np.where(self.active, value, register[self.rows])

    def of_active(self, value: Array) -> Array:
        """The active lanes' values, in a row."""
        if value.shape != self.shape:
            value = np.broadcast_to(value, self.shape)
        return value.reshape(-1) if self.active is None else value[self.active]

    def to_active(self, values: Array) -> Array:
        """The inverse of `of_active`."""
        if self.active is None:
            return values.reshape(self.shape)
        spread = np.zeros(self.shape, values.dtype)
        spread[self.active] = values
        return spread
