import numpy as np


async def launch(ctx, program, name, *scalars, dtype=np.int32, device=None):
    """Runs one work-item on a zeroed element, and returns what it stored there."""
    queue, out = ctx.queue(device), ctx.zeros(1, dtype)
    await (await queue.enqueue_nd_range(program.kernel(name), (1,), args=(out, *scalars)))
    return (await queue.read(out))[0]
