"""How the reader refuses code."""

from clq.compiler.faults import Place
from clq.errors import BuildError


class Unsupported(Exception):
    """Raised where the place in the source is not known. The inliner adds that of the line it reads."""


def refusal(place: Place, message: str) -> BuildError:
    return BuildError(f"{place}: error: {message}")
