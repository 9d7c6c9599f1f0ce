"""OpenCL C's numeric types, as the definitions of built-ins see them."""

from typing import NamedTuple

SIGNED = ("char", "short", "int", "long")
UNSIGNED = ("uchar", "ushort", "uint", "ulong")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("half", "float", "double")
NUMBERS = INTEGERS + FLOATS

SCALAR = (1,)
VECTORS = (2, 3, 4, 8, 16)
WIDTHS = SCALAR + VECTORS

WRITABLE_SPACES = ("__global", "__local", "__private", "__generic")
READABLE_SPACES = (*WRITABLE_SPACES, "__constant")

_BITS = dict(zip(NUMBERS, (8, 16, 32, 64, 8, 16, 32, 64, 16, 32, 64), strict=True))
_SIGNED_OF_SIZE = {_BITS[name]: name for name in SIGNED}
_PRECISION = {"half": 11, "float": 24, "double": 53}


class Type(NamedTuple):
    """A scalar or vector type. It prints as its name."""

    element: str
    width: int = 1

    def __str__(self) -> str:
        return self.element + self.suffix

    @property
    def suffix(self) -> str:
        return str(self.width) if self.is_vector else ""

    @property
    def is_vector(self) -> bool:
        return self.width > 1

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    @property
    def is_unsigned(self) -> bool:
        return self.element in UNSIGNED

    @property
    def bits(self) -> int:
        return _BITS[self.element]

    @property
    def precision(self) -> int:
        """How many binary digits of a magnitude the type holds."""
        return _PRECISION.get(self.element, self.bits if self.is_unsigned else self.bits - 1)

    @property
    def signed(self) -> "Type":
        return self.of(_SIGNED_OF_SIZE[self.bits])

    @property
    def unsigned(self) -> "Type":
        return self.of("u" + self.signed.element)

    @property
    def doubled(self) -> "Type":
        """The integer type with twice the bits."""
        return self.of("u" * self.is_unsigned + _SIGNED_OF_SIZE[2 * self.bits])

    @property
    def lanes(self) -> list[str]:
        """The selectors of the components, such as `.s0`; a scalar has an empty one."""
        return [f".s{lane:x}" for lane in range(self.width)] if self.is_vector else [""]

    def of(self, element: str) -> "Type":
        return Type(element, self.width)
