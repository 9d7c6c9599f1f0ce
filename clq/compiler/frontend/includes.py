"""What a build read from disk, so that the cache can tell when it would now read something else."""

import os
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from clq.system.files import changed_ns
from clq.system.shortage import shortage_behind

# Paths, with the digest of each file's content, or None where there must still be no file.
Manifest = dict[str, str | None]

# What these give cannot be told from the files that were included.
_UNCACHEABLE = re.compile(rb"__has_include|__has_embed|#\s*embed|__DATE__|__TIME__|__TIMESTAMP__")


def is_cacheable(text: bytes) -> bool:
    return _UNCACHEABLE.search(text) is None


def record(headers: Sequence[str], folders: Sequence[str], started_ns: int) -> Manifest | None:
    """None if the build must not be cached."""
    manifest = {path: _digest(path) for path in _shadowing_paths(headers, folders)}
    for header in headers:
        try:
            content, status = _read(header), os.stat(header)
        except OSError:
            return None
        # A header that changed during the build may not be what the compiler saw.
        if content is None or changed_ns(status) >= started_ns or not is_cacheable(content):
            return None
        manifest[header] = sha256(content).hexdigest()
    return manifest


def contents(headers: Sequence[str]) -> bytes:
    return b"\n".join(filter(None, map(_read, headers)))


def is_current(manifest: Manifest) -> bool:
    return all(_digest(path) == digest for path, digest in manifest.items())


def _shadowing_paths(headers: Sequence[str], folders: Sequence[str]) -> Iterator[str]:
    """Where a new file could be found instead of one of the headers."""
    # On Windows, clang puts a slash after a folder that has backslashes.
    headers = [header.replace(os.sep, "/") for header in headers]
    places = (*folders, *map(os.path.dirname, headers))
    searched = {os.path.join(folder, "").replace(os.sep, "/") for folder in places}
    names = {
        header.removeprefix(folder) for header in headers for folder in searched if header.startswith(folder)
    }
    return (folder + name for folder in searched for name in names)


def _digest(path: str) -> str | None:
    content = _read(path)
    return None if content is None else sha256(content).hexdigest()


def _read(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError as error:
        # To take the file for missing would let the cache serve what was built without it.
        if shortage := shortage_behind(error, f"reading {path}"):
            raise shortage from None
        return None
