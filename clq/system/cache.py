"""The build cache on disk. Whatever is wrong with it costs only time.

An entry is one file, renamed into place once it is whole, so processes share the cache without locks.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

VARIABLE = "CLQ_CACHE_DIR"
MAX_BYTES = 1 << 30
# Each shard is trimmed by itself, so a write lists a small part of the cache and never all of it.
_SHARDS = 32
# Listing even a shard costs more than a small build. So a write trims only by chance, which comes to once
# for this part of a shard, and leaves room for many such parts.
_TRIM_PART, _SPARE_PARTS = 128, 12
_SHARD_NAME = re.compile(r"[0-9a-f]{2}")
# The folder may be one that holds the user's files too. Only these names are ever removed.
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?\.clq")
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = sha256().digest_size


def directory() -> Path:
    """The null device, which keeps nothing, if the user has no home folder."""
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen)
    from platformdirs import user_cache_path

    # Some versions of platformdirs raise then, and some leave the "~" in the path.
    with suppress(RuntimeError):
        if (path := user_cache_path("clq", appauthor=False)).parts[0] != "~":
            return path
    return Path(os.devnull)


def key_of(parts: Iterable[str | bytes]) -> str:
    digest = sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


def cached(key_parts: Iterable[str | bytes], build: Callable[[], bytes]) -> bytes:
    """What `build` returns, which `key_parts` must determine entirely."""
    key = key_of(key_parts)
    data = load(key)
    if data is None:
        data = build()
        store(key, data)
    return data


def load(key: str) -> bytes | None:
    path = _path_of(key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    data = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(key, data):
        return None
    with suppress(OSError):
        os.utime(path)  # The entries used least recently go first.
    return data


def store(key: str, data: bytes) -> None:
    path = _path_of(key)
    size, part = _on_disk(_CHECKSUM_BYTES + len(data)), MAX_BYTES // _SHARDS // _TRIM_PART
    room = (_TRIM_PART - _SPARE_PARTS) * part - size
    if room < 0:
        return
    draft = path.with_name(f"{key}.{os.urandom(8).hex()}.clq")
    try:
        # Entries are code, so they are for this user alone.
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if int.from_bytes(os.urandom(4)) % part < size:
            _trim(path.parent, room)
        draft.write_bytes(_checksum(key, data) + data)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()


def usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = [status.st_size for shard in _shards() for _, status in _entries(shard)]
    return len(sizes), sum(sizes)


def clear() -> None:
    for shard in _shards():
        _trim(shard, 0)


def _path_of(key: str) -> Path:
    return directory() / f"{int(key[:2], 16) % _SHARDS:02x}" / f"{key}.clq"


def _checksum(key: str, data: bytes) -> bytes:
    return sha256(key.encode() + data).digest()


def _on_disk(size: int) -> int:
    return (size // _BLOCK_BYTES + 1) * _BLOCK_BYTES


def _shards() -> list[Path]:
    return [path for path in directory().glob("??") if _SHARD_NAME.fullmatch(path.name) and path.is_dir()]


def _entries(shard: Path) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(shard) as listing:
        for entry in listing:
            if _ENTRY_NAME.fullmatch(entry.name) and entry.is_file():
                with suppress(FileNotFoundError):  # Another process is trimming too.
                    yield entry.path, entry.stat()


def _trim(shard: Path, room: int) -> None:
    for path, status in sorted(_entries(shard), key=lambda entry: -entry[1].st_mtime_ns):
        room -= _on_disk(status.st_size)
        if room < 0:
            Path(path).unlink(missing_ok=True)
