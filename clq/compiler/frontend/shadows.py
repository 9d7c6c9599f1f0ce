"""Built-ins that clang needs to be told of, once a program has gone wrong without them.

It declares one only when it finds nothing else of that name, and a program may give that name to a function
or a kernel of its own. It has none of Intel's sub-group functions, which a program may define for itself too.
"""

import re
from collections.abc import Collection, Iterable

from clq.compiler.library import load_catalog, prototypes

# A name between a type, or an attribute, and its parameters.
_DECLARED = re.compile(r"(?:\b(?!return\b|else\b|do\b)\w++|\)\))\s++(\w++)\s*+\(")
_INTEL = "intel_sub_group_"
_LONG_FOR_INT = re.compile(r"warning: incompatible pointer types passing '.*\bu?long\b.* 'volatile .*int \*'")
_NEWER_TYPES = re.compile(r"__generic|read_write|\batomic_\w+ \*|memory_(?:order|scope)")


def narrows_atomics(log: str) -> bool:
    """Whether clang has passed a pointer to 64 bits for one to 32, as in `atomic_add(ulong *, 1)`."""
    return _LONG_FOR_INT.search(log) is not None


def wide_atomics() -> bytes:
    """Prototypes of the classic atomics, with the forms for 64 bits that clang has only as `atom_`."""
    names = (f"atomic_{name.removeprefix('atom_')}" for name in load_catalog() if name.startswith("atom_"))
    return _declare(each for name in sorted(names) for each in prototypes(name))


def misses_intels(log: str) -> bool:
    return re.search(rf"undeclared \w+ '{_INTEL}", log) is not None


def hidden_builtins(code: str, log: str, version: int, extensions: Collection[str]) -> bytes:
    """Prototypes of the built-ins whose names `code` seems to declare, or that `log` misses."""
    names = {name for name in _DECLARED.findall(code) if not name.startswith(_INTEL)}
    if misses_intels(log) and "cl_intel_subgroups" in extensions:  # All, since a macro may paste their names.
        names.update(name for name in load_catalog() if name.startswith(_INTEL))
    found = (each for name in sorted(names) for each in prototypes(name))
    return _declare(each for each in found if version >= 200 or not _NEWER_TYPES.search(each))


def _declare(found: Iterable[str]) -> bytes:
    return "".join(f"__attribute__((overloadable)) {each};\n" for each in found).encode()
