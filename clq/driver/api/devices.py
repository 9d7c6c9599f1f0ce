"""The device, and all that it says of itself."""

import os
import struct
from collections.abc import Callable, Iterable

from clq.driver import settings
from clq.driver.api.pointers import invalid, read_list, require, write_words
from clq.driver.api.queries import Queries, always, text, uint, word, words
from clq.driver.binding import binding
from clq.driver.state import device as limits
from clq.driver.state.device import Device, the_device
from clq.system.clock import monotonic_ns

# Those of the API. The language's are the device's own.
_EXTENSIONS = ("cl_ext_cxx_for_opencl", "cl_khr_icd", "cl_khr_image2d_from_buffer")
_MAJOR_VERSIONS = {"cl_khr_integer_dot_product": 2}
_ALL_ORDERS, _WORK_ITEM_SCOPE, _WIDER_SCOPES = 0b111, 0b1000, 0b1110000
_FLOAT_ATOMICS = 0b111 | 0b111 << 16  # load and store, add, min and max; in global and in local memory
_NO, _YES = always(uint(0)), always(uint(1))
_NONE = always(b"")


def _version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def _versioned(names: Iterable[str], version: int) -> bytes:
    return b"".join(struct.pack("=I64s", version, name.encode()) for name in names)


def _language_versions(device: Device) -> bytes:
    versions = (_version(*map(int, each.split("."))) for each in device.core.opencl_c_versions)
    return b"".join(_versioned(["OpenCL C"], version) for version in versions)


def _extensions(device: Device) -> list[str]:
    return sorted([*device.core.extensions, *_EXTENSIONS])


def _extension_versions(device: Device) -> bytes:
    majors = {name: _MAJOR_VERSIONS.get(name, 1) for name in _extensions(device)}
    return b"".join(_versioned([name], _version(major, 0)) for name, major in majors.items())


def _driver_version(device: Device) -> bytes:
    """Hosts that cache binaries go by it, and one that was built with other options would not do."""
    options = os.environ.get(settings.OPTIONS, "").strip()
    return text(f"{device.core.driver_version} {options}".strip())


def _has(feature: str) -> Callable[[Device], bytes]:
    return lambda device: uint(feature in device.core.features)


