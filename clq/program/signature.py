"""What a kernel takes, as data for the user."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen

from clq.compiler import signature
from clq.program.dtypes import dtype_of, element_dtype


@frozen
class Parameter:
    """One parameter of a kernel."""

    name: str
    declaration: str  # such as "__global const float *x"
    kind: str  # "value", "global", "constant", "local", "image" or "sampler"
    type_name: str | None  # of the value, or of what the pointer points to
    dtype: np.dtype[Any] | None  # of the same (4 lanes for `float3 *`); None for `void`, images and samplers
    writable: bool  # a pointer to non-const, or an image that is not read-only
    image_kind: str | None  # as for `Context.image`


@frozen
class Signature:
    """What a kernel takes. It iterates over its parameters, and is indexed by their positions or names."""

    name: str
    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, int, int] | None

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __contains__(self, parameter_or_name: object) -> bool:
        return any(parameter_or_name in (each, each.name) for each in self.parameters)

    def __getitem__(self, index_or_name: int | str) -> Parameter:
        """Raises IndexError or KeyError."""
        if isinstance(index_or_name, str):
            return {parameter.name: parameter for parameter in self.parameters}[index_or_name]
        return self.parameters[index_or_name]


def describe(found: signature.Signature) -> Signature:
    return Signature(found.name, tuple(map(_parameter, found.parameters)), found.required_local_size)


def _parameter(found: signature.Parameter) -> Parameter:
    type = found.type
    to_dtype = dtype_of if found.kind is signature.Kind.VALUE else element_dtype
    return Parameter(
        found.name,
        found.declaration,
        found.kind.value,
        type.name if type else None,
        to_dtype(type) if type and type.size else None,
        found.writable,
        found.image_kind and found.image_kind.removesuffix("_buffer"),
    )
