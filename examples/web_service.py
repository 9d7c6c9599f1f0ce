"""A web service on aiohttp that runs a kernel for each request. It needs `pip install aiohttp`.

POST /collatz takes 32-bit numbers, and answers with a histogram of how many steps each takes to reach 1.
The kernel trusts its input: a number that takes over 255 steps writes past the histogram, and 0 never ends.
Neither harms the service, or another request.

Run alone, this serves a crowd of clients of its own. With `--port N` it serves yours, on loopback.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np
from aiohttp import ClientSession, TCPConnector, web

import clq

SOURCE = """
__kernel void collatz(__global const uint *numbers, __global uint *histogram) {
    uint steps = 0;
    for (ulong n = numbers[get_global_id(0)]; n != 1; n = n % 2 ? 3 * n + 1 : n / 2)
        steps++;
    atomic_inc(&histogram[steps]);
}
"""
BINS = 256


@asynccontextmanager
async def serve(port: int = 0, seconds: float = 30) -> AsyncIterator[str]:
    """Gives the service's URL. A request may take `seconds`."""
    async with clq.open_context() as ctx:
        program = ctx.program(SOURCE)
        await program.build()

        async def collatz(request: web.Request) -> web.Response:
            body = await request.read()
            if len(body) % 4:
                raise web.HTTPBadRequest(text="the body is 32-bit numbers, little-endian")
            numbers, histogram = ctx.buffer(np.frombuffer(body, "<u4")), ctx.zeros(BINS, np.uint32)
            try:
                # A timeout or a lost client cancels this block, which stops the queue's kernel.
                async with asyncio.timeout(seconds), ctx.queue() as queue:
                    await queue.enqueue_nd_range(
                        program.kernel("collatz"), len(numbers), args=(numbers, histogram)
                    )
                    return web.json_response((await queue.read(histogram)).tolist())
            except TimeoutError:
                raise web.HTTPGatewayTimeout(text=f"no answer within {seconds} s") from None
            except clq.Error as error:
                raise web.HTTPUnprocessableEntity(text=str(error.__cause__ or error)) from None

        app = web.Application()
        app.router.add_post("/collatz", collatz)
        runner = web.AppRunner(app, handler_cancellation=True)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/collatz"
        finally:
            await runner.cleanup()


def steps_of(n: int) -> int:
    return 0 if n == 1 else 1 + steps_of(3 * n + 1 if n % 2 else n // 2)


STEPS = np.array([0, *map(steps_of, range(1, 3000))])


async def client(session: ClientSession, url: str, number: int) -> str:
    """Of every ten clients, one makes the kernel fault, and one makes it hang and then leaves."""
    numbers = np.random.default_rng(number).integers(1, len(STEPS), 1024).astype("<u4")
    numbers[0] = {0: 6171, 1: 0}.get(number % 10, 1)
    try:
        async with (
            asyncio.timeout(None if numbers[0] else 0.2),
            session.post(url, data=numbers.tobytes()) as reply,
        ):
            if numbers[0] == 6171:
                assert reply.status == 422 and "histogram" in await reply.text()
                return "were told of their fault"
            assert await reply.json() == np.bincount(STEPS[numbers], minlength=BINS).tolist()
            return "got the right answer"
    except TimeoutError:
        return "disconnected"


async def crowd(url: str, clients: int = 200) -> Counter[str]:
    async with ClientSession(connector=TCPConnector(limit=clients)) as session:
        return Counter(await asyncio.gather(*(client(session, url, number) for number in range(clients))))


async def main(port: int | None) -> None:
    async with serve(port or 0) as url:
        if port is not None:
            print(f"serving {url}", flush=True)
            await asyncio.Event().wait()
        for outcome, count in (await crowd(url)).most_common():
            print(f"{count} clients {outcome}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int)
    asyncio.run(main(parser.parse_args().port))