def _max_sub_groups(device: Device) -> bytes:
    sizes = device.core.sub_group_sizes
    return uint(device.core.max_work_group_size // min(sizes) if sizes else 0)


def _is_cpu(device: Device) -> bool:
    return device.core.type == "cpu"


clGetDeviceInfo = Queries[Device](
    {
        0x1000: lambda _: word(binding.library.clq_device_type()),  # TYPE
        0x1001: lambda device: uint(device.core.vendor_id),
        0x1002: lambda device: uint(device.core.compute_units),
        0x1003: lambda device: uint(device.core.max_work_item_dimensions),
        0x1004: lambda device: word(device.core.max_work_group_size),
        0x1005: lambda device: words(device.core.max_work_item_sizes),
        # The preferred and the native vector widths. clq makes vectors of work-items, so scalars suit it.
        **dict.fromkeys([*range(0x1006, 0x100C), 0x1034, *range(0x1036, 0x103D)], always(uint(1))),
        0x100C: lambda device: uint(device.core.max_clock_frequency),
        0x100D: lambda device: uint(device.core.address_bits),
        0x100E: lambda device: uint(device.core.max_read_image_args),
        0x100F: lambda device: uint(device.core.max_write_image_args),
        0x1010: lambda device: word(device.max_allocation),
        0x1011: always(word(limits.MAX_IMAGE_2D)),  # IMAGE2D_MAX_WIDTH
        0x1012: always(word(limits.MAX_IMAGE_2D)),  # IMAGE2D_MAX_HEIGHT
        0x1013: always(word(limits.MAX_IMAGE_3D)),  # IMAGE3D_MAX_WIDTH
        0x1014: always(word(limits.MAX_IMAGE_3D)),  # IMAGE3D_MAX_HEIGHT
        0x1015: always(word(limits.MAX_IMAGE_3D)),  # IMAGE3D_MAX_DEPTH
        0x1016: lambda device: uint(device.core.image_support),
        0x1017: lambda device: word(device.core.max_parameter_size),
        0x1018: lambda device: uint(device.core.max_samplers),
        0x1019: lambda device: uint(device.core.mem_base_addr_align),
        0x101A: always(uint(limits.BASE_ALIGNMENT)),  # MIN_DATA_TYPE_ALIGN_SIZE
        0x101B: lambda device: word(device.core.single_fp_config),
        0x101C: lambda device: uint(2 * _is_cpu(device)),  # GLOBAL_MEM_CACHE_TYPE: for reads and writes
        0x101D: lambda device: uint(device.core.global_mem_cacheline_size),
        0x101E: lambda device: word(device.core.global_mem_cache_size),
        0x101F: lambda device: word(device.core.global_mem_size),
        0x1020: lambda device: word(min(device.max_allocation, limits.MAX_CONSTANT_BYTES)),
        0x1021: lambda device: uint(device.core.max_constant_args),
        0x1022: lambda device: uint(2 if _is_cpu(device) else 1),  # LOCAL_MEM_TYPE: global, or its own
        0x1023: lambda device: word(device.core.local_mem_size),
        0x1024: lambda device: uint(device.core.error_correction_support),
        0x1025: lambda device: word(device.core.profiling_timer_resolution),
        0x1026: lambda device: uint(device.core.endian_little),
        0x1027: lambda device: uint(device.core.available),
        0x1028: _YES,  # COMPILER_AVAILABLE
        0x1029: always(word(1)),  # EXECUTION_CAPABILITIES: kernels, but no native ones
        0x102A: always(word(0b11)),  # QUEUE_ON_HOST_PROPERTIES: out of order, and profiling
        0x102B: lambda device: text(device.core.name),
        0x102C: lambda device: text(device.core.vendor),
        0x102D: _driver_version,
        0x102E: lambda device: text(device.core.profile),
        0x102F: lambda device: text(device.core.version),
        0x1030: lambda device: text(" ".join(_extensions(device))),
        0x1031: lambda _: word(binding.platform),
        0x1032: lambda device: word(device.core.double_fp_config),
        0x1033: lambda device: word(device.core.double_fp_config),  # HALF_FP_CONFIG
        0x1035: lambda device: uint(device.core.host_unified_memory),
        0x103D: lambda device: text(device.core.opencl_c_version),
        0x103E: _YES,  # LINKER_AVAILABLE
        0x103F: always(text("")),  # BUILT_IN_KERNELS
        0x1040: always(word(limits.MAX_IMAGE_BUFFER)),
        0x1041: always(word(limits.MAX_IMAGE_LAYERS)),
        0x1042: always(word(0)),  # PARENT_DEVICE
        0x1043: _NO,  # PARTITION_MAX_SUB_DEVICES
        0x1044: always(word(0)),  # PARTITION_PROPERTIES
        0x1045: always(word(0)),  # PARTITION_AFFINITY_DOMAIN
        0x1046: _NONE,  # PARTITION_TYPE
        0x1047: always(uint(1)),  # REFERENCE_COUNT
        0x1048: _YES,  # PREFERRED_INTEROP_USER_SYNC
        0x1049: lambda device: word(device.core.printf_buffer_size),
        0x104A: always(uint(1)),  # IMAGE_PITCH_ALIGNMENT, in pixels
        0x104B: always(uint(1)),  # IMAGE_BASE_ADDRESS_ALIGNMENT, in pixels
        0x104C: always(uint(64)),  # MAX_READ_WRITE_IMAGE_ARGS
        0x104D: always(word(1 << 20)),  # MAX_GLOBAL_VARIABLE_SIZE
        0x104E: always(word(0)),  # QUEUE_ON_DEVICE_PROPERTIES
        **dict.fromkeys(range(0x104F, 0x1053), _NO),  # the limits of queues on the device
        0x1053: lambda device: word(device.sharing),  # SVM_CAPABILITIES
        0x1054: always(word(1 << 20)),  # GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE
        **dict.fromkeys(range(0x1055, 0x1058), _NO),  # the limits of pipes
        **dict.fromkeys(range(0x1058, 0x105B), _NO),  # the preferred alignments of atomics: their own size
        0x105B: always(text("")),  # IL_VERSION
        0x105C: _max_sub_groups,
        0x105D: _has("__opencl_c_subgroups"),  # SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
        0x105E: always(uint(_version(3, 0))),  # NUMERIC_VERSION
        0x1060: _extension_versions,
        0x1061: _NONE,  # ILS_WITH_VERSION
        0x1062: _NONE,  # BUILT_IN_KERNELS_WITH_VERSION
        0x1063: always(word(_ALL_ORDERS | _WIDER_SCOPES)),  # ATOMIC_MEMORY_CAPABILITIES
        0x1064: always(word(_ALL_ORDERS | _WORK_ITEM_SCOPE | _WIDER_SCOPES)),  # ATOMIC_FENCE_CAPABILITIES
        0x1065: _YES,  # NON_UNIFORM_WORK_GROUP_SUPPORT
        0x1066: _language_versions,
        0x1067: lambda device: word(device.core.preferred_work_group_size_multiple),
        0x1068: _has("__opencl_c_work_group_collective_functions"),
        0x1069: _has("__opencl_c_generic_address_space"),
        0x106F: lambda device: _versioned(device.core.features, _version(3, 0)),
        0x1070: always(word(0)),  # DEVICE_ENQUEUE_CAPABILITIES
        0x1071: _NO,  # PIPE_SUPPORT
        0x1072: always(text("v0000-01-01-00")),  # LATEST_CONFORMANCE_VERSION_PASSED: none
        0x1073: always(word(0b11)),  # INTEGER_DOT_PRODUCT_CAPABILITIES: of vectors, and packed
        **dict.fromkeys((0x1074, 0x1075), always(uint(0) * 6)),  # which of those products are accelerated
        0x4108: lambda device: words(device.core.sub_group_sizes),  # SUB_GROUP_SIZES_INTEL
        0x4230: always(uint(_version(1, 0))),  # CXX_FOR_OPENCL_NUMERIC_VERSION: that of -cl-std=CLC++
        **dict.fromkeys(range(0x4231, 0x4234), always(word(_FLOAT_ATOMICS))),  # of float, double and half
    }
).answer


def clGetDeviceIDs(types: int, room: int, devices: int, count: int) -> None:
    """native/platform.c has checked the call, and gives the count."""
    write_words(devices, [the_device().handle])


def clCreateSubDevices(device: Device, *_: int) -> None:
    raise invalid("clq's device cannot be partitioned; CLQ_DEVICE=cpu:threads=N gives a smaller one")


clCreateSubDevicesEXT = clCreateSubDevices


def clGetHostTimer(device: Device, host_time: int) -> None:
    write_words(require(host_time, "host_timestamp"), [monotonic_ns()])


def clGetDeviceAndHostTimer(device: Device, device_time: int, host_time: int) -> None:
    now = monotonic_ns()  # Events are timed by the host's clock.
    for pointer in (require(device_time, "device_timestamp"), require(host_time, "host_timestamp")):
        write_words(pointer, [now])


def check_devices(pointer: int, count: int, *, optional: bool) -> None:
    """A list of devices can only name the one that there is."""
    handles = read_list(pointer, count, "the list of devices")
    if not (handles or optional):
        raise invalid("the list of devices is empty")
    for address in handles:
        Device.at(address)
