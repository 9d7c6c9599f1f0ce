"""`__local` variables in an inner block or a helper function, which NVIDIA takes and clang refuses.

Each becomes a variable of the work-group, like one at the top of a kernel. The source is preprocessed, and
clang's diagnostics then tell where those variables are declared and used, so no C is parsed here. Each
declaration becomes that of a pointer, for its type alone, and each use a call, which `_define` replaces.
"""

import re
from collections.abc import Callable, Iterable
from math import gcd

from clq.compiler.frontend.clang import Output
from clq.compiler.llvm_text.module import Module

# Runs clang on a text, with more arguments.
Clang = Callable[[str, list[str]], Output]

MISPLACED = (
    "error: (?:variables in the local address space can only be declared in the outermost scope"
    "|non-kernel function variable cannot be declared in local address space)"
)
_NOT_PORTABLE = "warning: a __local variable here is not standard OpenCL C, and most drivers refuse it\n"
_USE = r"(?:warning|error): '.*' is deprecated: __clq_local_(\d+)"
_START = "__clq_source_starts"
_TOKEN = re.compile(
    r"""^[ \t]*\#.* | "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' | \.?\d(?:[eEpP][-+]|'?[\w.])*+
    | (?:[\w$]|[^\0-\x7f])++ | [ \t]++ | [\s\S]""",
    re.VERBOSE | re.MULTILINE,
)
_WORD = re.compile(r"[^\W\d]|[$]|[^\0-\x7f]")
# Their macros are gone after preprocessing, and clq unrolls by its own measure.
_LOOP_HINT = re.compile(r"^[ \t]*#pragma (?:unroll|clang loop|GCC unroll)\b.*", re.MULTILINE)
_QUIET = ["-ferror-limit", "0", "-fno-caret-diagnostics", "-Wno-fatal-errors", "-Wdeprecated-declarations"]
_CALL = re.compile(
    r"(?<= = )call [^@\n]*@__clq_local_variable"
    r"\(i32[a-z ]* (\d+), i64[a-z ]* (\d+), i64[a-z ]* (\d+)\)[^,\n]*"
)
_PROTOTYPE = """
#ifdef __OPENCL_CPP_VERSION__
extern "C"
#endif
__local void *__clq_local_variable(int number, unsigned long size, unsigned long element_size);
"""


def compile_hoisted(text: str, refused: Output, clang: Clang) -> Output:
    """Gives `refused`, clang's output for the text as it is, if the source cannot be helped."""
    if not re.search(MISPLACED, refused.log):
        return refused
    preprocessed = clang(f"{_START}\n{text}", ["-E"]).ir
    if preprocessed is None:
        return refused
    tokens = _TOKEN.findall(_LOOP_HINT.sub("", preprocessed.partition(_START)[2]))
    ends = {at: _declarator_end(tokens, at) for at, _ in _find(MISPLACED, tokens, clang)}
    if not ends or any(tokens[end] not in (",", ";") for end in ends.values()):
        return refused
    # Without their address space the declarations are valid, so clang warns of each use.
    marked = [" " if token in ("local", "__local") else token for token in tokens]
    for at, end in ends.items():
        marked[end] = f' __attribute__((deprecated("__clq_local_{at}"))){tokens[end]}'
    uses = {at: int(match[2]) for at, match in _find(_USE, marked, clang)}
    rewritten = list(tokens)
    for at, end in ends.items():
        rewritten[at] = f"(*__clq_local_{at})"
        # The name stays taken, so that a use that was missed is an error and not another variable.
        rewritten[end] = (
            f" __attribute__((unused)), *{tokens[at]} __attribute__((unused, unavailable)){tokens[end]}"
        )
    for at, declared in uses.items():
        rewritten[at] = _use(declared, _dimensions(tokens[declared + 1 : ends[declared]]))
    output = clang(_PROTOTYPE + "".join(rewritten), [])
    places = re.findall(rf"^(.*: ){MISPLACED}", refused.log, re.MULTILINE)
    log = "".join(place + _NOT_PORTABLE for place in places) + output.log
    return Output(output.ir and _define(Module(output.ir), tokens), log, refused.headers)


def _find(message: str, tokens: list[str], clang: Clang) -> Iterable[tuple[int, re.Match[str]]]:
    """The words that clang has this message for. Each starts a line, whose number tells the token."""
    pieces, token_of_line = [], [0, 0]
    for at, token in enumerate(tokens):
        if token.lstrip().startswith("#pragma"):
            pieces.append(f"\n{token}\n")
            token_of_line += [at, at]
        elif _WORD.match(token):
            pieces.append(f"\n{token}")
            token_of_line.append(at)
        else:
            pieces.append(" " if token == "\n" or token.lstrip().startswith("#") else token)
    for match in re.finditer(
        rf"^<stdin>:(\d+):1: {message}", clang("".join(pieces), _QUIET).log, re.MULTILINE
    ):
        yield token_of_line[int(match[1])], match


def _declarator_end(tokens: list[str], at: int) -> int:
    depth = 0
    while at < len(tokens) - 1 and (depth or tokens[at] not in (",", ";", "=", "{")):
        depth = max(depth + (tokens[at] in ("(", "[")) - (tokens[at] in (")", "]")), 0)
        at += 1
    return at


def _dimensions(after_name: list[str]) -> int:
    count = depth = 0
    for token in after_name:
        if not (depth or token == "[" or token.isspace()):
            break
        count += token == "[" and not depth
        depth += (token == "[") - (token == "]")
    return count


def _use(number: int, dimensions: int) -> str:
    pointer = f"__clq_local_{number}"
    sizes = f"sizeof *{pointer}, sizeof *{'*' * dimensions}{pointer}"
    return f"(*(__typeof__({pointer}))__clq_local_variable({number}, {sizes}))"


def _define(module: Module, tokens: list[str]) -> str:
    """Makes a variable for each declaration and function, since a template has several functions."""
    text, pieces, done = module.text, [], 0
    definitions: dict[str, str] = {}
    for call in _CALL.finditer(text):
        number, size, element = map(int, call.groups())
        function = text.rfind("\ndefine ", 0, call.start())
        spelled = "".join(f"\\{byte:02X}" for byte in tokens[number].encode())
        name, unit = f'@"local.{function}.{spelled}.{number}"', gcd(element, 4)
        type = f"[{size // (element or 1)} x {{ [{element // unit} x i{8 * unit}] }}]"
        definitions[name] = f"\n{name} = internal addrspace(3) global {type} undef, align 16"
        pieces += [text[done : call.start()], f"getelementptr i8, ptr addrspace(3) {name}, i64 0"]
        done = call.end()
    code = "".join([*pieces, text[done:]])
    start = min((each.start for each in module.functions.values()), default=0)
    return "".join([code[:start], *definitions.values(), code[start:]])
