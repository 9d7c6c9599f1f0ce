"""A recorded command."""

from __future__ import annotations

from collections.abc import Sequence

from clq.events.command import Command
from clq.events.event import Label, frozen_label
from clq.events.queue_state import Order
from clq.queue.requests.base import Request


class Node:
    """A recorded command. It serves in its graph's `wait_for`, and as a key of a replay's result."""

    __slots__ = ("_label", "_number", "_recorded", "_wait_for")

    def __init__(
        self, number: int, label: str | None, wait_for: Sequence[Node], recorded: Command | Request
    ) -> None:
        self._number, self._label, self._wait_for = number, frozen_label(label), wait_for
        self._recorded = recorded  # a request if each replay makes a command of its own

    @property
    def label(self) -> str | None:
        """What the enqueue's `label` gave."""
        return self._label.value if isinstance(self._label, Label) else self._label

    def __repr__(self) -> str:
        return f"<clq.Node {self._describe()}>"

    def _describe(self) -> str:
        return f"node {self._number}" if self._label is None else f"{self._label!r} (node {self._number})"

    def _place(self, command: Command, order: Order) -> list[int]:
        """Gives it its place in `order`, and returns the numbers of all that it waits for."""
        parents = dict.fromkeys([*order.place(self, command, self._wait_for), *self._wait_for])
        return [parent._number for parent in parents]
