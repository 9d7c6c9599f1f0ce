"""Which bytes of a store to a buffer hold data. The others are padding, which may be unset."""

from functools import lru_cache
from math import prod

from clq.compiler.analysis.fields import field_offset
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import target_of
from clq.compiler.ir.values import Instr
from clq.compiler.signature import DataType

_MAX_BYTES = 1 << 16


def data_mask(kernel: Kernel, store: Instr) -> int:
    """All ones in each such byte, the first one lowest. A copy of a layout that is not known has none."""
    number, size = target_of(store).parameter, access_bytes(store)
    type = None if number is None else kernel.signature.parameters[number].type
    if not store.attr.is_bulk and not (type and type.lanes == 3 and store.attr.count == 4):
        return -1
    if not type or (type.fields is None and type.lanes != 3) or not 0 < type.size <= _MAX_BYTES:
        return 0
    start = field_offset(store.args[1], type.size)
    if start is None:
        return 0
    return int.from_bytes((_data(type) * (size // type.size + 2))[start : start + size], "little")


@lru_cache(maxsize=64)
def _data(type: DataType) -> bytes:
    """Of a union, only the bytes that all its members have."""
    if type.fields is None:
        return (b"\xff" * (type.size * 3 // 4 if type.lanes == 3 else type.size)).ljust(type.size, b"\0")
    masks = [
        int.from_bytes(_data(each.type) * prod(each.shape), "little") << 8 * each.offset
        for each in type.fields
    ]
    is_union = all(each.offset == 0 for each in type.fields)
    found = masks[0] if masks else 0
    for mask in masks:
        found = found & mask if is_union else found | mask
    return (found % (1 << 8 * type.size)).to_bytes(type.size, "little")
