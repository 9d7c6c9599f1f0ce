"""`check_races=True`: finds commands that touch the same bytes with nothing to order them."""

from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary, ref

from attrs import Factory, define

from clq.errors import RaceError
from clq.events import loop, queries
from clq.events.command import Command
from clq.events.event import Event, UserEvent
from clq.events.failures import Failure
from clq.events.scheduler import Scheduler
from clq.memory.storage import Access
from clq.queue.ordering.happens_before import HappensBefore, Stamp, precedes
from clq.queue.ordering.knowledge import Knowledge, TrioKnowledge
from clq.queue.ordering.order import ORDERS
from clq.queue.ordering.ranges import Ranges


@define(eq=False)
class Record:
    """What the check keeps of a command. It holds neither its event nor its memory."""

    description: str
    stamp: Stamp
    host: "Record | None" = None  # the host function that enqueued it
    has_run: bool | None = None  # None until it has ended
    skipped_for: "ref[Failure] | None" = None  # until the host knows that it never ran
    touched: Sequence[tuple[int, int, bool]] = ()  # host addresses, and whether it writes them
    displaced: Sequence["Record"] = Factory(list)  # the commands that had touched those last
    # The commands that follow it, and race with what it has enqueued unless it waits for that.
    trusting: "list[tuple[Record, Record, Event, RaceError]]" = Factory(list)

    @property
    def may_run(self) -> bool:
        """As far as the host can know. When a failure happens to reach the command must not matter."""
        failure = self.skipped_for() if self.skipped_for else None
        return self.has_run is not False or (failure is not None and not failure.seen)


class Races:
    """Compares each command with the last ones that touched its bytes. The verdict depends on edges alone."""

    def __init__(self) -> None:
        self.graph = HappensBefore()
        self._ranges: Ranges[Record] = Ranges()

    def check(self, record: Record, accesses: Iterable[Access]) -> RaceError | None:
        touched = list(accesses)
        rivals = {other: (access, writes) for access in touched for other, writes in self._rivals(access)}
        for other in sorted(rivals, key=lambda each: each.stamp.time):
            if not self._are_ordered(other, record):
                race = _race(record, other, *rivals[other])
                if not self._defer(other, record, race):
                    return race
        record.touched = [(*access.addresses(), access.writes) for access in touched]
        record.displaced = list(rivals)
        for access in touched:
            self._ranges.record(record, access)
        return None

    def _are_ordered(self, earlier: Record, later: Record) -> bool:
        return precedes(earlier.stamp, later.stamp)

    def _defer(self, earlier: Record, later: Record, race: RaceError) -> bool:
        """Whether the verdict must wait for something, and will be given then."""
        return False

    def _rivals(self, access: Access) -> Iterator[tuple[Record, bool]]:
        """The last commands that conflict with it. One that never runs stands for those that it displaced."""
        start, stop = access.addresses()
        pending = list(self._ranges.conflicts(access))
        visited = set(pending)
        while pending:
            other, writes = pending.pop()
            if other.may_run:
                yield other, writes
                continue
            found = {
                (each, each_writes)
                for each in other.displaced
                for low, high, each_writes in each.touched
                if max(low, start) < min(high, stop) and (each_writes or access.writes)
            }
            pending += found - visited
            visited |= found


