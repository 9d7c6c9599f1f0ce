"""Atomics, both OpenCL C 1.2's and C11's, and memory fences."""

from collections.abc import Sequence
from itertools import product

from clq.compiler.library.family import Family, Space
from clq.compiler.library.types import SCALAR, WRITABLE_SPACES

_INTEGERS = ("int", "uint", "long", "ulong")
_NUMBERS = (*_INTEGERS, "float", "double")
_SHARED_SPACES = ("__global", "__local", "__generic")
_OPERATIONS = ("add", "sub", "and", "or", "xor", "min", "max")

# An order stronger than the one asked for is always right, and two cases keep the code small.
family = Family("""
#define ORDERED(builtin, ...) \\
    (order == memory_order_relaxed ? builtin(__VA_ARGS__, __ATOMIC_RELAXED) \\
                                   : builtin(__VA_ARGS__, __ATOMIC_SEQ_CST))
""")


def _define(signature: str, body: str, elements: Sequence[str], spaces: Sequence[Space] = ("",)) -> None:
    family.define(signature, body, elements, SCALAR, spaces=spaces)


def _define_classic(name: str, parameters: str, body: str, elements: Sequence[str] = _INTEGERS) -> None:
    for prefix in ("atomic", "atom"):
        _define(
            f"$T {prefix}_{name}(volatile $AS $T *p{parameters})", body, elements, ("__global", "__local")
        )


for name in _OPERATIONS:
    _define_classic(name, ", $T value", f"return __atomic_fetch_{name}(p, value, __ATOMIC_RELAXED);")
_define_classic("inc", "", "return __atomic_fetch_add(p, 1, __ATOMIC_RELAXED);")
_define_classic("dec", "", "return __atomic_fetch_sub(p, 1, __ATOMIC_RELAXED);")

# These two promise no order either, but locks are built from them as if they did.
_define_classic(
    "xchg",
    ", $T value",
    "return as_$T(__atomic_exchange_n((volatile $AS $U *)p, as_$U(value), __ATOMIC_SEQ_CST));",
    (*_INTEGERS, "float"),
)
_define_classic("cmpxchg", ", $T old, $T value", "return __sync_val_compare_and_swap(p, old, value);")


def _define_c11(
    signature: str,
    body: str,
    elements: Sequence[str],
    spaces: Sequence[Space] = _SHARED_SPACES,
    orders: str = "memory_order order",
) -> None:
    """Defines the plain form, and the _explicit ones with and without a scope."""
    _define(signature, "const memory_order order = memory_order_seq_cst;" + body, elements, spaces)
    explicit = signature.replace("(", "_explicit(").removesuffix(")")
    _define(f"{explicit}, {orders})", body, elements, spaces)
    _define(f"{explicit}, {orders}, memory_scope scope)", body, elements, spaces)


_OBJECT = "volatile $AS atomic_$T *p"
_BITS = "(volatile $AS $U *)p"

_define(f"void atomic_init({_OBJECT}, $T value)", "*($AS $T *)p = value;", _NUMBERS, _SHARED_SPACES)
_define_c11(f"$T atomic_load({_OBJECT})", f"return as_$T(ORDERED(__atomic_load_n, {_BITS}));", _NUMBERS)
_define_c11(
    f"void atomic_store({_OBJECT}, $T value)", f"ORDERED(__atomic_store_n, {_BITS}, as_$U(value));", _NUMBERS
)
_define_c11(
    f"$T atomic_exchange({_OBJECT}, $T value)",
    f"return as_$T(ORDERED(__atomic_exchange_n, {_BITS}, as_$U(value)));",
    _NUMBERS,
)
for strength in ("strong", "weak"):
    _define_c11(
        f"bool atomic_compare_exchange_{strength}({_OBJECT}, $AS2 $T *expected, $T value)",
        f"""
        $U wanted = as_$U(*expected);
        $U found = __sync_val_compare_and_swap({_BITS}, wanted, as_$U(value));
        if (found != wanted) *expected = as_$T(found);
        return found == wanted;
        """,
        _NUMBERS,
        list(product(_SHARED_SPACES, WRITABLE_SPACES)),
        "memory_order success, memory_order failure",
    )
for name in _OPERATIONS:
    fetch = f"return ORDERED(__atomic_fetch_{name}, (volatile $AS $T *)p, value);"
    _define_c11(f"$T atomic_fetch_{name}({_OBJECT}, $T value)", fetch, _INTEGERS)
    if name in ("add", "sub"):  # An atomic_uintptr_t also takes a ptrdiff_t.
        _define_c11(f"$T atomic_fetch_{name}({_OBJECT}, long value)", fetch, ("ulong",))
# Clang declares these two for floating-point objects as well.
for name in ("min", "max"):
    _define_c11(
        f"$T atomic_fetch_{name}({_OBJECT}, $T value)",
        f"""
        $T old = atomic_load(p);
        while (!atomic_compare_exchange_weak(p, &old, f{name}(old, value))) {{}}
        return old;
        """,
        ("float", "double"),
    )

_FLAG = "volatile $AS atomic_flag *p"
_define_c11(
    f"bool atomic_flag_test_and_set({_FLAG})", f"return ORDERED(__atomic_exchange_n, {_BITS}, 1);", ("int",)
)
_define_c11(f"void atomic_flag_clear({_FLAG})", f"ORDERED(__atomic_store_n, {_BITS}, 0);", ("int",))

for name, order in {"mem": "ACQ_REL", "read_mem": "ACQUIRE", "write_mem": "RELEASE"}.items():
    _define(
        f"void {name}_fence(cl_mem_fence_flags flags)", f"__atomic_thread_fence(__ATOMIC_{order});", ("int",)
    )
_define(
    "void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope)",
    """
    if (order == memory_order_seq_cst) __atomic_thread_fence(__ATOMIC_SEQ_CST);
    else if (order != memory_order_relaxed) __atomic_thread_fence(__ATOMIC_ACQ_REL);
    """,
    ("int",),
)
