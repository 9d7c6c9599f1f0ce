"""An async service over an unchanged PyOpenCL library, with a timeout for each request.

It needs `pip install pyopencl`, and no driver. The library is PyOpenCL's own arrays and element-wise
kernels. A request for 0 never ends; its timeout stops the kernel, and the other requests go on.
"""

import asyncio

import numpy as np

import clq

clq.driver.enable()  # On Windows with administrator rights, it must come before PyOpenCL's import.

import pyopencl as cl  # noqa: E402
import pyopencl.array  # noqa: E402
from pyopencl.elementwise import ElementwiseKernel  # noqa: E402

COLLATZ = "for (ulong n = x[i]; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) steps[i]++"


class Service:
    def __init__(self):
        [platform] = (each for each in cl.get_platforms() if each.name == "clq")
        self.context = cl.Context(platform.get_devices())
        self.collatz = ElementwiseKernel(self.context, "ulong *x, uint *steps", COLLATZ)

    async def count_steps(self, numbers, seconds):
        queue = cl.CommandQueue(self.context)  # A queue of its own keeps a request's failure from the others.
        # Transfers wait for the device. On the loop they would hold up the timeouts that free it.
        x = await asyncio.to_thread(cl.array.to_device, queue, np.array(numbers, np.uint64))
        steps = cl.array.zeros(queue, len(x), np.uint32)
        async with asyncio.timeout(seconds):
            await clq.driver.wait(self.collatz(x, steps))  # Cancelling this cancels the kernel.
        return (await asyncio.to_thread(steps.get)).tolist()


async def main():
    service = Service()
    requests = [([6, 7], 60), ([0], 0.5), ([27], 60)]
    answers = await asyncio.gather(*(service.count_steps(*each) for each in requests), return_exceptions=True)
    for (numbers, _), answer in zip(requests, answers, strict=True):
        print(numbers, "timed out" if isinstance(answer, TimeoutError) else f"take {answer} steps")


if __name__ == "__main__":
    asyncio.run(main())
