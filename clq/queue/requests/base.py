"""What all requests have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from attrs import define, field, fields, frozen, validators

from clq.errors import Error
from clq.events.command import Command, Fence, Marker
from clq.memory.buffer import Buffer
from clq.memory.image import Image
from clq.queue.commands.refused import Refused
from clq.queue.runners.device import DeviceRunner


@frozen
class Param:
    """In a recorded graph, a scalar or buffer that each replay gives."""

    name: str = field(validator=validators.instance_of(str))


@define(eq=False)
class Request(ABC):
    """An enqueue's operands, as the user gave them. A recorded graph keeps one that it cannot make yet."""

    name: ClassVar[str]
    _groups: ClassVar[tuple[str, ...]] = ()  # the fields that hold a tuple or dict of operands

    def attempt(self, runner: DeviceRunner) -> Command:
        """The command, or one that holds what is wrong with it."""
        try:
            return self.command(runner)
        except Error as error:
            return Refused(self.name, error, runner.context.heap, self.targets())

    @abstractmethod
    def command(self, runner: DeviceRunner) -> Command:
        """Validates the operands and captures them. Raises Error."""

    def targets(self) -> Iterable[Any]:
        """The operands that it is meant to write to."""
        return ()

    def borrowed(self) -> tuple[str, ...]:
        """The fields whose values the command uses as they are when it runs."""
        return ()

    def varies(self) -> bool:
        """Whether each replay needs a command of its own."""
        return bool(self.params())

    def identity(self) -> Hashable:
        """Equal for requests that one command can serve within a replay."""
        return self

    def params(self) -> list[str]:
        found: list[Any] = []
        self._replaced(found.append)
        return list(dict.fromkeys(each.name for each in found if isinstance(each, Param)))

    def captured(self) -> Self:
        """With the operands as they are now, but for those that it borrows."""
        return self._replaced(capture, self.borrowed())

    def bound(self, values: Mapping[str, Any]) -> Self:
        return self._replaced(lambda each: values.get(each.name, each) if type(each) is Param else each)

    def _replaced(self, function: Callable[[Any], Any], kept: tuple[str, ...] = ()) -> Self:
        operands = []
        for each in fields(type(self)):
            value = getattr(self, each.name)
            if each.name in kept:
                operands.append(value)
            elif each.name not in self._groups:
                operands.append(function(value))
            elif isinstance(value, dict):
                operands.append({key: function(item) for key, item in value.items()})
            else:
                operands.append(tuple(map(function, value)))
        return type(self)(*operands)


@define(eq=False)
class FenceRequest(Request):
    """A marker or a barrier."""

    name = "marker"
    fence: Fence

    def command(self, runner: DeviceRunner) -> Command:
        return Marker(self.fence)


def capture(value: Any) -> Any:
    """A value that stays as it is now, for an operand that can be converted only later."""
    if isinstance(value, Buffer | Image):
        return value._alias()
    if isinstance(value, np.ndarray | np.void):
        return value.copy()
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range):
        captured = [capture(item) for item in value]
        return tuple(captured) if isinstance(value, tuple) else captured
    return value
