"""A simulation on a recorded graph: heat spreads through a plate, and a thermostat drives the heater.

Fifty steps and a reading are recorded once. Each replay is one enqueue and one event, and gives the
heater a new power. Run it as `python examples/thermostat.py`.
"""

import numpy as np
import trio

import clq

SOURCE = """
__kernel void diffuse(__global float *next, __global const float *now, __global const uchar *heater,
                      int width, float power) {
    int i = get_global_id(1) * width + get_global_id(0);
    float around = now[i - 1] + now[i + 1] + now[i - width] + now[i + width];
    next[i] = now[i] + 0.2f * (around - 4.0f * now[i]) + (heater[i] ? power : 0.0f);
}
"""
SIDE, REPLAYS = 64, 80
STEPS = 50  # even, so that each replay ends in the buffer where the next starts
SENSOR_ROW, SENSOR_COLUMN, TARGET = 32, 32, 60.0
HEATER = np.zeros((SIDE, SIDE), np.uint8)
HEATER[20:44, 20:26] = HEATER[20:44, 38:44] = 1


async def simulate() -> tuple[np.ndarray, list[float]]:
    """The plate at the end, and the power of each replay."""
    async with clq.open_context() as ctx:
        queue, diffuse, heater = ctx.queue(), ctx.program(SOURCE).kernel("diffuse"), ctx.buffer(HEATER)
        now, later = (ctx.zeros((SIDE, SIDE), np.float32) for _ in range(2))

        graph = queue.record()
        for _ in range(STEPS):
            args = later, now, heater, SIDE, clq.Param("power")
            # The range leaves out the rim, which stays at zero.
            await graph.enqueue_nd_range(diffuse, (SIDE - 2, SIDE - 2), global_offset=(1, 1), args=args)
            now, later = later, now
        reading = await graph.enqueue_read(now[SENSOR_ROW : SENSOR_ROW + 1])

        powers, temperature, shortfall = [], 0.0, 0.0
        for replay in range(1, REPLAYS + 1):
            shortfall += TARGET - temperature
            powers.append(max(0.0, 0.004 * (TARGET - temperature) + 0.0003 * shortfall))
            results = await (await queue.enqueue_graph(graph, params={"power": powers[-1]}))
            temperature = float(results[reading][0, SENSOR_COLUMN])
            if replay % 5 == 0:
                bar = "#" * round(temperature / 2)
                print(f"step {replay * STEPS:>4}  power {powers[-1]:.3f}  sensor {temperature:5.1f}  {bar}")
        return await queue.read(now), powers


def simulate_in_numpy(powers: list[float]) -> np.ndarray:
    plate = np.zeros((SIDE, SIDE))
    inside = plate[1:-1, 1:-1]
    for power in np.repeat(powers, STEPS):
        around = plate[1:-1, :-2] + plate[1:-1, 2:] + plate[:-2, 1:-1] + plate[2:, 1:-1]
        inside += 0.2 * (around - 4 * inside) + power * HEATER[1:-1, 1:-1]
    return plate


if __name__ == "__main__":
    plate, powers = trio.run(simulate)
    np.testing.assert_allclose(plate, simulate_in_numpy(powers), rtol=1e-3)
    np.testing.assert_allclose(plate[SENSOR_ROW, SENSOR_COLUMN], TARGET, atol=1)
    print(f"The plate agrees with NumPy's, and the sensor has settled at {TARGET:.0f}.")
