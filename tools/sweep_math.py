"""Measures the worst error of the math functions, and prints the table in docs/math.md.

    python -m tools.sweep_math [--bits 28] [--samples 10000] [NAME...]

Every function gets random and edge inputs, against mpmath. A float function of one argument also gets
2^BITS inputs, spread evenly over all bit patterns. A kernel compares those with the function in double,
and the worst input in each run of 2^16 patterns is then measured against NumPy's double.
"""

import argparse
import sys

import numpy as np
import trio

import clq
from tools.math_kernels import Call, evaluate
from tools.math_reference import FUNCTIONS, Array, errors_against_mpmath, sample_arguments, ulp_errors

RUNS = 1 << 16
SEARCH = """
__kernel void search(__global float *inputs, __global float *results, uint step) {
    uint run = get_global_id(0);
    float worst_input, worst_result;
    double worst = -1;
    for (uint first = 0; first < 1 << 16; first += step) {
        // A hash picks one pattern of each step, so that the low bits vary too.
        uint pattern = run << 16 | first;
        float x = as_float(pattern | pattern * 0x9e3779b1 >> 16 & step - 1), result = FUNCTION(x);
        double reference = FUNCTION((double)x);
        double size = clamp(fabs(reference), x < 0 ? SMALLEST_NEGATIVE : FLT_MIN, (double)FLT_MAX);
        double error = fabs(result - reference) / as_double(as_long(size) & as_long((double)INFINITY));
        bool is_rounded = as_uint(result) == as_uint((float)reference) || isnan(result) && isnan(reference);
        error = is_rounded ? 0 : isnan(error) || result == reference ? INFINITY : error;
        if (error > worst) worst = error, worst_input = x, worst_result = result;
    }
    inputs[run] = worst_input;
    results[run] = worst_result;
}
"""


async def worst_cases(name: str, bits: int) -> tuple[Array, Array]:
    smallest = "1.0" if name == "lgamma" else "0x1p-126"  # as in ulp_errors
    async with clq.open_context() as context:
        program = context.program(SEARCH, options=f"-DFUNCTION={name} -DSMALLEST_NEGATIVE={smallest}")
        queue, inputs, results = context.queue(), *(context.empty(RUNS, np.float32) for _ in range(2))
        await queue.enqueue_nd_range(
            program.kernel("search"), (RUNS,), args=(inputs, results, 1 << 32 - bits)
        )
        return await queue.read(inputs), await queue.read(results)


def swept_error(name: str, bits: int) -> float:
    x, got = trio.run(worst_cases, name, bits)
    return float(ulp_errors(name, x, got, FUNCTIONS[name].double(x.astype(np.float64))).max())


def sampled_error(name: str, dtype: type, samples: int) -> float:
    arguments = sample_arguments(name, dtype, samples)
    expression = f"{name}({', '.join('xy'[: len(arguments)])})"
    got = evaluate({name: Call(expression, arguments)})[name]
    return float(errors_against_mpmath(name, arguments, got).max())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--bits", type=int, default=28, choices=range(16, 33))
    parser.add_argument("--samples", type=int, default=10_000)
    options = parser.parse_args()
    np.seterr(all="ignore")
    print("| function | allowed | float | double |\n| --- | --- | --- | --- |")
    failed = False
    for name in options.names:
        function = FUNCTIONS[name]
        single, double = (sampled_error(name, dtype, options.samples) for dtype in (np.float32, np.float64))
        if function.parameters == "x":
            single = max(single, swept_error(name, options.bits))
        print(f"| `{name}` | {function.allowed} | {single:.2f} | {double:.2f} |", flush=True)
        failed |= max(single, double) > function.allowed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
