"""Each kernel in NumPy. A function takes the kernel's arguments, changes none, and returns the output."""

from benchmarks.launch import Array
from benchmarks.suites.inputs import i32

GROUP = 256


def sub_group_sum(sums: Array, x: Array) -> Array:
    return x.reshape(-1, GROUP).sum(1)


def sub_group_gemv(y: Array, a: Array, x: Array, n: int) -> Array:
    return a @ x


def shuffle_scan(out: Array, x: Array) -> Array:
    return x.reshape(-1, GROUP).cumsum(1, dtype=i32).ravel()
