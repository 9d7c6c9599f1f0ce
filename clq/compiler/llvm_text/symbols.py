"""Where the functions and the global variables are in the text of an LLVM module."""

import re

from attrs import frozen

from clq.compiler.llvm_text.lines import NAME
from clq.compiler.llvm_text.metadata import unquote

_FUNCTION = re.compile(rf"\n(define|declare) ([^@\n]*)@({NAME})\(.*")
_VARIABLE = re.compile(rf"\n@({NAME}) = ((?:[\w()]+ )*?)(global|constant) (.*)")
_ALIAS = re.compile(rf"\n@({NAME}) = ((?:\w+ )*)alias [^@\n]*@({NAME})")
_ADDRESS_SPACE = re.compile(r"addrspace\((\d+)\)")
_MANGLED = re.compile(r"_Z(N?)")
_NAME_PART = re.compile(r"(?:U3AS\d|[KL])*(\d+)")  # its length, after any qualifiers
_UNEXPORTED = ("internal", "private", "linkonce", "weak", "appending", "external")
# Clang makes each kernel a stub that calls a function of this name.
KERNEL_BODY_PREFIX = "__clang_ocl_kern_imp_"


@frozen
class Definition:
    """A function with a body."""

    name: str  # as the text spells it, so maybe quoted
    qualifiers: str
    header: str
    start: int  # at the line break before it
    end: int  # after its closing brace

    @property
    def is_kernel(self) -> bool:
        return "_kernel " in self.qualifiers

    @property
    def is_exported(self) -> bool:
        return not self.qualifiers.startswith(_UNEXPORTED)


@frozen
class Variable:
    """A global variable, a constant or a kernel's __local variable."""

    name: str
    qualifiers: str
    is_constant: bool
    text: str  # its type and, unless it is external, its initial value
    start: int

    @property
    def address_space(self) -> int:
        found = _ADDRESS_SPACE.search(self.qualifiers)
        return int(found[1]) if found else 0

    @property
    def is_program_variable(self) -> bool:
        """Whether it is __global. LLVM's own lists, such as `llvm.used`, only seem to be."""
        return self.address_space == 1 and not self.is_constant and not self.name.startswith("llvm.")

    @property
    def is_external(self) -> bool:
        return self.qualifiers.startswith("extern")

    @property
    def is_exported(self) -> bool:
        return not self.qualifiers.startswith(_UNEXPORTED)


def function_name(symbol: str) -> str:
    """As the source has it, with any namespace or class."""
    name, parts = unquote(symbol), list[str]()
    if mangled := _MANGLED.match(name):
        at = mangled.end()
        while (mangled[1] or not parts) and (part := _NAME_PART.match(name, at)):
            at = part.end() + int(part[1])
            parts.append(name[part.end() : at])
    return ("::".join(parts) or name).removeprefix(KERNEL_BODY_PREFIX)


def index_variables(preamble: str) -> dict[str, Variable]:
    return {
        match[1]: Variable(match[1], match[2], match[3] == "constant", match[4], match.start())
        for match in _VARIABLE.finditer(preamble)
    }


def index_aliases(preamble: str) -> dict[str, tuple[str, str]]:
    """Each alias's qualifiers, and the symbol at the end of its chain."""
    found = {name: (qualifiers, target) for name, qualifiers, target in _ALIAS.findall(preamble)}
    for name, (qualifiers, target) in found.items():
        while target in found:
            target = found[target][1]
        found[name] = qualifiers, target
    return found


def index_functions(text: str) -> tuple[dict[str, Definition], dict[str, str]]:
    """By name: the functions that it defines, and the prototypes of the others."""
    definitions, prototypes, at = {}, {}, 0
    while match := _FUNCTION.search(text, at):
        at = match.end()
        if match[1] == "declare":
            prototypes[match[3]] = match[0]
        else:
            at = text.index("\n}", at) + 2
            definitions[match[3]] = Definition(match[3], match[2], match[0], match.start(), at)
    return definitions, prototypes
