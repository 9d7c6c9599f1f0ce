"""Wild indices and pointers against a model. For a long run: python -m tests.compiler.cpu.test_wild."""

import random
import re
import warnings
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import clq.blocking
from tests.compiler.cpu.paths import Path
from tests.compiler.cpu.wild_kernels import BUFFERS, Data, Guarded, Model, WildKernel

EXACT_OFFSETS = 1 << 44  # a message may understate a larger one
NEAR = st.integers(-45, 45)
FAR = st.builds(
    lambda sign, power, near: sign * 2**power + near,
    st.sampled_from([1, -1]),
    st.sampled_from([7, 9, 11, 12, 28, 29, 30, 31, 32, 40, 44, 45, 46, 47, 48, 59, 60, 61, 62, 63]),
    NEAR,
)
INDICES = st.one_of(st.integers(0, 4), NEAR, st.integers(0, 2100), FAR, st.integers(-(2**63), 2**63 - 1))
ACTIVE = st.one_of(st.sampled_from([-1, 0, 1, 7, 0xFFFF]), st.integers(0, 2**40))
DATA = st.builds(Data, INDICES, ACTIVE, st.dictionaries(st.integers(0, 20), INDICES, max_size=2))


class Bench:
    """One kernel on one path."""

    def __init__(self, ctx, kernel, options):
        self.kernel, self.queue, self.warned = kernel, ctx.queue(), set()
        self.built = ctx.program(
            kernel.source, options=f"-w {options} {'-clq-strict' * kernel.is_strict}"
        ).kernel("k")
        names = [(name + suffix, name) for suffix in ("", "_out") for name in BUFFERS] + [("fixed", "at_end")]
        self.memory = {name: Guarded(kernel.sizes[name], position) for name, position in names}
        self.results = np.zeros((len(kernel.statements) + 1, kernel.items), np.uint64)
        self.wild = np.zeros((len(kernel.statements), kernel.items + 2), np.int64)
        self.args = [ctx.buffer(each.page, copy=False)[each.range] for each in self.memory.values()]
        self.args += [None, clq.Local(kernel.sizes["given"]), ctx.buffer(self.results, copy=False)]
        self.args += [ctx.zeros(kernel.items, np.uint64), ctx.buffer(self.wild, copy=False), kernel.known]

    def launch(self, data):
        self.results[:], self.wild[:] = 0, self.kernel.wild(data)
        size = (self.kernel.items,)
        event = self.queue.enqueue_nd_range(self.built, size, size, args=self.args)
        clq.blocking.wait_any([event])
        return event.exception()

    def check(self, data, model):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            error = self.launch(data)
        self._check_memory(model, is_complete=error is None)
        lines = [self._explained(str(each.message), model.stray_reads) for each in caught]
        assert self.warned.isdisjoint(lines)
        self.warned.update(lines)
        if model.faults:
            assert isinstance(error, clq.KernelFault)
            self._explained(str(error), model.faults)
        else:
            assert error is None
            assert self.warned >= set(model.stray_reads)
            assert self.results.tolist() == model.results

    def _check_memory(self, model, *, is_complete):
        for name, memory in self.memory.items():
            changed = memory.take_changes()
            assert changed == model.written[name] if is_complete else changed <= model.written[name]

    def _explained(self, message, by_line):
        """The line of a message, which must describe an access that the model has outside."""
        line, item = map(int, re.search(r":(\d+):\d+: work-item \((\d+), 0, 0\)", message).groups())
        assert any(
            self._describes(message, touch, size)
            for touch, size in by_line.get(line, ())
            if touch.item == item
        ), message
        return line

    def _describes(self, message, touch, size):
        if touch.target == "null" and "null" in message:
            return True
        is_named = re.search(rf"\b{touch.target}['\)].* \({self.kernel.sizes[touch.target]} bytes\)", message)
        where = f"index {touch.offset} " + f"({size} bytes at byte {touch.offset})" * (size > 1)
        return is_named and (where in message or abs(touch.offset) >= EXACT_OFFSETS)


def check_kernel(number, examples):
    """Returns how many examples had each verdict."""
    rng, verdicts = random.Random(number), Counter()
    kernel = WildKernel(rng)
    paths = [Path(1), Path(rng.choice([4, 8, 16])), Path(rng.choice([4, 8, 16]), "-clq-eager")]
    with ExitStack() as stack:
        contexts = [stack.enter_context(clq.blocking.open_context([path.device])) for path in paths]
        benches = [Bench(ctx, kernel, path.options) for ctx, path in zip(contexts, paths, strict=True)]

        @seed(number)
        @settings(
            max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
        )
        @given(st.tuples(*[DATA] * len(kernel.statements)), st.booleans())
        def check(data, is_tamed):
            if is_tamed:
                data = [each.tamed(given) for each, given in zip(kernel.statements, data, strict=True)]
            model = Model(kernel, data)
            for bench in benches:
                bench.check(data, model)
            verdicts["fault" if model.faults else "stray read" if model.stray_reads else "inside"] += 1

        check()
    return verdicts


@pytest.mark.parametrize("number", range(5))
def test_wild_accesses_do_what_the_model_says(number):
    assert check_kernel(number, 40).total() == 40


if __name__ == "__main__":
    total = Counter()
    for number in range(80):
        total += check_kernel(number, 250)
        print(f"{number + 1} kernels, {total.total()} examples: {dict(total)}", flush=True)
