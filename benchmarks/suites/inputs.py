"""Seeded inputs, the same in every process."""

import numpy as np
from numpy.typing import DTypeLike

M = 1 << 20
f32, i32, u32 = np.float32, np.int32, np.uint32


def uniform(
    seed: int, shape: int | tuple[int, ...], low: float = 0.0, high: float = 1.0, dtype: DTypeLike = f32
) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def rounded_up(sizes: tuple[int, ...], group: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-size // step) * step for size, step in zip(sizes, group, strict=True))
