"""Programs that give a function or a kernel the name of a built-in, and call the built-in too.

Clang declares a built-in only when it finds nothing else of that name, so there it needs to be told.
"""

import re

from clq.compiler.library import prototypes

# A name between a type, or an attribute, and its parameters.
_DECLARED = re.compile(r"(?:\b(?!return\b|else\b|do\b)\w++|\)\))\s++(\w++)\s*+\(")
_NEWER_TYPES = re.compile(r"__generic|__read_write|\batomic_\w+ \*|memory_(?:order|scope)")


def hidden_builtins(code: str, version: int) -> bytes:
    """Prototypes of the built-ins whose names `code` seems to declare."""
    found = (each for name in sorted(set(_DECLARED.findall(code))) for each in prototypes(name))
    usable = (each for each in found if version >= 200 or not _NEWER_TYPES.search(each))
    return "".join(f"__attribute__((overloadable)) {each};\n" for each in usable).encode()
