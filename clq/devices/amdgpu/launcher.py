"""Puts launches on a stream, and finds out how each ended. See compiler/amdgpu/code.py for the protocol."""

import struct
from collections import deque
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from attrs import frozen

from clq.compiler import abi, printf
from clq.compiler.amdgpu.code import ATTENTION, PREAMBLE, STOP, STOPPED
from clq.compiler.faults import MAX_READS, REPORT_BYTES, REPORT_HEAD
from clq.devices.amdgpu.executable import AmdExecutable, Resident
from clq.devices.amdgpu.gpu import Deadlock, Gpu, Shared, Stopped, Stream, as_failure
from clq.devices.amdgpu.packets import Dispatch
from clq.devices.backend import Halt
from clq.devices.pointers import Table
from clq.devices.work import Launch
from clq.errors import Error, KernelFault

_PAGE = 4096


@frozen
class _InFlight:
    """A launch that has been dispatched, and the memory that it needs until it completes."""

    executable: AmdExecutable
    arguments: Shared
    cancelled: Callable[[], bool]


class Landing(NamedTuple):
    """How the oldest launch ended."""

    outcome: Error | Halt | None
    # The launches behind it did nothing, and are no longer in flight.
    broke_chain: bool


class Launcher:
    """The launches in flight on one stream, which complete in order. Only the device's thread uses it."""

    def __init__(self, gpu: Gpu, stream: Stream) -> None:
        self._gpu, self._stream = gpu, stream
        self._report = Resident(bytes(REPORT_BYTES))
        self._flights: deque[_InFlight] = deque()
        self._spare_pages: list[Shared] = []
        self._printed: Shared | None = None
        self._tables: WeakKeyDictionary[Table, Resident] = WeakKeyDictionary()
        self._launches = 0

    def can_chain(self, launch: Launch) -> bool:
        """Whether it may start behind the launches in flight."""
        executable = _executable(launch)
        return (
            len(self._flights) < self._stream.depth
            # There is one printf buffer, and printing can still fail a launch that is complete.
            and not (executable.code.prints or self._flights[-1].executable.code.prints)
            and all(resident.uploaded for resident in executable.residents())
            and (launch.table is None or self._resident(launch.table).uploaded)
        )

    def start(self, launch: Launch, cancelled: Callable[[], bool]) -> None:
        executable = _executable(launch)
        assert executable.descriptor is not None
        grid, group = executable.geometry(launch.block)
        arguments = self._pack(executable, launch, group)
        sizes = executable.private_bytes, executable.local_bytes_for(launch.block)
        self._stream.dispatch(Dispatch(group, grid, *sizes, executable.descriptor.address, arguments.address))
        self._flights.append(_InFlight(executable, arguments, cancelled))

    def land(self) -> Landing | None:
        """Waits a moment for the oldest launch."""
        for flight in self._flights:
            if flight.cancelled():
                flight.arguments.data[STOP] = 1
        flight = self._flights[0]
        try:
            if not self._stream.wait(flight.cancelled):
                return None
            self._flights.popleft()
            landing = self._read_report(flight) if flight.arguments.data[ATTENTION] else Landing(None, False)
        except Exception as raised:
            self._flights.clear()
            self._report.reset()
            flight.executable.seen.reset()
            landing = Landing(_outcome(raised, flight.executable), True)
        if flight.executable.code.prints and (unprinted := self._print(flight.executable)):
            landing = landing._replace(outcome=landing.outcome or unprinted)
        if flight.arguments.nbytes == _PAGE:
            self._spare_pages.append(flight.arguments)
        return landing

    def _resident(self, table: Table) -> Resident:
        return self._tables.setdefault(table, Resident(table.rows))

    def _pack(self, executable: AmdExecutable, launch: Launch, group: abi.Size3) -> Shared:
        gpu, stream = self._gpu, self._stream
        nbytes = max(executable.code.argument_bytes, _PAGE)
        arguments = self._spare_pages.pop() if self._spare_pages and nbytes == _PAGE else gpu.share(nbytes)
        self._launches += 1
        addresses = self._report.address(gpu, stream), executable.seen.address(gpu, stream), arguments.address
        data = bytearray(PREAMBLE.pack(*addresses, self._launches % 0xFFFF_FFFF + 1, *group) + launch.block)
        if launch.table is not None:
            table = self._resident(launch.table).address(gpu, stream)
            struct.pack_into("<Q", data, PREAMBLE.size + executable.code.table_slot, table)
        if (variables := executable.program.variables) is not None:
            struct.pack_into("<Q", data, PREAMBLE.size + abi.VARIABLES, variables.address(gpu, stream))
        if executable.code.prints:
            if self._printed is None:
                self._printed = gpu.share(printf.BUFFER_BYTES)
                self._printed.data[:] = 0
            struct.pack_into(
                "<QQ", data, PREAMBLE.size + abi.PRINTF_BUFFER, self._printed.address, printf.BUFFER_BYTES
            )
        arguments.data[: len(data)] = np.frombuffer(data, np.uint8)
        return arguments

    def _read_report(self, flight: _InFlight) -> Landing:
        while self._flights:
            if self._stream.wait(lambda: False):
                self._flights.popleft()
        report = np.empty(REPORT_BYTES, np.uint8)
        self._stream.download(report, self._report.address(self._gpu, self._stream))
        self._report.reset()
        executable = flight.executable
        error = executable.judge(executable.code.sites, report.tobytes())
        _, _, reads, _ = REPORT_HEAD.unpack_from(report.data)
        if error or reads > MAX_READS:
            executable.seen.reset()  # these reads have not become warnings, so they count again
        return Landing(error or (Halt.STOPPED if flight.arguments.data[STOPPED] else None), True)

    def _print(self, executable: AmdExecutable) -> Error | None:
        assert self._printed is not None
        data = self._printed.data
        try:
            return executable.emit(data.data)
        except Exception as raised:  # An unchecked kernel may have written anything there.
            return as_failure(raised)
        finally:
            data[: printf.COUNTER.size + printf.COUNTER.unpack_from(data.data)[0]] = 0


def _outcome(raised: Exception, executable: AmdExecutable) -> Error | Halt:
    if isinstance(raised, Deadlock):
        return KernelFault(executable.code.sites.deadlock(raised.groups))
    return Halt.STOPPED if isinstance(raised, Stopped) else as_failure(raised)


def _executable(launch: Launch) -> AmdExecutable:
    assert isinstance(launch.executable, AmdExecutable)
    return launch.executable
