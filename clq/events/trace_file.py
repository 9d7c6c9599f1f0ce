"""The JSON of a trace, in a form that Perfetto's own parser reads."""

from contextlib import suppress
from json.encoder import encode_basestring

_START = b'{"displayTimeUnit":"ns","traceEvents":['


class TraceFile:
    """A record waits as a format and its values, since one `%` for hundreds is much quicker than one each."""

    def __init__(self, path: str) -> None:
        """Raises OSError."""
        self.error: OSError | None = None  # what ended the writing early
        self._path = path
        try:
            self._file = open(path, "wb")  # noqa: SIM115
        except OSError as error:
            raise self._explained(error) from None
        self._is_empty = True
        self.formats: list[bytes] = []  # each starts with the comma that parts it from the one before
        self.values: list[bytes | int] = []

    def add(self, format: bytes, *values: bytes | int) -> None:
        self.formats.append(format)
        self.values += values

    def write(self) -> None:
        """A full disk must not stop the commands, so its error waits for the context's end."""
        formats, values, self.formats, self.values = self.formats, self.values, [], []
        records = b"".join(formats) % tuple(values)
        try:
            if self.error is None:
                self._file.write(_START + records.removeprefix(b",") if self._is_empty else records)
                self._is_empty = False
                self._file.flush()  # or a forked process would write it again
        except OSError as error:
            self.error = self._explained(error)

    def drop_partial_record(self) -> None:
        gaps = [format.replace(b"%%", b"").count(b"%") for format in self.formats]
        if sum(gaps) > len(self.values):
            self.formats.pop()
            del self.values[sum(gaps[:-1]) :]

    def close(self) -> None:
        if self._file.closed:
            return
        self.drop_partial_record()
        self.add(b"\n]}\n")
        self.write()
        with suppress(OSError):  # Only what `write` has already failed to flush is left.
            self._file.close()

    def _explained(self, error: OSError) -> OSError:
        if error.errno is None:  # Not the file's: a signal's handler has raised TimeoutError, say.
            raise error
        return OSError(error.errno, f"the trace cannot be written: {error.strerror}", self._path)


def quoted(text: str) -> bytes:
    # Perfetto refuses an escaped surrogate, so emoji go as UTF-8, and a lone surrogate as a question mark.
    string = encode_basestring(text).encode(errors="replace")
    # It also takes the quote after an escaped backslash for an escaped one, and then refuses the whole trace.
    return string[:-3] + b'\\u005c"' if text.endswith("\\") else string