class RaceDetector(Races):
    """The check of a whole context, in which a wait by the host orders too."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler, self._waits = scheduler, scheduler.waits
        self._latest: ref[Event] | None = None
        self._knowledge = (TrioKnowledge if scheduler.loop is loop.TRIO else Knowledge)(self.graph)
        self._records: WeakKeyDictionary[Event, Record] = WeakKeyDictionary()
        self._nodes: WeakKeyDictionary[Event, Record] = WeakKeyDictionary()  # with their replays' records
        self._causes: WeakKeyDictionary[Exception, Record] = WeakKeyDictionary()
        # What each host function has waited for, the latest last. Its end comes after that.
        self._awaited_by: dict[Record, Stamp] = {}

    def observe_queue(self, order: str) -> "_QueueObserver":
        return _QueueObserver(self, order)

    def add_node(self, replay: Event, node: Event) -> None:
        """A replay is one command here, so what its host functions enqueue comes after that."""
        if record := self._record_of(replay):
            self._nodes[node] = record

    def enqueued(
        self, event: Event, record: Record, parents: list[Record], wait_for: Sequence[Event]
    ) -> None:
        stamps = [each.stamp for each in parents] + [self._stamp_of(each) for each in wait_for]
        record.host = self._current_host()
        stamps += record.host.stamp if record.host else None, self._knowledge.of_current_task()
        record.stamp = self.graph.add(stamps)
        self._records[event], self._latest = record, ref(event)

    def waited_for(self, event: Event) -> None:
        record = self._records.get(event)
        if record and not record.has_run:
            record.skipped_for = None
            # The commands before it may still be running, but for the one that failed.
            cause = queries.cause_of(event)
            if record := self._causes.get(cause) if cause else None:
                self.learn(record.stamp)
        elif record or isinstance(event, UserEvent):
            self.learn(self._stamp_of(event))

    def ended(self, event: Event) -> None:
        if not (record := self._records.get(event)):
            return
        record.has_run, failure = queries.has_run(event), queries.failure_of(event)
        if failure and record.has_run:
            self._causes[failure.error] = record
        elif failure:
            record.skipped_for = ref(failure)
        trusting, record.trusting = record.trusting, []
        for earlier, later, its_event, race in trusting:
            if earlier.may_run and not self._are_ordered(earlier, later):
                self._scheduler.refuse(its_event, race)

    def learn(self, stamp: Stamp | None) -> None:
        self._knowledge.learn(stamp)
        if host := self._current_host():
            self._awaited_by[host] = self.graph.add([self._awaited_by.pop(host, None), stamp])

    def close(self) -> None:
        self._knowledge.close()

    def _defer(self, earlier: Record, later: Record, race: RaceError) -> bool:
        host, event = earlier.host, self._latest and self._latest()
        if (
            host
            and event
            and host is not later.host
            and host.has_run is None
            and precedes(host.stamp, later.stamp)
        ):
            host.trusting.append((earlier, later, event, race))
            return True
        return False

    def _record_of(self, event: Event) -> Record | None:
        return self._records.get(event) or self._nodes.get(event)

    def _current_host(self) -> Record | None:
        host = self._waits.current_host()
        return self._record_of(host) if host else None

    def _stamp_of(self, event: Event) -> Stamp | None:
        """Any task may have set a user event, after any wait."""
        record = self._records.get(event)
        return record.stamp if record else self._knowledge.of_all

    def _are_ordered(self, earlier: Record, later: Record) -> bool:
        if precedes(earlier.stamp, later.stamp):
            return True
        # A host function is taken to wait for what it enqueues, where what follows it came first.
        if later.host and later.host is not earlier.host and precedes(later.host.stamp, earlier.stamp):
            return True
        hosts = []
        for host, awaited in reversed(self._awaited_by.items()):
            if awaited.time < earlier.stamp.time:
                break
            hosts.append((host, awaited))
        reached = [earlier.stamp]
        for host, awaited in reversed(hosts):
            if host is not later.host and any(precedes(each, awaited) for each in reached):
                if precedes(host.stamp, later.stamp):
                    return True
                reached.append(host.stamp)
        return False


class _QueueObserver:
    """The queue's own order forgets what has finished, so the check has one of its own."""

    def __init__(self, detector: RaceDetector, order: str) -> None:
        self._detector, self._order = detector, ORDERS[order]()
        self._count = 0
        self._unfinished: list[Record] = []  # the last of its commands, that no `finish` has covered
        self._finished: Stamp | None = None

    def enqueued(self, event: Event, command: Command, wait_for: Sequence[Event]) -> RaceError | None:
        record = Record(queries.describe(event), None)  # type: ignore[arg-type]
        self._detector.enqueued(event, record, list(self._order.place(record, command, wait_for)), wait_for)
        self._count += 1
        self._unfinished.append(record)
        return None if command.error else self._detector.check(record, command.accesses)

    def ended(self, event: Event) -> None:
        self._detector.ended(event)

    def mark(self) -> int:
        return self._count

    def finished(self, mark: int) -> None:
        covered = max(len(self._unfinished) - (self._count - mark), 0)
        stamps = [each.stamp for each in self._unfinished[:covered] if each.has_run]
        for each in self._unfinished[:covered]:
            each.skipped_for = None
        del self._unfinished[:covered]
        self._finished = self._detector.graph.add([self._finished, *stamps])
        self._detector.learn(self._finished)


def _race(record: Record, other: Record, access: Access, other_writes: bool) -> RaceError:
    verbs = ("reads", "writes")
    what = "its array" if access.storage.is_pinned else f"buffer #{access.storage.number}"
    return RaceError(
        f"{record.description} {verbs[access.writes]} bytes {access.start} to {access.stop} of"
        f" {what}, which {other.description} {verbs[other_writes]}, and nothing orders"
        " the two; add a wait_for, or use a dataflow queue"
    )
