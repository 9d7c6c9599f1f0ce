"""Launches, and all that is worked out once for launching a kernel on a device."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any
from weakref import ref

from clq.compiler import abi
from clq.compiler.signature import Signature, with_displacements
from clq.devices import work
from clq.devices.executable import Executable
from clq.errors import Error, ErrorCode
from clq.events import queries
from clq.events.command import Command
from clq.events.event import Event
from clq.events.runner import Runner
from clq.events.tasks import TaskCommand
from clq.memory.storage import Access
from clq.program import Kernel
from clq.program.step import BuildStep
from clq.queue.arguments.geometry import Geometry
from clq.queue.arguments.packer import Packer
from clq.queue.arguments.trailer import TrailerPacker
from clq.queue.commands.refused import Refused
from clq.queue.runners.device import DeviceRunner

_IMMUTABLE = frozenset({tuple, int, type(None)})


class Launch(Command):
    """A launch of a kernel whose code is loaded."""

    def __init__(self, name: str, runner: Runner, work: work.Launch, accesses: list[Access]) -> None:
        self.name = name
        self.runner = runner
        self.work = work
        self.accesses = accesses


class Launcher:
    """Makes the launches of one kernel on one device, and starts its code generation."""

    def __init__(self, signature: Signature, runner: DeviceRunner) -> None:
        self.signature, self.runner = signature, runner
        self.name = f"kernel {signature.name}"
        self.geometry = Geometry(signature, runner.device)
        self._packer = Packer(signature, runner.context.heap, runner.space)
        self._pack = self._packer.pack
        self._sizes: tuple[Any, Any, Any, bytes | None] = (object(), None, None, None)  # and their header
        self.executable: Executable | None = None
        self._latest: work.Launch | None = None  # None until it is built, and if launches have more to check
        self.needs_accesses = True  # for more than a queue's order and the race check
        self._unforeseen_writes: list[int] = []  # the slots of const pointers that the code writes through
        self.trailer: TrailerPacker | None = None  # if its pointers escape
        self._build: BuildStep[None] | None = None
        self._build_event: ref[Event] | None = None

    def launch(self, kernel: Kernel, size: Any, local: Any, offset: Any, args: Any) -> Command:
        """From Python's values. `args` is a tuple or list, or what `set_arg` has set."""
        try:
            slots, accesses, local_bytes = self._pack(
                self._packer.in_order(args) if type(args) is dict else args
            )
            last_size, last_local, last_offset, header = self._sizes
            if size is not last_size or local is not last_local or offset is not last_offset:
                header = self.geometry.header(size, local, offset)
                if _IMMUTABLE.issuperset((type(size), type(local), type(offset))):
                    self._sizes = (size, local, offset, header)
            return self.command(kernel, header, slots, accesses, local_bytes)
        except Error as error:
            return Refused(self.name, error, self.runner.context.heap, self._written(args))

    def command(
        self, kernel: Kernel, header: bytes | None, slots: bytes, accesses: list[Access], local_bytes: int
    ) -> Command:
        """From `geometry.header` and packed arguments, of which the __local ones take `local_bytes`."""
        if local_bytes:
            self.check_local_memory(local_bytes)
        if header is None:
            return Command(self.name)
        block, latest = header + slots, self._latest
        if latest is None:
            return PendingLaunch(self, kernel, block, accesses, local_bytes)
        if block != latest.block:  # A driver binds arguments again only for other work.
            latest = self._latest = work.Launch(latest.executable, block)
        return Launch(self.name, self.runner, latest, accesses)

    def check_local_memory(self, argument_bytes: int, declared: int = 0) -> None:
        """`declared` stands for its own variables' bytes until the kernel has code."""
        declared = self.executable.local_bytes if self.executable else declared
        available = self.runner.device.local_mem_size
        if declared + argument_bytes > available:
            needs = [f"{declared} for its own variables"] if declared else []
            if argument_bytes:
                names = (self.signature.parameters[number].declaration for number in self._packer.locals)
                needs.append(f"{argument_bytes} for {', '.join(names)}")
            problem = f"the device has {available} bytes of local memory, and it needs {' and '.join(needs)}"
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"{self.signature.name}: {problem}")

    def build(self, kernel: Kernel, block: bytes) -> BuildStep[None]:
        """Code generation. One that failed is asked for again, since a killed compiler is retried."""
        if self._build is None or self._build.error:
            self._build_event = None
            self._build = BuildStep(self.runner.context.scheduler.spawn, partial(self._load, kernel, block))
        return self._build

    def build_event(self, build: BuildStep[None]) -> Event:
        """`build` as a node of the graph."""
        event = self._build_event() if self._build_event else None
        if event is None or queries.is_done(event):
            context = self.runner.context
            event = context.scheduler.add_internal(
                _AwaitBuild(f"build of {self.name}", context.builds, build)
            )
            self._build_event = ref(event)
        return event

    def unforeseen_writes(self, block: bytes, accesses: Sequence[Access]) -> list[Access]:
        """A kernel can cast const away, and the other devices' copies are then stale all the same."""
        pointers = {abi.POINTER.unpack_from(block, slot) for slot in self._unforeseen_writes}
        return [
            Access(storage, start, stop, True)
            for storage, start, stop, writes in (accesses if pointers else ())
            if not writes
            and (storage.memory(self.runner.space).address + start, stop - start, stop - start) in pointers
        ]

    def _written(self, args: Any) -> list[Any]:
        """The arguments that the kernel can write through, or that belong to no parameter."""
        parameters = list(enumerate(self.signature.parameters))
        return [
            value
            for key, value in (args.items() if isinstance(args, Mapping) else enumerate(args))
            if all(each.writable for number, each in parameters if key in (number, each.name))
        ]

    async def _load(self, kernel: Kernel, block: bytes) -> None:
        displaced = any(each.displacement is not None for each in self.signature.parameters)
        executable = await kernel._executable(self.runner.device, displaced).result()
        if executable.program.eager:
            await executable.specialize(block)
        if self.runner.context.placement:
            parameters, slots = self.signature.parameters, abi.slot_offsets(self.signature)
            self._unforeseen_writes = [slots[n] for n in executable.written if not parameters[n].writable]
        if executable.pointers:
            names = self.runner.context.heap.names
            self.trailer = TrailerPacker(self.signature, executable.pointers, names, self.runner.space)
        self.executable = executable
        has_more_to_do = self._unforeseen_writes or self.trailer
        if executable.local_bytes <= self.runner.device.local_mem_size and not has_more_to_do:
            self._latest = work.Launch(executable, block)
            self.needs_accesses = bool(self.runner.context.placement)


