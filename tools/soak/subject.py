"""Runs a case on clq's CPU device. The compiler works in this process, and caches no kernel."""

import gc
import operator
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from random import Random
from typing import Any
from unittest import mock

import attrs
import numpy as np
import trio

import clq
from clq.compiler import abi, debugging
from clq.compiler.abi import Facts
from clq.compiler.cpu import llvm
from clq.compiler.cpu.code import CpuCode, CpuTarget
from clq.compiler.cpu.generate import warm_up
from clq.compiler.frontend import Unit, compile_source
from clq.compiler.request import CodegenRequest
from clq.devices import specs
from clq.devices.cpu import encoding, history, library
from clq.devices.cpu.device import CpuDevice
from clq.devices.cpu.executable import CpuExecutable, Variant
from clq.devices.cpu.variants import Tuner
from clq.devices.executable import Executable, ProgramState
from clq.program.origins import FromLink
from clq.system import cache
from tools.soak.case import Build, Case
from tools.soak.worker import Failed

# A mixed launch starts on one of the other two builds, and moves to the other.
BUILDS = ("quick", "specialized", "mixed")
# The x86 features that a CPU lacks if its vectors have this width.
_LACKED = {4: "avx|fma|f16c|amx|evex|vaes|vpclmul|sha512|sm3|sm4", 8: "avx512|avx10|amx|evex"}
_MACHINE = llvm._machine

call_compiler = operator.call  # which tools/emulate/host_compiler.py replaces
_generated: dict[tuple[Any, ...], Any] = {}  # for one case: an eager program needs the quick build too


def prepare() -> None:
    """What each worker would otherwise do after its fork."""
    sys.setrecursionlimit(100_000)
    warm_up()
    gc.freeze()


def check(source: str, name: str, case: Case, builds: tuple[str, ...], wanted: np.ndarray) -> None:
    """Raises `Failed` unless each of these builds of the kernel `name` gives the wanted bytes."""
    gc.disable()
    try:
        unit = _translate(source, case.build.options)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", ".*works only in step")
            trio.run(_check, unit, name, case, builds, wanted)
    finally:
        _generated.clear()
        gc.collect(0)


@lru_cache(maxsize=1)
def _translate(source: str, options: str) -> Unit:
    gc.collect()
    return call_compiler(_run_front_end, source, options)


def _run_front_end(source: str, options: str) -> Unit:
    with mock.patch.object(cache, "store"):
        return compile_source(source, f"-w {options}")


async def _check(unit: Unit, name: str, case: Case, builds: tuple[str, ...], wanted: np.ndarray) -> None:
    launch, device = case.launch, _Device.of(case)
    failure = None
    async with clq.open_context([device]) as ctx:
        queue, executor = ctx.queue(), ctx.program("")._executor
        for build in builds:
            device.build[:] = [build]
            program = clq.Program(
                executor, {device: FromLink(attrs.evolve(unit, eager=build == "specialized"))}
            )
            arrays = launch.arrays()
            buffers = {id(array): ctx.buffer(array, copy=False) for array in arrays}
            args = [buffers[id(array)] for array in arrays]
            args += [clq.Local(4 * launch.group_items), launch.n, launch.real]
            try:
                event = await queue.enqueue_nd_range(
                    program.kernel(name),
                    launch.size,
                    launch.local_size,
                    args=args,
                    global_offset=launch.offset,
                )
                await event.wait()
                failure = _difference(np.concatenate(arrays[:2]), wanted, build)
            except clq.Error as error:
                failure = Failed(f"{type(error).__name__} in the {build} build", str(error))
            if failure:
                break
    if failure:
        raise failure


