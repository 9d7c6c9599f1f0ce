"""Compares the simulator's decoder with LLVM's disassembler: names, sizes, operands and modifiers."""

import re
import subprocess

import numpy as np

from clq.devices.amdgpu.sim.decoder import decode
from clq.devices.amdgpu.sim.memory import SimulatorFault
from clq.devices.amdgpu.sim.operands import LITERAL, V0, constant_bits
from clq.devices.amdgpu.sim.operations import Role
from clq.devices.amdgpu.sim.waves import NULL
from tests.devices.amdgpu.outside import llvm_tool

PRINTED = {Role.FIELD, Role.HIGH, Role.SCALAR, Role.REGISTER, Role.TARGET, Role.LITERAL, Role.IMMEDIATE}
NAMED = {
    "vcc_lo": 106, "vcc": 106, "vcc_hi": 107, "null": 124, "off": 124, "m0": 125, "exec_lo": 126, "exec": 126,
    "exec_hi": 127, "src_shared_base": 235, "src_private_base": 237, "src_scc": 253,
} | {f"ttmp{n}": 108 + n for n in range(16)}  # fmt: skip
MODIFIER = re.compile(r" (op_sel\w*|neg_lo|neg_hi|offset[01]?|mul|div):(\[.*?\]|\S+)| (clamp|glc|slc|dlc)\b")
MEMORY = ("ds_", "flat_", "global_", "scratch_", "s_load")


def listing(path):
    """The text and bytes of each instruction in a code object."""
    output = subprocess.run([llvm_tool("objdump"), "-d", path], capture_output=True, text=True, check=True)
    for text, words in re.findall(r"^\t(.*?) *// [0-9A-F]+: ([0-9A-F ]+)", output.stdout, re.MULTILINE):
        if text != "s_code_end":
            yield text, b"".join(bytes.fromhex(word)[::-1] for word in words.split())


def disagreement(text, code):
    """None if the decoder reads `code` as LLVM's `text` says."""
    try:
        instruction = decode(code)
    except SimulatorFault as fault:
        return f"{text}: {fault}"
    texts = text.split(" :: ")
    agrees = instruction.size == len(code) and all(
        part_agrees(part, texts[n % len(texts)], upper=n == len(texts))
        for n, part in enumerate(instruction.parts)
    )
    return None if agrees else f"{text}: decoded as {instruction}"


def part_agrees(part, text, upper):
    modifiers = {flag or name: value for name, value, flag in MODIFIER.findall(text)}
    name, _, rest = MODIFIER.sub("", text).partition(" ")
    name = re.sub("_e(32|64)$", "", name)
    tokens = rest.split(", ") if rest else []
    if name != part.operation.name:
        return False
    if not part.sources or name == "s_sendmsg":
        return True  # hints, which LLVM prints in words
    results = [x for x in part.results if x.role in PRINTED]
    sources = [x for x in part.sources if x.role in PRINTED]
    if name.startswith(MEMORY):
        return access_agrees(name, results, sources, tokens, modifiers)
    if name.startswith(("v_pk_", "v_fma_mix", "v_dot")):
        return packed_agrees(name, part, tokens, modifiers, upper)
    if name.startswith("s_cmpk"):
        sources = list(part.sources)
    elif name.startswith("v_swap"):
        sources = sources[:1]
    elif name == "v_dual_cndmask_b32":
        sources = sources[:2]
    scale = float(modifiers.get("mul", 1)) / float(modifiers.get("div", 1))
    return (part.clamp, part.scale) == ("clamp" in modifiers, scale) and all_agree(results + sources, tokens)


def access_agrees(name, results, sources, tokens, modifiers):
    (offset,) = (x.literal for x in sources if x.role is Role.IMMEDIATE)
    first, *rest = (x for x in sources if x.role is not Role.IMMEDIATE)
    printed = sum(int(modifiers.get(key, "0"), 0) * unit for key, unit in OFFSETS.items())
    if name.startswith("s_load"):
        if rest[0].code == NULL and tokens[-1] != "null":
            printed, tokens[-1] = int(tokens[-1], 0), "null"
    elif not name.startswith("ds_"):
        saddr, *data = rest
        rest = data if name.startswith("flat_") else [*data, saddr]
        results = [x for x in results if x.code != NULL]
    upper_half = any(x.high for x in results + rest)
    operands = [*results, first, *rest]
    return (offset, upper_half) == (printed, "d16_hi" in name) and all_agree(operands, tokens, halves=False)


OFFSETS = {"offset": 1, "offset0": 1, "offset1": 256}


def packed_agrees(name, part, tokens, modifiers, upper):
    def flags(key, default=0):
        return [x == "1" for x in re.findall(r"\d", modifiers.get(key, str(default) * 3))][
            : len(part.sources)
        ]

    if name.startswith("v_pk_"):
        high = flags("op_sel_hi", 1) if upper else flags("op_sel")
        wanted = list(zip(high, flags("neg_hi" if upper else "neg_lo"), strict=True))
        found = [(x.high, x.negate) for x in part.sources]
        wanted, found = [upper, *wanted], [part.results[0].high, *found]
    elif name.startswith("v_dot"):
        wanted, found = flags("neg_lo")[:2], [x.dtype.kind == "i" for x in part.sources[:2]]
    else:
        wanted = [
            (half, half and high) for half, high in zip(flags("op_sel_hi"), flags("op_sel"), strict=True)
        ]
        found = [(x.dtype == np.float16, x.high) for x in part.sources]
    signs = name.startswith("v_fma_mix")
    same_operands = all_agree(part.results + part.sources, tokens, halves=False, signs=signs)
    return wanted == found and part.clamp == ("clamp" in modifiers) and same_operands


def all_agree(operands, tokens, halves=True, signs=True):
    return len(operands) == len(tokens) and all(
        operand_agrees(operand, token, halves, signs) for operand, token in zip(operands, tokens, strict=True)
    )


def operand_agrees(operand, token, halves, signs):
    negate, absolute, token = re.fullmatch(r"(neg\(|-(?=[a-z|]))?(\|)?(?:lit\()?(.*?)\|?\)?", token).groups()
    if signs and (operand.negate, operand.absolute) != (bool(negate), bool(absolute)):
        return False
    if token in NAMED:
        return operand.code == NAMED[token]
    if register := re.fullmatch(r"([sv])\[?(\d+)(?::(\d+)\])?(\.[lh])?", token):
        file, first, last, half = register.groups()
        count = int(last or first) - int(first) + 1
        same_half = not halves or file == "s" or operand.high == (half == ".h")
        same_size = count == -(-operand.dtype.itemsize // 4)
        return operand.code == int(first) + V0 * (file == "v") and same_size and same_half
    return constant_agrees(operand, token)


def constant_agrees(operand, token):
    size = operand.dtype.itemsize
    if operand.code == LITERAL:
        width = 16 if size == 2 or operand.role is Role.IMMEDIATE else 32
        number = int(token, 0) if "." not in token else float_bits(token, 2 if size == 2 else 4)
        return (number - operand.literal) % (1 << width) == 0
    bits = constant_bits(type(operand)(operand.code, np.dtype("f4" if operand.code >= 240 else "i4")))
    if token.startswith("0x"):
        return constant_bits(type(operand)(operand.code, operand.dtype)) == int(token, 0)
    return bits == (float_bits(token, 4) if "." in token else int(token) % (1 << 32))


def float_bits(token, size):
    return int(np.array(float(token), f"f{size}").view(f"u{size}"))
