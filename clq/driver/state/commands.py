"""The graph's commands for the C API's transfers."""

import numpy as np

from clq.compiler.abi import Size3
from clq.devices.work import HostMemory
from clq.driver.state.memory import Place
from clq.driver.state.queue import Queue
from clq.events.command import Command
from clq.queue.commands.transfers import Copy, Fill, Read, Region, Write


def copy(queue: Queue, dst: Place, src: Place, extent: Size3) -> Command:
    """Raises Error if they overlap, which the caller must rule out if neither is a memory object."""
    kind = Read if dst.memory is None else Write if src.memory is None else Copy
    return holding(
        kind(queue.runner, dst.region(extent), src.region(extent), extent), (dst.memory, src.memory)
    )


def mirror(queue: Queue, name: str, dst: Place, src: Place, extent: Size3) -> Command:
    """Between a memory object and its host copy, which are the same on a device that shares the host's."""
    command = copy(queue, dst, src, extent) if queue.runner.space else holding(Command(name), (dst, src))
    command.name = name
    return command


def fill(queue: Queue, place: Place, extent: Size3, pattern: bytes) -> Command:
    assert place.memory is not None
    to = place.region(extent)
    command: Command
    if (size := extent[0] * extent[1] * extent[2]) == place.span(extent):
        command = Fill(queue.runner, place.memory.storage, to.offset, size, pattern)
    else:  # With pitches of 0, each row comes from the same one.
        row = np.tile(np.frombuffer(pattern, np.uint8), extent[0] // len(pattern))
        command = Write(queue.runner, to, Region(HostMemory(row)), extent, staged=True)
        command.name = "fill"
    return holding(command, place.memory)


def holding(command: Command, objects: object) -> Command:
    """A memory object that the host has released lasts until its commands are done."""
    command.holds = objects  # type: ignore[attr-defined]
    return command
