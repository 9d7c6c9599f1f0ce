"""Random kernels whose every bit the language fixes, so that LLVM picks a wide range of instructions."""

import random

import numpy as np

from tests.devices.amdgpu.sim.test_arithmetic import FLOATS, INTEGERS, samples

TYPES = INTEGERS | FLOATS
ITEMS, GROUP = 256, 64
# $ is the type. Each letter is an operand of it, and K is a constant.
FOR_INTEGERS = """
    A + B; A - B; A * B; A & B; A | B; A ^ B; ~A; A & ~B; A << B; A >> B; A >> K; A << K; A * K; A & K;
    A / (B | ($)2); A % (B | ($)2); A / (K | ($)2); A * B + C; A + B + C; A ^ B ^ C; (A << K) + B;
    (A << K) | B; (A >> K) & K; (A & K) * (B & K) + C; min(A, B); max(A, B); min(max(A, B), C);
    max(A, max(B, C)); min(max(A, K), K); mul_hi(A, B); add_sat(A, B); sub_sat(A, B); mad_sat(A, B, C);
    hadd(A, B); rhadd(A, B); rotate(A, B); rotate(A, K); clz(A); popcount(A); popcount(A) + B;
    bitselect(A, B, C); as_$(abs(A)); as_$(abs_diff(A, B)); A < B ? C : K; A == K ? B : C; A >= K ? B : C
"""
FOR_FLOATS = """
    A + B; A - B; A * B; A / B; -A; fabs(A); A * K; A + K; fma(A, B, C); fma(A, K, B); fma(A, B, K);
    fmin(A + K, B + K) + ($)0; fmax(fmin(A * K, ($)1), ($)0) + ($)0; floor(A); ceil(A); trunc(A); rint(A);
    sqrt(A); A < B ? C : K; A != B ? A : C; isnan(A) ? B : C; isinf(A) ? B : C; isnormal(A) ? K : B
"""
CONSTANTS = [
    *range(5),
    7,
    8,
    15,
    16,
    24,
    31,
    32,
    63,
    255,
    256,
    0xFF00,
    0xFFFF,
    0xFFFFFF,
    -1,
    -16,
    -129,
    12345,
]


def inputs(seed):
    return [samples(dtype, 4 * ITEMS, [seed, n]) for n, dtype in enumerate(TYPES.values())]


class RandomKernel:
    def __init__(self, seed, statements):
        self.rng = random.Random(seed)
        self.types = self.rng.sample(list(TYPES), 3)
        self.lanes = self.rng.choice(["", "", "2", "4"])
        # One value for a whole group makes scalar instructions.
        self.indices = self.rng.choice([["i"], ["g"], ["i", "g"]])
        lines = [self.statement(n) for n in range(statements)]
        self.output_size = 4 * ITEMS * statements
        parameters = ", ".join(
            f"__global {name} *out_{name}, __global const {name} *in_{name}" for name in TYPES
        )
        self.source = f"""
            #pragma OPENCL EXTENSION cl_khr_fp16 : enable
            #pragma OPENCL FP_CONTRACT OFF
            __kernel void k({parameters}) {{
                uint i = get_global_id(0), g = get_group_id(0) * 61;
                {chr(10).join(lines)}
            }}"""

    def statement(self, number):
        name = self.rng.choice(self.types)
        store = f"((__global {name}{self.lanes} *)out_{name})[{number * ITEMS} + i] = {self.value(name, 3)};"
        return self.rng.choice([store, store, f"if (in_uchar[{self.index()}] & 4) {store}"])

    def index(self):
        return f"({self.rng.choice(self.indices)} + {self.rng.randrange(6)}) % {ITEMS}"

    def value(self, name, depth):
        rng, whole = self.rng, name + self.lanes
        if depth == 0 or rng.random() < 0.1:
            return f"((__global const {whole} *)in_{name})[{self.index()}]"
        if rng.random() < 0.2:
            source = rng.choice(self.types)
            saturate = name in INTEGERS and (source in FLOATS or rng.random() < 0.3)
            return f"convert_{whole}{'_sat' * saturate}({self.value(source, depth - 1)})"
        template = rng.choice((FOR_FLOATS if name in FLOATS else FOR_INTEGERS).split(";")).strip()
        pieces = [self.operand(piece, name, depth) for piece in template.replace("$", whole)]
        return f"(({whole})({''.join(pieces)}))"

    def operand(self, letter, name, depth):
        if letter == "K":
            scale = self.rng.choice([1, 0.5, 0.125]) if name in FLOATS else 1
            return f"(({name}{self.lanes})({name})({self.rng.choice(CONSTANTS) * scale}))"
        return self.value(name, depth - 1) if letter in "ABC" else letter

    async def run(self, ctx, device, data, options=""):
        queue, outputs = ctx.queue(device), [ctx.zeros(self.output_size, array.dtype) for array in data]
        args = [
            buffer for out, array in zip(outputs, data, strict=True) for buffer in (out, ctx.buffer(array))
        ]
        kernel = ctx.program(self.source, options=f"-w {options}").kernel("k")
        await queue.enqueue_nd_range(kernel, (ITEMS,), (GROUP,), args=args)
        return [await queue.read(out) for out in outputs]


def differences(got, want):
    return np.flatnonzero((got != want) & ((got == got) | (want == want)))
