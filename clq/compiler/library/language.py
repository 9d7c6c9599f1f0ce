"""The optional parts of OpenCL C that the library implements."""

from collections.abc import Sequence
from pathlib import Path

PRELUDE = Path(__file__).with_name("prelude.h")

FEATURES = (
    "__opencl_c_3d_image_writes",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    *(
        f"__opencl_c_ext_fp{bits}_{space}_atomic_{kind}"
        for bits in (16, 32, 64)
        for space in ("global", "local")
        for kind in ("add", "load_store", "min_max")
        if bits == 16 or kind != "load_store"
    ),
    "__opencl_c_fp64",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_int64",
    "__opencl_c_integer_dot_product_input_4x8bit",
    "__opencl_c_integer_dot_product_input_4x8bit_packed",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
)

# Everything that clang's -cl-ext should enable: the extensions, then the features of OpenCL C 3.0.
EXTENSIONS = (
    "cl_amd_media_ops",
    "cl_amd_media_ops2",
    "cl_ext_float_atomics",
    "cl_intel_required_subgroup_size",
    "cl_intel_subgroup_local_block_io",
    "cl_intel_subgroups",
    "cl_intel_subgroups_char",
    "cl_intel_subgroups_long",
    "cl_intel_subgroups_short",
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_expect_assume",
    "cl_khr_extended_bit_ops",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_integer_dot_product",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_clustered_reduce",
    "cl_khr_subgroup_extended_types",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_rotate",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroups",
    *FEATURES,
)

# These need nothing of OpenCL C 3.0, but clang has no macro for them before it.
_IN_EVERY_VERSION = (
    "expect_assume",
    "extended_bit_ops",
    "integer_dot_product",
    "cl_intel_",
    "cl_khr_subgroup",
)


def extension_arguments(extensions: Sequence[str]) -> list[str]:
    """What makes clang offer these and no others."""
    macros = (name for name in extensions if any(part in name for part in _IN_EVERY_VERSION))
    return ["-cl-ext=" + ",+".join(["-all", *extensions]), *(f"-D{name}=1" for name in macros)]
