"""The files that the commands read and write."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

import clq
from clq.cli.terminal import explain
from clq.compiler.frontend.source import MAX_SOURCE_BYTES
from clq.program.binary import MAGIC, Binary, decode


@frozen
class Input:
    path: Path
    content: Path | bytes | Binary

    @classmethod
    def read(cls, path: Path) -> "Input":
        with path.open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
            # Either part of the magic will do, so that a binary is recognized although it is damaged.
            if path.suffix == ".clq" or data[:1] == MAGIC[:1] or data[1:6] == MAGIC[1:6]:
                with _naming(path):
                    return cls(path, decode(data + file.read()))
        return cls(path, path if path.is_file() else data)  # A pipe cannot be read again.

    @property
    def binary(self) -> Binary | None:
        return self.content if isinstance(self.content, Binary) else None

    @property
    def kind(self) -> str:
        return self.binary.kind.value if self.binary else "source"

    def program(self, ctx: clq.Context, options: str) -> clq.Program:
        if not isinstance(self.content, Binary):
            return ctx.program(self.content, options=options)
        with _naming(self.path):
            return ctx.program_from_binary({ctx.devices[0]: self.content.data})


def device_for(spec: str | None, inputs: list[Input]) -> clq.Device | str | None:
    target = next((each.binary.target for each in inputs if each.binary), None)
    if spec is not None or target is None:
        return spec
    if target.startswith("opencl:"):  # which names a driver's version too, and is no spec
        return next((each for each in clq.get_devices() if each._binary_kind == target), "opencl")
    return target


def refusal(path: Path, problem: str) -> OSError:
    return OSError(errno.EINVAL, problem, str(path))


def write(path: Path, data: bytes) -> None:
    """Whatever goes wrong, a file that is there stays whole."""
    with _naming(path):
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".clq-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            if not os.access(target, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        if os.path.exists(draft):
            draft.unlink()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Makes an error one about this file."""
    try:
        yield
    except (clq.Error, OSError) as error:
        raise refusal(path, explain(error)[1]) from None
