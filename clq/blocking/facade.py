"""How a blocking class gets its members from the async one."""

from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, ExitStack
from functools import wraps
from typing import Any, Concatenate, Generic, Never, ParamSpec, TypeVar

import clq
from clq.events.loop.on_threads import call, run

P = ParamSpec("P")
T = TypeVar("T")


class Facade(Generic[T]):
    """A blocking object, whose only state is its twin of the async API."""

    __slots__ = ("__weakref__", "_async")

    def __init__(self, target: T) -> None:
        self._async = target

    def __repr__(self) -> str:
        return call(repr, self._async).replace("<clq.", "<clq.blocking.", 1)

    def __reduce__(self) -> str:
        raise TypeError(f"{self!r} cannot be pickled or copied; each process opens a context of its own")


def behind(value: Any) -> Any:
    """What is not a facade stays, for the async API to refuse in its own words."""
    return value._async if isinstance(value, Facade) else value


def all_behind(values: Any) -> Any:
    return [*map(behind, values)] if isinstance(values, Iterable) else behind(values)


def like(method: Callable[..., Any], function: Callable[..., T]) -> Callable[..., T]:
    """Gives `function` the method's name, signature and docstring."""
    return wraps(method, updated=())(function)


def as_is(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """For a method that leaves the graph alone, and so need not hold up other threads."""
    return like(method, lambda self, *args, **options: method(self._async, *args, **options))


def locked(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    return like(method, lambda self, *args, **options: call(lambda: method(self._async, *args, **options)))


def awaited(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    return like(method, lambda self, *args, **options: run(method(self._async, *args, **options)))


def enter(stack: ExitStack, manager: AbstractAsyncContextManager[T]) -> T:
    """Leaves the exit to `stack` first: a signal's handler may raise just after the entry has succeeded."""
    entered: list[T] = []
    stack.push(lambda *leaving: run(manager.__aexit__(*leaving)) if entered else False)

    async def entering() -> None:
        entered.append(await manager.__aenter__())

    run(entering())
    return entered[0]


class Attribute(Generic[T]):
    """The async class's property of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self.__doc__ = getattr(getattr(clq, owner.__name__), name).__doc__

    def __get__(self, facade: Facade[Any] | None, owner: type) -> T:
        return self if facade is None else call(getattr, facade._async, self._name)  # type: ignore[return-value]

    def __set__(self, facade: Facade[Any], value: Never) -> None:
        raise AttributeError(f"{type(facade).__name__}.{self._name} is read-only")
