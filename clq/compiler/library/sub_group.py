"""What a sub-group does together: the Khronos extensions, and Intel's shuffles and block accesses.

Each function acts among the work-items that reach it together, so the uniform and non-uniform forms are one.
"""

from functools import partial

from clq.compiler.library.family import Family
from clq.compiler.library.types import INTEGERS, NUMBERS, SCALAR, Type

# A shuffle takes its lane modulo SIZE, and gives 0 for a lane that is off.
HEADER = """
__attribute__((const)) uint __clq_sub_group_size(void);
__attribute__((const)) size_t __clq_sub_group_id(void);
__attribute__((const)) size_t __clq_sub_group_local_id(void);
void __clq_sub_group_barrier(cl_mem_fence_flags flags);
ulong __clq_sub_group_ballot(int predicate);
OVERLOAD $S __clq_sub_group_shuffle($S value, uint lane);
#define SIZE __clq_sub_group_size()
#define LANE (uint)__clq_sub_group_local_id()
#define BALLOT __clq_sub_group_ballot
#define FIRST_ACTIVE (uint)__builtin_ctzl(BALLOT(1) | 1UL << 63)
#define GROUP_SIZE(size) (uint)(size(0) * size(1) * size(2))
#define BELOW(lane) ((1UL << (lane)) - 1)
#define LOWEST(count) (~0UL >> (64 - (count)))
#define BITS(ballot) as_ulong((ballot).xy)
#define MASK(bits) (uint4)(as_uint2(bits), 0, 0)
"""
family = Family(HEADER)
define = partial(family.define, widths=SCALAR)

define("uint get_max_sub_group_size(void)", "return SIZE;")
define("uint get_sub_group_id(void)", "return __clq_sub_group_id();")
define("uint get_sub_group_local_id(void)", "return LANE;")
define("uint get_num_sub_groups(void)", "return (GROUP_SIZE(get_local_size) + SIZE - 1) / SIZE;")
define(
    "uint get_enqueued_num_sub_groups(void)",
    "return (GROUP_SIZE(get_enqueued_local_size) + SIZE - 1) / SIZE;",
)
define(
    "uint get_sub_group_size(void)",
    """
    uint all = GROUP_SIZE(get_local_size), rest = all % SIZE;
    return (rest != 0 & (uint)__clq_sub_group_id() == all / SIZE) ? rest : SIZE;
    """,
)
define("void sub_group_barrier(cl_mem_fence_flags flags)", "__clq_sub_group_barrier(flags);")
define(
    "void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope)",
    """
    bool is_wider = scope != memory_scope_sub_group & scope != memory_scope_work_item;
    __clq_fence(flags, is_wider ? memory_order_release : memory_order_relaxed, scope);
    __clq_sub_group_barrier(flags);
    __clq_fence(flags, is_wider ? memory_order_acquire : memory_order_relaxed, scope);
    """,
)

# Votes and ballots.
for prefix in ("sub_group", "sub_group_non_uniform"):
    define(f"int {prefix}_all(int predicate)", "return BALLOT(!predicate) == 0;")
    define(f"int {prefix}_any(int predicate)", "return BALLOT(predicate) != 0;")
define("int sub_group_elect(void)", "return LANE == FIRST_ACTIVE;")
define(
    "int sub_group_non_uniform_all_equal($T value)",
    "return BALLOT(value != __clq_sub_group_shuffle(value, FIRST_ACTIVE)) == 0;",
    NUMBERS,
)
define("uint4 sub_group_ballot(int predicate)", "return MASK(BALLOT(predicate));")
define("int sub_group_inverse_ballot(uint4 value)", "return BITS(value) >> LANE & 1;")
define(
    "int sub_group_ballot_bit_extract(uint4 value, uint index)",
    "return (index & 64 ? as_ulong(value.zw) : BITS(value)) >> index & 1;",
)
for name, result in {
    "bit_count": "popcount(bits)",
    "inclusive_scan": "popcount(bits & LOWEST(LANE + 1))",
    "exclusive_scan": "popcount(bits & BELOW(LANE))",
    "find_lsb": "bits ? ctz(bits) : -1",
    "find_msb": "63 - clz(bits)",
}.items():
    define(
        f"uint sub_group_ballot_{name}(uint4 value)",
        f"ulong bits = BITS(value) & LOWEST(SIZE); return {result};",
    )
for name, lanes in {
    "eq": "1UL << LANE",
    "ge": "LOWEST(SIZE) & ~BELOW(LANE)",
    "gt": "LOWEST(SIZE) & ~LOWEST(LANE + 1)",
    "le": "LOWEST(LANE + 1)",
    "lt": "BELOW(LANE)",
}.items():
    define(f"uint4 get_sub_group_{name}_mask(void)", f"return MASK({lanes});")


def _shuffled(value: str, lane: str, type: Type) -> str:
    return f"($T)({', '.join(f'__clq_sub_group_shuffle({value}{each}, {lane})' for each in type.lanes)})"


def _from_lane(lane: str, type: Type) -> str:
    return f"uint lane = {lane}; return {_shuffled('value', 'lane', type)};"


def _from_either(lane: str, other: str, type: Type) -> str:
    """Intel's shuffles go on into a second value, past the end of the sub-group."""
    near, far = (_shuffled(value, "lane", type) for value in ("value", other))
    return f"uint lane = {lane}; $T near = {near}, far = {far}; return lane < SIZE ? near : far;"


