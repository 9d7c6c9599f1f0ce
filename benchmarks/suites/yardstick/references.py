"""Each kernel in NumPy. A function takes the kernel's arguments, changes none, and returns the output."""

import numpy as np

from benchmarks.launch import Array, Local
from benchmarks.suites.inputs import f32, i32, u32

GROUP = 256


def saxpy(out: Array, x: Array, y: Array, a: float, n: int) -> Array:
    return a * x + y


def _normal_cdf(d: Array) -> Array:
    k = 1 / (1 + 0.2316419 * np.abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.39894228 * np.exp(-0.5 * d * d) * poly
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(call: Array, spot: Array, strike: Array, years: Array, rate: float, vol: float) -> Array:
    spread = vol * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    return spot * _normal_cdf(d1) - strike * np.exp(-rate * years) * _normal_cdf(d1 - spread)


def mandelbrot(out: Array, width: int, scale: float, limit: int) -> Array:
    axis = np.arange(width, dtype=f32) * scale
    c = ((axis - 2) + 1j * (axis[:, None] - 1.25)).ravel()
    steps, live, z = np.zeros_like(out), np.arange(c.size), np.zeros_like(c)
    for _ in range(limit):
        steps[live] += 1
        z = z * z + c
        inside = z.real**2 + z.imag**2 <= 4
        live, z, c = live[inside], z[inside], c[inside]
    return steps


def nbody(out: Array, body: Array, tile: Local, n: int) -> Array:
    accel, position = np.zeros_like(out), body[:, :3].T.copy()
    for *other, mass in body:
        d = np.array(other)[:, None] - position
        inverse = 1 / np.sqrt((d * d).sum(axis=0) + 0.01)
        accel[:, :3] += (d * (mass * inverse * inverse * inverse)).T
    return accel


def gemm_naive(c: Array, a: Array, b: Array, n: int) -> Array:
    return a @ b


gemm_tiled = gemm_naive


def reduce_sum(partial: Array, x: Array, scratch: Local) -> Array:
    return x.reshape(-1, GROUP).sum(axis=1)


def scan(out: Array, x: Array, scratch: Local) -> Array:
    return x.reshape(-1, GROUP).cumsum(axis=1, dtype=i32)


def convolve(out: Array, image: Array, taps: Array, w: int, h: int, radius: int) -> Array:
    padded, total = np.pad(image, radius, "edge"), np.zeros_like(out)
    for (dy, dx), tap in np.ndenumerate(taps.reshape(2 * radius + 1, -1)):
        total += tap * padded[dy : dy + h, dx : dx + w]
    return total


def jacobi(out: Array, flat: Array, n: int) -> Array:
    u = flat.reshape(n, n)
    relaxed = u.copy()
    relaxed[1:-1, 1:-1] = 0.25 * (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1])
    return relaxed


def transpose(out: Array, matrix: Array, n: int) -> Array:
    return matrix.reshape(n, n).T.copy()


def histogram(per_group: Array, values: Array, n: int) -> Array:
    first_bin = np.resize(np.arange(per_group.size) // GROUP * 256, int(n))
    return np.bincount(first_bin + values, minlength=per_group.size).astype(u32)


def spmv(y: Array, row_start: Array, column: Array, value: Array, x: Array) -> Array:
    return np.add.reduceat(value * x[column], row_start[:-1])


def mix_bits(out: Array, key: int, rounds: int) -> Array:
    a, b = np.arange(out.size, dtype=u32), np.full_like(out, key)
    for _ in range(rounds):
        a += b
        b = (b << 13 | b >> 19) ^ a
        a = (a << 7 | a >> 25) + (b * np.uint64(0x9E3779B9) >> 32).astype(u32)
    return a ^ b


def nearest_centre(label: Array, point: Array, centres: Array, dims: int, k: int) -> Array:
    columns = point.T.copy()
    return np.argmin([((columns - centre[:, None]) ** 2).sum(axis=0) for centre in centres], axis=0).astype(
        i32
    )


def bitonic(out: Array, keys: Array, scratch: Local) -> Array:
    return np.sort(keys.reshape(-1, GROUP))
