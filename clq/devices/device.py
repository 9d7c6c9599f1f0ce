"""What a device is and can do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from attrs import frozen

from clq.compiler.abi import Size3
from clq.compiler.printf import BUFFER_BYTES
from clq.compiler.request import CodegenRequest
from clq.devices.backend import Backend, Report
from clq.devices.executable import Executable, ProgramState
from clq.errors import Error, ErrorCode

if TYPE_CHECKING:
    from clq.devices.own_compiler import OwnCompiler

MAX_IMAGE_AXIS = 1 << 27  # pixels


@frozen(eq=False, repr=False, kw_only=True)
class Device(ABC):
    """Something that runs kernels. Its attributes are those of clGetDeviceInfo; sizes are in bytes."""

    spec: str  # asks `open_context` for a device like this one
    name: str
    vendor: str
    type: str  # "cpu", "gpu" or "accelerator"
    compute_units: int
    global_mem_size: int
    max_mem_alloc_size: int
    local_mem_size: int
    max_constant_buffer_size: int
    max_work_group_size: int
    max_work_item_sizes: Size3
    preferred_work_group_size_multiple: int
    extensions: tuple[str, ...]  # such as "cl_khr_fp64"
    features: tuple[str, ...] = ()  # of OpenCL C 3.0, such as "__opencl_c_images"
    opencl_c_versions: tuple[str, ...] = ("1.0", "1.1", "1.2", "3.0")
    sub_group_size: int | None = None  # of a kernel that requires none; None if a driver decides
    sub_group_sizes: tuple[int, ...] = ()  # that a kernel may require
    image_support: bool = False
    image2d_max_width: int = MAX_IMAGE_AXIS
    image2d_max_height: int = MAX_IMAGE_AXIS
    image3d_max_width: int = MAX_IMAGE_AXIS
    image3d_max_height: int = MAX_IMAGE_AXIS
    image3d_max_depth: int = MAX_IMAGE_AXIS
    image_max_array_size: int = MAX_IMAGE_AXIS
    printf_buffer_size: int = BUFFER_BYTES
    host_unified_memory: bool = False
    available: bool = True  # False if it only builds
    max_work_item_dimensions: int = 3
    address_bits: int = 64
    endian_little: bool = True

    @property
    @abstractmethod
    def _triple(self) -> str:
        """The target for clang."""

    @property
    @abstractmethod
    def _binary_kind(self) -> str:
        """Devices of one kind load each other's binaries: "cpu", "amdgpu:gfx1100", "opencl:..."."""

    @property
    def _own_compiler(self) -> "OwnCompiler | None":
        """What builds its programs, if clq's compiler does not."""
        return None

    @property
    def _max_required_group_size(self) -> int:
        """Of a kernel with `reqd_work_group_size`, which may be more than `max_work_group_size`."""
        return self.max_work_group_size

    @abstractmethod
    async def _load(self, request: CodegenRequest, program: ProgramState) -> Executable:
        """Generates and loads a kernel, in a trio task and without blocking it. Raises BuildError."""

    async def _assembly(self, request: CodegenRequest, program: ProgramState) -> str:
        """The kernel's code as text, in a trio task."""
        raise Error(ErrorCode.INVALID_OPERATION, f"{self.name} does not show its code")

    @abstractmethod
    async def _open(self, report: Report) -> Backend:
        """Sets the device to work for one context, in a trio task. Raises Error."""

    def __repr__(self) -> str:
        return f"<clq.Device {self.spec!r}: {self.name}>"
