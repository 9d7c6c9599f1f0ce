"""A program's source, captured as bytes when the program is made."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence
from contextlib import suppress

from attrs import frozen

from clq.errors import BuildError

MAX_SOURCE_BYTES = 32 << 20
UNNAMED = "<source>"
_FILE_NAME = re.compile(rb"[-\w./~\\:]{1,4096}\.o?cl")

PieceLike = str | bytes | os.PathLike[str]
SourceLike = PieceLike | Sequence[PieceLike]


@frozen
class Piece:
    data: bytes
    path: str | None = None  # as the user spelled it


@frozen
class Source:
    pieces: tuple[Piece, ...]
    working_folder: str  # what relative paths meant at the time

    @classmethod
    def capture(cls, source: SourceLike) -> "Source":
        folder = os.sep
        with suppress(FileNotFoundError):  # The current folder may have been deleted.
            folder = os.getcwd()
        given = source if isinstance(source, list | tuple) else [source]
        return cls(tuple(map(_capture, given)), folder)

    @property
    def name(self) -> str:
        return next((piece.path for piece in self.pieces if piece.path), UNNAMED)

    @property
    def folders(self) -> list[str]:
        return [os.path.dirname(piece.path) for piece in self.pieces if piece.path]

    def spelled_out(self) -> list[bytes]:
        """The pieces as the compiler gets them, with `#line` wherever another file starts on a new line."""
        self._check_readable()
        parts: list[bytes] = []
        name = None
        for piece in self.pieces:
            # Editors add these marks at a file's ends, where they mean nothing.
            data = piece.data.removeprefix(BOM_UTF8).rstrip(b"\0\x1a")
            if piece.path or name != UNNAMED:
                name = piece.path or UNNAMED
                if not parts or _ends_line(parts[-1]):
                    data = line_directive(name) + data
            parts.append(data)
        return parts

    def _check_readable(self) -> None:
        if sum(len(piece.data) for piece in self.pieces) > MAX_SOURCE_BYTES:
            raise BuildError(
                f"{self.name}: error: the source is over the limit of {MAX_SOURCE_BYTES >> 20} MiB"
            )
        if len(self.pieces) == 1 and _FILE_NAME.fullmatch(self.pieces[0].data):
            raise BuildError(
                f"{self.name}:1:1: error: the source is only the name {self.pieces[0].data.decode()!r};"
                " to build that file, give it as a pathlib.Path"
            )
        for piece in self.pieces:
            if piece.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in piece.data.rstrip(b"\0")[:2]:
                raise BuildError(
                    f"{piece.path or UNNAMED}:1:1: error: the source is in UTF-16 or UTF-32, or is not text;"
                    " save it as UTF-8"
                )


def _capture(piece: object) -> Piece:
    if isinstance(piece, str):
        return Piece(piece.encode(errors="surrogateescape"))
    if isinstance(piece, bytes | bytearray | memoryview):
        return Piece(bytes(piece))
    if isinstance(piece, os.PathLike):
        with open(piece, "rb") as file:
            return Piece(file.read(MAX_SOURCE_BYTES + 1), os.fsdecode(piece))
    raise TypeError(f"a source is a str, bytes, a Path, or a list of them, not {type(piece).__name__}")


def _ends_line(data: bytes) -> bool:
    return data.endswith((b"\n", b"\r")) and not data.endswith((b"\\\n", b"\\\r\n"))


def line_directive(name: str) -> bytes:
    """What makes the text after it the first line of a file of this name."""
    return b'#line 1 "%s"\n' % _escaped(name)


def _escaped(name: str) -> bytes:
    # The question mark could start a trigraph.
    special = b'"\\?\n\r'
    return b"".join(b"\\%03o" % byte if byte in special else bytes([byte]) for byte in os.fsencode(name))
