"""All that has been worked out for launching one kernel on one device."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from time import monotonic_ns
from typing import Any

from clq.compiler import abi
from clq.compiler.signature import Signature
from clq.devices.executable import Executable
from clq.devices.work import Launch
from clq.errors import Error, ErrorCode
from clq.events.event import COMPLETE, Event
from clq.events.tasks import Call
from clq.memory.buffer import Buffer
from clq.memory.storage import Access
from clq.program import Kernel
from clq.program.step import BuildStep
from clq.queue.arguments import Packer
from clq.queue.command import Command
from clq.queue.deferred import Deferred
from clq.queue.engine import Engine
from clq.queue.geometry import Geometry
from clq.queue.shortcut import REFUSALS
from clq.queue.values import Mismatch

_NO_HEADER = bytes(abi.HEADER.size)
_IMMUTABLE = frozenset({tuple, int, type(None)})


class Launcher:
    def __init__(self, signature: Signature, engine: Engine) -> None:
        self._signature, self._engine = signature, engine
        self.name = f"kernel {signature.name}"
        self._packer = Packer(signature, engine.site.heap, engine.space)
        self._shortcut = self._packer.shortcut
        self._geometry = Geometry(signature, engine.device)
        self.executable: Executable | None = None
        self._latest: Launch | None = None  # None until it is built, and if each launch has more to check
        self.unforeseen_writes: set[int] = set()  # const parameters that the code may write through
        self._last: tuple[Any, Any, Any, bytes | None] = (object(), None, None, None)
        self._build: BuildStep[None] | None = None
        self._build_event: Event | None = None

    def quickly(self, size: Any, local: Any, offset: Any, args: Any, accesses: list[Access]) -> Launch | None:
        """The usual launch, at the least cost. None for any other, which `command` then sees to."""
        latest = self._latest
        if latest is None or (type(args) is not tuple and type(args) is not list):
            return None
        last_size, last_local, last_offset, header = self._last
        try:
            if size is not last_size or local is not last_local or offset is not last_offset:
                header = self._geometry.header(size, local, offset)
                if _IMMUTABLE.issuperset((type(size), type(local), type(offset))):
                    self._last = (size, local, offset, header)
            if header is None:
                return None
            block = self._shortcut(header, args, accesses)
            if block is None:
                block = self._packer.pack(header, args, accesses)
            if self._packer.locals:
                block, local_bytes = self._packer.place_locals(block, args)
                self.check_local_memory(local_bytes)
        except (Error, Mismatch, *REFUSALS):
            return None
        if block != latest.block:
            latest = self._latest = Launch(latest.executable, block)
        return latest

    def command(
        self, kernel: Kernel, sizes: Sequence[Any], args: Sequence[Any] | Mapping[Any, Any]
    ) -> Command:
        """`sizes` are the global size, the local size and the offset. Raises Error."""
        values = self._packer.in_order(args) if isinstance(args, Mapping) else args
        accesses: list[Access] = []
        if usual := self.quickly(sizes[0], sizes[1], sizes[2], values, accesses):
            return Command(self.name, self._engine, usual, accesses)
        accesses.clear()
        block, local_bytes = self._packer.place_locals(
            self._packer.pack(_NO_HEADER, values, accesses), values
        )
        self.check_local_memory(local_bytes)
        header = self._geometry.header(*sizes)
        if header is None:
            return Command(self.name)
        block = header + block[len(header) :]
        if self._latest is not None:
            return Command(self.name, self._engine, Launch(self._latest.executable, block), accesses)
        writable = {
            n: each._write for n, each in enumerate(values) if isinstance(each, Buffer) and each._write
        }
        work = PendingLaunch(self, kernel, block, local_bytes, writable)
        return Command(self.name, self._engine, work, accesses)

    def may_write(self, key: int | str) -> bool:
        """Whether the kernel can write through the parameter of this number or name, or has none such."""
        parameters = enumerate(self._signature.parameters)
        return all(each.writable for number, each in parameters if key in (number, each.name))

    def check_local_memory(self, argument_bytes: int) -> None:
        declared = self.executable.local_bytes if self.executable else 0
        available = self._engine.device.local_mem_size
        if declared + argument_bytes > available:
            needs = [f"{declared} for its own variables"] if declared else []
            if argument_bytes:
                names = (self._signature.parameters[number].declaration for number in self._packer.locals)
                needs.append(f"{argument_bytes} for {', '.join(names)}")
            problem = f"the device has {available} bytes of local memory, and it needs {' and '.join(needs)}"
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"{self._signature.name}: {problem}")

    def build(self, kernel: Kernel, block: bytes) -> BuildStep[None]:
        """Code generation. One that failed is asked for again, since a killed compiler is retried."""
        if self._build is None or self._build.error:
            self._build = BuildStep(self._engine.site.scheduler.spawn, partial(self._load, kernel, block))
            self._build_event = None
        return self._build

    def build_event(self, build: BuildStep[None]) -> Event:
        """`build` as a node of the graph."""
        if self._build_event is None or self._build_event._status <= COMPLETE:
            site, work = self._engine.site, Call(lambda _: _quietly(build))
            lane, name = site.scheduler.own_lane, f"build of {self.name}"
            self._build_event = Event(lane, name, None, site.builds, work, (), None, monotonic_ns())
            site.scheduler.add(self._build_event, (), ())
        return self._build_event

    async def _load(self, kernel: Kernel, block: bytes) -> None:
        executable = await kernel._executable(self._engine.device).result()
        if executable.program.eager:
            await executable.specialize(block)
        self.executable = executable
        if self._engine.site.placement:
            self.unforeseen_writes = {
                n for n in executable.written if not self._signature.parameters[n].writable
            }
        if executable.local_bytes <= self._engine.device.local_mem_size and not self.unforeseen_writes:
            self._latest = Launch(executable, block)


class PendingLaunch(Deferred):
    __slots__ = ("_awaited", "_block", "_build", "_kernel", "_launcher", "_local_bytes", "_writable")

    def __init__(
        self,
        launcher: Launcher,
        kernel: Kernel,
        block: bytes,
        local_bytes: int,
        writable: Mapping[int, Access],
    ) -> None:
        self._launcher, self._kernel, self._block = launcher, kernel, block
        self._local_bytes, self._writable = local_bytes, writable
        self._awaited = False

    def is_ready(self) -> bool:
        return self._launcher.executable is not None

    def builds(self) -> list[Event]:
        if not self._awaited:
            self._build = self._launcher.build(self._kernel, self._block)
        return [] if self._build.done else [self._launcher.build_event(self._build)]

    async def await_builds(self) -> None:
        self._build = self._launcher.build(self._kernel, self._block)
        await _quietly(self._build)
        self._awaited = True

    def resolve(self, accesses: list[Access]) -> Launch:
        executable = self._launcher.executable
        if executable is None:
            assert self._build.error is not None
            raise copy(self._build.error)
        self._launcher.check_local_memory(self._local_bytes)
        # A kernel can cast const away, and the other devices' copies are then stale all the same.
        unforeseen = self._launcher.unforeseen_writes.intersection(self._writable)
        accesses += {self._writable[number] for number in unforeseen}.difference(
            accesses if unforeseen else ()
        )
        return Launch(executable, self._block)


async def launcher_for(kernel: Kernel, engine: Engine) -> Launcher:
    """Awaits the front end. Raises Error."""
    if kernel._program._executor is not engine.site.executor:
        raise Error(ErrorCode.INVALID_CONTEXT, f"kernel {kernel.name} belongs to another context")
    signature = await kernel._signature(engine.device)
    launcher: Launcher = kernel._launchers.get(engine) or Launcher(signature, engine)
    kernel._launchers[engine] = launcher
    return launcher


async def _quietly(build: BuildStep[None]) -> None:
    with suppress(Error):
        await build.result()
