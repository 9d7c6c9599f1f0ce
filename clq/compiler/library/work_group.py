"""What a work-group does together, and the address space and work-item functions of OpenCL C 3.0."""

from functools import partial

from clq.compiler.library.family import Family
from clq.compiler.library.types import FLOATS, NUMBERS, SCALAR, Type

_COLLECTED = ("int", "uint", "long", "ulong", *FLOATS)

# The shared result is written only between two barriers, so it is safe to read until the next one.
family = Family("""
#define GROUP_SIZE (uint)(get_local_size(0) * get_local_size(1) * get_local_size(2))
#define RESULT (*(__local $S *)__clq_group_scratch())
#define SLOTS ((__local $S *)((__local char *)__clq_group_scratch() + 64))
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)
""")
define = partial(family.define, widths=SCALAR)

define(
    "size_t get_local_linear_id(void)",
    "return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);",
)
define(
    "size_t get_global_linear_id(void)",
    """
    #define ID(axis) (get_global_id(axis) - get_global_offset(axis))
    return (ID(2) * get_global_size(1) + ID(1)) * get_global_size(0) + ID(0);
    """,
)

define("void work_group_barrier(cl_mem_fence_flags flags)", "barrier(flags);")
define(
    "void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope)",
    """
    bool is_wider = scope == memory_scope_device | scope == memory_scope_all_devices;
    __clq_fence(flags, is_wider ? memory_order_release : memory_order_relaxed, scope);
    __clq_barrier(flags, scope);
    __clq_fence(flags, is_wider ? memory_order_acquire : memory_order_relaxed, scope);
    """,
)

for space in ("global", "local", "private"):
    define(
        f"__{space} void *__to_{space}(__generic void *p)",
        f"return __clq_address_space(p) == {space.upper()}_SPACE ? (__{space} void *)p : 0;",
        overloaded=False,
    )
define(
    "cl_mem_fence_flags get_fence($AS void *p)",
    "return __clq_address_space(p) == LOCAL_SPACE ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;",
    spaces=("__generic", "const __generic"),
)


def _copy(strided: bool, type: Type) -> str:
    """Each work-item copies its share at once, so waiting for the copy is a barrier.

    On another device any work-item may copy an element. So for the sanitizer the shares are rotated, and a
    work-item that uses its own element round the copy, with no barrier or wait, races with another.
    """
    unit = type._replace(width=4) if type.width == 3 else type
    return f"""
    const bool to_local = __builtin_types_compatible_p(__typeof__(to), __local $T *__private);
    size_t apart = {"stride" if strided else 1};
    size_t first = get_local_linear_id();
    if (__clq_is_sanitized()) first = (first + GROUP_SIZE * 2 / 3) % GROUP_SIZE;
    for (size_t i = first; i < count; i += GROUP_SIZE)
        (($AS {unit} *)to)[to_local ? i : i * apart] = ((const $AS2 {unit} *)from)[to_local ? i * apart : i];
    return e;
    """


for name, stride in (("copy", ""), ("strided_copy", "size_t stride, ")):
    family.define(
        f"event_t async_work_group_{name}($AS $T *to, const $AS2 $T *from, size_t count, {stride}event_t e)",
        partial(_copy, bool(stride)),
        NUMBERS,
        spaces=(("__local", "__global"), ("__global", "__local")),
    )
define(
    "void wait_group_events(int count, $AS event_t *events)",
    "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    spaces=("__private", "__generic"),
)
family.define("void prefetch(const __global $T *p, size_t count)", "", NUMBERS)

for axes in ("x", "xy", "xyz"):
    chosen = " & ".join(f"(get_local_id({number}) == {axis})" for number, axis in enumerate(axes))
    define(
        f"$T work_group_broadcast($T value, {', '.join(f'size_t {axis}' for axis in axes)})",
        f"WAIT; if ({chosen}) RESULT = value; WAIT; return RESULT;",
        _COLLECTED,
    )


def _identity(operation: str, type: Type) -> str:
    if operation == "add":
        return "0"
    if type.is_float:
        return "INFINITY" if operation == "min" else "-INFINITY"
    if operation == "min":
        return f"{type.element.upper()}_MAX"
    return "0" if type.is_unsigned else f"{type.element.upper()}_MIN"


def _collect(kind: str, operation: str, type: Type) -> str:
    """One work-item combines the values in order, so every device rounds alike."""
    if operation == "add":
        combined = "total + next" if type.is_float else "as_$T(as_$U(total) + as_$U(next))"
    else:
        combined = f"__builtin_elementwise_{operation}{'num' * type.is_float}(total, next)"
    step = {
        "reduce": f"total = {combined};",
        "scan_inclusive": f"SLOTS[i] = total = {combined};",
        "scan_exclusive": f"SLOTS[i] = total; total = {combined};",
    }[kind]
    ending = "return RESULT;" if kind == "reduce" else "value = SLOTS[me]; WAIT; return value;"
    return f"""
    size_t me = get_local_linear_id();
    SLOTS[me] = value;
    WAIT;
    if (me == 0) {{
        $T total = {_identity(operation, type)};
        for (uint i = 0; i < GROUP_SIZE; i++) {{
            $T next = SLOTS[i];
            {step}
        }}
        RESULT = total;
    }}
    WAIT;
    {ending}
    """


for kind in ("reduce", "scan_inclusive", "scan_exclusive"):
    for operation in ("add", "min", "max"):
        define(f"$T work_group_{kind}_{operation}($T value)", partial(_collect, kind, operation), _COLLECTED)
define("int work_group_all(int predicate)", "return work_group_reduce_min(predicate != 0);")
define("int work_group_any(int predicate)", "return work_group_reduce_max(predicate != 0);")
