"""Samplers."""

from clq.driver.api import queries
from clq.driver.api.pointers import invalid, read_properties
from clq.driver.api.queries import Queries, uint, words
from clq.driver.state.context import Context
from clq.driver.state.sampler import ADDRESSING_MODES, FILTER_MODES, Sampler
from clq.errors import ErrorCode

_NORMALIZED, _ADDRESSING, _FILTER = 0x1152, 0x1153, 0x1154
_DEFAULTS = {_NORMALIZED: 1, _ADDRESSING: 0x1132, _FILTER: 0x1140}  # clamp, and nearest


def clCreateSampler(context: Context, normalized: int, addressing: int, filter: int) -> Sampler:
    return _create(context, normalized, addressing, filter, given=[])


def clCreateSamplerWithProperties(context: Context, properties: int) -> Sampler:
    found, given = read_properties(properties, _DEFAULTS, ErrorCode.INVALID_VALUE)
    normalized, addressing, filter = (_DEFAULTS | found).values()
    return _create(context, normalized, addressing, filter, given)


def _create(context: Context, normalized: int, addressing: int, filter: int, given: list[int]) -> Sampler:
    if normalized not in (0, 1):
        raise invalid(f"normalized_coords is CL_TRUE or CL_FALSE, not {normalized}")
    if addressing not in ADDRESSING_MODES:
        raise invalid(f"{addressing:#x} is not one of the CL_ADDRESS_ modes")
    if filter not in FILTER_MODES:
        raise invalid(f"{filter:#x} is not CL_FILTER_NEAREST or CL_FILTER_LINEAR")
    return Sampler(context, bool(normalized), addressing, filter, given)


clGetSamplerInfo = Queries[Sampler](
    {
        0x1151: queries.context,
        _NORMALIZED: lambda sampler: uint(sampler.normalized),
        _ADDRESSING: lambda sampler: uint(sampler.addressing),
        _FILTER: lambda sampler: uint(sampler.filter),
        0x1158: lambda sampler: words(sampler.properties),
    },
    varying={0x1150: queries.references},
).answer
