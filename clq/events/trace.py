"""A Chrome trace of what a context did, written as it goes.

Each track is a process of the trace. Its threads are rows, because the slices of one must not overlap.
Times are microseconds, written as nanoseconds with the exponent -3: that is exact, and quicker than a float.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from heapq import heappop, heappush
from json.encoder import encode_basestring_ascii as quoted
from time import monotonic_ns
from typing import Any

from clq.errors import Error
from clq.events.event import Event, UserEvent
from clq.events.failures import Failure
from clq.events.runner import Runner
from clq.events.scheduler import IMPLICIT

_RECORDS_PER_WRITE = 512


class Track:
    def __init__(self, number: int, name: str, category: str, records: list[str]) -> None:
        self.category = category
        self._number, self._name, self._records = number, name, records
        self._note("process_name", 0, name=name)
        self._note("process_sort_index", 0, sort_index=number)
        self._rows = 0
        self._first_row, self._first_ends = self._add_row(), 0
        self._other_rows: list[tuple[int, str]] = []  # a heap, by the end of each one's last slice

    def row(self, started: int, ended: int) -> str:
        """Takes a row that is free for this time, and returns the JSON members that name it."""
        if started >= self._first_ends:
            self._first_ends = ended
            return self._first_row
        others = self._other_rows
        row = heappop(others)[1] if others and started >= others[0][0] else self._add_row()
        heappush(others, (ended, row))
        return row

    def _add_row(self) -> str:
        # Perfetto takes a thread's id for unique in the whole trace.
        thread = self._rows * 1000 + self._number
        self._rows += 1
        self._note("thread_name", thread, name=self._name)
        return f'"pid":{self._number},"tid":{thread}'

    def _note(self, kind: str, thread: int, **args: Any) -> None:
        record = {"ph": "M", "name": kind, "pid": self._number, "tid": thread or self._number, "args": args}
        self._records.append(f",\n{json.dumps(record)}")


class Trace:
    def __init__(self, path: str) -> None:
        """Raises OSError."""
        self.error: OSError | None = None  # what ended the writing early
        self._path = path
        try:
            self._file = open(self._path, "w", encoding="ascii")  # noqa: SIM115
        except OSError as error:
            raise self._explained(error) from None
        self._origin = monotonic_ns()
        self._records: list[str] = []
        self._track_count = self._arrow_count = 0
        self._tracks: dict[Runner | None, Track] = {}
        self._tails: dict[Event, list[str]] = {}  # where the arrows to each unfinished command start
        self._host = self.add_track("host", "host")
        self._builds = self.add_track("builds", "build")
        self._user_events = self.add_track("user events", "user event")
        self._records[0] = f'{{"displayTimeUnit":"ns","traceEvents":[{self._records[0].removeprefix(",")}'

    def add_track(self, name: str, category: str) -> Track:
        self._track_count += 1
        return Track(self._track_count, name, category, self._records)

    def add_device(self, runner: Runner, name: str) -> None:
        self._tracks[runner] = self.add_track(name, "command")

    def add_builder(self, runner: Runner) -> None:
        self._tracks[runner] = self._builds

    def add_edge(self, dependency: Event, event: Event) -> None:
        """For a dependency that had retired before `event` came to wait for it."""
        self._tails.setdefault(event, []).append(dependency._traced_at)

    def retire(self, event: Event, dependents: dict[Event, int]) -> None:
        """Records a command, and the arrows to it. Every launch comes through here, so it is written flat."""
        runner, failure = event._runner, event._failure
        track = self._tracks.get(runner or event._lane.home, self._host)
        started = getattr(event, "_started", 0)
        if started:
            ended = event._ended
        elif isinstance(event, UserEvent):
            track, started, ended = self._user_events, event._queued, event._ended
        else:
            # It never ran. Here it is behind all that it waited for, so that no arrow points back in time.
            started = ended = monotonic_ns()
        if ended <= started:
            ended = started + 1  # An arrow needs a slice to end in.
        at = event._traced_at = f'{track.row(started, ended)},"ts":{started - self._origin}e-3'
        if event._label is None:
            name, more = quoted(event._name), ""
        else:
            name, more = quoted(str(event._label)), f',"command":{quoted(event._name)}'
        if failure:
            more += _failure_members(event, failure)
        records = self._records
        records.append(
            f',\n{{"ph":"X","name":{name},"cat":"{track.category}",{at},'
            f'"dur":{ended - started}e-3,"args":{{"number":{event._number}{more}}}}}'
        )
        if event in self._tails:
            self._draw_arrows(self._tails.pop(event), at)
        for dependent, kind in dependents.items():
            # That a queue's commands follow one another on one track needs no arrow.
            if kind != IMPLICIT or dependent._runner is not runner or not event._lane.in_order or failure:
                self._tails.setdefault(dependent, []).append(at)
        if failure and failure.number == event._number:
            self._flag(failure.error, at)
        if len(records) >= _RECORDS_PER_WRITE:
            self._write()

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
            at = f'{self._builds.row(started, ended)},"ts":{started - self._origin}e-3'
            args = json.dumps({"status": error.code.name, "error": str(error)} if error else {})
            self._records.append(
                f',\n{{"ph":"X","name":{quoted(name)},"cat":"build",{at},'
                f'"dur":{ended - started}e-3,"args":{args}}}'
            )
            if error:
                self._flag(error, at)
            self._write()

    def close(self) -> None:
        self._records.append("\n]}\n")
        self._write()
        with suppress(OSError):  # Only what `_write` has already failed to flush is left.
            self._file.close()

    def _draw_arrows(self, tails: list[str], head: str) -> None:
        for tail in tails:
            self._arrow_count += 1
            arrow = f'"name":"edge","cat":"edge","id":{self._arrow_count}'
            self._records.append(f',\n{{"ph":"s",{arrow},{tail}}},\n{{"ph":"f","bp":"e",{arrow},{head}}}')

    def _flag(self, error: Error, at: str) -> None:
        self._records.append(
            f',\n{{"ph":"i","s":"p","name":"CL_{error.code.name}","cat":"failure",{at},'
            f'"args":{{"error":{quoted(str(error))}}}}}'
        )

    def _write(self) -> None:
        """A full disk must not stop the commands, so its error waits for the context's end."""
        try:
            if self.error is None:
                self._file.write("".join(self._records))
                self._file.flush()  # or a forked process would write it again
        except OSError as error:
            self.error = self._explained(error)
        self._records.clear()

    def _explained(self, error: OSError) -> OSError:
        return OSError(error.errno, f"the trace cannot be written: {error.strerror}", self._path)


def _failure_members(event: Event, failure: Failure) -> str:
    own = failure.number == event._number
    why = f'"error":{quoted(str(failure.error))}' if own else f'"cause":{failure.number}'
    return f',"status":"{event._status_name()}",{why}'
