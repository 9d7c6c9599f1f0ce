"""The rules of failure, order and memory, written naively, as a judge of one finished run.

Where timing may decide, a rule has two strengths: what *must* stop a command, and what *may*.
"""

import numpy as np
from attrs import Factory, define

import clq
from tests.manual import mixed

SKIPPED, CANCELLED = -14, -9001
BUFFERS, CELLS = 2, 4


@define(frozen=True)
class Range:
    buffer: int
    start: int
    stop: int

    @property
    def cells(self):
        return self.buffer, slice(self.start, self.stop)

    def overlaps(self, other):
        return self.buffer == other.buffer and self.start < other.stop and other.start < self.stop


@define(eq=False, repr=False)
class Command:
    kind: str
    time: int
    task: int | None = None
    queue: int | None = None
    explicit: list = Factory(list)
    implicit: list = Factory(list)
    dst: Range | None = None
    src: Range | None = None
    value: int = 0
    own_code: int | None = None  # with which it fails if it gets the chance
    event: clq.Event | None = None
    status: int = 3
    done_by: float = np.inf  # the time when it was first found done
    cancelled: bool = False
    withdrawn: bool = False
    runs: int = 0
    rounds: int = 1
    result: object = None
    cause: "Command | None" = None

    def conflicts_with(self, other):
        pairs = [(self.dst, other.dst), (self.dst, other.src), (self.src, other.dst)]
        return any(a and b and a.overlaps(b) for a, b in pairs)

    def ancestors(self):
        """The commands that it may not overtake."""
        found, pending = set(), [self]
        while pending:
            command = pending.pop()
            new = {each for each in command.explicit + command.implicit if each.kind != "gate"} - found
            found |= new
            pending += new
        return found

    def __repr__(self):
        return f"<{self.kind} at {self.time}: {self.status}>"


def implicit_edges(command, order, earlier):
    earlier = [each for each in earlier if each.queue == command.queue]
    if order == "in_order" or (command.kind in ("marker", "barrier") and not command.explicit):
        return earlier
    barriers = [each for each in earlier if each.kind == "barrier"]
    return barriers + [each for each in earlier if order == "dataflow" and command.conflicts_with(each)]


