"""The launch of each kernel in kernels.cl, by the kernel's name."""

from collections.abc import Callable
from itertools import product

import numpy as np

from benchmarks.launch import Launch, Picture
from benchmarks.suites.inputs import M, f32, i32, rounded_up, u32, uniform

u8 = np.uint8
SPHERE = np.dtype(
    [("centre", f32, 4), ("colour", f32, 4), ("radius", f32), ("mirror", f32), ("padding", f32, 2)]
)
CAMERA = np.dtype([("view", f32, 12), ("focal", f32), ("width", i32), ("height", i32)])


def nv12_to_rgba(small: bool = False) -> Launch:
    w, h = (70, 22) if small else (3840, 2160)
    planes = uniform(1, (h, w), 16, 236, u8), uniform(2, (h // 2, w), 16, 241, u8)
    args = np.zeros((h, w, 4), u8), *planes, i32(w), i32(h)
    return Launch(rounded_up((w, h), (32, 8)), (32, 8), args, outliers=0.01)


def median3x3(small: bool = False) -> Launch:
    w, h = (70, 22) if small else (1920, 1080)
    args = np.zeros((h, w), u8), uniform(1, (h, w), 0, 256, u8), i32(w), i32(h)
    return Launch(rounded_up((w, h), (16, 16)), (16, 16), args)


def undistort(small: bool = False) -> Launch:
    w, h = (70, 22) if small else (1280, 720)
    args = np.zeros((h, w, 4), f32), Picture(uniform(1, (h, w, 4), 0, 256, u8)), f32(0.08), f32(-0.02)
    return Launch(rounded_up((w, h), (16, 8)), (16, 8), args, rtol=2e-3)


def wave3d(small: bool = False) -> Launch:
    nx, ny, nz = (45, 15, 13) if small else (208, 196, 150)
    shape, group = (nz, ny, nx), (32, 4, 2)
    coefficients = np.array([-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560], f32)
    fields = uniform(1, shape, -1, 1), uniform(2, shape, -1, 1), uniform(3, shape, 0.05, 0.1)
    args = np.zeros(shape, f32), *fields, coefficients, i32(nx), i32(ny), i32(nz)
    return Launch(rounded_up((nx - 8, ny - 8, nz - 8), group), group, args)


def lennard_jones(small: bool = False) -> Launch:
    side, spacing, cutoff, skin = 7 if small else 42, 1.1, 2.5, 0.2
    atoms, box = side**3, side * spacing
    sites = np.indices((side,) * 3).reshape(3, -1).T
    position = np.zeros((atoms, 4))
    position[:, :3] = spacing * sites + uniform(1, (atoms, 3), -0.1, 0.1, float)
    offsets = [offset for offset in product(range(-2, 3), repeat=3) if any(offset)]
    near = np.array([(sites + offset) % side @ [side * side, side, 1] for offset in offsets], i32)
    apart = (position[near] - position + box / 2) % box - box / 2
    listed = np.linalg.norm(apart, axis=2) < cutoff + skin
    neighbours = np.take_along_axis(near, np.argsort(~listed, axis=0, kind="stable"), axis=0)
    lists = np.ascontiguousarray(neighbours), listed.sum(axis=0, dtype=i32)
    args = np.zeros((atoms, 4)), position, *lists, np.float64(box), np.float64(cutoff**2), i32(atoms)
    return Launch(rounded_up((atoms,), (128,)), (128,), args, rtol=1e-10)


def ray_trace(small: bool = False) -> Launch:
    (w, h), count = (70, 42) if small else (900, 500), 24
    spheres = np.zeros(count, SPHERE)
    spheres["centre"] = uniform(1, (count, 4), -1, 1) * [4.5, 2.5, 3, 0] + [0, 0, 10, 0]
    spheres["colour"] = uniform(2, (count, 4), 0.2, 1)
    spheres["radius"] = uniform(3, count, 0.4, 1.1)
    spheres["mirror"][::2] = 0.6
    args = np.zeros((h, w, 4), f32), spheres.view(u8), i32(count), i32(w), i32(h)
    return Launch(rounded_up((w, h), (8, 8)), (8, 8), args, rtol=2e-3, outliers=0.005)


def splat_depth(small: bool = False) -> Launch:
    w, h, count, items = (64, 48, 9000, 512) if small else (640, 480, 2 * M, 64 * 256)
    view = [0.96, 0, 0.28, 0.1, 0, 1, 0, -0.2, -0.28, 0, 0.96, 4]
    camera = np.array([(view, 0.6 * w, w, h)], CAMERA)[0]
    args = np.full((h, w), 0xFFFFFFFF, u32), uniform(1, (count, 3), -3, 3), u32(count), camera
    return Launch((items,), (256,), args, outliers=0.005)


def sha256_block(small: bool = False) -> Launch:
    n = 192 if small else M // 4
    primes = np.array([p for p in range(2, 312) if all(p % d for d in range(2, p))])
    initial, constants = ((root % 1 * 2**32).astype(u32) for root in (np.sqrt(primes[:8]), np.cbrt(primes)))
    return Launch(
        (n,), (64,), (np.zeros((n, 8), u32), uniform(1, (n, 16), 0, 2**32, u32), initial, constants)
    )


def asian_option(small: bool = False) -> Launch:
    paths, items, steps = (1000, 256, 12) if small else (50_000, 32 * 128, 52)
    drift, vol = (0.03 - 0.5 * 0.25**2) / steps, 0.25 / steps**0.5
    args = np.zeros(paths, f32), i32(paths), i32(steps), f32(100), f32(95), f32(drift), f32(vol)
    return Launch((items,), (128,), args, rtol=1e-3)


def softmax(small: bool = False) -> Launch:
    rows, cols = (6, 300) if small else (4096, 1500)
    args = np.zeros((rows, cols), f32), uniform(1, (rows, cols), -20, 20, np.float16), i32(cols), f32(0.125)
    return Launch((rows * 64,), (64,), args)


def fft_radix4(small: bool = False) -> Launch:
    n, p = (1024, 64) if small else (4 * M, 1024)
    return Launch((n // 4,), None, (np.zeros((n, 2), f32), uniform(1, (n, 2), -1, 1), i32(p)))


def lattice_boltzmann(small: bool = False) -> Launch:
    nx, ny = (70, 22) if small else (1200, 600)
    y, x = np.indices((ny, nx))
    solid = (np.hypot(x - nx / 4, y - ny / 2) < ny / 8) | (y == 0) | (y == ny - 1)
    at_rest = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, f32)
    cells = at_rest[:, None, None] * uniform(1, (9, ny, nx), 0.9, 1.1)
    args = np.zeros_like(cells), cells, solid.astype(np.int8), i32(nx), i32(ny), f32(1.7)
    return Launch(rounded_up((nx, ny), (64, 2)), (64, 2), args)


LAUNCHES: dict[str, Callable[..., Launch]] = {
    launch.__name__: launch
    for launch in (
        *(nv12_to_rgba, median3x3, undistort, wave3d, lennard_jones, ray_trace),
        *(splat_depth, sha256_block, asian_option, softmax, fft_radix4, lattice_boltzmann),
    )
}
