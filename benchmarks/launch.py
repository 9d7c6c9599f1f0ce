"""One kernel launch, described without reference to any runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# NumPy's stubs type most arithmetic on arrays as Any, so a stricter name would only call for casts.
Array = Any


@dataclass(frozen=True)
class Local:
    """A __local argument of this many bytes."""

    nbytes: int


@dataclass(frozen=True)
class Picture:
    """A read-only image2d_t argument: normalized RGBA bytes, of shape (height, width, 4)."""

    pixels: np.ndarray


@dataclass(frozen=True)
class Launch:
    """Arrays among `args` become buffers. The first one is the output."""

    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    args: tuple[Any, ...]
    rtol: float = 1e-4
    # Share of outputs that may differ, where one rounding decides a branch.
    outliers: float = 0.0
    # Computes the output from `args`, in NumPy.
    reference: Callable[..., Array] | None = None

    def expected(self) -> np.ndarray:
        assert self.reference is not None
        return np.reshape(self.reference(*self.args), self.args[0].shape)

    def agrees(self, got: np.ndarray, expected: np.ndarray) -> bool:
        if got.dtype.kind == "f":
            same = np.isclose(got, expected, rtol=self.rtol, atol=self.rtol * np.abs(expected).mean())
        else:
            same = got == expected
        return bool(1 - same.mean() <= self.outliers)
