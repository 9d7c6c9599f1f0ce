"""Large launches: what they remember, how much memory that takes, and what happens past the bound."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks.sanitizer import HEAD, MIB
from tests.compiler.cpu.paths import ONE_AT_A_TIME, QUICK, Path
from tests.compiler.sanitizer.support import sanitize, summary

LARGE = 1 << 21  # elements, too many for a cell each
# The benchmark has a variable where the prelude has a macro.
START = f"#undef g\n#define T uchar\n{HEAD}#line 1\n"
LAST = "if (g == get_global_size(0) - 1)"


async def reports(body, size=LARGE, path=QUICK):
    def arguments(ctx):
        return ctx.zeros(size, np.uint8), ctx.zeros(1, np.uint32), 1

    return await sanitize(f"{START}{body} }}", size, 256, path, "-w", arguments)


@pytest.mark.parametrize(
    ("body", "races"),
    [
        (f"x[own] = v; BARRIER;\nx[own ^ 9] += v;\n{LAST} *count = x[5000];", {(1, 3), (2, 3)}),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                (f"x[scatter(g)] = v | 1;\n{LAST} x[scatter(7)] = 0;", {(1, 2)}),
                (f"x[own] = v; BARRIER;\nx[own] = x[own] + 1;\n{LAST} *count = x[own - 3];", {(2, 3)}),
                # Each of two stores keeps its value, whatever the memory holds by now.
                (f"x[own] = 1;\nif (one) x[own] = 2;\n{LAST} x[0] = 1;", {(2, 3)}),
                (f"x[own] = 1;\nif (one) x[own] = 2;\n{LAST} x[0] = 2;", {(1, 3)}),
                # The last work-item of each group reads the first element of the next.
                (
                    "x[own] = v; BARRIER;\nif (x[(g + 1) % get_global_size(0)] == 256 * one) *count = 1;",
                    {(1, 2)},
                ),
                ("x[own] = v; BARRIER;\nif (x[g & -256 | l + 1 & 255] == 256 * one) *count = 1;", set()),
            ]
        ),
    ],
)
async def test_a_large_buffer_of_bytes_has_each_pair_of_places(body, races, caplog):
    assert summary(await reports(body)) == races
    assert not caplog.records


@pytest.mark.slow
async def test_its_messages_depend_on_no_width_or_threads():
    body = "x[own] = v; BARRIER;\nx[g] = x[g + (g % 100000 == 99999) * 256] & 0 * one | x[own ^ 3];"
    paths = [ONE_AT_A_TIME._replace(threads=1), QUICK, Path(16, threads=4)]
    found = [[str(each) for each in await reports(body, path=path)] for path in paths]
    assert found[0] and found.count(found[0]) == len(paths)


@pytest.mark.slow
async def test_an_atomic_update_leaves_a_store_its_value():
    source = (
        "kernel void k(global int *x) { if (g == 0) { x[0] = 5;\natomic_inc(x); }\nif (g == 127) x[0] = 5; }"
    )
    assert summary(await sanitize(source, path=QUICK._replace(threads=1))) == {(2, 3)}


@pytest.mark.slow
@pytest.mark.parametrize(("end", "races"), [("", set()), (f"{LAST} *count = x[77];", {(1, 2)})])
async def test_past_the_bound_a_race_is_found_and_none_invented(end, races, caplog):
    body = f"for (int i = 0; i < 2; i++) x[scatter(i * one ? scatter(g) : g)] = 7;\n{end}"
    assert summary(await reports(body, 4 * LARGE)) == races
    assert ["k: -clq-sanitize may have missed races: its accesses" in each for each in caplog.messages] == [
        True
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "size", "words"),
    [
        ("for (int i = 0; i < one << 20; i++) { BARRIER; if (!l) x[one] = i; }", 256, "too many barriers"),
        (
            "x[own] = v; mem_fence(CLK_GLOBAL_MEM_FENCE);"
            " if (atomic_inc(count) == get_global_size(0) - 1) x[0] += one;",
            LARGE,
            "too many releases",
        ),
    ],
)
async def test_the_other_limits_are_logged_too(body, size, words, caplog):
    assert await reports(body, size) == []
    assert [words in each for each in caplog.messages] == [True]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The peak is read from /proc.")
@pytest.mark.parametrize(
    ("shape", "type"), [("neighbours", "uchar"), ("two at random", "ushort"), ("releases", "uint")]
)
@pytest.mark.parametrize("mib", [2, 16])
def test_memory_is_at_most_five_times_the_buffer(shape, type, mib):
    # In a process of its own, in which nothing else allocates.
    code = f"from benchmarks.sanitizer import *; print(*measure({shape!r}, {type!r}, {mib * MIB}, 2)[:2])"
    output = subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout
    first, last = map(float, output.split())
    assert 1 < first <= last <= 5 and (last - first) * mib < 1
