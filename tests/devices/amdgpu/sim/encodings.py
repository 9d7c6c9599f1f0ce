"""Random, legal instructions of every operation in the simulator's tables."""

import random
import re
import subprocess
from functools import cache

from clq.devices.amdgpu.sim import instructions as tables
from clq.devices.amdgpu.sim.decoder import ENCODINGS, decode
from tests.devices.amdgpu.outside import llvm_tool


def vector_range(first, count):
    return {n: tables.VECTOR[first + n] for n in range(count) if first + n in tables.VECTOR}


SHORT_ONLY = ("fmamk", "fmaak", "v_swap", "readfirstlane", "v_nop")
TABLES = {
    "VOPC": vector_range(0, 256),
    "VOP2": vector_range(tables.VOP2, 64),
    "VOP1": vector_range(tables.VOP1, 128),
    "VOP3": {n: op for n, op in tables.VECTOR.items() if not any(part in op.name for part in SHORT_ONLY)},
    "VOP3P": tables.PACKED | tables.MIXED | tables.DOT,
    "VOPD": tables.DUAL,
}
SOURCES = [4, 8, 106, 129, 193, 242, 255, 260, 268, 272, 400]
CHOICES = {"sdst": [8, 106, 124], "saddr": [8, 124], "soffset": [5, 124], "sdata": [16, 32], "sbase": [2, 7]}
REGISTERS = {"vdst", "vsrc1", "addr", "data", "data0", "data1", "vsrcx", "vsrcy", "vdstx", "vdsty"}


def random_instruction(encoding, opcode, rng):
    """Most combinations of fields are illegal, so many fields are left zero."""
    word = int(encoding.pattern.replace(".", "0").ljust(32, "0"), 2) | 0x9234 << 8 * encoding.size
    zeros = min(1, 1.5 * rng.random())
    for name, (high, low) in encoding.fields.items():
        if name in ("op", "opy"):
            value = opcode
        elif name in CHOICES and (encoding.name != "VOP3" or rng.random() > zeros):
            value = rng.choice(CHOICES[name])
        elif name.startswith("src"):
            choices = SOURCES if rng.random() > zeros else [4, 260] if name == "src0" else [0]
            value = rng.choice(choices) % (2 << high - low)
        elif name == "opx":
            value = rng.choice([0, 3, 8, 9])
        elif rng.random() < zeros:
            value = 0
        else:
            value = (
                rng.randrange(0, 100, 2) + rng.getrandbits(high - low + 1) // 128 * 128
                if name in REGISTERS
                else rng.getrandbits(high - low + 1)
            )
        word |= value << low
    return word.to_bytes(encoding.size + 4, "little")


def legal(codes):
    """Those that LLVM assembles from its own disassembly into the same bytes, with that text."""

    def run(arguments, lines):
        command = [llvm_tool("mc"), "-triple=amdgcn", "-mcpu=gfx1100", "-show-encoding", *arguments]
        output = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stdout
        found = re.findall(r"^\t(.*?) *; encoding: \[([0-9a-fx,]*)\]", output, re.MULTILINE)
        return {bytes(int(byte, 16) for byte in code.split(",")): text for text, code in found}

    texts = run(["--disassemble"], [str(list(code)) for code in codes])
    return {code: text for code, text in run([], texts.values()).items() if texts.get(code) == text}


def table_of(name):
    return TABLES.get(name) or getattr(tables, name)


@cache
def samples(name):
    """LLVM's text for each, by its bytes."""
    rng, encoding = random.Random(1), next(each for each in ENCODINGS if each.name == name)
    codes = [random_instruction(encoding, opcode, rng) for opcode in table_of(name) for _ in range(30)]
    return legal({code[: decode(code).size] for code in codes})
