"""A specialized build, in which LLVM sees the scalar arguments, gives the floats of the quick one."""

import numpy as np
import pytest

from tests.compiler.cpu.paths import EAGER, QUICK

EXPRESSIONS = (
    *("a / b", "a * b", "a - b", "-(a / b)", "mad(a, b, a)", "(a + a) * 2 / b", "(float)((double)a / b)"),
    *("sqrt(a)", "rsqrt(a)", "ceil(a)", "fmax(a, b)", "a > 0", "copysign(1.0f, a / b)", "(float)n / n"),
)
SOURCE = "kernel void k(global float *out, float a, float b, int n) {{ {} }}".format(
    "".join(f"out[{at}] = {expression};" for at, expression in enumerate(EXPRESSIONS))
)
FLUSH = "-cl-denorms-are-zero"


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [(0.0, 0.0, ""), (-np.inf, -np.inf, ""), (1e-40, 2.0, FLUSH), (1e-20, 1e-20, FLUSH), (0.0, 1e-40, FLUSH)],
)
async def test_nans_and_flushed_subnormals_have_the_same_bits(a, b, options):
    quick, eager = np.zeros((2, len(EXPRESSIONS)), np.float32)
    for path, out in (QUICK, quick), (EAGER, eager):
        await path.run(SOURCE, (1,), out, a, b, 0, options=options)
    assert np.isnan(quick[-1])
    assert eager.view(np.uint32).tolist() == quick.view(np.uint32).tolist()
