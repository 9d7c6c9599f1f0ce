"""The launch of each kernel in kernels.cl, by the kernel's name."""

from collections.abc import Callable

import numpy as np

from benchmarks.launch import Launch
from benchmarks.suites.inputs import M, f32, i32, uniform
from benchmarks.suites.sub_groups.references import GROUP


def sub_group_sum(small: bool = False) -> Launch:
    n = 1024 if small else 4 * M
    return Launch((n,), (GROUP,), (np.zeros(n // GROUP, f32), uniform(1, n)))


def sub_group_gemv(small: bool = False) -> Launch:
    rows, n = (128, 100) if small else (16384, 256)
    arguments = np.zeros(rows, f32), uniform(1, (rows, n)), uniform(2, n), i32(n)
    return Launch((rows // 64 * GROUP,), (GROUP,), arguments)


def shuffle_scan(small: bool = False) -> Launch:
    n = 1024 if small else 4 * M
    return Launch((n,), (GROUP,), (np.zeros(n, i32), uniform(1, n, 0, 100).astype(i32)))


LAUNCHES: dict[str, Callable[[bool], Launch]] = {
    each.__name__: each for each in (sub_group_sum, sub_group_gemv, shuffle_scan)
}
