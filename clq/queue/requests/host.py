"""Host functions, and the buffers that they take as arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import define, frozen

from clq.events.command import Command
from clq.memory.image import Memory
from clq.queue.commands.host import HostCall
from clq.queue.requests.base import Param, Request
from clq.queue.requests.transfers import lend
from clq.queue.runners.device import DeviceRunner


@frozen(eq=False)
class Reads:
    """An argument of `enqueue_host`: the function gets the buffer's own memory, as a read-only array."""

    buffer: Memory | Param


@frozen(eq=False)
class Writes:
    """An argument of `enqueue_host`: the function gets the buffer's own memory, to read and to write."""

    buffer: Memory | Param


@define(eq=False)
class HostRequest(Request):
    """The operands of `enqueue_host`."""

    name, _groups = "host function", ("args", "buffers")
    function: Callable[..., Any]
    args: tuple[Any, ...]  # with None in the place of each buffer
    buffers: dict[int, Any]  # by position
    written: frozenset[int]

    def command(self, runner: DeviceRunner) -> Command:
        args, accesses = list(self.args), []
        for n, buffer in self.buffers.items():
            role = f"argument {n} of the host function"
            access, args[n] = lend(runner, buffer, role, writes=n in self.written)
            accesses.append(access)
        return HostCall(runner.context.hosts, self.function, args, accesses)

    def targets(self) -> Iterable[Any]:
        return [self.buffers[n] for n in self.written]

    def borrowed(self) -> tuple[str, ...]:
        return "function", "args"


def host_request(function: Any, args: Sequence[Any]) -> HostRequest:
    """Raises for a misuse of Python."""
    if not callable(function):
        raise TypeError(f"enqueue_host takes a function and its arguments, not {function!r}")
    buffers = {n: each.buffer for n, each in enumerate(args) if isinstance(each, Reads | Writes)}
    others = tuple(None if n in buffers else each for n, each in enumerate(args))
    return HostRequest(function, others, buffers, frozenset(n for n in buffers if type(args[n]) is Writes))
