"""Hypothesis finds a forgotten edge, and shrinks the case that shows it. Needs `pip install hypothesis`.

Without the edge this pipeline nearly always works, because the device happens to run its commands in
the order they came. `schedule=n` runs them in other legal orders.
"""

import numpy as np
import trio
from hypothesis import find, given, settings
from hypothesis import strategies as st

import clq

SOURCE = "__kernel void square(__global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"


async def squares(numbers: list[int], *, forget: bool, **testing) -> list[int]:
    async with clq.open_context(**testing) as ctx, ctx.queue(order="out_of_order") as queue:
        square, x = ctx.program(SOURCE).kernel("square"), ctx.zeros(len(numbers), np.int32)
        upload = await queue.enqueue_write(x, numbers, label="upload")
        edges = [] if forget else [upload]
        done = await queue.enqueue_nd_range(square, x.shape, args=[x], wait_for=edges, label="square")
        return (await queue.read(x, wait_for=[upload, done])).tolist()


def is_right(numbers: list[int], *, forget: bool, **testing) -> bool:
    return trio.run(lambda: squares(numbers, forget=forget, **testing)) == [n * n for n in numbers]


cases = st.tuples(st.lists(st.integers(0, 1000), min_size=1), st.integers(min_value=0))
quickly = settings(max_examples=30, deadline=None, database=None, derandomize=True)


@quickly
@given(cases)
def test_with_the_edge(case: tuple[list[int], int]) -> None:
    numbers, schedule = case
    assert is_right(numbers, forget=False, schedule=schedule, check_races=True)


def main() -> None:
    numbers, schedule = find(
        cases, lambda case: not is_right(case[0], forget=True, schedule=case[1]), settings=quickly
    )
    print(f"The smallest wrong case is {numbers}, with schedule={schedule}.")
    try:
        is_right(numbers, forget=True, check_races=True)
    except clq.Error as error:
        print(f"check_races names the cause:\n  {error.__cause__}")
    test_with_the_edge()
    print("With the edge, every schedule is right.")


if __name__ == "__main__":
    main()
