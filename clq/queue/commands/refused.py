"""A command whose arguments are wrong."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from clq.errors import Error
from clq.events.command import Command
from clq.memory.heap import BufferHeap
from clq.memory.image import Memory


class Refused(Command):
    """A command that fails at its commit. It counts as a writer of its targets, so that readers fail too."""

    def __init__(self, name: str, error: Error, heap: BufferHeap, targets: Iterable[Any] = ()) -> None:
        self.name = name
        self.error = copy(error)  # without a traceback or context, whose frames would keep the operands alive
        self.accesses = accesses = []
        for target in targets:
            if isinstance(target, Memory):
                with suppress(Error):
                    accesses.append(target._access(heap, True, ""))
