"""A state machine that uses a context at random, and has the reference model judge the run.

`check(make_devices, examples)` runs it on any devices. `python -m tests.model.machine N` runs N examples
on each set-up here, with fresh seeds.
"""

import queue as queues
import sys
from itertools import count

import numpy as np
import outcome
import trio
import trio.testing
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import clq
from clq.events.command import Command as ClqCommand
from tests.manual import MIX, ManualDevice, manual_device
from tests.model.reachable import reachable
from tests.model.reference import BUFFERS, CELLS, Command, Judge, Range, implicit_edges

SETUPS = {
    "manual": lambda: [manual_device(), manual_device()],
    "separate": lambda: [
        manual_device(),
        manual_device(separate=True),
        manual_device(separate=True, skips=False),
    ],
    "native": lambda: ["cpu:threads=2", "cpu:threads=1"],
    "simulator": lambda: ["cpu", "amdgpu:sim"],
}
TASKS = 2
KINDS = [
    "kernel",
    "fill",
    "read",
    "invalid",
    "fault",
    "write",
    "copy",
    "marker",
    "barrier",
    "host",
    "raise",
    "graph",
    "host copy",
]
picks, tasks = st.integers(0, 11), st.integers(0, TASKS - 1)
orders = st.sampled_from(["in_order", "dataflow", "out_of_order"])
VARIETY = 192 * TASKS * 3 * 8


def batches(least, most):
    return st.lists(
        st.tuples(st.sampled_from(KINDS), st.integers(0, VARIETY - 1)), min_size=least, max_size=most
    )


class Stage:
    """An open context and some tasks in it, under a trio that runs only while one of them has a job."""

    def __init__(self, devices, **options):
        self._calls, self._outcomes, self.ended = queues.SimpleQueue(), [], None
        self._jobs = [trio.open_memory_channel(1) for _ in range(TASKS)]
        trio.lowlevel.start_guest_run(
            self._main,
            devices,
            options,
            run_sync_soon_threadsafe=self._calls.put,
            done_callback=lambda result: setattr(self, "ended", result),
            host_uses_signal_set_wakeup_fd=True,
        )

    async def _main(self, devices, options):
        async with clq.open_context(devices, **options) as self.ctx, trio.open_nursery() as nursery:
            for _, jobs in self._jobs:
                nursery.start_soon(self._work, jobs)

    async def _work(self, jobs):
        async for job in jobs:
            self._outcomes.append(await outcome.acapture(job))

    def run(self, task, job):
        self._jobs[task][0].send_nowait(job)
        self._pump(lambda: self._outcomes)
        return self._outcomes.pop().unwrap()

    def close(self):
        """Returns the error that leaving the context raises."""
        for jobs, _ in self._jobs:
            jobs.close()
        self._pump(lambda: self.ended)
        try:
            return self.ended.unwrap()
        except clq.Error as error:
            return error

    def _pump(self, until):
        while not until():
            if self.ended:
                self.ended.unwrap()
            self._calls.get(timeout=60)()


