"""What a device is and can do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from attrs import Factory, frozen

from clq.compiler.abi import Size3
from clq.compiler.printf import BUFFER_BYTES
from clq.compiler.request import CodegenRequest, CodeOptions
from clq.devices.backend import Backend, Report
from clq.devices.executable import Executable, ProgramState
from clq.errors import Error, ErrorCode
from clq.version import __version__

if TYPE_CHECKING:
    from clq.devices.own_compiler import OwnCompiler

MAX_IMAGE_AXIS = 1 << 27  # pixels
_VENDOR_IDS = {"GenuineIntel": 0x8086, "AuthenticAMD": 0x1022, "AMD": 0x1002}
_DENORMALS, _INFINITIES, _ROUNDINGS, _FMA, _EXACT_DIVISION = 1, 2, 0b11100, 32, 128
_FLOATS = _DENORMALS | _INFINITIES | _ROUNDINGS | _FMA  # Only conversions can ask for a directed rounding.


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
    version: str = f"OpenCL 3.0 clq {__version__}"
    driver_version: str = __version__
    opencl_c_version: str = "OpenCL C 1.2 clq"  # the last that it has all of
    profile: str = "FULL_PROFILE"
    vendor_id: int = Factory(lambda self: _VENDOR_IDS.get(self.vendor, 0), takes_self=True)
    max_clock_frequency: int = 0  # in MHz; 0 if it is not known
    global_mem_cache_size: int = 0
    global_mem_cacheline_size: int = 64
    mem_base_addr_align: int = 1024  # in bits
    max_parameter_size: int = 4096
    max_constant_args: int = 64
    max_read_image_args: int = 128
    max_write_image_args: int = 64
    max_samplers: int = 32
    single_fp_config: int = _FLOATS | _EXACT_DIVISION  # OpenCL's bits
    double_fp_config: int = _FLOATS
    error_correction_support: bool = False
    profiling_timer_resolution: int = 1  # in nanoseconds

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
    def _sanitizes(self) -> bool:
        """Whether it takes -clq-sanitize."""
        return False

    def _check_options(self, options: CodeOptions) -> None:
        if options.sanitize and not self._sanitizes:
            problem = f"-clq-sanitize works on the 'cpu' device only, and this program is for {self.spec!r}"
            raise Error(ErrorCode.INVALID_BUILD_OPTIONS, problem)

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
