"""A Chrome trace of what a context did, written as it goes.

Each track is a process of the trace. Its threads are rows, because the slices of one must not overlap.
Times are microseconds, written as nanoseconds with the exponent -3: that is exact, and quicker than a float.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from heapq import heappop, heappush

from clq.errors import Error
from clq.events.event import IMPLICIT, Event, UserEvent
from clq.events.runner import Runner
from clq.events.trace_file import TraceFile, quoted
from clq.system.clock import monotonic_ns

Spot = tuple[bytes, int]  # where a slice starts: the members that name its row, and the time

_RECORDS_PER_WRITE = 256

_NAME = b',\n{"ph":"M","name":"%b",%b,"args":{"name":%b}}'
_SORT_INDEX = b',\n{"ph":"M","name":"process_sort_index",%b,"args":{"sort_index":%d}}'
_BUILD_STEP = b',\n{"ph":"X","name":%b,"cat":"build","args":{%b},%b,"ts":%de-3,"dur":%de-3}'
_ROUND = b',\n{"ph":"X","name":"round %d","cat":"round","args":{"of":%d},%b,"ts":%de-3,"dur":%de-3}'
_FLAG = b',\n{"ph":"i","s":"p","name":%b,"cat":"failure","args":{"error":%b},%b,"ts":%de-3}'
_ARROW = (
    b',\n{"ph":"s","name":"edge","cat":"edge","id":%d,%b,"ts":%de-3}'
    b',\n{"ph":"f","name":"edge","cat":"edge","id":%d,%b,"ts":%de-3,"bp":"e"}'
)


class Track:
    """One process of the trace, with as many rows as it takes to keep its slices apart."""

    def __init__(self, number: int, name: str, category: str, file: TraceFile) -> None:
        self._number, self._name, self._category, self._file = number, quoted(name), quoted(category), file
        self._rows = 0
        self.first_row, self.first_ends = self._add_row(), 0
        self._other_rows: list[tuple[int, bytes]] = []  # a heap, by the end of each one's last slice
        # The formats of the first row's commands, by their names.
        self.plain = lru_cache(partial(self.format, self.first_row, False, b""))
        self.labelled = lru_cache(partial(self.format, self.first_row, True, b""))
        file.add(_NAME, b"process_name", self.first_row, self._name)
        file.add(_SORT_INDEX, self.first_row, number)

    def row(self, started: int, ended: int) -> bytes:
        """Takes a row that is free for this time."""
        if started >= self.first_ends:
            self.first_ends = ended
            return self.first_row
        others = self._other_rows
        row = heappop(others)[1] if others and started >= others[0][0] else self._add_row()
        heappush(others, (ended, row))
        return row

    def format(self, row: bytes, has_label: bool, outcome: bytes, name: str) -> bytes:
        """A command's record, with gaps for its label if it has one, its number, its start and its length."""
        command, outcome = (text.replace(b"%", b"%%") for text in (quoted(name), outcome))
        title, args = (b"%b", b'"command":%b,%b' % (command, outcome)) if has_label else (command, outcome)
        start = b',\n{"ph":"X","name":%b,"cat":%b,%b,"args":{%b' % (title, self._category, row, args)
        return start + b'"number":%d},"ts":%de-3,"dur":%de-3}'

    def _add_row(self) -> bytes:
        # Perfetto takes a thread's id for unique in the whole trace.
        row = b'"pid":%d,"tid":%d' % (self._number, self._rows * 1000 + self._number)
        self._rows += 1
        self._file.add(_NAME, b"thread_name", row, self._name)
        return row


