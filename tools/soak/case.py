"""One trial of the soak: a kernel, its launch, and the builds that it gets."""

import json
from collections.abc import Sequence
from math import prod
from pathlib import Path
from random import Random

import attrs
import numpy as np
from attrs import field, frozen

from clq.compiler.debugging import OPTIMIZATIONS
from tools.soak.marks import plain

# Every kernel takes these. It writes only to `out` and `twin`, and `small` has one int from 0 to 7 for each
# work-item.
PARAMETERS = {
    "out": "global uchar *",
    "twin": "global uchar *",
    "in": "global uint *",
    "small": "global const int *",
    "floats": "global float *",
    "doubles": "global double *",
    "given": "local int *",
    "n": "int ",
    "real": "float ",
}
INPUT_ELEMENTS = 1024  # of any type
MAX_ELEMENT_BYTES = 32
ZEROED_BYTES = 128  # at the start of `out`, for counters; the rest starts as noise
ALIGNMENT = 128
WIDTHS = (4, 8, 16)
# Without these two, builds take several times as long.
_SKIPPABLE = [name for name in OPTIMIZATIONS if name not in ("mem2reg", "simplify")]
_SPECIAL_REALS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 3e9, -3e9, 1e20, 1e-40, np.inf, -np.inf, np.nan)


def _sizes(sizes: Sequence[int] | None) -> tuple[int, ...] | None:
    return None if sizes is None else tuple(sizes)


@frozen
class Launch:
    size: tuple[int, ...] = field(default=(1,), converter=tuple)
    local_size: tuple[int, ...] | None = field(default=None, converter=_sizes)
    offset: tuple[int, ...] = field(default=(0,), converter=tuple)
    n: int = 1
    real: float = 1.0
    out_bytes: int = ZEROED_BYTES
    aliased: bool = False  # `twin` is `out`
    seed: int = 0  # of the buffers' contents
    sub_group_size: int = 32  # as the kernel's text has it

    @property
    def items(self) -> int:
        return prod(self.size)

    @property
    def group_items(self) -> int:
        return prod(self.local_size or ())

    def arrays(self) -> list[np.ndarray]:
        """The bytes of each buffer, in the parameters' order."""
        rng = np.random.default_rng(self.seed)
        input_bytes = (INPUT_ELEMENTS + 1) * MAX_ELEMENT_BYTES
        out, twin, noise = (
            rng.integers(256, size=size, dtype=np.uint8)
            for size in (self.out_bytes, self.out_bytes, input_bytes)
        )
        out[:ZEROED_BYTES] = 0
        # In runs, so that the lanes of a vector sometimes agree.
        small = rng.integers(8, size=self.items, dtype=np.int32).repeat(rng.choice([1, 1, 1, 5, 24]))
        reals = rng.normal(0, 40, input_bytes // 4)
        reals[::11] = rng.choice(_SPECIAL_REALS, reals[::11].size)
        arrays = [*map(_aligned, (out, twin, noise, small[: self.items], reals.astype(np.float32), reals))]
        if self.aliased:
            arrays[1] = arrays[0]
        return arrays


def _aligned(array: np.ndarray) -> np.ndarray:
    """Kernels look at the low bits of pointers."""
    room = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy = room[-room.ctypes.data % ALIGNMENT :][: array.nbytes]
    copy[:] = array.view(np.uint8)
    return copy


@frozen
class Build:
    options: str = ""
    width: int = 8
    threads: int = 1
    cores: int = 2  # that the planner counts on
    narrow_cpu: bool = False  # with no instructions beyond those of a CPU whose vectors have this width
    fast_gathers: bool = False
    skipped: str = ""  # a pass that is left out, so that the others meet code that it would have changed
    known: float = 1.0  # the share of the launch's facts that the specialized build is told
    general: bool = False  # it is told no size or scalar
    fast_codegen: bool = False  # after its passes, LLVM selects instructions and registers without optimizing


def random_build(seed: int, options: str) -> Build:
    rng = Random(f"build {seed}")
    return Build(
        options=options,
        width=WIDTHS[seed % len(WIDTHS)],
        threads=rng.choice([1, 1, 1, 3]),
        cores=rng.choice([1, 1, 2, 2, 8]),
        narrow_cpu=rng.random() < 0.15,
        fast_gathers=rng.random() < 0.5,
        skipped=rng.choice(_SKIPPABLE) if rng.random() < 0.1 else "",
        known=rng.choice([1, 1, 1, 1, 0.9, 0.7]),
        general=rng.random() < 0.25,
    )


@frozen
class Case:
    """`text` has marks, and ends each name of program scope with `$`. Its kernel is `k$`."""

    text: str
    launch: Launch
    build: Build

    def source(self, suffix: str = "") -> str:
        return plain(self.text).replace("$", suffix)

    def save(self, path: Path) -> None:
        """As OpenCL C, whose first line is a comment with the launch and the build."""
        settings = json.dumps([attrs.asdict(self.launch), attrs.asdict(self.build)])
        lines = filter(str.strip, self.source().splitlines())
        path.write_text("\n".join([f"// {settings}", *lines, ""]))

    @classmethod
    def load(cls, path: Path) -> "Case":
        head, _, source = path.read_text().partition("\n")
        launch, build = json.loads(head.removeprefix("//"))
        return cls(source.replace("kernel void k(", "kernel void k$("), Launch(**launch), Build(**build))


def kernel_head() -> str:
    return f"kernel void k$({', '.join(type + name for name, type in PARAMETERS.items())})"


def joined(cases: Sequence[Case]) -> str:
    """One program, in which the kernel of case 3 is `k_3`. Starting clang costs more than a kernel does."""
    return "\n".join(case.source(f"_{number}") for number, case in enumerate(cases))