# Past the sub-group's ends a work-item keeps its own value, as in CUDA.
for name, parameters, lane in (
    ("sub_group_broadcast", ", uint index", "index"),
    ("sub_group_non_uniform_broadcast", ", uint index", "index"),
    ("sub_group_broadcast_first", "", "FIRST_ACTIVE"),
    ("sub_group_shuffle", ", uint index", "index"),
    ("sub_group_shuffle_xor", ", uint mask", "LANE ^ mask"),
    ("sub_group_shuffle_up", ", uint delta", "LANE >= delta ? LANE - delta : LANE"),
    ("sub_group_shuffle_down", ", uint delta", "delta < SIZE - LANE ? LANE + delta : LANE"),
    ("sub_group_rotate", ", int delta", "LANE + delta"),
    ("sub_group_clustered_rotate", ", int delta, uint size", "LANE & -size | LANE + delta & size - 1"),
    ("intel_sub_group_broadcast", ", uint index", "index"),
    ("intel_sub_group_shuffle", ", uint index", "index"),
    ("intel_sub_group_shuffle_xor", ", uint mask", "LANE ^ mask"),
):
    family.define(f"$T {name}($T value{parameters})", partial(_from_lane, lane), NUMBERS)
family.define(
    "$T intel_sub_group_shuffle_down($T value, $T next, uint delta)",
    partial(_from_either, "LANE + delta", "next"),
    NUMBERS,
)
family.define(
    "$T intel_sub_group_shuffle_up($T previous, $T value, uint delta)",
    partial(_from_either, "LANE - delta", "previous"),
    NUMBERS,
)


def _combine(kind: str, operation: str, cluster: str, type: Type) -> str:
    """Floats are compared as integers of the same order, among which a NaN loses to any number."""
    operand, is_ordered = "$T", operation in ("min", "max")
    if is_ordered:
        op = "su"[type.is_unsigned] + operation
        operand = "$I" if type.is_float else operand
    else:
        op = "f" * type.is_float + operation
    primitive = f"__clq_sub_group_{kind}_{op}"
    declared, given = (", uint", f", {cluster}") if kind == "reduce" else ("", "")
    lines = [f"OVERLOAD {operand} {primitive}({operand}{declared});"]
    if type.is_float and is_ordered:
        most = f"{str(type.signed).upper().replace('SHORT', 'SHRT')}_MAX"
        lines += [
            f"#define KEY(bits) ($I)(bits ^ (bits < 0 ? {most} : 0))",
            f"$I key = value != value ? ($I){'~' * (operation == 'max')}{most} : KEY(as_$I(value));",
            f"key = {primitive}(key{given});",
            "$T result = as_$T(KEY(key));",
        ]
    else:
        lines.append(f"$T result = {primitive}(value{given});")
    if type.is_float and kind == "exclusive_scan" and operation != "mul":
        first = {"add": "0", "min": "INFINITY", "max": "-INFINITY"}[operation]
        lines.append(f"result = LANE == FIRST_ACTIVE ? ($T){first} : result;")
    return "\n".join([*lines, "return result;"])


def _combine_truths(name: str, operation: str, arguments: str) -> str:
    return f"return {name}_{operation}((int)(value != 0){arguments}) & 1;"


_KINDS = {"reduce": "reduce", "scan_inclusive": "scan", "scan_exclusive": "exclusive_scan"}
for operation in ("add", "min", "max", "mul", "and", "or", "xor"):
    is_bitwise = operation in ("and", "or", "xor")
    prefixes = ["sub_group_non_uniform"] + ["sub_group", "intel_sub_group"] * (
        operation in ("add", "min", "max")
    )
    forms = [(f"{prefix}_{name}", kind, "") for prefix in prefixes for name, kind in _KINDS.items()]
    for name, kind, cluster in (*forms, ("sub_group_clustered_reduce", "reduce", "cluster")):
        parameters = cluster and f", uint {cluster}"
        body = partial(_combine, kind, operation, cluster or "SIZE")
        define(f"$T {name}_{operation}($T value{parameters})", body, INTEGERS if is_bitwise else NUMBERS)
        if is_bitwise:
            logical = _combine_truths(name, operation, cluster and f", {cluster}")
            define(f"int {name}_logical_{operation}(int value{parameters})", logical)

# Intel's names for a block's element: the suffix, and the widths.
BLOCKS = (
    ("", "uint", (1, 2, 4, 8)),
    ("_ui", "uint", (1, 2, 4, 8)),
    ("_us", "ushort", (1, 2, 4, 8, 16)),
    ("_uc", "uchar", (1, 2, 4, 8, 16)),
    ("_ul", "ulong", (1, 2, 4, 8)),
)


def _block_read(type: Type) -> str:
    return f"return ($T)({', '.join(f'p[LANE + {row} * SIZE]' for row in range(type.width))});"


def _block_write(type: Type) -> str:
    return "".join(f"p[LANE + {row} * SIZE] = value{each};" for row, each in enumerate(type.lanes))


for suffix, element, widths in BLOCKS:
    define_block = partial(family.define, elements=(element,), widths=widths, spaces=("__global", "__local"))
    define_block(f"$T intel_sub_group_block_read{suffix}$N(const $AS $S *p)", _block_read)
    define_block(f"void intel_sub_group_block_write{suffix}$N($AS $S *p, $T value)", _block_write)
