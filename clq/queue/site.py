"""What all the queues of one context share."""

from collections.abc import Sequence

from clq.devices.device import Device
from clq.devices.host import Heap
from clq.events.scheduler import Scheduler
from clq.events.tasks import ErrandRunner, TaskRunner
from clq.events.trace import Trace
from clq.memory.storage import Space
from clq.program.executor import BuildExecutor
from clq.queue.engine import Engine
from clq.queue.placement import MappingRunner, Placement
from clq.queue.races import RaceWitness


class Site:
    def __init__(self, scheduler: Scheduler, devices: Sequence[Device], check_races: bool) -> None:
        self.scheduler = scheduler
        self.heap = Heap()
        self.executor = BuildExecutor(devices, scheduler.spawn)
        self.engines = {device: Engine(self, device) for device in devices}
        self.hosts = TaskRunner(scheduler)
        self.builds = ErrandRunner(scheduler)
        self.mappings = MappingRunner(scheduler)
        self.placement: Placement | None = None  # if any device has memory of its own
        self.races = scheduler.witness = RaceWitness() if check_races else None

    def start_trace(self, trace: Trace) -> None:
        self.scheduler.trace = trace
        self.executor.span = trace.build_step
        trace.add_builder(self.builds)
        for number, (device, engine) in enumerate(self.engines.items()):
            trace.add_device(engine, f"device {number}, {device.spec}: {device.name}")

    async def open(self) -> None:
        """Opens the devices, and serves each from the moment that it is open."""
        for engine in self.engines.values():
            await engine.open()
            self.scheduler.spawn(engine.backend.serve)
        movers: dict[Space, Engine] = {
            engine.space: engine for engine in self.engines.values() if engine.space
        }
        if movers:
            self.placement = self.mappings.placement = Placement(self.scheduler, movers, self.mappings)
