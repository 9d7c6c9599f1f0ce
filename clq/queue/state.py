"""What all the queues of one context share."""

from collections.abc import Sequence

from clq.devices.device import Device
from clq.events.scheduler import Scheduler
from clq.events.tasks import BuildRunner
from clq.events.trace import Trace
from clq.memory.heap import BufferHeap
from clq.memory.storage import Space
from clq.program.executor import BuildExecutor
from clq.queue.ordering.races import RaceDetector
from clq.queue.runners.device import DeviceRunner
from clq.queue.runners.placement import HostRunner, Placement


class ContextState:
    """One context's graph, memory and builds, and a runner for each kind of command."""

    def __init__(self, scheduler: Scheduler, devices: Sequence[Device], check_races: bool) -> None:
        self.scheduler = scheduler
        self.heap = BufferHeap()
        self.executor = BuildExecutor(devices, scheduler.spawn)
        self.runners = {device: DeviceRunner(self, device) for device in devices}
        self.hosts = HostRunner(scheduler)
        self.builds = BuildRunner(scheduler)
        self.mappings = HostRunner(scheduler)
        self.placement: Placement | None = None  # if any device has memory of its own
        self.races = scheduler.waits.observer = RaceDetector(scheduler) if check_races else None

    def start_trace(self, trace: Trace) -> None:
        self.executor.span = trace.build_step
        trace.add_builder(self.builds)
        for number, (device, runner) in enumerate(self.runners.items()):
            trace.add_device(runner, f"device {number}, {device.spec}: {device.name}")
        self.scheduler.trace = trace

    async def open(self) -> None:
        """Opens the devices, and serves each from the moment that it is open."""
        for runner in self.runners.values():
            await runner.open()
        self.heap.tracks_unset = all(device._sanitizes for device in self.runners)
        movers: dict[Space, DeviceRunner] = {each.space: each for each in self.runners.values() if each.space}
        if movers:
            self.placement = self.hosts.placement = self.mappings.placement = Placement(self, movers)

    def close(self) -> None:
        """Lets go of the devices. A second call completes one that was cut short."""
        for runner in self.runners.values():
            runner.close()
        self.heap.close()
        if self.races:
            self.races.close()
        if self.scheduler.trace:
            self.scheduler.trace.close()
