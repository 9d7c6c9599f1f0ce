"""Advice on a call that no function fits: the function to call instead, or the extension that has it."""

import re

from clq.compiler.library import load_catalog

# Patterns are compiled when there is an error, and not with every import.
_NO_FIT = r"error: (?:call to '(\w+)' is ambiguous|no matching function for call to '(\w+)')"
_UNDECLARED = r"error: (?:use of undeclared identifier|call to undeclared function) '(\w+)'"
# Tolerated, as drivers do, so the call goes ahead on 32 bits of an integer.
_WRONG_POINTER = (
    r"incompatible pointer types passing '.*\b(?:u?long|float|double)\b"
    r".* to parameter of type 'volatile .*int \*'.*\n(.*)\n( *\| *)\^"
)
_CLASSIC_ATOMIC = r"(atomic|atom)_(add|sub|inc|dec|xchg|cmpxchg|min|max|and|or|xor)"
_C11_ATOMIC = r"atomic_(?:fetch_\w+?|load|store|exchange|compare_exchange_\w+?)(?:_explicit)?"
_ON_FLOATS = {
    **dict.fromkeys(("add", "inc"), "atomic_fetch_add"),
    **dict.fromkeys(("sub", "dec"), "atomic_fetch_sub"),
    "min": "atomic_fetch_min",
    "max": "atomic_fetch_max",
    "xchg": "atomic_exchange",
    "cmpxchg": "atomic_compare_exchange_strong",
}
_BASE_ATOMICS = ("add", "sub", "inc", "dec", "xchg", "cmpxchg")
# By a function's name, the extension that has it. The first that matches counts.
_LACKING = {
    r"intel_sub_group_\w+": "cl_intel_subgroups",
    r"sub_group_shuffle_(up|down)": "cl_khr_subgroup_shuffle_relative",
    r"sub_group_shuffle(_xor)?": "cl_khr_subgroup_shuffle",
    r"sub_group_(clustered_)?rotate": "cl_khr_subgroup_rotate",
    r"sub_group_clustered_\w+": "cl_khr_subgroup_clustered_reduce",
    r"sub_group_(\w*ballot\w*|non_uniform_broadcast|broadcast_first)": "cl_khr_subgroup_ballot",
    r"get_sub_group_\w+_mask": "cl_khr_subgroup_ballot",
    r"sub_group_(elect|non_uniform_(all|any|all_equal))": "cl_khr_subgroup_non_uniform_vote",
    r"sub_group_non_uniform_\w+": "cl_khr_subgroup_non_uniform_arithmetic",
    r"(sub_group_|get_\w*sub_group)\w*": "cl_khr_subgroups",
    r"work_group_(reduce|scan_\w+)_(mul|(logical_)?(and|or|xor))": "cl_khr_work_group_uniform_arithmetic",
    r"clock_read_\w+": "cl_khr_kernel_clock",
    r"async_work_group_copy_(2D2D|3D3D)": "cl_khr_extended_async_copies",
    r"async_work_group_copy_fence": "cl_khr_async_work_group_copy_fence",
    r"get_image_num_mip_levels": "cl_khr_mipmap_image",
    r"get_image_num_samples": "cl_khr_gl_msaa_sharing",
    r"intel_convert_\w*bfloat16\w*": "cl_intel_bfloat16_conversions",
    r"arm_dot(_acc(_sat)?)?": "cl_arm_integer_dot_product",
}
_OF_CUDA = {
    "__syncthreads": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    "__threadfence": "mem_fence(CLK_GLOBAL_MEM_FENCE)",
    "threadIdx": "get_local_id(axis)",
    "blockIdx": "get_group_id(axis)",
    "blockDim": "get_local_size(axis)",
    "gridDim": "get_num_groups(axis)",
    "atomicAdd": "atomic_add, or atomic_fetch_add for a float",
    "atomicCAS": "atomic_cmpxchg",
    "warpSize": "get_max_sub_group_size()",
    "__syncwarp": "sub_group_barrier(CLK_LOCAL_MEM_FENCE)",
    "__popc": "popcount",
}
_OF_CUDA |= {
    f"__{name.replace('shuffle', 'shfl')}{suffix}": f"sub_group_{name}"
    for name in ("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor", "ballot", "any", "all")
    for suffix in ("", "_sync")
}
_BY_NAME = {
    r"abs|abs_diff": "takes only integers; for floats use fabs",
    r"fabs": "takes only floats; for integers use abs",
    r"select": "needs a condition that is an integer of the same size and length as the values",
    r"convert_\w+": "takes a value of as many elements as its result; a cast spreads a scalar over a vector",
    r"v(load|store)\d+": "takes a pointer to the vector's scalars, not to vectors",
    r"dot": "takes two equal vectors of up to four floats, or char4 and uchar4 (cl_khr_integer_dot_product)",
}


