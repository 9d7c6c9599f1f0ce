from xml.etree import ElementTree

import numpy as np

from benchmarks import chart, kernels, suites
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
