"""Each kernel in NumPy. A function takes the kernel's arguments, changes none, and returns the output."""

import numpy as np

from benchmarks.launch import Array, Picture
from benchmarks.suites.inputs import f32, u32
from benchmarks.suites.styles.launches import SPHERE

SUN = np.array([0.48, 0.8, -0.36], f32)
DIRECTIONS = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])


def nv12_to_rgba(rgba: Array, luma: Array, chroma: Array, width: int, height: int) -> Array:
    y = 1.164 * (luma - f32(16))
    u, v = ((chroma[:, first::2] - f32(128)).repeat(2, axis=0).repeat(2, axis=1) for first in (0, 1))
    channels = y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u, np.full_like(y, 255)
    return np.stack([np.rint(channel).clip(0, 255).astype(np.uint8) for channel in channels], axis=2)


def median3x3(dst: Array, src: Array, cols: int, rows: int) -> Array:
    padded = np.pad(src, 1, "edge")
    window = [padded[dy : dy + rows, dx : dx + cols] for dy, dx in np.ndindex(3, 3)]
    for i in range(5):
        for j in range(i + 1, 9):
            window[i], window[j] = np.minimum(window[i], window[j]), np.maximum(window[i], window[j])
    return window[4]


def undistort(out: Array, photo: Picture, k1: float, k2: float) -> Array:
    height, width, _ = photo.pixels.shape
    centre = np.array([height, width], f32)[:, None, None] / 2
    p = (np.indices((height, width), f32) + 0.5 - centre) / centre[1]
    r2 = (p * p).sum(axis=0)
    corner, (down, right) = np.divmod(centre + centre[1] * p * (1 + r2 * (k1 + r2 * k2)) - 0.5, 1)
    y, x = corner.astype(int)
    colour = np.zeros_like(out)
    for dy, dx in np.ndindex(2, 2):
        weight = (down if dy else 1 - down) * (right if dx else 1 - right) / 255
        colour += weight[..., None] * photo.pixels[(y + dy).clip(0, height - 1), (x + dx).clip(0, width - 1)]
    colour[..., :3] *= 1 + 0.2 * r2[..., None]
    return colour


def wave3d(
    out: Array, now: Array, before: Array, speed: Array, coeff: Array, nx: int, ny: int, nz: int
) -> Array:
    def inner(dz: int = 0, dy: int = 0, dx: int = 0) -> tuple[slice, ...]:
        return slice(4 + dz, nz - 4 + dz), slice(4 + dy, ny - 4 + dy), slice(4 + dx, nx - 4 + dx)

    laplacian = 3 * coeff[0] * now[inner()]
    for r in range(1, 5):
        laplacian += coeff[r] * sum(
            now[inner(*step)] + now[inner(*-step)] for step in r * np.eye(3, dtype=int)
        )
    after = np.zeros_like(out)
    after[inner()] = 2 * now[inner()] - before[inner()] + speed[inner()] * laplacian
    return after


def lennard_jones(
    out: Array, position: Array, neighbours: Array, counts: Array, box: float, cutoff2: float, atoms: int
) -> Array:
    force, xyz = np.zeros((4, atoms)), position[:, :3].T.copy()
    for k in range(counts.max()):
        d = xyz - xyz[:, neighbours[k]]
        d -= box * np.rint(d / box)
        r2 = (d * d).sum(axis=0)
        inv2 = ((k < counts) & (r2 < cutoff2)) / r2
        inv6 = inv2 * inv2 * inv2
        force[:3] += d * (24 * inv2 * inv6 * (2 * inv6 - 1))
        force[3] += 2 * inv6 * (inv6 - 1)
    return force.T


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i", a, b)


def _normalized(vectors: Array) -> Array:
    return vectors / np.sqrt(_dot(vectors, vectors))[:, None]


def _intersect(origin: Array, direction: Array, spheres: Array) -> tuple[Array, Array]:
    """For each ray, the nearest sphere or -1, and the distance to it."""
    nearest, distance = np.full(len(origin), -1), np.full(len(origin), np.inf, f32)
    for index, sphere in enumerate(spheres):
        to = sphere["centre"][:3] - origin
        b = _dot(to, direction)
        discriminant = b * b - _dot(to, to) + sphere["radius"] ** 2
        t = b - np.sqrt(np.maximum(discriminant, 0))
        closer = (discriminant >= 0) & (t > 0.01) & (t < distance)
        nearest[closer], distance[closer] = index, t[closer]
    return nearest, distance


