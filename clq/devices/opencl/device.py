"""A driver's device: what it offers, and how a kernel gets onto it."""

import re
from functools import partial

import pyopencl as cl
from attrs import frozen

from clq.compiler.request import CodegenRequest
from clq.compiler.targets import SPIR
from clq.devices.backend import Backend, Report
from clq.devices.device import Device
from clq.devices.executable import Executable, ProgramState
from clq.devices.offload import in_thread
from clq.devices.opencl import driver
from clq.devices.opencl.backend import DriverBackend
from clq.devices.opencl.compiler import DriverCompiler, DriverRequest
from clq.devices.opencl.executable import DriverExecutable
from clq.devices.opencl.feeder import Feeder
from clq.system.shortage import explaining_shortages


@frozen(eq=False, repr=False, kw_only=True)
class DriverDevice(Device):
    """A device of an installed OpenCL driver, which compiles its kernels and owns its memory."""

    _handle: cl.Device
    _build_target: str

    @property
    def _triple(self) -> str:
        return SPIR

    @property
    def _binary_kind(self) -> str:
        return self._build_target

    @property
    def _own_compiler(self) -> DriverCompiler:
        return DriverCompiler(self._handle, (*self.extensions, *(self.features or _implied_features(self))))

    @property
    def _max_required_group_size(self) -> int:
        # AMD's driver reports the size that it compiles for by default.
        is_amd = self.type == "gpu" and "cl_amd_device_attribute_query" in self.extensions
        return max(self.max_work_group_size, self.max_work_item_sizes[0] if is_amd else 0)

    async def _load(self, request: CodegenRequest, program: ProgramState) -> Executable:
        assert isinstance(request, DriverRequest)
        return DriverExecutable(program, request.signature, request.kernel)

    async def _open(self, report: Report) -> Backend:
        driver.check_process()
        doing = f"opening {self.name}"
        try:
            feeder = await in_thread(doing, partial(_feeder_for, self._handle))
        except cl.Error as error:
            raise driver.explained(error, doing) from None
        with explaining_shortages(doing):
            return DriverBackend(feeder, self.max_mem_alloc_size, report)


def _feeder_for(handle: cl.Device) -> Feeder:
    driver.drop_context_if_lost(handle)
    return Feeder(handle)


def _implied_features(device: Device) -> list[str]:
    """A driver before 3.0 lists no features. These are what its version made mandatory, or an extension."""
    if "2.0" not in device.opencl_c_versions:
        return ["__opencl_c_int64"]
    names = [
        "int64",
        "generic_address_space",
        "program_scope_global_variables",
        "work_group_collective_functions",
    ]
    names += [
        "atomic_order_acq_rel",
        "atomic_order_seq_cst",
        "atomic_scope_device",
        "atomic_scope_all_devices",
    ]
    names += ["images", "read_write_images"] * device.image_support
    names += [name for name in ("fp64", "3d_image_writes") if f"cl_khr_{name}" in device.extensions]
    return [f"__opencl_c_{name}" for name in names]


_AS_THE_DRIVER_SAYS = """
    version driver_version opencl_c_version profile vendor_id max_clock_frequency global_mem_cache_size
    global_mem_cacheline_size mem_base_addr_align max_parameter_size max_constant_args max_read_image_args
    max_write_image_args max_samplers single_fp_config double_fp_config profiling_timer_resolution
""".split()  # noqa: SIM905


def describe(spec: str, handle: cl.Device) -> DriverDevice:
    versions, features = _language(handle)
    kind = (
        "gpu"
        if handle.type & cl.device_type.GPU
        else "cpu"
        if handle.type & cl.device_type.CPU
        else "accelerator"
    )
    x, y, z = handle.max_work_item_sizes[:3]
    return DriverDevice(
        handle=handle,
        build_target=f"opencl:{handle.platform.name.strip()}/{handle.name.strip()}/{handle.driver_version}",
        spec=spec,
        name=handle.name.strip(),
        vendor=handle.vendor.strip(),
        type=kind,
        compute_units=handle.max_compute_units,
        global_mem_size=handle.global_mem_size,
        max_mem_alloc_size=handle.max_mem_alloc_size,
        local_mem_size=handle.local_mem_size,
        max_constant_buffer_size=handle.max_constant_buffer_size,
        max_work_group_size=handle.max_work_group_size,
        max_work_item_sizes=(x, y, z),
        preferred_work_group_size_multiple=handle.preferred_work_group_size_multiple if _is_3(handle) else 1,
        extensions=tuple(dict.fromkeys(handle.extensions.split())),
        features=features,
        opencl_c_versions=versions,
        image_support=bool(handle.image_support),
        image2d_max_width=handle.image2d_max_width,
        image2d_max_height=handle.image2d_max_height,
        image3d_max_width=handle.image3d_max_width,
        image3d_max_height=handle.image3d_max_height,
        image3d_max_depth=handle.image3d_max_depth,
        image_max_array_size=handle.image_max_array_size,
        printf_buffer_size=driver.printf_buffer_size(handle),
        host_unified_memory=bool(handle.host_unified_memory),
        address_bits=handle.address_bits,
        endian_little=bool(handle.endian_little),
        error_correction_support=bool(handle.error_correction_support),
        **{name: getattr(handle, name) for name in _AS_THE_DRIVER_SAYS},
    )


def _is_3(handle: cl.Device) -> bool:
    return not re.match(r"OpenCL [12]\.", handle.version)


def _language(handle: cl.Device) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its versions of OpenCL C, and its optional features."""
    if not _is_3(handle):
        newest = handle.opencl_c_version.split()[2]
        return tuple(each for each in ("1.0", "1.1", "1.2", "2.0") if each <= newest), ()
    numbers = sorted(each.version for each in handle.opencl_c_all_versions)
    versions = tuple(f"{number >> 22}.{number >> 12 & 1023}" for number in numbers)
    return versions, tuple(dict.fromkeys(each.name for each in handle.opencl_c_features))
