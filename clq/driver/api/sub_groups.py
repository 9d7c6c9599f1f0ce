"""What a kernel says of its sub-groups."""

from math import prod
from typing import NamedTuple

from clq.driver.api.pointers import invalid, read_words, require
from clq.driver.api.queries import Queries, word, words
from clq.driver.state.device import Device
from clq.driver.state.kernel import Kernel
from clq.errors import Error, ErrorCode

_WORD_BYTES = 8


class _Question(NamedTuple):
    kernel: Kernel
    size: int  # of its sub-groups
    input_bytes: int
    input: int
    room: int  # for the answer

    def given(self, most: int) -> list[int]:
        count, rest = divmod(self.input_bytes, _WORD_BYTES)
        if rest or not 1 <= count <= most:
            raise invalid(f"input_value_size is {self.input_bytes}, and this query takes up to {most} size_t")
        return read_words(require(self.input, "input_value"), count)

    def count(self, work_items: int) -> int:
        return -(-work_items // self.size)


def _max_size(it: _Question) -> bytes:
    it.given(3)
    return word(it.size)


def _local_size(it: _Question) -> bytes:
    """One with that many whole sub-groups, in as many dimensions as there is room for; or zeros."""
    (count,), dimensions = it.given(1), min(max(it.room // _WORD_BYTES, 1), 3)
    sizes = it.kernel.signature.required_local_size or (count * it.size, 1, 1)
    fits = 0 < prod(sizes[:dimensions]) == count * it.size == prod(sizes) <= it.kernel.max_group_size
    return words(sizes[:dimensions] if fits else [0] * dimensions)


_SUB_GROUP = Queries[_Question](
    {},
    varying={
        0x2033: _max_size,  # MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        0x2034: lambda it: word(
            min(it.count(prod(it.given(3))), (1 << 64) - 1)
        ),  # SUB_GROUP_COUNT_FOR_NDRANGE
        0x11B8: _local_size,  # LOCAL_SIZE_FOR_SUB_GROUP_COUNT
        0x11B9: lambda it: word(it.count(it.kernel.max_group_size)),  # MAX_NUM_SUB_GROUPS
        0x11BA: lambda _: word(0),  # COMPILE_NUM_SUB_GROUPS, which OpenCL C cannot state
        0x410A: lambda it: word(
            it.kernel.signature.required_sub_group_size or 0
        ),  # COMPILE_SUB_GROUP_SIZE_INTEL
    },
)


def clGetKernelSubGroupInfo(
    kernel: Kernel, device: Device | None, name: int, input_bytes: int, input: int, room: int, *answer: int
) -> None:
    default = kernel.context.device.core.sub_group_size
    if default is None:
        raise Error(ErrorCode.INVALID_OPERATION, "clq does not know this device's sub-groups")
    size = kernel.signature.required_sub_group_size or default
    _SUB_GROUP.answer(_Question(kernel, size, input_bytes, input, room), name, room, *answer)


clGetKernelSubGroupInfoKHR = clGetKernelSubGroupInfo
