import errno
import os
from pathlib import Path

import pytest

from clq.system import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLQ_CACHE_DIR", str(tmp_path / "not" / "yet"))
    return cache.directory()


def test_builds_once_for_each_key():
    assert cache.cached(["a", b"b"], lambda: b"first") == b"first"
    assert cache.cached(["a", b"b"], lambda: b"second") == b"first"
    assert cache.cached(["ab"], lambda: b"other") == b"other"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_built_again_and_mended(folder, damage):
    cache.cached(["key"], lambda: b"value")
    (entry,) = folder.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached(["key"], lambda: b"again") == b"again"
    assert cache.cached(["key"], lambda: b"unused") == b"again"


def test_an_entry_under_another_name_is_not_served(folder):
    cache.cached(["a"], lambda: b"A")
    cache.cached(["b"], lambda: b"B")
    first, second = (next(folder.glob(f"*/{cache.key_of([key])}*")) for key in "ab")
    first.replace(second)
    assert cache.cached(["b"], lambda: b"B") == b"B"


def test_a_file_in_place_of_the_folder(folder):
    folder.parent.mkdir()
    folder.write_text("mine")
    assert cache.cached(["key"], lambda: b"value") == b"value"
    assert cache.usage() == (0, 0)
    assert folder.read_text() == "mine"


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_failed_write_leaves_nothing_behind(folder, monkeypatch, code):
    def fail(path, data):
        path.touch()
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert cache.cached(["key"], lambda: b"value") == b"value"
    assert not list(folder.glob("*/*"))


def test_stays_within_its_size_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 20)
    for number in range(300):
        cache.cached([str(number)], lambda: bytes(10_000))
    assert 500_000 < cache.usage()[1] <= 1 << 20
    assert cache.load(cache.key_of(["299"])) == bytes(10_000)
    assert len(cache.cached(["huge"], lambda: bytes(2 << 20))) == 2 << 20
    assert cache.usage()[1] <= 1 << 20


def test_clearing_spares_other_files(folder):
    cache.cached(["key"], lambda: b"value")
    mine = [folder / "notes.txt", next(folder.iterdir()) / "kernel.clq"]
    for path in mine:
        path.touch()
    cache.clear()
    assert cache.usage() == (0, 0)
    assert all(path.exists() for path in mine)


def test_with_no_home_folder_nothing_is_kept(monkeypatch, tmp_path):
    def unknown(uid):
        raise KeyError(uid)

    for name in ("HOME", "CLQ_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown)
    monkeypatch.chdir(tmp_path)
    assert [cache.cached(["key"], lambda value=value: value) for value in (b"a", b"b")] == [b"a", b"b"]
    assert cache.usage() == (0, 0) and not os.listdir(tmp_path)
