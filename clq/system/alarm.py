"""How a native thread wakes an event loop."""

import os
import socket
import sys
from contextlib import suppress
from io import FileIO


class Alarm:
    """A loop waits until `reader` is readable. C's `ring_alarm` takes `handle`. Raises OSError."""

    def __init__(self) -> None:
        if sys.platform == "win32":  # which can wait only for sockets
            reader, writer = socket.socketpair()
            writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for end in (reader, writer):
                end.setblocking(False)
            self._read, self._write = reader.recv, writer.send
        else:
            ends = os.pipe()
            reader, writer = FileIO(ends[0]), FileIO(ends[1], "w")
            for end in ends:
                os.set_blocking(end, False)
            self._read, self._write = reader.read, writer.write
        self.reader, self._writer = reader, writer
        self.handle, self.is_closed = writer.fileno(), False

    def ring(self) -> None:
        with suppress(BlockingIOError):
            self._write(b"\0")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            self._read(64)

    def close(self) -> None:
        self.is_closed = True
        self._writer.close()
        self.reader.close()