class Trace:
    """Writes each command as it retires, with arrows from those that it waited for."""

    def __init__(self, path: str) -> None:
        """Raises OSError."""
        self._file = TraceFile(path)
        self._origin = monotonic_ns()
        self._quoted_label = lru_cache(quoted)
        self._track_count = self._arrow_count = 0
        self._tracks: dict[Runner | None, Track] = {}
        self._tails: dict[Event, list[Spot]] = {}  # where the arrows to each unfinished command start
        self._host = self._add_track("host", "host")
        self._builds = self._add_track("builds", "build")
        self._user_events = self._add_track("user events", "user event")
        self._rounds: Track | None = None  # of repeated replays
        self.origin: Spot = self._host.first_row, 0

    @property
    def error(self) -> OSError | None:
        """What ended the writing early."""
        return self._file.error

    def add_device(self, runner: Runner, name: str) -> None:
        self._tracks[runner] = self._add_track(name, "command")

    def add_builder(self, runner: Runner) -> None:
        self._tracks[runner] = self._builds

    def add_edge(self, dependency: Event, event: Event) -> None:
        """For every edge but a plain chain's. Its arrow is drawn when both ends have retired."""
        if dependency._dependents is None:
            self._tails.setdefault(event, []).append(dependency._traced_at)
        elif dependency._runner:
            self._tails.setdefault(dependency, [])  # so that `retire` looks at its edges

    def retire(self, event: Event, dependents: Mapping[Event, int]) -> Spot:
        """Records a command and the arrows to it, and returns its spot."""
        file, track = self._file, None if event._status else self._tracks.get(event._runner)
        if track and track.first_ends <= (started := event._started) < (ended := event._ended):
            # The usual case, which every launch pays for: it succeeded, and overlaps no other.
            track.first_ends = ended
            spot = _, time = track.first_row, started - self._origin
            if event._label is None:
                file.formats.append(track.plain(event._name))
            else:
                file.formats.append(track.labelled(event._name))
                file.values.append(self._quoted_label(str(event._label)))
            file.values += event._number, time, ended - started
            if event in self._tails:
                self._add_arrows(event, spot, dependents)
        else:
            spot = self._add_command(event)
            self._add_arrows(event, spot, dependents)
        if len(file.formats) >= _RECORDS_PER_WRITE:
            file.write()
        return spot

    def add_rounds(self, event: Event, ends: Sequence[int]) -> None:
        started = event._started
        for number, ended in enumerate(ends, 1):
            track = self._rounds = self._rounds or self._add_track("rounds", "round")
            row, time = track.row(started, ended), started - self._origin
            self._file.add(_ROUND, number, event._number, row, time, ended - started)
            started = ended

    def repair(self) -> None:
        """After an exception has cut a change short. The commands that were under way go unrecorded."""
        self._tails.clear()
        self._file.drop_partial_record()

    def _add_arrows(self, event: Event, spot: Spot, dependents: Mapping[Event, int]) -> None:
        file, (row, time) = self._file, spot
        for tail_row, tail_time in self._tails.pop(event, ()):
            arrow = self._arrow_count = self._arrow_count + 1
            file.formats.append(_ARROW)
            file.values += arrow, tail_row, tail_time, arrow, row, time
        # That a queue's commands follow one another on one track needs no arrow.
        plain = IMPLICIT if event._queue.order.is_chain and not event._status else None
        for dependent in dependents:
            if dependents[dependent] != plain or dependent._runner is not event._runner:
                self._tails.setdefault(dependent, []).append(spot)

    @contextmanager
    def build_step(self, name: str) -> Iterator[None]:
        """Records the block on the track of the builds."""
        started, error = monotonic_ns(), None
        try:
            yield
        except Error as failure:
            error = failure
            raise
        finally:
            ended = monotonic_ns()
            spot = self._builds.row(started, ended), started - self._origin
            args = b'"status":%b,"error":%b' % (quoted(error.code.name), quoted(str(error))) if error else b""
            self._file.add(_BUILD_STEP, quoted(name), args, *spot, ended - started)
            if error:
                self._flag(error, spot)
            self._file.write()

    def close(self) -> None:
        self._file.close()

    def _add_track(self, name: str, category: str) -> Track:
        self._track_count += 1
        return Track(self._track_count, name, category, self._file)

    def _add_command(self, event: Event) -> Spot:
        track = self._tracks.get(event._runner or event._queue.runner, self._host)
        if started := event._started:
            ended = event._ended
        elif isinstance(event, UserEvent):
            track, started, ended = self._user_events, event._queued, event._ended
        else:
            # It never ran. Here it is behind all that it waited for, so that no arrow points back in time.
            started = ended = monotonic_ns()
        ended = max(ended, started + 1)  # An arrow needs a slice to end in.
        row, time = track.row(started, ended), started - self._origin
        label = () if event._label is None else (quoted(str(event._label)),)
        format = track.format(row, bool(label), _outcome(event), event._name)
        self._file.add(format, *label, event._number, time, ended - started)
        if event._failure and event._failure.number == event._number:
            self._flag(event._failure.error, (row, time))
        return row, time

    def _flag(self, error: Error, spot: Spot) -> None:
        self._file.add(_FLAG, quoted(f"CL_{error.code.name}"), quoted(str(error)), *spot)


def _outcome(event: Event) -> bytes:
    failure = event._failure
    if failure is None:
        return b""
    is_first = failure.number == event._number
    why = b'"error":%b' % quoted(str(failure.error)) if is_first else b'"cause":%d' % failure.number
    return b'"status":%b,%b,' % (quoted(event._status_name()), why)
