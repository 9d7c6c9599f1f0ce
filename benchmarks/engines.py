"""The runtimes under comparison, behind one interface, each in a process of its own."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any, Protocol
from unittest import mock

import numpy as np
import trio

import clq
from benchmarks.launch import Launch, Local, Picture

PEERS_HOME = Path(os.environ.get("CLQ_PEERS", Path.home() / ".cache/clq-peers"))
PEERS = [
    name
    for name in ("pocl", "intel")
    if any((PEERS_HOME / "icd" / name).glob("*.icd")) and find_spec("pyopencl")
]

ROUNDS = 3
HEAT_SECONDS = 0.75  # untimed launches first, so that a runtime can specialize a hot kernel
SETTLE_SECONDS = 0.02  # lets the previous engine's threads stop spinning

# `call(function, *args)` gives the result of `await function(engine, *args)` in the engine's process.
Call = Callable[..., Any]


class Engine(Protocol):
    def load(self, source: str, name: str, launch: Launch) -> None: ...
    async def run(self, times: int = 1) -> None: ...
    async def output(self) -> np.ndarray: ...


class Peer:
    """An installed OpenCL runtime, through PyOpenCL."""

    def __init__(self) -> None:
        import pyopencl

        self.cl: Any = pyopencl
        self.context = self.cl.Context(self.cl.get_platforms()[0].get_devices())
        self.queue = self.cl.CommandQueue(self.context)

    def load(self, source: str, name: str, launch: Launch) -> None:
        self.kernel = self.cl.Kernel(self.cl.Program(self.context, source).build(), name)
        self.launch = launch
        self.args = [self.argument(value) for value in launch.args]
        self.kernel.set_scalar_arg_dtypes(
            [a.dtype if isinstance(a, np.generic) else None for a in launch.args]
        )

    def argument(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            return self.cl.Buffer(self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=value)
        if isinstance(value, Picture):
            return self.cl.image_from_array(self.context, value.pixels, num_channels=4, norm_int=True)
        return self.cl.LocalMemory(value.nbytes) if isinstance(value, Local) else value

    async def run(self, times: int = 1) -> None:
        for _ in range(times):
            event = self.kernel(self.queue, self.launch.global_size, self.launch.local_size, *self.args)
        event.wait()

    async def output(self) -> np.ndarray:
        out: np.ndarray = np.empty_like(self.launch.args[0])
        self.cl.enqueue_copy(self.queue, out, self.args[0])
        return out


class Clq:
    """clq, through its public API."""

    def __init__(self, context: clq.Context, options: str = "") -> None:
        self.context, self.options, self.queue = context, options, context.queue()

    def load(self, source: str, name: str, launch: Launch) -> None:
        self.kernel = self.context.program(source, options=self.options).kernel(name)
        self.launch = launch
        self.args = [self.argument(value) for value in launch.args]

    def argument(self, value: object) -> Any:
        if isinstance(value, np.ndarray):
            return self.context.buffer(value)
        if isinstance(value, Picture):
            return self.context.image(value.pixels, normalized=True)
        return clq.Local(value.nbytes) if isinstance(value, Local) else value

    async def run(self, times: int = 1) -> None:
        for _ in range(times):
            event = await self.queue.enqueue_nd_range(
                self.kernel, self.launch.global_size, self.launch.local_size, args=self.args
            )
        await event

    async def output(self) -> np.ndarray:
        return await self.queue.read(self.args[0])


class NumPy:
    """The launch's NumPy version, in the place of its kernel."""

    def load(self, source: str, name: str, launch: Launch) -> None:
        self.launch = launch

    async def run(self, times: int = 1) -> None:
        for _ in range(times):
            self.result = self.launch.expected()

    async def output(self) -> np.ndarray:
        return self.result


def keep_to_quick_builds() -> None:
    """No kernel of this process becomes hot."""
    mock.patch("clq.devices.cpu.history.History.observe", lambda *_: None).start()


@asynccontextmanager
async def open_engine(name: str) -> AsyncIterator[Engine]:
    """`name` is a peer, "numpy", "clq", "clq-unchecked", "clq-quick", "clq-sanitize" or "clq@DEVICE"."""
    if name == "clq-quick":
        keep_to_quick_builds()
    if name in PEERS:
        yield Peer()
    elif name == "numpy":
        yield NumPy()
    else:
        async with clq.open_context([name.partition("@")[2] or "cpu"]) as context:
            yield Clq(context, f"-{name}" if name in ("clq-unchecked", "clq-sanitize") else "")


def _serve(name: str, pipe: Connection) -> None:
    async def main() -> None:
        async with open_engine(name) as engine:
            while request := await trio.to_thread.run_sync(pipe.recv):
                function, args = request
                pipe.send(await function(engine, *args))

    trio.run(main)


def environment_of(name: str, cache: str) -> dict[str, str]:
    environment = {"CLQ_CACHE_DIR": cache, "POCL_CACHE_DIR": cache}
    if name in PEERS:
        vendors = str(PEERS_HOME / "icd" / name)
        environment |= {"OCL_ICD_VENDORS": vendors, "PYOPENCL_NO_CACHE": "1", "PYTHONWARNINGS": "ignore"}
    if name == "intel":
        environment["LD_LIBRARY_PATH"] = str(PEERS_HOME / "intel/lib")
    return environment


@contextmanager
def engine_process(name: str) -> Iterator[Call]:
    """Starts an engine with an empty kernel cache. Call `warm_up` on it before measuring a build."""
    with tempfile.TemporaryDirectory() as cache:
        spawn = multiprocessing.get_context("spawn")
        ours, theirs = spawn.Pipe()
        process = spawn.Process(target=_serve, args=(name, theirs), daemon=True)
        with mock.patch.dict(os.environ, environment_of(name, cache)):
            process.start()
        theirs.close()

        def call(function: Callable[..., Awaitable[Any]], *args: object) -> Any:
            ours.send((function, args))
            return ours.recv()

        yield call
        ours.send(None)
        process.join()


async def warm_up(engine: Engine) -> None:
    """Loads a trivial kernel, and so pays for what a runtime does once per installation or process."""
    source = "__kernel void bump(__global int *x, int by) { x[get_global_id(0)] += by; }"
    engine.load(source, "bump", Launch((64,), (64,), (np.zeros(64, np.int32), np.int32(1)), reference=np.add))
    await engine.run()


async def timed(engine: Engine, times: int = 1) -> float:
    """Seconds per launch, from the first enqueue to the last completion."""
    start = time.perf_counter()
    await engine.run(times)
    return (time.perf_counter() - start) / times


async def heat(engine: Engine) -> None:
    end = time.perf_counter() + HEAT_SECONDS
    while time.perf_counter() < end:
        await engine.run()


def take_turns(
    engines: Mapping[str, Call], measure: Callable[[Any], Awaitable[list[float]]]
) -> dict[str, float]:
    """Each engine's median sample. They take turns, so that the machine's drift hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in engines}
    for call in engines.values():
        call(heat)
    for _ in range(ROUNDS):
        for name, call in engines.items():
            time.sleep(SETTLE_SECONDS)
            samples[name] += call(measure)
    return {name: median(values) for name, values in samples.items()}
