"""A kernel that is ready to run on one device."""

import codecs
import warnings
from collections.abc import Callable, Generator, Hashable
from typing import Any, Protocol, TypeAlias, TypeVar

from attrs import Factory, define

from clq.compiler import printf
from clq.compiler.faults import Place, Sites
from clq.compiler.findings import Report
from clq.compiler.pointers import PointerUse
from clq.devices.pointers import find_pointee, new_tag
from clq.errors import HostError, KernelFault, OutOfBoundsWarning

T = TypeVar("T")
# Takes the bytes of whole printf calls, on any thread. What it raises fails the launch.
PrintSink: TypeAlias = Callable[[bytes], object]


class Generate(Protocol):
    """Calls a top-level function in the compiler's process, unless the disk cache has its result."""

    async def __call__(self, function: Callable[..., T], /, *args: Any) -> T: ...


@define(eq=False)
class ProgramState:
    """What the kernels of one built program share on one device."""

    generate: Generate  # for code that a launch waits for
    generate_later: Generate  # for code that nothing waits for, which must not hold up other builds
    print_sink: PrintSink | None = None  # None is sys.stdout
    warning_sink: Callable[[str, type[Warning]], object] | None = None  # None is `warnings`
    eager: bool = False  # -clq-eager
    warned: set[Hashable] = Factory(set)  # the keys of reports; that of a stray read is its place
    variables: Any = None  # the device's own record of the program-scope variables
    tag: int = Factory(new_tag)  # in the pointers to its variables and constants

    def warn(
        self, message: str, category: type[Warning] = RuntimeWarning, place: Place | None = None
    ) -> None:
        """Raises what a filter makes of it."""
        if self.warning_sink:
            self.warning_sink(message, category)
        elif place:
            warnings.warn_explicit(message, category, place.file, place.line)
        else:
            warnings.warn(message, category, stacklevel=2)


class Executable:
    """A loaded kernel. Its code is unloaded once nothing refers to it."""

    def __init__(
        self,
        program: ProgramState,
        *,
        local_bytes: int = 0,
        private_bytes: int = 0,
        written: frozenset[int] = frozenset(),
        pointers: PointerUse | None = None,
        can_fault: bool = True,
        notes: tuple[str, ...] = (),
        resources: dict[str, int] | None = None,
        object_file: bytes = b"",
    ) -> None:
        self.program = program
        self.local_bytes = local_bytes  # of the __local variables that the kernel declares
        self.private_bytes = private_bytes
        self.written = written  # parameters that it may write through, even if they are const
        self.pointers = pointers  # if they escape the launch, whose block then needs a trailer
        self.can_fault = can_fault
        self.notes = notes  # for the build log
        self.resources = resources or {}  # what else it uses, such as registers
        self.object_file = object_file

    async def specialize(self, block: bytes) -> None:
        """Builds the best code for this launch block. With -clq-eager the first launch waits for it."""

    def judge(self, sites: Sites, report: bytes) -> KernelFault | None:
        """Warns of a finished launch's stray reads, and returns the error that fails it, if any."""
        refused = None
        for read in sites.stray_reads(report, find_pointee):
            warning = Report(OutOfBoundsWarning, read.place, read.message, read.place)
            error = self.warn_once(warning, is_fatal=read.is_fatal)
            refused = refused or error
        fault = sites.fault(report, find_pointee)
        return KernelFault(fault.message) if fault else refused

    def warn_once(self, report: Report, *, is_fatal: bool) -> KernelFault | None:
        """Returns the error that fails the launch instead, if any."""
        if is_fatal:
            return KernelFault(report.message)
        if report.key not in self.program.warned:
            try:
                self.program.warn(report.message, report.category, report.place)
            except Exception as cause:  # A filter made it an error, or it cannot be shown.
                error = KernelFault(report.message)
                error.__cause__ = cause.with_traceback(None)
                return error
            self.program.warned.add(report.key)
        return None

    def emit(self, printed: memoryview) -> HostError | None:
        """`print_in_steps` in one go, for a thread that nothing else waits for."""
        return run_to_end(self.print_in_steps(printed))

    def print_in_steps(self, printed: memoryview) -> Generator[None, None, HostError | None]:
        """Writes out a finished launch's printf buffer, and returns the error that fails it, if any.

        It yields after about each millisecond of work, and only if there is more.
        """
        decoder, sink = printf.Decoder(printed), self.program.print_sink
        # A character that was printed a byte at a time may lie across two steps.
        to_text = codecs.getincrementaldecoder("utf-8")("replace").decode
        while True:
            data = decoder.read()
            try:
                if sink is not None:
                    sink(data)
                elif text := to_text(data, decoder.is_done):
                    print(text, end="", flush=True)
                if decoder.is_done:
                    for problem in decoder.problems:
                        self.program.warn(problem)
                    return None
            except Exception as cause:  # A closed pipe, say, or a warning that a filter made an error.
                error = HostError(f"printf failed with {cause!r}")
                error.__cause__ = cause.with_traceback(None)
                return error
            yield


def run_to_end(steps: Generator[None, None, T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result