def ray_trace(frame: Array, scene: Array, count: int, width: int, height: int) -> Array:
    spheres, (y, x) = scene.view(SPHERE), np.indices((height, width)).reshape(2, -1)
    direction = _normalized(np.stack([x - width / 2, height / 2 - y, np.full(x.size, width)], 1).astype(f32))
    origin, light = np.zeros_like(direction), np.zeros_like(direction)
    pixel, weight = np.arange(x.size), np.ones(x.size, f32)
    for _ in range(3):
        nearest, distance = _intersect(origin, direction, spheres)
        missed, hit = nearest < 0, (nearest >= 0) & (weight > 0)
        sky = 1 - (0.5 * direction[missed, 1:2] + 0.5) * [0.6, 0.4, 0]
        light[pixel[missed]] += weight[missed, None] * sky
        pixel, weight, direction, sphere = pixel[hit], weight[hit], direction[hit], spheres[nearest[hit]]
        origin = origin[hit] + distance[hit, None] * direction
        normal = _normalized(origin - sphere["centre"][:, :3])
        diffuse = np.maximum(normal @ SUN, 0) * (_intersect(origin, SUN, spheres)[0] < 0)
        light[pixel] += (weight * (1 - sphere["mirror"]) * (0.1 + diffuse))[:, None] * sphere["colour"][:, :3]
        weight = weight * sphere["mirror"]
        direction = direction - 2 * _dot(direction, normal)[:, None] * normal
    return np.pad(np.sqrt(light), [(0, 0), (0, 1)], constant_values=1)


def splat_depth(empty: Array, points: Array, count: int, camera: Array) -> Array:
    view, (height, width) = camera["view"].reshape(3, 4), empty.shape
    seen = points @ view[:, :3].T + view[:, 3]
    x, y, z = seen[seen[:, 2] >= 0.1].T
    u = np.floor(camera["focal"] * x / z).astype(int) + width // 2
    v = np.floor(camera["focal"] * y / z).astype(int) + height // 2
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    millimetres = empty.flatten()
    np.minimum.at(millimetres, (v * width + u)[inside], (1000 * z[inside]).astype(u32))
    return millimetres


def _rotations(x: Array, *amounts: int) -> Array:
    return np.bitwise_xor.reduce([x >> n | x << (32 - n) for n in amounts])


def sha256_block(digests: Array, blocks: Array, initial: Array, constants: Array) -> Array:
    w = list(blocks.byteswap().T.copy())
    while len(w) < 64:
        w.append(w[-16] + (_rotations(w[-15], 7, 18) ^ w[-15] >> 3) + w[-7])
        w[-1] += _rotations(w[-3], 17, 19) ^ w[-3] >> 10
    a, b, c, d, e, f, g, h = initial[:, None].repeat(len(blocks), axis=1)
    for word, constant in zip(w, constants, strict=True):
        t1 = h + _rotations(e, 6, 11, 25) + (e & f | ~e & g) + constant + word
        t2 = _rotations(a, 2, 13, 22) + (a & b | a & c | b & c)
        a, b, c, d, e, f, g, h = t1 + t2, a, b, c, d + t1, e, f, g
    return np.stack([a, b, c, d, e, f, g, h], axis=1) + initial


def _next_uniform(state: Array) -> Array:
    state *= 6364136223846793005
    state += 1442695040888963407
    return ((state >> 41).astype(f32) + 0.5) * 2**-23


def asian_option(
    out: Array, paths: int, steps: int, spot: float, strike: float, drift: float, vol: float
) -> Array:
    state = np.arange(1, paths + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    price, total = np.full_like(out, spot), np.zeros_like(out)
    for _ in range(steps):
        u1, u2 = _next_uniform(state), _next_uniform(state)
        price *= np.exp(drift + vol * np.sqrt(-2 * np.log(u1)) * np.cos(2 * np.pi * u2))
        total += price
    return np.maximum(total / f32(steps) - strike, 0)


def softmax(dst: Array, src: Array, cols: int, scale: float) -> Array:
    scores = scale * src.astype(f32)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def fft_radix4(y: Array, x: Array, p: int) -> Array:
    twiddles = np.exp(-0.5j * np.pi / p * np.outer(range(4), range(p))).astype(np.complex64)
    u0, u1, u2, u3 = x.view(np.complex64).reshape(4, -1, p) * twiddles[:, None]
    v0, v1, v2, v3 = u0 + u2, u0 - u2, u1 + u3, (u1 - u3) * -1j
    return np.stack([v0 + v2, v1 + v3, v0 - v2, v1 - v3], axis=1).view(f32)


def lattice_boltzmann(dst: Array, src: Array, solid: Array, nx: int, ny: int, omega: float) -> Array:
    f = np.array([np.roll(plane, step, axis=(1, 0)) for plane, step in zip(src, DIRECTIONS, strict=True)])
    e, weight = DIRECTIONS.astype(f32), np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, f32)
    rho = f.sum(axis=0)
    u = np.tensordot(e.T, f, 1) / rho
    eu = np.tensordot(e, u, 1)
    equilibrium = weight[:, None, None] * rho * (1 + 3 * eu + 4.5 * eu * eu - 1.5 * (u * u).sum(axis=0))
    return np.where(solid, f[[0, 3, 4, 1, 2, 7, 8, 5, 6]], f + omega * (equilibrium - f))
