"""Which member of a struct an offset into an array of them is at."""

from clq.compiler.ir.values import Const, Value

_MAX_DEPTH = 8


def field_offset(offset: Value, element_size: int, depth: int = _MAX_DEPTH) -> int | None:
    """The offset within its element, or None if that may vary. Assumes that the offset does not wrap."""
    if isinstance(offset, Const):
        return offset.signed % element_size
    if element_size == 1:
        return 0
    if offset.op in ("mul", "shl") and isinstance(by := offset.args[1], Const):
        factor = by.signed if offset.op == "mul" else 1 << by.value
        return None if factor % element_size else 0
    if offset.op == "add" and depth:
        a, b = (field_offset(arg, element_size, depth - 1) for arg in offset.args)
        return None if a is None or b is None else (a + b) % element_size
    return None
