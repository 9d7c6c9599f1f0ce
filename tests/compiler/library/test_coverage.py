"""Every overload that clang declares for a built-in of the specification has a definition."""

import json
import re
import subprocess
from itertools import product

import pytest

from clq.compiler.library import EXTENSIONS, PRELUDE, catalog, definitions, is_builtin, parts
from clq.compiler.library.language import extension_arguments
from clq.compiler.reader import intrinsics
from clq.compiler.targets import AMDGCN, SPIR
from clq.system.toolchain import ZIG

WIDTHS = ["", 2, 3, 4, 8, 16]
ROUNDINGS = ["", "_rte", "_rtz", "_rtp", "_rtn"]
INTEGERS = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]


def spell(*choices):
    words = [choice.split() if isinstance(choice, str) else choice for choice in choices]
    return ["".join(map(str, pieces)) for pieces in product(*words)]


NAMES_1_2 = [
    *spell("""
        acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh
        cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb ldexp
        lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown powr
        remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma trunc
        abs abs_diff add_sat hadd rhadd clamp clz mad_hi mad_sat max min mul_hi rotate sub_sat upsample
        popcount mad24 mul24 degrees mix radians step smoothstep sign cross dot distance length normalize
        fast_distance fast_length fast_normalize isequal isnotequal isgreater isgreaterequal isless
        islessequal islessgreater isfinite isinf isnan isnormal isordered isunordered signbit any all
        bitselect select mem_fence read_mem_fence write_mem_fence async_work_group_copy
        async_work_group_strided_copy wait_group_events prefetch shuffle shuffle2 vload_half
    """),
    *spell("half_ native_", "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan"),
    *spell("convert_", INTEGERS, WIDTHS, ["", "_sat"], ROUNDINGS),
    *spell("convert_", "half float double", WIDTHS, ROUNDINGS),
    *spell("vload vstore vload_half vloada_half", WIDTHS[1:]),
    *spell("vstore_half", WIDTHS, ROUNDINGS),
    *spell("vstorea_half", WIDTHS[1:], ROUNDINGS),
    *spell("atomic_ atom_", "add sub xchg inc dec cmpxchg min max and or xor"),
    *spell("bit_reverse bitfield_insert bitfield_extract_signed bitfield_extract_unsigned dot_acc_sat"),
    *spell("dot dot_acc_sat", "_4x8packed_", "uu_uint ss_int us_int su_int"),
    *spell("amd_", "pack unpack0 unpack1 unpack2 unpack3 bitalign bytealign lerp sad sadhi sad4"),
    *spell("amd_", "msad qsad mqsad sadw sadd bfm bfe min3 max3 median3"),
    *spell("get_", "sub_group_size max_sub_group_size num_sub_groups sub_group_id sub_group_local_id"),
    *spell("get_sub_group_", "eq ge gt le lt", "_mask"),
    *spell("sub_group_", "barrier elect broadcast_first inverse_ballot ballot rotate clustered_rotate"),
    *spell("sub_group_ sub_group_non_uniform_", "all any broadcast"),
    *spell("sub_group_ballot_", "bit_extract bit_count inclusive_scan exclusive_scan find_lsb find_msb"),
    *spell("sub_group_", "non_uniform_all_equal shuffle shuffle_xor shuffle_up shuffle_down"),
    *spell("sub_group_", "reduce_ scan_exclusive_ scan_inclusive_", "add min max"),
    *spell(
        "sub_group_",
        "non_uniform_reduce_ non_uniform_scan_exclusive_ non_uniform_scan_inclusive_ clustered_reduce_",
        "add mul min max and or xor logical_and logical_or logical_xor",
    ),
    *spell("read_image write_image", "f h i ui"),
    *spell("get_image_", "width height depth channel_data_type channel_order dim array_size"),
]
NAMES_3_0 = [
    *NAMES_1_2,
    *spell("ctz get_global_linear_id get_local_linear_id get_fence atomic_init atomic_work_item_fence"),
    *spell("atomic_", "store load exchange flag_test_and_set flag_clear", ["", "_explicit"]),
    *spell("atomic_compare_exchange_", "strong weak", ["", "_explicit"]),
    *spell("atomic_fetch_", "add sub or xor and min max", ["", "_explicit"]),
    *spell("work_group_", "barrier all any broadcast"),
    "get_enqueued_num_sub_groups",
    *spell("work_group_", "reduce_ scan_exclusive_ scan_inclusive_", "add min max"),
]
VECTOR = re.compile(r"(\w+)(.*?) ?__attribute__\(\(ext_vector_type\((\d+)\)\)\)")


def clang(source, triple, version, *flags):
    command = [ZIG, "clang", "-cc1", "-triple", triple, "-x", "cl", f"-cl-std={version}", "-w"]
    command += [*extension_arguments(EXTENSIONS), "-include", PRELUDE, "-fdeclare-opencl-builtins"]
    source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" + source
    return subprocess.run([*command, *flags, "-"], input=source, text=True, capture_output=True)