def advice(diagnostic: str, version: int) -> str:
    message = diagnostic.partition("\n")[0]
    if match := re.search(_UNDECLARED, message):
        return _on_undeclared(match[1])
    if match := re.search(_NO_FIT, message):
        return _on_types(match[1] or match[2], version, is_ambiguous=bool(match[1]))
    if match := re.search(_WRONG_POINTER, diagnostic):
        calls = re.findall(r"(\w+)\s*\(", match[1][: len(match[2])])
        if calls and re.fullmatch(_CLASSIC_ATOMIC, calls[-1]):
            return _on_types(calls[-1], version, is_ambiguous=False)
    return ""


def _on_undeclared(name: str) -> str:
    for pattern, extension in _LACKING.items():
        if re.fullmatch(pattern, name):
            what = f"sub-groups ({extension})" if "sub_group" in name else extension
            instead = "; use dot and dot_acc_sat (cl_khr_integer_dot_product)" * name.startswith("arm_dot")
            return f"'{name}' belongs to {what}, which this device does not support{instead}"
    if name in _OF_CUDA:
        return f"'{name}' is CUDA's; OpenCL C has {_OF_CUDA[name]}"
    if name.endswith("f") and any("float" in each.elements for each in load_catalog().get(name[:-1], ())):
        return f"OpenCL C has one {name[:-1]} for all floating types; leave out the f"
    return ""


def _on_types(name: str, version: int, *, is_ambiguous: bool) -> str:
    if match := re.fullmatch(_CLASSIC_ATOMIC, name):
        return _on_atomic(match[1], match[2], version)
    if re.fullmatch(_C11_ATOMIC, name):
        return f"{name} takes a pointer to an atomic type, such as atomic_int; declare or cast it so"
    for pattern, text in _BY_NAME.items():
        if re.fullmatch(pattern, name):
            return f"{name} {text}"
    if is_ambiguous:
        return (
            f"no form of {name} takes these types; cast the arguments to one type, and write 2.0f for a float"
        )
    return ""


def _on_atomic(prefix: str, operation: str, version: int) -> str:
    types = "int, uint, long or ulong" if prefix == "atom" else "int or uint"
    pieces = [f"{prefix}_{operation} takes a pointer to {types} in __global or __local memory"]
    if prefix == "atomic":
        kind = "base" if operation in _BASE_ATOMICS else "extended"
        pieces[0] += ", or to float" * (operation == "xchg")
        pieces.append(f"for long or ulong use atom_{operation} (cl_khr_int64_{kind}_atomics)")
    if instead := _ON_FLOATS.get(operation):
        needs = ["cl_ext_float_atomics"] * ("fetch" in instead) + ["with -cl-std=CL3.0"] * (version < 200)
        brackets = f" ({', '.join(needs)})" if needs else ""
        pieces.append(f"for floating types use {instead} on an atomic_float or atomic_double{brackets}")
    return "; ".join(pieces)