class PendingLaunch(Command):
    """A launch that can be checked in full only once its kernel's code is there."""

    accesses: list[Access]

    def __init__(
        self, launcher: Launcher, kernel: Kernel, block: bytes, accesses: list[Access], local_bytes: int
    ) -> None:
        self.name, self.runner, self.accesses = launcher.name, launcher.runner, accesses
        self._launcher, self._kernel, self._block, self._local_bytes = launcher, kernel, block, local_bytes
        self._awaited = False

    @property
    def follows_pointers(self) -> bool:  # type: ignore[override]
        executable = self._launcher.executable
        if executable is None:
            return self._launcher.signature.may_load_pointers
        return executable.pointers is not None and executable.pointers.follows

    def builds(self) -> list[Event]:
        if not self._awaited:
            self._build = self._launcher.build(self._kernel, self._block)
        self._awaited = False
        return [] if self._build.done else [self._launcher.build_event(self._build)]

    async def await_builds(self) -> None:
        self._build = self._launcher.build(self._kernel, self._block)
        with suppress(Error):
            await self._build.result()
        self._awaited = True

    def for_replay(self) -> Command:
        return self if self._launcher.executable and not self._launcher.trailer else copy(self)

    def publish(self) -> None:
        if self._launcher.trailer:
            self._launcher.trailer.name_arguments(self._block, self.accesses)

    def resolve(self) -> None:
        launcher = self._launcher
        if launcher.executable is None:
            raise copy(
                self._build.error or Error(ErrorCode.CANCELLED, f"the build of {self.name} was cancelled")
            )
        launcher.check_local_memory(self._local_bytes)
        self.accesses = self.accesses + launcher.unforeseen_writes(self._block, self.accesses)
        if launcher.trailer is None:
            self.work = work.Launch(launcher.executable, self._block)
            return
        # Only now, since the commands that it waits for have named their buffers by now.
        launch = launcher.trailer.launch(launcher.executable, self._block, self.accesses)
        if launcher.runner.context.placement:
            self.accesses += launcher.trailer.reached()
        self.work = launch


class _AwaitBuild(TaskCommand):
    """It never fails: each launch behind it gets a failure of its own."""

    def __init__(self, name: str, runner: Runner, build: BuildStep[None]) -> None:
        super().__init__(name, runner)
        self._build = build

    async def run(self, event: Event) -> None:
        with suppress(Error):
            await self._build.result()


async def launcher_for(kernel: Kernel, runner: DeviceRunner, *, displaced: bool = False) -> Launcher:
    """Awaits the front end. Raises Error."""
    if kernel._program._executor is not runner.context.executor:
        raise Error(ErrorCode.INVALID_CONTEXT, f"kernel {kernel.name} belongs to another context")
    signature = await kernel._signature(runner.device)
    key, signature = (
        ((runner, "displaced"), with_displacements(signature)) if displaced else (runner, signature)
    )
    launcher: Launcher = kernel._launchers.get(key) or Launcher(signature, runner)
    kernel._launchers[key] = launcher
    return launcher
