"""The buffers that kernels can reach through pointers in memory. compiler/pointers.py has the formats."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from itertools import count, islice
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from clq.compiler.faults import ObjectInfo, Pointee
from clq.compiler.pointers import NAME_STEP, NAMES, REACH, ROW, TAG_SHIFT, TAGS, Row
from clq.errors import Error, ErrorCode

# A pointer this far outside shared virtual memory still belongs to it, so no other may start there.
SHARED_MARGIN = 128


class _Gone(NamedTuple):
    low: int
    span: int
    info: ObjectInfo


# For the whole process, so that a pointer from another context reaches nothing.
_labels, _tags = count(), count()
_live: WeakValueDictionary[int, Target] = WeakValueDictionary()  # by label
_gone: deque[_Gone] = deque(maxlen=4096)  # the latest, for messages


class Target:
    """Bytes that have a name. It keeps their memory, and a table keeps it while a launch may run."""

    __slots__ = ("__weakref__", "info", "is_writable", "label", "low", "memories", "name", "size", "span")

    def __init__(self, info: ObjectInfo, size: int, *, is_writable: bool, address: int = 0) -> None:
        """Shared virtual memory has its `address` as its name. Raises Error."""
        if size > REACH:
            problem = f"a pointer in memory reaches at most {REACH} bytes, and {info.description} has {size}"
            raise Error(ErrorCode.OUT_OF_RESOURCES, problem)
        self.info, self.size, self.is_writable = info, size, is_writable
        self.memories: set[object] = set()
        self.label = _take_label(self)
        self.name = address or self.label
        self.low = self.name - (SHARED_MARGIN if address else NAME_STEP // 2)
        self.span = size + 2 * SHARED_MARGIN if address else NAME_STEP

    def row(self, address: int) -> bytes:
        sizes = self.size, self.size * self.is_writable
        return ROW.pack(*Row(self.low, self.span, self.name, self.label, address, *sizes))

    def note_gone(self) -> None:
        _gone.append(_Gone(self.low, self.span, self.info))


def _take_label(target: Target) -> int:
    """In turn, so that a stale pointer meets a new buffer only after all the others have been used."""
    for number in islice(_labels, len(NAMES)):
        label = NAMES[number % len(NAMES)]
        if _live.setdefault(label, target) is target:
            return label
    raise Error(
        ErrorCode.OUT_OF_RESOURCES, f"kernels have pointers to {len(NAMES)} buffers, which is the limit"
    )


def new_tag() -> int:
    return TAGS[next(_tags) % len(TAGS)] << TAG_SHIFT


class Table:
    """What one launch can reach. It never changes, so a buffer that is released meanwhile lasts."""

    __slots__ = ("__weakref__", "address", "rows", "targets")

    def __init__(self, rows: bytes, targets: Collection[Target]) -> None:
        self.rows, self.targets = rows, targets
        self.address: int = np.frombuffer(rows, np.uint8).ctypes.data


EMPTY_TABLE = Table(bytes(ROW.size), ())


def find_pointee(pointer: int) -> Pointee | None:
    """For a report. `pointer` is a label plus an offset, or the bits of a pointer that is in no row."""
    label = (pointer + NAME_STEP // 2) // NAME_STEP * NAME_STEP
    gone = next((each.info for each in reversed(_gone.copy()) if 0 <= pointer - each.low < each.span), None)
    if gone is None and (target := _live.get(label)):
        return Pointee(target.info, pointer - label, target.size, target.is_writable)
    return Pointee(gone) if gone else None
