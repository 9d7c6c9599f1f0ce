"""Contexts."""

from collections import deque
from threading import RLock

from clq.driver.entries import Type
from clq.driver.state import callbacks, runtime
from clq.driver.state.device import Device
from clq.driver.state.objects import HandleOwner


class Context(HandleOwner):
    """A name for a set of objects that may be used together. All contexts share the process's one graph."""

    __slots__ = (
        "_delivering",
        "_listener",
        "_sentences",
        "destructors",
        "device",
        "may_displace",
        "properties",
        "runtime",
    )
    type = Type.CONTEXT

    def __init__(self, device: Device, properties: list[int], callback: int, user_data: int) -> None:
        self.destructors: list[tuple[int, int]] = []  # callbacks, each with its data
        self.device, self.properties = device, properties
        self.may_displace = False  # An argument may point into the middle of shared virtual memory.
        self._listener = (callbacks.ERROR_CALLBACK(callback), user_data) if callback else None
        self._sentences: deque[bytes] = deque()
        self._delivering = RLock()
        self.runtime = runtime.opened()
        super().__init__(None)

    @property
    def context(self) -> "Context":  # type: ignore[override]
        return self

    def notify(self, sentence: str) -> None:
        if self._listener:
            self._sentences.append(sentence.encode(errors="backslashreplace"))
            callbacks.soon(self._deliver)

    def _deliver(self) -> None:
        """All so far, so that a call which fails for a fault returns only after the fault's sentence."""
        assert self._listener is not None
        callback, user_data = self._listener
        with self._delivering:
            while self._sentences:
                callback(self._sentences.popleft(), None, 0, user_data)

    def __del__(self) -> None:
        super().__del__()
        if self.destructors:
            callbacks.destroyed(self.handle, self.destructors)