def _difference(got: np.ndarray, wanted: np.ndarray, build: str) -> Failed | None:
    wrong = np.flatnonzero(got != wanted)
    if not wrong.size:
        return None
    buffer, at = divmod(int(wrong[0]), got.size // 2)
    shown = slice(wrong[0] - at % 4, wrong[0] - at % 4 + 16)
    return Failed(
        f"wrong result in the {build} build",
        f"{wrong.size} bytes differ. From byte {at - at % 4} of `{['out', 'twin'][buffer]}`:\n"
        f"wanted {wanted[shown].tobytes().hex(' ', -4)}\ngot    {got[shown].tobytes().hex(' ', -4)}",
    )


@attrs.frozen(eq=False, repr=False, kw_only=True)
class _Device(CpuDevice):
    """The CPU, with the target and the facts that a case asks for."""

    case: Case
    build: list[str] = attrs.Factory(list)  # the one that the next program gets

    @classmethod
    def of(cls, case: Case) -> "_Device":
        cpu = specs.from_spec("cpu")
        fields = {each.alias: getattr(cpu, each.name) for each in attrs.fields(CpuDevice) if each.init}
        return cls(**fields | {"width": case.build.width, "compute_units": case.build.threads}, case=case)

    async def _target(self) -> CpuTarget:
        return _target_for(self.case.build, await super()._target())

    async def _load(self, request: CodegenRequest, program: ProgramState) -> Executable:
        program.generate = partial(_generate, self.case)
        executable = await super()._load(request, program)
        if self.build == ["mixed"]:
            assert isinstance(executable, CpuExecutable)
            _mix(executable, len(self.case.launch.size), backwards=self.case.launch.seed % 4 == 0)
        return executable

    def _history(self, request: CodegenRequest, target: CpuTarget) -> history.History:
        return _Forgetful("", request.signature, history.sanitizer_facts(request))


def _mix(executable: CpuExecutable, dimensions: int, *, backwards: bool) -> None:
    """Backwards, a launch leaves a build whose tasks may go in any order, as it leaves a general one."""
    codes = [code for code in _generated.values() if isinstance(code, CpuCode)]
    for index, code in enumerate(codes[::-1] if backwards else codes):
        facts = Facts(((abi.WORK_DIM, dimensions),) * index)  # The build that knows more is the better.
        variant = Variant(history.Build(code, facts), sample_ns=1 << 62)
        executable._variants[variant.address] = variant
        library.load().clq_set_variant(executable._address, index, variant.address)
    encoding.KernelHead.from_buffer(executable._record).starts_quick = True


def _target_for(build: Build, host: CpuTarget) -> CpuTarget:
    target = attrs.evolve(host, cores=build.cores, fast_gathers=build.fast_gathers)
    return narrowed(target, build.width) if build.narrow_cpu and build.width in _LACKED else target


def narrowed(target: CpuTarget, width: int) -> CpuTarget:
    return attrs.evolve(target, features=re.sub(rf"\+(?={_LACKED[width]})", "-", target.features))


async def _generate(case: Case, function: Callable[..., Any], *args: Any) -> Any:
    args = tuple(_some_of(arg, case, args[0]) if isinstance(arg, Facts) else arg for arg in args)
    key = (function, *(arg for arg in args if isinstance(arg, Facts)))
    if key not in _generated:
        settings = debugging.current()
        settings = attrs.evolve(settings, verify=True, skip=(*settings.skip, *case.build.skipped.split()))
        try:
            _generated[key] = call_compiler(_run_back_end, case.build.fast_codegen, settings, function, args)
        except Exception as error:
            raise clq.BuildError("".join(traceback.format_exception(error, limit=-6))) from None
    return _generated[key]


def _run_back_end(is_fast: bool, *call: Any) -> Any:
    with mock.patch.object(llvm, "_machine", _unoptimizing if is_fast else _MACHINE):
        return debugging.call_with(*call)


def _unoptimizing(triple: str, cpu: str, features: str, level: int) -> Any:
    return _MACHINE(triple, cpu, features, 0)


def _some_of(facts: Facts, case: Case, request: CodegenRequest) -> Facts:
    if case.launch.seed % 5:
        facts = attrs.evolve(facts, admitted=True, example=facts.words)
    if case.build.general:
        facts = Tuner(request.signature).for_any_size(facts)
    rng, known = Random(case.launch.seed), case.build.known
    words = tuple(word for word in facts.words if rng.random() < known)
    return attrs.evolve(facts, words=words, disjoint=facts.disjoint and rng.random() < known)


class _Forgetful(history.History):
    """A slow first launch must not start a build of its own."""

    def observe(self, facts: Facts, ns: int) -> None:
        return None