class Judge:
    """`sightings` holds (time, command, task, raised): the task then saw or cancelled the command."""

    def __init__(self, commands, sightings):
        self.commands = commands
        owners = {id(each.event.exception()): each for each in commands}
        for command in commands:
            command.status = command.event.status
            if error := command.event.exception():
                assert error.code == command.status
                command.cause = owners[id(error.__cause__)] if error.code == SKIPPED else command
                assert command.cause.event.status != SKIPPED, "a cause is a first failure"
        self.sightings = [sighting for sighting in sightings if sighting[1].cause]
        # The event of a read that was given up is nobody's: only the test gets to look at it.
        raised = [(time, each) for time, each, _, was_raised in sightings if was_raised]
        self.raisings = [(t, each) for t, each in raised if not (each.withdrawn and each.status == CANCELLED)]

    def seen_by(self, failure, queue, *, perhaps):
        """(time, task) pairs. A cancellation counts in its own queue, and everywhere for that queue's own.

        It counts everywhere for a user event too, unless that has stopped a command of another queue.
        """
        return [
            (when, task)
            for when, each, task, raised in self.sightings
            if each.cause is failure
            and (raised or each.queue in (queue, failure.queue) or (perhaps and failure.kind == "gate"))
        ]

    def passes(self, failure, time, task, queue, *, surely):
        sightings = self.seen_by(failure, queue, perhaps=surely)
        seers = [seer for when, seer in sightings if when < time]
        if failure.withdrawn and failure.status == CANCELLED:
            return False
        if not seers:
            return True
        victims = [each for each in self.commands if each.cause is failure and each.task == task]
        # One that named the failure in its wait_for after that was seen does not revive it on other paths.
        first_seen = min(when for when, _ in sightings)
        certain = [each for each in victims if each.done_by < time and each.time < first_seen]
        owed = bool(certain) if surely else any(each.time < time for each in victims)
        let_off = any(
            own.task == task and own.queue == victim.queue and when < time
            for when, own in self.raisings
            for victim in victims
            if own is victim or when > (victim.time if surely else victim.done_by)
        )
        # A task that cancels in one queue has not been told of what happened to it in another.
        own = [each for when, each, by, _ in self.sightings if when < time and by == task]
        places = {each.queue for each in own if each.cause is failure}
        told = places and (surely or failure.queue in places or {each.queue for each in victims} <= places)
        return owed and not let_off and not told

    def check_failures(self):
        must_carry, may_carry = {}, {}
        for command in self.commands:
            assert command.status <= 0, f"{command} never ended"
            assert command.runs <= 1
            failed = [each for each in command.explicit if each.cause]
            direct = {each.cause for each in failed}
            must = set().union(*(must_carry[each] for each in command.implicit))
            may = set().union(*(may_carry[each] for each in command.implicit))
            own = {command.cause} - {None}
            must_carry[command] = must | own | {each.cause for each in failed if each.kind != "gate"}
            may_carry[command] = may | own | direct
            must = direct | {
                f for f in must if self.passes(f, command.time, command.task, command.queue, surely=True)
            }
            may = direct | {
                f for f in may if self.passes(f, command.time, command.task, command.queue, surely=False)
            }
            self._check_outcome(command, must, may)

    def _check_outcome(self, command, must, may):
        if command.kind == "invalid":
            assert command.status == command.own_code
        elif command.status == SKIPPED:
            assert command.cause in may, f"{command} was skipped for {command.cause}, which may not stop it"
            assert not command.runs
        elif command.status == CANCELLED:
            assert command.cancelled or command.withdrawn or command.kind == "gate"
        else:
            assert not must, f"{command} ran behind {must}"
            assert command.status == (command.own_code or 0)

    def check_order(self):
        ran = {
            each
            for each in self.commands
            if each.status not in (SKIPPED, CANCELLED) and each.kind != "invalid"
        }
        for command in ran:
            for earlier in ran & {*command.ancestors(), *command.explicit}:
                assert earlier.event.profile.ended <= command.event.profile.started, f"{command} overtook"
            assert list(command.event.profile) == sorted(command.event.profile)

    def check_memory(self, final):
        """Commands that conflict are ordered, so the order of enqueueing is a legal serial one."""
        memory, known = np.zeros((BUFFERS, CELLS), np.uint32), np.ones((BUFFERS, CELLS), bool)
        for command in self.commands:
            dst, src = command.dst and command.dst.cells, command.src and command.src.cells
            if command.status:
                if dst and command.status != SKIPPED:
                    known[dst] = False
            elif command.kind == "read":
                assert (command.result == memory[src])[known[src]].all(), f"{command} read stale data"
            elif command.kind in ("fill", "write"):
                memory[dst], known[dst] = command.value, True
            elif command.kind in ("copy", "host copy"):
                memory[dst], known[dst] = memory[src], known[src]
            elif command.kind in ("kernel", "graph"):
                for _ in range(2 * command.rounds if command.kind == "graph" else 1):
                    memory[dst] = mixed(memory[dst], memory[src], command.value)
                known[dst] &= known[src]
                assert command.kind == "kernel" or command.result.rounds == command.rounds
        assert (np.array(final) == memory)[known].all(), f"memory is {final}, and should be {memory}"

    def check_finish(self, time, queue, task, raised):
        failed = [each for each in self.commands if each.queue == queue and each.time < time and each.cause]
        assert raised is None or self.passes(raised.cause, time, task, queue, surely=False)
        earlier = failed[: failed.index(raised)] if raised else failed
        news = [each for each in earlier if self.passes(each.cause, time, task, queue, surely=True)]
        assert not news, f"finish raised {raised}, and {news} were unseen"

    def check_nothing_is_lost(self, raised):
        surely, perhaps = self._unseen(perhaps_seen=True), self._unseen(perhaps_seen=False)
        count = 0 if raised is None else 1 + len(getattr(raised, "__notes__", ()))
        assert len(surely) <= count <= len(perhaps)
        first = perhaps[: perhaps.index(surely[0]) + 1] if surely else perhaps
        assert raised is None or raised in [each.event.exception() for each in first]

    def _unseen(self, perhaps_seen):
        causes = {each.cause for each in self.commands if each.status == SKIPPED}
        firsts = [each for each in self.commands if each.cause is each]
        firsts = [each for each in firsts if not self.seen_by(each, each.queue, perhaps=perhaps_seen)]
        unseen = [
            each for each in firsts if each.status != CANCELLED or "never set" in str(each.event.exception())
        ]
        assert {each for each in firsts if each in causes and not each.withdrawn} <= set(unseen)
        return unseen
