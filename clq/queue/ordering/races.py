"""`check_races=True`: finds commands that touch the same bytes with nothing to order them."""

from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary

from attrs import Factory, define

from clq.errors import RaceError
from clq.events import loop, queries
from clq.events.command import Command
from clq.events.event import Event, UserEvent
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
    may_run: bool = True
    has_ended: bool = False
    touched: Sequence[tuple[int, int, bool]] = ()  # host addresses, and whether it writes them
    displaced: Sequence["Record"] = Factory(list)  # the commands that had touched those last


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
                return _race(record, other, *rivals[other])
        record.touched = [(*access.addresses(), access.writes) for access in touched]
        record.displaced = list(rivals)
        for access in touched:
            self._ranges.record(record, access)
        return None

    def _are_ordered(self, earlier: Record, later: Record) -> bool:
        return precedes(earlier.stamp, later.stamp)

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
        self._waits = scheduler.waits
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
        self._records[event] = record

    def waited_for(self, event: Event) -> None:
        record = self._records.get(event)
        if record and not record.may_run:
            # The commands before it may still be running, but for the one that failed.
            cause = queries.cause_of(event)
            if record := self._causes.get(cause) if cause else None:
                self.learn(record.stamp)
        elif record or isinstance(event, UserEvent):
            self.learn(self._stamp_of(event))

    def ended(self, event: Event, has_run: bool) -> None:
        if record := self._records.get(event):
            record.may_run, record.has_ended = has_run, True
            if has_run and (cause := queries.cause_of(event)):
                self._causes[cause] = record

    def learn(self, stamp: Stamp | None) -> None:
        self._knowledge.learn(stamp)
        if host := self._current_host():
            self._awaited_by[host] = self.graph.add([self._awaited_by.pop(host, None), stamp])

    def close(self) -> None:
        self._knowledge.close()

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
        # A host function that still runs is taken to wait for what it enqueues.
        if earlier.host is not later.host:
            if earlier.host and not earlier.host.has_ended and precedes(earlier.host.stamp, later.stamp):
                return True
            if later.host and precedes(later.host.stamp, earlier.stamp):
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

    def ended(self, event: Event, has_run: bool) -> None:
        self._detector.ended(event, has_run)

    def mark(self) -> int:
        return self._count

    def finished(self, mark: int) -> None:
        covered = max(len(self._unfinished) - (self._count - mark), 0)
        stamps = [each.stamp for each in self._unfinished[:covered] if each.may_run and each.has_ended]
        del self._unfinished[:covered]
        self._finished = self._detector.graph.add([self._finished, *stamps])
        self._detector.learn(self._finished)


def _race(record: Record, other: Record, access: Access, other_writes: bool) -> RaceError:
    verbs = ("reads", "writes")
    return RaceError(
        f"{record.description} {verbs[access.writes]} bytes {access.start} to {access.stop} of buffer"
        f" #{access.storage.number}, which {other.description} {verbs[other_writes]}, and nothing orders"
        " the two; add a wait_for, or use a dataflow queue"
    )
