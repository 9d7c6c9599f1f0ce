"""The launch of each kernel in kernels.cl, by the kernel's name."""

from collections.abc import Callable

import numpy as np

from benchmarks.launch import Launch, Local
from benchmarks.suites.inputs import M, f32, i32, u32, uniform


def saxpy(small: bool = False) -> Launch:
    n = 1000 if small else 16 * M
    return Launch((n,), None, (np.zeros(n, f32), uniform(1, n), uniform(2, n), f32(2), i32(n)))


def black_scholes(small: bool = False) -> Launch:
    n = 1000 if small else 4 * M
    options = uniform(1, n, 5, 30), uniform(2, n, 1, 100), uniform(3, n, 0.25, 10)
    return Launch((n,), None, (np.zeros(n, f32), *options, f32(0.02), f32(0.3)))


def mandelbrot(small: bool = False) -> Launch:
    n = 32 if small else 1024
    return Launch((n, n), None, (np.zeros(n * n, i32), i32(n), f32(2.5 / n), i32(256)), outliers=0.01)


def nbody(small: bool = False) -> Launch:
    n = 256 if small else 8192
    return Launch((n,), (128,), (np.zeros((n, 4), f32), uniform(1, (n, 4)), Local(128 * 16), i32(n)))


def gemm_naive(small: bool = False) -> Launch:
    n = 48 if small else 768
    return Launch((n, n), None, (np.zeros((n, n), f32), uniform(1, (n, n)), uniform(2, (n, n)), i32(n)))


def gemm_tiled(small: bool = False) -> Launch:
    naive = gemm_naive(small)
    return Launch(naive.global_size, (16, 16), naive.args)


def reduce_sum(small: bool = False) -> Launch:
    n = 1024 if small else 8 * M
    return Launch((n,), (256,), (np.zeros(n // 256, f32), uniform(1, n), Local(1024)))


def scan(small: bool = False) -> Launch:
    n = 1024 if small else 4 * M
    return Launch((n,), (256,), (np.zeros(n, i32), uniform(1, n, 0, 100, i32), Local(1024)))


def convolve(small: bool = False) -> Launch:
    w, h = (75, 23) if small else (1920, 1080)
    args = np.zeros((h, w), f32), uniform(1, (h, w)), uniform(2, 25), i32(w), i32(h), i32(2)
    return Launch((w, h), None, args)


def jacobi(small: bool = False) -> Launch:
    n = 48 if small else 2048
    return Launch((n, n), (16, 16), (np.zeros(n * n), uniform(1, n * n, dtype=float), i32(n)), rtol=1e-12)


def transpose(small: bool = False) -> Launch:
    n = 48 if small else 3008
    return Launch((n, n), (16, 16), (np.zeros(n * n, f32), uniform(1, n * n), i32(n)))


def histogram(small: bool = False) -> Launch:
    n, items = (9000, 4 * 256) if small else (8 * M, 64 * 256)
    return Launch((items,), (256,), (np.zeros(items, u32), uniform(1, n, 0, 256, np.uint8), u32(n)))


def spmv(small: bool = False) -> Launch:
    rows = 1000 if small else M // 4
    rng = np.random.default_rng(1)
    lengths = rng.integers(1, 32, rows)
    start = np.concatenate([[0], np.cumsum(lengths)]).astype(i32)
    column = (np.repeat(np.arange(rows), lengths) + rng.integers(-2000, 2000, start[-1])) % rows
    matrix = start, column.astype(i32), uniform(2, start[-1])
    return Launch((rows,), None, (np.zeros(rows, f32), *matrix, uniform(3, rows)))


def mix_bits(small: bool = False) -> Launch:
    n = 1000 if small else 2 * M
    return Launch((n,), None, (np.zeros(n, u32), u32(12345), i32(32)))


def nearest_centre(small: bool = False) -> Launch:
    n = 1000 if small else M // 4
    args = np.zeros(n, i32), uniform(1, (n, 8)), uniform(2, (32, 8)), i32(8), i32(32)
    return Launch((n,), None, args, outliers=1e-4)


def bitonic(small: bool = False) -> Launch:
    n = 1024 if small else M
    return Launch((n,), (256,), (np.zeros(n, u32), uniform(1, n, 0, 2**32, u32), Local(1024)))


LAUNCHES: dict[str, Callable[..., Launch]] = {
    launch.__name__: launch
    for launch in (
        *(saxpy, black_scholes, mandelbrot, nbody, gemm_naive, gemm_tiled, reduce_sum, scan),
        *(convolve, jacobi, transpose, histogram, spmv, mix_bits, nearest_centre, bitonic),
    )
}
