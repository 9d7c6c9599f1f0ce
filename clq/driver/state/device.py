"""The platform's one device."""

from enum import IntFlag

from clq.devices import specs
from clq.driver.entries import Type
from clq.driver.state.objects import HandleOwner
from clq.errors import Error, ErrorCode
from clq.system import fork

# The graph's own limits are only those of memory. Programs allocate what they are told, so these are lower.
MAX_CONSTANT_BYTES = 128 << 20
MAX_IMAGE_2D = 1 << 16
MAX_IMAGE_3D = MAX_IMAGE_LAYERS = 1 << 13
MAX_IMAGE_BUFFER = 1 << 27
BASE_ALIGNMENT = 128  # bytes, of a sub-buffer's start


class Sharing(IntFlag):
    """`cl_device_svm_capabilities`"""

    COARSE_GRAIN_BUFFER = 1
    FINE_GRAIN_BUFFER = 2
    ATOMICS = 8


class Device(HandleOwner):
    """What $CLQ_DEVICE names. It lasts as long as the process."""

    __slots__ = ("core", "max_allocation", "sharing")
    type = Type.DEVICE
    context = None

    def __init__(self) -> None:
        [core] = specs.resolve(None)
        if isinstance(core, str):
            raise Error(ErrorCode.DEVICE_NOT_FOUND, f"{core!r} is another driver's device")
        self.core = core
        self.max_allocation = min(core.max_mem_alloc_size, max(core.global_mem_size // 2, 1 << 30))
        # Only the code of clq's compiler follows a pointer through a table.
        self.sharing = Sharing(0) if core._own_compiler else Sharing.COARSE_GRAIN_BUFFER
        if self.sharing and core.type == "cpu":
            self.sharing |= Sharing.FINE_GRAIN_BUFFER | Sharing.ATOMICS
        super().__init__(None)


@fork.once
def the_device() -> Device:
    return Device()