class Machine(RuleBasedStateMachine):
    def __init__(self, make_devices, faults, **options):
        super().__init__()
        self.stage, self.faults = Stage(make_devices(), **options), faults
        self.commands, self.sightings, self.finishes, self.queues = [], [], [], []
        self.clock = count(1)
        self.stage.run(0, self._set_up)

    async def _set_up(self):
        self.ctx = self.stage.ctx
        self.buffers = [self.ctx.zeros(CELLS, np.uint32) for _ in range(BUFFERS)]
        self.kernel = self.ctx.program(MIX).kernel("mix_in")
        self.manual = [device.backend for device in self.ctx.devices if isinstance(device, ManualDevice)]

    @initialize(wanted=st.lists(st.tuples(picks, orders), min_size=1, max_size=3), opening=batches(4, 8))
    def begin(self, wanted, opening):
        devices = self.ctx.devices
        self.queues = [self.ctx.queue(pick(devices, device), order=order) for device, order in wanted]
        self.enqueue(opening)

    @rule(batch=batches(1, 3))
    def enqueue(self, batch):
        for kind, number in batch:
            # One draw for all these, since drawing takes longer than running does.
            where, task, queue, edge = np.unravel_index(number * 7919 % VARIETY, (192, TASKS, 3, 8))
            wait_for = [edge - 5] if edge >= 5 else []
            command = self._describe(kind, int(task), int(queue), int(where), wait_for)
            command.event = self.stage.run(task, lambda command=command: self._enqueue(command))
            self.commands.append(command)
            self.statuses_only_move_forward()

    @rule(batch=batches(1, 2))
    def enqueue_behind_a_gate(self, batch):
        self.commands.append(Command("gate", next(self.clock), event=self.ctx.user_event()))
        (kind, number), *others = batch
        command = self._describe(kind, number % TASKS, number // 2, number // 6 % 192, [0])
        command.event = self.stage.run(command.task, lambda: self._enqueue(command))
        self.commands.append(command)
        self.enqueue(others)

    @rule(task=tasks, queue=picks, where=st.integers(0, 191))
    def read_and_give_up(self, task, queue, where):
        command = self._describe("read", task, queue, where, [])
        queue = self.queues[command.queue]

        async def enqueue_then_cancel(*args, **kwargs):
            command.event = await clq.Queue.enqueue_read(queue, *args, **kwargs)
            command.withdrawn = command.event._status > 0
            if command.withdrawn:
                scope.cancel()
            return command.event

        async def read():
            queue.enqueue_read = enqueue_then_cancel
            with scope:
                await queue.read(self._slice(command.src), wait_for=[each.event for each in command.explicit])

        scope = trio.CancelScope()
        self.commands.append(command)
        if self._error_of(task, read, automatic=not all(backend.skips for backend in self.manual)):
            self._saw(command, task, raised=True)
        del queue.enqueue_read
        assert command.event.done

    @precondition(lambda self: self._unset_gates())
    @rule(which=picks, fails=st.booleans())
    def set_gate(self, which, fails):
        gate = pick(self._unset_gates(), which)
        gate.own_code = -9002 if fails else None
        gate.event.fail(ValueError("no")) if fails else gate.event.complete()

    @rule(steps=st.lists(picks, min_size=1, max_size=4))
    def let_devices_work(self, steps):
        async def work():
            for which in steps:
                await trio.lowlevel.checkpoint()
                if jobs := [(backend, ticket) for backend in self.manual for ticket in backend.runnable()]:
                    backend, ticket = pick(jobs, which)
                    backend.step(ticket)

        self.stage.run(0, work)

    @rule(task=tasks, which=picks)
    def look(self, task, which):
        command = pick(self.commands, which)
        if self._call(task, command.event.exception):
            self._saw(command, task, raised=True)

    @rule(task=tasks, which=picks)
    def cancel(self, task, which):
        command = pick(self.commands, which)
        in_time = self._call(task, command.event.cancel)
        assert in_time or command.event.done
        command.cancelled |= in_time
        self._saw(command, task)

    @rule(task=tasks, queue=picks)
    def cancel_queue(self, task, queue):
        self._call(task, pick(self.queues, queue).cancel)
        for command in self.commands:
            if command.queue == queue % len(self.queues):
                command.cancelled = True
                self._saw(command, task)

    @rule(task=tasks, queue=picks)
    def finish(self, task, queue):
        number = queue % len(self.queues)
        own = [each for each in self.commands if each.queue == number]
        for command in set(own).union(*(each.ancestors() for each in own)):
            for gate in set(command.explicit).intersection(self._unset_gates()):
                gate.event.complete()
        error = self._error_of(task, self.queues[number].finish, automatic=True)
        assert all(command.event.done for command in own)
        raised = next((each for each in own if error and each.event._error is error), None)
        assert (raised is None) == (error is None)
        self.finishes.append((next(self.clock), number, task, raised))
        if raised:
            self._saw(raised, task, raised=True)

    @rule()
    def see_everything_and_find_nothing_kept(self):
        for gate in self._unset_gates():
            gate.event.complete()
        for _ in range(2):  # One task's seeing can be what another's failure waited for.
            for task, queue in np.ndindex(TASKS, len(self.queues)):
                self.finish(task, queue)
                while self.finishes[-1][-1]:
                    self.finish(task, queue)
        for gate in (each for each in self.commands if each.kind == "gate"):
            if self._call(0, gate.event.exception):
                self._saw(gate, 0, raised=True)

        async def let_devices_give_back_what_was_cancelled():
            await trio.testing.wait_all_tasks_blocked()
            scheduler = self.ctx._state.scheduler
            # A build goes on after its launches are cancelled.
            while scheduler.internal_queue.pending or any(each.is_busy() for each in scheduler.runners):
                await trio.sleep(0.001)

        self._error_of(0, let_devices_give_back_what_was_cancelled, automatic=True)
        roots = [self.ctx, self.queues, self.buffers, self.kernel]
        kept = [each for each in reachable(roots) if isinstance(each, clq.Event | ClqCommand)]
        assert not kept, kept

    @invariant()
    def statuses_only_move_forward(self):
        now = next(self.clock)
        for command in self.commands:
            before, command.status = command.status, command.event.status
            assert command.status == before if before <= 0 else command.status <= before
            if command.status <= 0:
                command.done_by = min(command.done_by, now)
            if command.status in (0, 1) and before != command.status:
                assert all(each.event.done for each in (*command.ancestors(), *command.explicit))

    def teardown(self):
        final = []

        async def read_back():
            for gate in self._unset_gates()[::2]:
                gate.event.complete()
            waiting = set(self._unset_gates())
            for command in self.commands:
                if command.event.done or command in waiting:
                    continue
                if waiting & {*command.explicit, *command.ancestors()}:
                    waiting.add(command)
                else:
                    await clq.wait_any([command.event])
            for buffer in self.buffers:
                final.append(await self.ctx.queue().read(buffer))

        for backend in self.manual:
            backend.run_by_itself()
        try:
            self.stage.run(0, read_back)
            early = {each for each in self.commands if each.event.done}
        finally:
            raised = self.stage.close()
        judge = Judge(self.commands, self.sightings)
        for command in self.commands:
            command.result = command.event._result
        judge.check_failures()
        judge.check_order()
        # Failing the last gates can release commands, which then change memory after it was read.
        if not any(each.status == 0 and each not in early for each in self.commands):
            judge.check_memory(final)
        for finish in self.finishes:
            judge.check_finish(*finish)
        judge.check_nothing_is_lost(raised)

    def _describe(self, kind, task, queue, where, wait_for):
        command = Command(
            kind, next(self.clock), task, queue % len(self.queues), value=len(self.commands) + 1
        )
        command.own_code = {"invalid": -30, "fault": -5, "raise": -9002}.get(kind)
        if kind == "fault":
            command.kind, command.own_code = (
                "graph" if where % 5 == 0 else "kernel",
                -5 if self.faults else None,
            )
        command.rounds = (1, 1, 2, 3)[where // 5 % 4]
        size, buffer = (1, 2, CELLS)[where % 3], where // 3 % BUFFERS
        start, other = where // 6 % (CELLS - size + 1), where // 24 % (CELLS - size + 1)
        if command.kind in ("kernel", "graph", "copy", "host copy", "fill", "write"):
            command.dst = Range(buffer, start, start + size)
        if command.kind in ("kernel", "graph", "copy", "host copy", "read"):
            command.src = Range((buffer + 1) % BUFFERS, other, other + size)
        named = [each for each in self.commands if not each.withdrawn]
        command.explicit = [pick(named, which) for which in wait_for if named]
        order = self.queues[command.queue].order
        command.implicit = implicit_edges(command, order, self.commands)
        for other in reversed(
            self.commands
        ):  # A race has no one right answer, so add the edge that it lacks.
            if other.conflicts_with(command) and not other.event.done and other not in command.ancestors():
                command.explicit.append(other)
        return command

    async def _enqueue(self, command):
        queue, wait_for = self.queues[command.queue], [each.event for each in command.explicit]
        dst, src = self._slice(command.dst), self._slice(command.src)

        async def host():
            command.runs += 1
            await trio.lowlevel.checkpoint()
            if command.own_code:
                raise ValueError("no")

        async def launch(target, astray, **edges):
            return await target.enqueue_nd_range(
                self.kernel, dst.shape, args=(dst, src, command.value, astray), **edges
            )

        async def replay():
            graph = queue.record()
            first = await launch(graph, 0)
            await launch(graph, clq.Param("astray"), wait_for=[first])
            # A flag that is set ends it after one round, and one that is not leaves that to `repeat`.
            until = self.ctx.buffer(np.array([command.rounds == 1]))
            repeats = (
                {"repeat": command.rounds + (command.rounds == 1), "until": until}
                if command.value % 3
                else {}
            )
            command.rounds = command.rounds if repeats else 1
            return await queue.enqueue_graph(graph, params={"astray": astray}, wait_for=wait_for, **repeats)

        astray = 1000 if command.own_code else 0
        return await {
            "kernel": lambda: launch(queue, astray, wait_for=wait_for),
            "graph": replay,
            "fill": lambda: queue.enqueue_fill(dst, command.value, wait_for=wait_for),
            "write": lambda: queue.enqueue_write(dst, [command.value] * len(dst), wait_for=wait_for),
            "read": lambda: queue.enqueue_read(src, wait_for=wait_for),
            "copy": lambda: queue.enqueue_copy(dst, src, wait_for=wait_for),
            "invalid": lambda: queue.enqueue_read(self.buffers[0], offset=-1, wait_for=wait_for),
            "marker": lambda: queue.enqueue_marker(wait_for=wait_for),
            "barrier": lambda: queue.enqueue_barrier(wait_for=wait_for),
            "host": lambda: queue.enqueue_host(host, wait_for=wait_for),
            "host copy": lambda: queue.enqueue_host(
                np.copyto, clq.Writes(dst), clq.Reads(src), wait_for=wait_for
            ),
            "raise": lambda: queue.enqueue_host(host, wait_for=wait_for),
        }[command.kind]()

    def _slice(self, part):
        return part and self.buffers[part.buffer][part.start : part.stop]

    def _unset_gates(self):
        return [each for each in self.commands if each.kind == "gate" and not each.event.done]

    def _saw(self, command, task, raised=False):
        self.sightings.append((next(self.clock), command, task, raised))

    def _call(self, task, function):
        async def job():
            return function()

        return self.stage.run(task, job)

    def _error_of(self, task, job, *, automatic):
        for backend in self.manual:
            backend.run_by_itself(automatic)
        try:
            self.stage.run(task, job)
        except clq.Error as error:
            return error
        finally:
            for backend in self.manual:
                backend.run_by_itself(False)
        return None


def pick(choices, which):
    """Small numbers choose the most recent."""
    return (
        choices[-1 - which % len(choices)]
        if isinstance(choices[0], Command)
        else choices[which % len(choices)]
    )


def check(make_devices, examples, *, faults=True, seeded=True, shrink=True, **options):
    """Give `faults=False` for devices whose kernels are unchecked. `options` are for `open_context`."""
    limits = settings(
        max_examples=examples,
        stateful_step_count=16,
        derandomize=seeded,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Machine(make_devices, faults, **options), settings=limits)


if __name__ == "__main__":
    for name in sys.argv[2:] or SETUPS:
        check(SETUPS[name], int(sys.argv[1]), seeded=False)
        print(f"{name}: {sys.argv[1]} examples passed", flush=True)
