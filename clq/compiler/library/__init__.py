"""The built-in functions of OpenCL C: defined a family to a file, and compiled in parts on demand."""

from clq.compiler.library.catalog import definitions, is_builtin, load_catalog, prototypes
from clq.compiler.library.language import EXTENSIONS, FEATURES, PRELUDE
from clq.compiler.library.substitutes import overload, substitutes

__all__ = [
    "EXTENSIONS",
    "FEATURES",
    "PRELUDE",
    "definitions",
    "is_builtin",
    "load_catalog",
    "overload",
    "prototypes",
    "substitutes",
]
