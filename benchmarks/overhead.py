"""What a small launch costs: in a chain, as a round trip, and as a node of a replayed graph."""

import time
from contextlib import ExitStack
from statistics import median

import clq
from benchmarks.engines import PEERS, Clq, Engine, engine_process, take_turns, timed, warm_up

CHAIN, NODES = 2000, 1000


async def chained(engine: Engine) -> list[float]:
    return [await timed(engine, CHAIN) for _ in range(5)]


async def round_trips(engine: Engine) -> list[float]:
    return [await timed(engine) for _ in range(300)]


async def replayed(engine: Clq, with_params: bool) -> float:
    """Seconds per node. With params, each replay gives every node its buffer and its scalar."""
    graph = engine.queue.record()
    params = dict(zip(("x", "by"), engine.args, strict=True)) if with_params else {}
    args = [clq.Param(name) for name in params] or engine.args
    for _ in range(NODES):
        await graph.enqueue_nd_range(engine.kernel, (64,), (64,), args=args)
    samples = []
    for _ in range(50):
        start = time.perf_counter()
        await (await engine.queue.enqueue_graph(graph, params=params))
        samples.append((time.perf_counter() - start) / NODES)
    return median(samples)


def main() -> None:
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine_process(name)) for name in (*PEERS, "clq")}
        for call in engines.values():
            call(warm_up)
        chain = take_turns(engines, chained)
        rows = [
            ("chained launch", chain, 1.5),
            ("round trip", take_turns(engines, round_trips), 1.5),
            ("node of a replay", chain | {"clq": engines["clq"](replayed, False)}, 0.1),
            ("the same, with params", chain | {"clq": engines["clq"](replayed, True)}, 0.1),
        ]
    print(f"{'microseconds':<24}" + "".join(f"{name:>10}" for name in engines))
    for label, seconds, limit in rows:
        best = min((seconds[name] for name in PEERS), default=None)
        verdict = f"   {seconds['clq'] / best:.2f} of the faster peer's (at most {limit})" if best else ""
        print(f"{label:<24}" + "".join(f"{each * 1e6:>10.2f}" for each in seconds.values()) + verdict)


if __name__ == "__main__":
    main()
