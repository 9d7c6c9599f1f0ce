"""What a kernel takes, as the front end found it."""

from enum import Enum

from attrs import evolve, frozen

SUB_GROUP_SIZES = (4, 8, 16, 32, 64)
WARP_SIZE = 32  # what code for GPUs assumes


@frozen
class Field:
    name: str
    offset: int
    type: "DataType"
    shape: tuple[int, ...] = ()  # of an array member


@frozen
class DataType:
    """A scalar, vector, struct or union. `void` has size 0."""

    name: str  # as in the source
    size: int
    number: str | None = None  # NumPy's code for a scalar or a vector's element, such as "f4"
    lanes: int = 1  # 3 for float3, whose size is that of float4
    fields: tuple[Field, ...] | None = None
    aliases: tuple[str, ...] = ()  # the names behind a typedef, such as "struct particle"


class Kind(Enum):
    VALUE = "value"
    GLOBAL = "global"
    CONSTANT = "constant"
    LOCAL = "local"
    IMAGE = "image"
    SAMPLER = "sampler"


@frozen
class Parameter:
    name: str
    declaration: str  # such as "__global const float *x"
    kind: Kind
    type: DataType | None = None  # of the value, or of what the pointer points to
    writable: bool = False  # a pointer to non-const, or an image that is not read-only
    image_kind: str | None = None  # "1d", "2d", "3d", "1d_array" or "2d_array"
    displacement: int | None = None  # the parameter that says how many bytes into its buffer it points


@frozen
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, int, int] | None = None
    uniform_groups: bool = True  # whether the local size must divide the global size
    required_sub_group_size: int | None = None
    may_load_pointers: bool = False  # a guess from the source, for until the kernel has code

    @property
    def sub_group_size(self) -> int:
        """A back end whose default is another size makes that the required one."""
        return self.required_sub_group_size or WARP_SIZE


def with_displacements(signature: Signature) -> Signature:
    """With a further parameter for each pointer to a buffer, which the kernel's source does not have."""
    parameters = list(signature.parameters)
    for index, each in enumerate(signature.parameters):
        if each.kind in (Kind.GLOBAL, Kind.CONSTANT):
            parameters[index] = evolve(each, displacement=len(parameters))
            parameters.append(Parameter("", "ulong", Kind.VALUE, DataType("ulong", 8, "u8")))
    return evolve(signature, parameters=tuple(parameters))
