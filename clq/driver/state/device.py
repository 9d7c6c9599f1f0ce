"""The platform's one device."""

from clq.devices import specs
from clq.driver.entries import Type
from clq.driver.state.objects import Object
from clq.errors import Error, ErrorCode
from clq.system import fork

# The graph's own limits are only those of memory. Programs allocate what they are told, so these are lower.
MAX_CONSTANT_BYTES = 128 << 20
MAX_IMAGE_2D = 1 << 16
MAX_IMAGE_3D = MAX_IMAGE_LAYERS = 1 << 13
MAX_IMAGE_BUFFER = 1 << 27
BASE_ALIGNMENT = 128  # bytes, of a sub-buffer's start


class Device(Object):
    """What $CLQ_DEVICE names. It lasts as long as the process."""

    __slots__ = ("core", "max_allocation")
    type = Type.DEVICE
    context = None

    def __init__(self) -> None:
        [core] = specs.resolve(None)
        if isinstance(core, str):
            raise Error(ErrorCode.DEVICE_NOT_FOUND, f"{core!r} is another driver's device")
        self.core = core
        self.max_allocation = min(core.max_mem_alloc_size, max(core.global_mem_size // 2, 1 << 30))
        super().__init__(None)


@fork.once
def the_device() -> Device:
    return Device()
