"""What all the clGet...Info functions share."""

import ctypes
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from clq.driver.api.pointers import invalid, write_words
from clq.driver.reports import Probe
from clq.driver.state.objects import Object
from clq.errors import ErrorCode

T = TypeVar("T")

uint = struct.Struct("=I").pack  # also a cl_bool
sint = struct.Struct("=i").pack
word = struct.Struct("=Q").pack  # a size, a cl_ulong or a set of flags


class Queries(Generic[T]):
    """The answers about one type of object, by their names' numbers. C remembers the `constant` ones."""

    def __init__(
        self,
        constant: Mapping[int, Callable[[T], bytes]],
        varying: Mapping[int, Callable[[T], bytes]] | None = None,
    ) -> None:
        self._constant, self._all = constant, {**constant, **(varying or {})}

    def answer(self, subject: T, name: int, room: int, value: int, size_out: int) -> bytes | None:
        if name not in self._all:
            raise Probe(ErrorCode.INVALID_VALUE, f"{name:#x} is not a name that this query has")
        data = self._all[name](subject)
        if value:
            check_room(name, len(data), room)
            ctypes.memmove(value, data, len(data))
        if size_out:
            write_words(size_out, [len(data)])
        return data if name in self._constant else None


def check_room(name: int, size: int, room: int) -> None:
    if room < size:
        if not room:
            raise Probe(ErrorCode.INVALID_VALUE, "param_value_size is 0")
        raise invalid(f"the answer to {name:#x} has {size} bytes, and param_value_size is {room}")


def words(values: Iterable[int]) -> bytes:
    return b"".join(map(word, values))


def handle(subject: Object | None) -> bytes:
    return word(subject.handle if subject else 0)


def text(value: str | bytes) -> bytes:
    return (value.encode(errors="backslashreplace") if isinstance(value, str) else value) + b"\0"


def references(subject: Object) -> bytes:
    return uint(subject.references)


def context(subject: Object) -> bytes:
    return handle(subject.context)


def always(data: bytes) -> Callable[[object], bytes]:
    return lambda _: data
