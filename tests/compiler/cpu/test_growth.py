"""The back end's work grows no faster than the kernel. Work is counted in instructions asked for."""

import attrs
import numpy as np
import pytest

from clq.compiler.abi import Facts
from clq.compiler.cpu.generate import lower
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.target import host_target
from clq.compiler.frontend import compile_source
from tests.compiler.cpu.paths import ONE_AT_A_TIME, QUICK

pytestmark = pytest.mark.slow
SOURCE = """kernel void k(global int *out, global int *a, int n) {{
    int i = get_global_id(0), v = i; {} out[i] = v;
}}"""


def repeat(count, text):
    """`#` is the number of the copy, and `@` that of the next."""
    return "".join(text.replace("#", str(at)).replace("@", str(at + 1)) for at in range(count))


SHAPES = {
    "extended squares": lambda n: f"v = a[0] & 1; {repeat(n, 'v *= v; if (v > n) out[i] = 2;')} v = a[v];",
    "extended sums": lambda n: "v = a[0] & 1;" + repeat(n, "v += a[#] & 1; if (v > n) out[v] = 2;"),
    "guarded strides": lambda n: f"int j = i; {repeat(n, 'j = min(j + 1, n + #); v += a[j];')}",
    "a shift register": lambda n: (
        f"{repeat(n + 1, 'int r# = n;')} for (int t = 0; t < n; t++)"
        f"{{ {repeat(n, 'r# = r@;')} r{n} = r{n} * 3 + i * t; }} v = r0;"
    ),
    "cases that fall through": lambda n: f"switch (a[i]) {{ {repeat(n, 'case #: v = v * v + #;')} }}",
    "values across barriers": lambda n: repeat(n, "int r# = a[i + #];") + repeat(n, "barrier(1); v *= r#;"),
    "breaks": lambda n: (
        f"for (int t = 0; t < n; t++) {{ {repeat(n, 'v = v * v + t; if (v % 61 == #) break;')} }}"
    ),
}


def work(body, monkeypatch):
    calls, simplify = [], CodeBuilder.simplify
    request = compile_source(SOURCE.format(body)).request("k")
    with monkeypatch.context() as patch:
        patch.setattr(CodeBuilder, "simplify", lambda *args: calls.append(None) or simplify(*args))
        text, _, code = lower(request, host_target(8), Facts())
    assert code.width > 1
    return len(calls) + text.count("\n")


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_twice_the_source_is_about_twice_the_work(shape, monkeypatch):
    monkeypatch.setattr("clq.compiler.cpu.planning.interleave._BUDGET", 1)  # one pack for both sizes
    assert work(shape(80), monkeypatch) < 2.5 * work(shape(40), monkeypatch)


def test_loops_that_lose_lanes_are_not_emitted_twice_at_each_depth(monkeypatch):
    def nested(depth):
        return (
            "v = a[i];"
            + repeat(depth, "for (int t# = 0; t# < a[i + #]; t#++)")
            + f"{{ {repeat(100, 'v = v * v + #;')} }}"
        )

    assert work(nested(4), monkeypatch) < 2 * work(nested(1), monkeypatch)


async def results(path, body):
    out, a = np.zeros(200, np.int32), np.arange(400, dtype=np.int32) * 7 % 50
    program = await path.run(SOURCE.format(body), out.shape, out, a, 47)
    return out.tolist(), program.build_log(program.devices[0])


@pytest.mark.parametrize("name", list(SHAPES)[2:])
async def test_long_shapes_give_the_results_of_scalar_code(name):
    body = SHAPES[name](30)
    assert await results(QUICK, body) == await results(ONE_AT_A_TIME, body)


async def test_a_kernel_that_is_too_tangled_is_not_widened():
    count = 200
    out, log = await results(QUICK, f"switch (n) {{ {repeat(count, 'case #: v ^= v >> 1;')} }}")
    wanted = np.arange(200)
    for _ in range(47, count):
        wanted ^= wanted >> 1
    assert out == wanted.tolist()
    assert "one work-item at a time, since too many paths are open" in log


def test_only_so_many_gathers_and_scatters_go_by_lane():
    def text(count):
        request = compile_source(SOURCE.format(repeat(count, "a[i * i + #] += v;"))).request("k")
        target = attrs.evolve(host_target(4), fast_gathers=False)
        return lower(request, target, Facts())[0]

    short, long = text(150), text(300)
    assert short.count("load volatile") == long.count("load volatile") > 150
    assert long.count("alloca") < 10


def test_few_of_them_are_in_one_block():
    body = f"int own[64] = {{0}}; {repeat(60, 'own[(i * i + #) & 63] += v; v ^= #;')} v = own[a[i] & 63];"
    target = attrs.evolve(host_target(4), fast_gathers=False)
    text = lower(compile_source(SOURCE.format(body)).request("k"), target, Facts())[0]
    assert 0 < max(block.count("load volatile") for block in text.split(":\n")) <= 2 * 17 * 4
