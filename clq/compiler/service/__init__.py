"""Runs the compiler's functions in a helper process, and keeps their results in the build cache."""

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from clq.compiler import debugging
from clq.compiler.fingerprint import fingerprint
from clq.compiler.service.pool import Pool
from clq.system import cache
from clq.system.gate import BACKGROUND_COMPILERS
from clq.system.process import Stopper

T = TypeVar("T")

FOREGROUND = Pool()
# Code that nothing waits for has helpers of its own, so it never stands in the way of a launch.
BACKGROUND = Pool(BACKGROUND_COMPILERS)


def call(
    function: Callable[..., T], arguments: Sequence[Any], stopper: Stopper, pool: Pool = FOREGROUND
) -> T:
    """`function` is at the top level of a module of the compiler, and its arguments determine its result."""
    settings = debugging.current()
    if settings.writes:  # which the cache would not repeat
        with debugging.capturing(settings, sys.stderr.write) as capturing:
            request = _request(debugging.call_with, (capturing, function, tuple(arguments)))
            return cast(
                T, pickle.loads(pool.gate.run(cache.key_of([request]), partial(pool.call, request), stopper))
            )
    request = _request(debugging.call_with, (settings, function, tuple(arguments)))
    key = cache.key_of([fingerprint(), request])

    def build(stopper: Stopper) -> bytes:
        result = cache.load(key)  # It may have come during the wait for a turn.
        if result is None:
            result = pool.call(request, stopper)
            cache.store(key, result)
        return result

    return cast(T, pickle.loads(cache.load(key) or pool.gate.run(key, build, stopper)))


def key_of(function: Callable[..., Any], arguments: Sequence[Any]) -> str:
    """Names a call's result in the build cache."""
    request = _request(debugging.call_with, (debugging.current(), function, tuple(arguments)))
    return cache.key_of([fingerprint(), request])


def cached(function: Callable[..., T], arguments: Sequence[Any]) -> T | None:
    """What `call` would return, if the cache has it."""
    result = cache.load(key_of(function, arguments))
    return None if result is None else cast(T, pickle.loads(result))


def remember(function: Callable[..., T], arguments: Sequence[Any], result: T) -> None:
    """Spares `call` the work. The result must be as good as the function's own."""
    cache.store(key_of(function, arguments), pickle.dumps(result))


def _request(function: Callable[..., Any], arguments: Sequence[Any]) -> bytes:
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    # Without the memo, equal values give equal bytes, whichever of their parts are shared.
    pickler.fast = True
    pickler.dump((function, tuple(arguments)))
    return stream.getvalue()
