"""csmith's random C programs, as kernels of one work-item. They try the passes that know nothing of lanes."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tools.soak.case import Case, Launch, kernel_head, random_build
from tools.soak.marks import mark

_TYPES = {"8": "char", "16": "short", "32": "int", "64": "long"}
# OpenCL C has no bit fields. The limits keep a program to what clq builds in about a second.
_FLAGS = (
    *("--concise", "--no-argc", "--no-bitfields", "--max-block-depth", "3", "--max-expr-complexity", "5"),
    *("--max-array-dim", "2", "--max-array-len-per-dim", "5", "--max-struct-fields", "5"),
)
_LENGTHS = range(3000, 12_000)  # Many of its programs are nearly empty, and a few are huge.
_LIMITS = {
    **{f"INT{bits}_MAX": f"{2 ** (int(bits) - 1) - 1}" for bits in _TYPES},
    **{f"INT{bits}_MIN": f"(-{2 ** (int(bits) - 1) - 1} - 1)" for bits in _TYPES},
    **{f"UINT{bits}_MAX": f"{2 ** int(bits) - 1}{'u' * (int(bits) > 16)}" for bits in _TYPES},
    "INT_MAX": "2147483647",
}
_SAFE_MATH_MACROS = """
#define STATIC static
#define UNDEFINED(value) (value)
#define LOG_INDEX
#define LOG_EXEC
"""
_GLOBAL_NAME = re.compile(r"\b(g_\d+|func_\d+|[SU]\d+|safe_\w+)\b")


def is_installed() -> bool:
    return shutil.which("csmith") is not None and _safe_math_header().exists()


def random_case(seed: int) -> Case:
    rng = Random(seed)
    flags = ["--max-funcs", rng.choice("1123"), *_FLAGS]
    flags += [flag for flag in ("--no-volatiles", "--no-pointers", "--no-jumps") if rng.random() < 0.3]
    program = ""
    with TemporaryDirectory() as folder:  # It leaves a file where it runs.
        while len(program) not in _LENGTHS:
            command = ["csmith", "--seed", str(rng.randrange(2**32)), *flags]
            program = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    build = random_build(seed, "-cl-std=CL3.0")  # for generic pointers, and variables of program scope
    return Case(_as_kernel(program), Launch(seed=seed), build)


def _as_kernel(program: str) -> str:
    program, main = program.split("static long __undefined;")[1].split("int main (void)")
    main = re.sub(r".*(print_hash_value\)? [=p]|platform_main|crc32_gentab|return 0).*\n", "", main)
    main = re.sub(
        r"transparent_crc\((.*), \".*", r"*(global ulong *)out = *(global ulong *)out * 31 + \1;", main
    )
    if "func_2" not in program and "func_" not in re.sub(r"\bfunc_1\b|safe_\w+", "", program):
        program, main = _with_private_variables(program, main)
    used = dict.fromkeys(re.findall(r"\bsafe_\w+", program + main))
    helpers = "".join(mark("statement", _safe_math()[name]) for name in used)
    text = _GLOBAL_NAME.sub(r"\1$", f"{helpers}{_marked(program)}")
    text = f"{_SAFE_MATH_MACROS}{text}{kernel_head()}" + _GLOBAL_NAME.sub(r"\1$", _marked(main))
    text = re.sub(r"\b(u?)int(\d+)_t\b", lambda match: match[1] + _TYPES[match[2]], text)
    text = re.sub(r"\bU?INT\d*_M(?:AX|IN)\b", lambda match: _LIMITS[match[0]], text)
    return re.sub(r"(?<=[0-9A-FU])LL\b", "L", text)  # `long long` has 128 bits in OpenCL C


def _with_private_variables(program: str, main: str) -> tuple[str, str]:
    """A program of one function can keep its variables in the kernel, where passes may promote them."""
    variables = re.findall(r"^static (?!.*func_1)(.*;)$", program, re.MULTILINE)
    types = program[: program.index("static ")]
    body = re.sub(r"\breturn .*;", "goto done;", program[program.rindex("func_1(void)") :].partition("\n")[2])
    return types, main.replace("func_1();", "\n".join([*variables, body, "done:;"]))


def _marked(code: str) -> str:
    """csmith gives each statement and brace a line. One that governs the next goes together with it."""
    blocks: list[list[str]] = [[]]
    heads = [""]  # for each open block, the lines that wait for their statement
    for line in code.splitlines(keepends=True):
        bare = line.strip()
        if bare == "{":
            blocks.append([heads[-1] + line])
            heads[-1:] = ["", ""]
        elif bare == "}" and len(blocks) > 1:
            heads.pop()
            block = "".join(blocks.pop()) + line
            is_needed = block.lstrip().startswith("{") and len(blocks) == 1
            blocks[-1].append(block if is_needed else mark("statement", block))
        elif bare.endswith(";") and not bare.startswith("return"):
            blocks[-1].append(mark("statement", heads[-1] + line))
            heads[-1] = ""
        elif bare.startswith(("if", "for", "else", "static")):
            heads[-1] += line
        else:
            blocks[-1].append(heads[-1] + line)
            heads[-1] = ""
    return "".join(blocks[0])


def _safe_math_header() -> Path:
    return Path(shutil.which("csmith") or "").resolve().parent.parent / "include/csmith/safe_math.h"


@cache
def _safe_math() -> dict[str, str]:
    """csmith's functions for arithmetic without undefined results, by name."""
    text = re.sub(r"FUNC_NAME\((\w+)\)", r"safe_\1", _safe_math_header().read_text())
    return {
        match[1]: match[0] for match in re.finditer(r"^STATIC .*\n(safe_\w+)(?s:.*?)^}\n", text, re.MULTILINE)
    }
