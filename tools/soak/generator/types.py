"""The types that kernels use, by their names. oracle.h has the same vectors."""

INTEGERS = ("int", "uint", "long", "ulong", "short", "ushort", "char", "uchar")
FLOATS = ("float", "double")
VECTORS = (
    *("int2", "int4", "uint4", "uchar4", "uchar8", "short2", "ushort3", "long2"),
    *("float2", "float3", "float4", "double2"),
)
_BYTES = {"char": 1, "short": 2, "int": 4, "long": 8, "float": 4, "double": 8}


def element_of(type: str) -> str:
    return type.rstrip("2348")


def lanes_of(type: str) -> int:
    return int(type[len(element_of(type)) :] or 1)


def is_real(type: str) -> bool:
    return element_of(type) in FLOATS


def size_of(type: str) -> int:
    return _BYTES[element_of(type).removeprefix("u")] * {3: 4}.get(lanes_of(type), lanes_of(type))
