"""Runs kernels for the tests of built-ins."""

import warnings

import numpy as np
import trio

import clq

DTYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
INTEGERS = list(DTYPES)[:8]
FLOATS = list(DTYPES)[8:]
CL3 = "-cl-std=CL3.0"
FP16 = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"


def run(source, *args, size=(1,), local=None, offset=None, options="", allow_warnings=False):
    """Launches the kernel `k`. Arrays become buffers; returns those, and the images, as they end up.

    A function among the arguments makes its value from the context.
    """

    async def main():
        async with clq.open_context(["cpu"]) as ctx:
            queue = ctx.queue()
            kernel = ctx.program(FP16 + "#line 1\n" + source, options=options).kernel("k")
            values = [
                ctx.buffer(a) if isinstance(a, np.ndarray) else a(ctx) if callable(a) else a for a in args
            ]
            await (await queue.enqueue_nd_range(kernel, size, local, args=values, global_offset=offset))
            return [await queue.read(value) for value in values if isinstance(value, clq.Buffer | clq.Image)]

    with warnings.catch_warnings():
        if not allow_warnings:
            warnings.simplefilter("error")
        return trio.run(main)


def evaluate(expressions, options="", **inputs):
    """Each expression's value for each element of the inputs, whose names it may use.

    `expressions` maps the text to its type.
    """
    count = len(next(iter(inputs.values())))
    names = {np.dtype(code): name for name, code in DTYPES.items()}
    parameters = "".join(f", __global {names[array.dtype]} *all_{name}" for name, array in inputs.items())
    lines = [f"{names[array.dtype]} {name} = all_{name}[item];" for name, array in inputs.items()]
    for row, (text, type) in enumerate(expressions.items()):
        lines.append(f"((__global {type} *)(out + {row * count}))[item] = {text};")
    body = "\n".join(lines)
    source = f"__kernel void k(__global ulong *out{parameters}) {{ size_t item = get_global_id(0);\n{body} }}"
    out = np.zeros((len(expressions), count), np.uint64)
    out, *_ = run(source, out, *inputs.values(), size=(count,), options=options)
    return {
        text: row.view(DTYPES[type])[:count]
        for row, (text, type) in zip(out, expressions.items(), strict=True)
    }


def limits(type):
    info = np.iinfo(DTYPES[type])
    return int(info.min), int(info.max)


def assert_same(got, expected, message=""):
    """Equal, in the signs of zeros too."""
    expected = np.asarray(expected, got.dtype)
    np.testing.assert_array_equal(got, expected, message)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]), message)
