"""Evaluates expressions of OpenCL C on arrays, many of them in one launch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import trio

import clq
from tools.math_reference import Array

TYPE_NAMES = {
    "float16": "half",
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
}


class Call(NamedTuple):
    """An expression of x, y and z. It may store in `other`, of x's type, or `integer`."""

    expression: str
    arguments: Sequence[Array]
    result: Any = None  # the dtype, if it is not x's


def evaluate(
    calls: Mapping[Any, Call], options: str = "", width: int = 1, device: clq.Device | None = None
) -> dict[Any, Array]:
    """The value of each call, computed on vectors of `width`."""
    lengths = [len(call.arguments[0]) for call in calls.values()]
    work_items = -(-max(lengths) // width)
    suffix = str(width) if width > 1 else ""
    rows: list[Array] = []
    statements, results = [], []

    def add_row(values: Array) -> str:
        row = np.zeros(work_items * width * 8, np.uint8)
        row.view(values.dtype)[: len(values)] = values
        rows.append(row)
        return f"((__global {TYPE_NAMES[values.dtype.name]} *)(memory + {len(row) * (len(rows) - 1)}))"

    for call, length in zip(calls.values(), lengths, strict=True):
        types = [TYPE_NAMES[values.dtype.name] + suffix for values in call.arguments]
        statements.append(f"{{ {types[0]} other; int{suffix} integer;")
        for type, name, values in zip(types, "xyz", call.arguments, strict=False):
            row = add_row(values)
            statements.append(f"{type} {name} = " + (f"vload{width}(i, {row});" if suffix else f"{row}[i];"))
        row = add_row(np.zeros(length, dtype := call.result or call.arguments[0].dtype))
        results.append(rows[-1].view(dtype)[:length])
        value = f"({call.expression})"
        statements.append(f"vstore{width}({value}, i, {row}); }}" if suffix else f"{row}[i] = {value}; }}")

    memory = trio.run(_launch, "\n".join(statements), options, np.stack(rows), work_items, device)
    for row, updated in zip(rows, memory, strict=True):
        row[:] = updated
    return dict(zip(calls, results, strict=True))


async def _launch(
    statements: str, options: str, memory: Array, work_items: int, device: clq.Device | None
) -> Array:
    source = f"""
    #pragma OPENCL EXTENSION cl_khr_fp16 : enable
    __kernel void evaluate(__global uchar *memory) {{
        size_t i = get_global_id(0);
        {statements}
    }}
    """
    async with clq.open_context([device] if device else None) as context:
        queue, buffer = context.queue(), context.buffer(memory)
        kernel = context.program(source, options=options).kernel("evaluate")
        await queue.enqueue_nd_range(kernel, (work_items,), args=(buffer,))
        return await queue.read(buffer)