def candidates(names, triple, version):
    """The name and parameter types of each overload, from the syntax tree of calls that match none."""
    calls = "".join(f"{name}(0, 0, 0, 0, 0, 0, 0, 0, 0);" for name in names)
    flags = ["-ast-dump=json", "-ast-dump-filter=bad_calls", "-fno-caret-diagnostics"]
    tree = json.loads(clang(f"void bad_calls(void) {{ {calls} }}", triple, version, *flags).stdout)
    for call in tree["inner"][-1]["inner"]:
        callee = call["inner"][0]
        while "lookups" not in callee and "referencedDecl" not in callee:
            callee = callee["inner"][0]
        for overload in callee.get("lookups") or [callee["referencedDecl"]]:
            text = re.sub(r"\) __attribute__.{20,23}$", ")", overload["type"]["qualType"])
            kinds = [kind for kind in text[text.index("(") + 1 : -1].split(", ") if kind != "void"]
            yield overload["name"], [as_source(kind) for kind in kinds]


def as_source(kind):
    kind = kind.replace("unsigned ", "u").replace("__size_t", "size_t").replace("__ptrdiff_t", "long")
    return re.sub(r"_Atomic\((\w+)\)", r"atomic_\1", VECTOR.sub(r"\1\3\2", kind))


def needs_other_extension(name, kinds):
    """Clang declares depth, multisample and mipmap images whether or not their extensions are on."""
    if not any("image" in kind for kind in kinds):
        return False
    return bool(re.search("depth|msaa", kinds[0])) or len(kinds) > 3


def symbols(names, triple, version):
    overloads = [found for found in candidates(names, triple, version) if not needs_other_extension(*found)]
    assert {name for name, _ in overloads} == set(names)
    callers = []
    for number, (name, kinds) in enumerate(overloads):
        parameters = ", ".join(f"{kind} a{index}" for index, kind in enumerate(kinds))
        arguments = ", ".join(f"a{index}" for index in range(len(kinds)))
        callers.append(f"void call{number}({parameters}) {{ {name}({arguments}); }}")
    result = clang("\n".join(callers), triple, version, "-emit-llvm", "-disable-llvm-passes", "-o", "-")
    assert result.returncode == 0, result.stderr[:2000]
    return set(re.findall(r"^declare .*?@(_Z\w+)", result.stdout, re.MULTILINE))


@pytest.fixture(scope="module")
def wanted():
    # Conversions are half of all overloads, and the same in both versions.
    older = [name for name in NAMES_1_2 if not name.startswith("convert_")]
    return symbols(older, SPIR, "CL1.2") | symbols(NAMES_3_0, SPIR, "CL3.0")


def defined_in(modules):
    return set(re.findall(r"^define .*?@(\w+)", "".join(modules), re.MULTILINE))


def test_each_overload_has_a_definition(wanted):
    assert len(wanted) > 12_000
    assert sorted(symbol for symbol in wanted if not is_builtin(symbol)) == []


def test_definitions_with_pointers_compile_to_the_symbols_that_clang_asks_for(wanted, monkeypatch):
    # The catalog ignores address spaces. They are the same for all element types, so one stands for all.
    chosen, expected = {}, set()
    for symbol in sorted(symbol for symbol in wanted if "P" in symbol):
        part = catalog.find_part(symbol)
        if chosen.setdefault(id(part.definition), part) is part:
            expected.add(symbol)
    monkeypatch.setattr(parts, "_FLAGS", (*parts._FLAGS, "-disable-llvm-passes"))
    assert sorted(expected - defined_in(definitions(expected, SPIR, relaxed=False))) == []


@pytest.mark.slow
def test_the_reader_knows_each_intrinsic_that_the_library_uses():
    everything = {id(each): each for found in catalog.load_catalog().values() for each in found}
    sources = {
        each.source(element, relaxed)
        for each in everything.values()
        if all(not name.startswith("convert_") or name.startswith("convert_half") for name in each.names())
        for element in each.elements
        if element not in ("char", "uchar", "ushort", "uint")
        for relaxed in (False, True)
    }
    text = "".join(parts.compile_parts(sorted(sources), SPIR))
    used = set(re.findall(r"^declare .*?@(llvm[\w.]+)", text, re.MULTILINE))
    assert len(used) > 100
    assert all(intrinsics.find(name, fused=True) for name in used)


def test_the_same_definitions_serve_amd_address_spaces():
    names = ["vstore_half2", "atomic_compare_exchange_weak", "wait_group_events", "get_image_depth"]
    wanted = symbols(names, AMDGCN, "CL3.0")
    assert wanted <= defined_in(definitions(wanted, AMDGCN, relaxed=False))


@pytest.mark.parametrize(
    "symbol",
    ["abs", "_Z3abs", "_Z3absf", "_Z3abs1S", "_Z3absS9_", "_Z99abs", "_Z3abs" + "P" * 5000 + "i", ""],
)
def test_a_users_symbol_is_not_taken_for_a_built_in(symbol):
    assert not is_builtin(symbol)
    assert definitions([symbol], SPIR, relaxed=False) == []
