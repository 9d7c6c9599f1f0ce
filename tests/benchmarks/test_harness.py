from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, cliffs, kernels, suites
from benchmarks.__main__ import find_topics


def test_topics_are_the_modules_with_a_main():
    topics = find_topics()
    assert {"kernels", "scaling"} <= topics.keys()
    assert not {"chart", "engines", "__main__"} & topics.keys()
    assert all(topics.values())


def test_ratios_are_to_the_fastest_rival():
    assert kernels.ratios_of({"pocl": 8, "intel": 4, "clq": 2}) == {"pocl": 0.5, "intel": 1, "clq": 2}


def test_one_wrong_element_is_a_wrong_result():
    launch = suites.launch("yardstick", "saxpy", small=True)
    for wrong in (0, np.nan):
        got = launch.expected()
        got[7] = wrong
        assert not launch.agrees(got, launch.expected())


def test_chart_shows_names_as_text_and_the_geomean():
    rows = {"<a&b>": {"numpy": 1, "clq": 8}, "slow": {"numpy": 1, "clq": 0.5}}
    texts = set(ElementTree.fromstring(chart.draw({"suite": rows}, ["numpy"], "a CPU")).itertext())
    assert {"<a&b>", "2.00\N{MULTIPLICATION SIGN}", "Kernel speed against NumPy"} <= texts


@pytest.mark.parametrize("name", cliffs.SHAPES)
async def test_the_cliffs_launches_fit_their_kernels(ctx, queue, name):
    shape = cliffs.SHAPES[name](0)
    pairs = zip(shape.args, cliffs.buffers(ctx, name, shape), strict=True)
    args = [arg if buffer is None else buffer for arg, buffer in pairs]
    kernel = ctx.program(suites.source("yardstick")).kernel(name)
    launch = await queue.enqueue_nd_range(kernel, shape.global_size, shape.local_size, args=args)
    await launch.wait()
    assert launch.exception() is None
