"""The functions that make commands of an enqueue's operands, and all that depends on which is which."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from itertools import count
from typing import Any, TypeAlias

from attrs import field, frozen, validators

from clq.errors import Error
from clq.memory.image import Memory
from clq.program import Kernel
from clq.queue import hosts, rectangles, transfers
from clq.queue.arguments import capture
from clq.queue.command import Command, Fence
from clq.queue.engine import Engine
from clq.queue.launcher import Launcher

# Validates its operands, which follow the engine, and captures them. Raises Error.
Maker: TypeAlias = Callable[..., Command]

_READS = (transfers.read, rectangles.read)
_WRITES = (transfers.write, rectangles.write)


@frozen
class Param:
    """In a recorded graph, a scalar or buffer that each replay gives."""

    name: str = field(validator=validators.instance_of(str))


def launch(
    engine: Engine, launcher: Launcher, kernel: Kernel, keys: Sequence[Any] | None, *rest: Any
) -> Command:
    """`rest` is the three sizes, then the arguments, which `keys` names if they came from `set_arg`."""
    args = rest[3:]
    return launcher.command(kernel, rest[:3], args if keys is None else dict(zip(keys, args, strict=True)))


def fence(engine: Engine, kind: Fence) -> Command:
    return Command(kind.value, work=kind)


def attempt(make: Maker, engine: Engine, operands: Sequence[Any]) -> Command:
    """The command, or one that holds what is wrong with it."""
    try:
        return make(engine, *operands)
    except Error as error:
        return refusal(name_of(make, operands), error, engine, _targets(make, operands))


def refusal(name: str, error: Error, engine: Engine, targets: Iterable[Any]) -> Command:
    """It counts as a writer of its targets, or a dataflow queue would hand out their stale values."""
    accesses = []
    for target in targets:
        if isinstance(target, Memory):
            with suppress(Error):
                accesses.append(target._access(engine.site.heap, True, ""))
    # A copy has no traceback or context, whose frames would keep the operands alive.
    return Command(name, accesses=accesses, error=copy(error))


def _targets(make: Maker, operands: Sequence[Any]) -> Iterable[Any]:
    """The operands that a command was meant to write to."""
    if make is launch:
        launcher, _, keys, _, _, _, *args = operands
        return [each for key, each in zip(keys or count(), args, strict=False) if launcher.may_write(key)]
    return () if make in _READS else operands[:1]


def name_of(make: Maker, operands: Sequence[Any]) -> str:
    """For a command that cannot be made."""
    return operands[0].name if make is launch else make.__name__


def varies(make: Maker, operands: Sequence[Any]) -> bool:
    """Whether each replay needs a command of its own."""
    needs_an_array = make in _READS and operands[1] is None
    return needs_an_array or any(isinstance(operand, Param) for operand in operands)


def captured(make: Maker, operands: Sequence[Any]) -> Sequence[Any]:
    """The operands as they are now, but for those that the command borrows."""
    if make is hosts.call:
        return operands
    borrows = make in _READS or (make in _WRITES and not operands[-1])
    return [
        operand if borrows and number == 1 else capture(operand) for number, operand in enumerate(operands)
    ]
