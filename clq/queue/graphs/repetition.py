"""`repeat` and `until`: how often a replay runs."""

from operator import index
from typing import Any, NamedTuple

import numpy as np

from clq.devices.work import Rounds
from clq.errors import Error, ErrorCode
from clq.memory.buffer import Buffer
from clq.memory.storage import Access
from clq.queue.arguments.values import show
from clq.queue.graphs.node import Node
from clq.queue.runners.device import DeviceRunner

MAX_TRACED_ROUNDS = 10_000
_NO_LIMIT = (1 << 64) - 1


class Results(dict[Node, Any]):
    """What a replay gives: each node's result in the last round."""

    _rounds: Rounds | None = None

    @property
    def rounds(self) -> int:
        """How many times the graph ran."""
        return self._rounds.count if self._rounds else 1


class Repetition(NamedTuple):
    """A replay's checked `repeat` and `until`, and the count of its rounds."""

    rounds: Rounds
    flag: Buffer | None = None  # one element
    access: Access | None = None  # to that


def repetition(runner: DeviceRunner, repeat: Any, until: Any) -> Repetition:
    """Raises Error."""
    limit = _NO_LIMIT if repeat is None else min(_count(repeat), _NO_LIMIT)
    timed = min(limit, MAX_TRACED_ROUNDS) if runner.context.scheduler.trace else 0
    if until is None:
        return Repetition(Rounds(limit, timed))
    if not isinstance(until, Buffer):
        raise Error(ErrorCode.INVALID_MEM_OBJECT, f"`until` must be a clq.Buffer, not {show(until)}")
    until._access(runner.context.heap, False, "`until`")
    if not until.size or until.dtype.kind not in "biuf" or until.dtype.itemsize > 8:
        problem = f"`until` must start with an integer, a bool or a float of up to 64 bits, and is {until!r}"
        raise Error(ErrorCode.INVALID_VALUE, problem)
    flag = until.reshape(-1)[:1]
    access = flag._access(runner.context.heap, False, "`until`")
    # Only a float's sign is left out, since -0.0 is zero too.
    mask = bytes(~np.array([-0.0]).astype(flag.dtype).view(np.uint8))
    return Repetition(Rounds(limit, timed, access.addresses()[0], mask), flag, access)


def _count(repeat: Any) -> int:
    try:
        count = index(repeat)
    except TypeError:
        count = 0
    if count < 1:
        raise Error(ErrorCode.INVALID_VALUE, f"`repeat` takes an integer of at least 1, not {show(repeat)}")
    return count
