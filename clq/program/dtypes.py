"""The NumPy dtypes of the structs that kernels take."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from clq.compiler.signature import DataType, Signature
from clq.errors import Error, ErrorCode


def struct_dtype(name: str, signatures: Iterable[Signature]) -> np.dtype[np.void]:
    """`name` is a typedef's, or a tag with or without its `struct` or `union`."""
    types = (parameter.type for signature in signatures for parameter in signature.parameters)
    structs = {each: struct for struct in _structs(types) for each in (*struct.aliases, struct.name)}
    wanted = " ".join(name.split())
    for spelling in (wanted, f"struct {wanted}", f"union {wanted}"):
        if spelling in structs:
            return dtype_of(structs[spelling])
    known = ", ".join(sorted(structs.keys() - {"struct", "union"})) or "none"
    raise Error(ErrorCode.INVALID_VALUE, f"no kernel takes a struct {name!r}; the kernels take {known}")


def dtype_of(type: DataType) -> np.dtype[Any]:
    """A vector becomes an array of its lanes, so that of a float3 leaves its padding out."""
    if type.fields is None:
        return np.dtype((type.number or f"V{type.size}", (type.lanes,) if type.lanes > 1 else ()))
    formats = []
    for field in type.fields:
        element = element_dtype(field.type) if field.shape else dtype_of(field.type)
        formats.append(np.dtype((element.base, field.shape + element.shape)))
    return np.dtype(
        {
            "names": [field.name for field in type.fields],
            "formats": formats,
            "offsets": [field.offset for field in type.fields],
            "itemsize": type.size,
        }
    )


def element_dtype(type: DataType) -> np.dtype[Any]:
    """In an array a float3's padding lies between the elements, so there it shows as a fourth lane."""
    dtype = dtype_of(type)
    return np.dtype((dtype.base, (type.size // dtype.base.itemsize,))) if dtype.shape else dtype


def _structs(types: Iterable[DataType | None]) -> Iterator[DataType]:
    pending, seen = list(types), set()
    while pending:
        type = pending.pop()
        if type is not None and type.fields is not None and id(type) not in seen:
            seen.add(id(type))
            pending += (field.type for field in type.fields)
            yield type
