"""Where clang and lld are, and how to run them with no folder to write to."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from clq.errors import BuildError
from clq.system.files import memory_file, path_of, plain_lines
from clq.system.process import Child
from clq.system.shortage import explaining_shortages

_spec = find_spec("ziglang")
assert _spec is not None and _spec.origin is not None
# The binary itself: `python -m ziglang` would start another interpreter first.
ZIG = Path(_spec.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")

_AT_ONCE = 4
_MAX_SECONDS = 300
_MAX_MEMORY_BYTES = 4 << 30


def run_tool(arguments: Sequence[str], inputs: Sequence[bytes] = (), output: Path | None = None) -> bytes:
    """The output of "clang" or "ld.lld", which gets the inputs as files after its other arguments.

    `output` is the file that it writes, if not its standard output.
    It is for code of clq's own. Raises BuildError, or Shortage.
    """
    with _started(arguments, inputs) as tool:
        return _output_of(tool, output)


def run_tools(commands: Sequence[Sequence[str]]) -> list[bytes]:
    """As `run_tool` for each, a few at a time."""
    outputs: list[bytes] = []
    for start in range(0, len(commands), _AT_ONCE):
        with ExitStack() as stack:
            tools = [stack.enter_context(_started(each)) for each in commands[start : start + _AT_ONCE]]
            outputs += map(_output_of, tools)
    return outputs


@contextmanager
def _started(arguments: Sequence[str], inputs: Sequence[bytes] = ()) -> Iterator[Child]:
    with explaining_shortages(f"running {arguments[0]}"), ExitStack() as stack:
        files = [stack.enter_context(memory_file(data)) for data in inputs]
        command = [str(ZIG), *arguments, *map(path_of, files)]
        yield stack.enter_context(closing(Child(command, _MAX_MEMORY_BYTES, Path(ZIG.anchor), files)))


def _output_of(tool: Child, output: Path | None = None) -> bytes:
    written, errors = bytearray(), bytearray()
    for more_output, more_errors in tool.receive(_MAX_SECONDS):
        written += more_output
        errors += more_errors
    log = plain_lines(errors).decode(errors="replace")
    if output and output.exists():
        written[:] = output.read_bytes()
    if not tool.has_succeeded(bool(written), log):
        raise BuildError(log.strip())
    return bytes(written)
