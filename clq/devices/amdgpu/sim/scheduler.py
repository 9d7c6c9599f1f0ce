"""Decides which waves of a batch run next."""

from collections.abc import Callable

import numpy as np

from clq.devices.amdgpu.gpu import Stopped
from clq.devices.amdgpu.sim.decoder import MAX_BYTES
from clq.devices.amdgpu.sim.instructions.control import Transfer, Wait
from clq.devices.amdgpu.sim.memory import Array, Memory, SimulatorFault
from clq.devices.amdgpu.sim.steps import Step, step_at
from clq.devices.amdgpu.sim.waves import Waves

# Waves that spin must not starve those that they wait for. So the longest wait ends every so many
# turns, and now and then a group passes its barrier before the other groups have reached theirs.
_FAIR_TURN = 32
_EARLY_RELEASE = 4096
_HOPELESS_LAPS = 16  # in which every wave has only looked whether other groups have come


class Code(dict[int, Step]):
    """The instructions that a launch has fetched, by address."""

    def __init__(self, memory: Memory, entry: int) -> None:
        self.memory = memory
        self.entry = entry

    def __missing__(self, address: int) -> Step:
        start, data = self.memory.region(address, 4)
        self[address] = step = step_at(data[address - start :][:MAX_BYTES].tobytes())
        return step


class Scheduler:
    """Runs the waves with the lowest address first, so that those that took another way meet again."""

    def __init__(self, waves: Waves, code: Code, started: Array, should_stop: Callable[[], bool]) -> None:
        self._waves, self._code, self._should_stop = waves, code, should_stop
        self._ready: dict[int, Array] = {code.entry: started}
        self._live = np.zeros(waves.total, np.bool_)
        self._live[started] = True
        self._parked_at = np.zeros(waves.total, np.uint64)  # where a wave goes on after its barrier
        self._asleep: list[tuple[int, Array]] = []
        self._idle_laps = 0

    def run(self) -> bool:
        """False if the waves can never end."""
        turns = 0
        while self._ready:
            turns += 1
            address = min(self._ready) if turns % _FAIR_TURN else next(iter(self._ready))
            self._take_turn(address)
            if not self._ready or turns == _EARLY_RELEASE:
                self._release_barriers()
                self._idle_laps = 0 if turns == _EARLY_RELEASE else self._idle_laps + (not self._ready)
                if not self._ready or turns == _EARLY_RELEASE:
                    self._wake()
                turns = 0
                if self._idle_laps > _HOPELESS_LAPS and self._ready:
                    return False
        return True

    def _wake(self) -> None:
        asleep, self._asleep = self._asleep, []
        for address, numbers in asleep:
            self._make_ready(address, numbers)

    def _take_turn(self, address: int) -> None:
        waves, code, ready, should_stop = self._waves, self._code, self._ready, self._should_stop
        if (numbers := ready.pop(address)) is not waves.numbers:
            waves.select(numbers)
        try:
            while True:
                if should_stop():
                    raise Stopped
                _, size, run = code[address]
                waves.next_pc = address + size
                transfer = run(waves)
                address += size
                if transfer is not None or address in ready:
                    break
        except (SimulatorFault, IndexError) as error:
            what = (
                error if isinstance(error, SimulatorFault) else "a register that the kernel did not ask for"
            )
            name = f" in {code[address].name}" if address in code else ""
            raise SimulatorFault(f"{what}{name}, at byte {address - code.entry:#x} of the kernel") from None
        self._follow(address if transfer is None else transfer)

    def _follow(self, transfer: Transfer) -> None:
        waves = self._waves
        if isinstance(transfer, int):
            self._make_ready(transfer, waves.numbers)
        elif transfer is Wait.FOR_EVER:
            self._live[waves.rows] = False
        elif transfer is Wait.AT_BARRIER:
            self._parked_at[waves.rows] = waves.next_pc
        elif isinstance(transfer, Wait):
            self._idle_laps *= transfer is Wait.FOR_GROUPS
            if transfer is Wait.OVER:
                self._make_ready(waves.next_pc, waves.numbers)
            else:
                self._asleep.append((waves.next_pc, waves.numbers))
        else:
            self._send(waves.numbers, transfer.reshape(-1))

    def _send(self, numbers: Array, addresses: Array) -> None:
        while not (together := addresses == addresses[0]).all():
            self._make_ready(int(addresses[0]), numbers[together])
            numbers, addresses = numbers[~together], addresses[~together]
        self._make_ready(int(addresses[0]), numbers)

    def _make_ready(self, address: int, numbers: Array) -> None:
        if address in self._ready:
            numbers = np.sort(np.concatenate([self._ready[address], numbers]))
        self._ready[address] = numbers

    def _release_barriers(self) -> None:
        per_group = self._waves.per_group
        parked = self._parked_at != 0
        complete = (parked == self._live).reshape(-1, per_group).all(axis=1)
        numbers = np.flatnonzero(parked & complete.repeat(per_group))
        if len(numbers):
            self._send(numbers, self._parked_at[numbers])
            self._parked_at[numbers] = 0
