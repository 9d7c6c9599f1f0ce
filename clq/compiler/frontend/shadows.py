"""Built-ins that clang needs to be told of, once a program has failed without them.

It declares one only when it finds nothing else of that name, and a program may give that name to a function
or a kernel of its own. It has none of Intel's sub-group functions, which a program may define for itself too.
"""

import re
from collections.abc import Collection

from clq.compiler.library import load_catalog, prototypes

# A name between a type, or an attribute, and its parameters.
_DECLARED = re.compile(r"(?:\b(?!return\b|else\b|do\b)\w++|\)\))\s++(\w++)\s*+\(")
_INTEL = "intel_sub_group_"
_NEWER_TYPES = re.compile(r"__generic|read_write|\batomic_\w+ \*|memory_(?:order|scope)")


def misses_intels(log: str) -> bool:
    return re.search(rf"undeclared \w+ '{_INTEL}", log) is not None


def hidden_builtins(code: str, log: str, version: int, extensions: Collection[str]) -> bytes:
    """Prototypes of the built-ins whose names `code` seems to declare, or that `log` misses."""
    names = {name for name in _DECLARED.findall(code) if not name.startswith(_INTEL)}
    if misses_intels(log) and "cl_intel_subgroups" in extensions:  # All, since a macro may paste their names.
        names.update(name for name in load_catalog() if name.startswith(_INTEL))
    found = (each for name in sorted(names) for each in prototypes(name))
    usable = (each for each in found if version >= 200 or not _NEWER_TYPES.search(each))
    return "".join(f"__attribute__((overloadable)) {each};\n" for each in usable).encode()
