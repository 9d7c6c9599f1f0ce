"""Atomics, both OpenCL C 1.2's and C11's, and memory fences.

All rest on the reader's `__clq_atomic_` functions, which keep the order and the scope on every target.
"""

from collections.abc import Sequence
from itertools import product

from clq.compiler.library.family import Family, Space
from clq.compiler.library.types import FLOATS, SCALAR, WRITABLE_SPACES, Type

_INTEGERS = ("int", "uint", "long", "ulong")
_NUMBERS = (*_INTEGERS, *FLOATS)
_SHARED_SPACES = ("__global", "__local", "__generic")
_OPERATIONS = ("add", "sub", "and", "or", "xor", "min", "max")
_UPDATES = (*_OPERATIONS, "umin", "umax", "xchg")

family = Family(
    """
    #define ORDERING memory_order, memory_scope
    #define ATOMIC(operation, ...) __clq_atomic_##operation(__VA_ARGS__, order, scope)
    $U __clq_atomic_load(volatile void *, ORDERING);
    void __clq_atomic_store(volatile void *, $U, ORDERING);
    $U __clq_atomic_cmpxchg(volatile void *, $U expected, $U, ORDERING);
    """
    + "".join(f"$U __clq_atomic_{name}(volatile void *, $U, ORDERING);" for name in _UPDATES)
)
_DEVICE = "const memory_scope scope = memory_scope_device;"


def _define(signature: str, body: str, elements: Sequence[str], spaces: Sequence[Space] = ("",)) -> None:
    family.define(signature, body, elements, SCALAR, spaces=spaces)


def _update(name: str, element: str, operand: str = "value") -> str:
    sign = "u" * (name in ("min", "max") and Type(element).is_unsigned)
    return f"return as_$T(ATOMIC({sign}{name}, p, as_$U(($T){operand})));"


def _define_classic(name: str, parameters: str, body: str, element: str, order: str = "relaxed") -> None:
    body = f"const memory_order order = memory_order_{order}; {_DEVICE} {body}"
    for prefix in ("atomic", "atom"):
        signature = f"$T {prefix}_{name}(volatile $AS $T *p{parameters})"
        _define(signature, body, (element,), ("__global", "__local"))


for element in _INTEGERS:
    for name in _OPERATIONS:
        _define_classic(name, ", $T value", _update(name, element), element)
    _define_classic("inc", "", _update("add", element, "1"), element)
    _define_classic("dec", "", _update("sub", element, "1"), element)
    # This and xchg promise no order either, but locks are built from them as if they did.
    _define_classic(
        "cmpxchg", ", $T old, $T value", "return ATOMIC(cmpxchg, p, old, value);", element, "seq_cst"
    )
for element in (*_INTEGERS, "float"):
    _define_classic("xchg", ", $T value", _update("xchg", element), element, "seq_cst")


def _define_c11(
    signature: str,
    body: str,
    elements: Sequence[str],
    spaces: Sequence[Space] = _SHARED_SPACES,
    orders: Sequence[str] = ("order",),
) -> None:
    """Defines the plain form, and the _explicit ones with and without a scope."""
    defaults = "".join(f"const memory_order {name} = memory_order_seq_cst;" for name in orders)
    _define(signature, defaults + _DEVICE + body, elements, spaces)
    explicit = signature.replace("(", "_explicit(").removesuffix(")")
    explicit += "".join(f", memory_order {name}" for name in orders)
    _define(f"{explicit})", _DEVICE + body, elements, spaces)
    _define(f"{explicit}, memory_scope scope)", body, elements, spaces)


_OBJECT = "volatile $AS atomic_$T *p"

_define(f"void atomic_init({_OBJECT}, $T value)", "*($AS $T *)p = value;", _NUMBERS, _SHARED_SPACES)
_define_c11(f"$T atomic_load({_OBJECT})", "return as_$T(ATOMIC(load, p));", _NUMBERS)
_define_c11(f"void atomic_store({_OBJECT}, $T value)", "ATOMIC(store, p, as_$U(value));", _NUMBERS)
# Clang declares this one with an atomic type for the value too.
_define_c11(f"void atomic_store({_OBJECT}, atomic_$T value)", "ATOMIC(store, p, *($U *)&value);", ("half",))
_define_c11(
    f"$T atomic_exchange({_OBJECT}, $T value)", "return as_$T(ATOMIC(xchg, p, as_$U(value)));", _NUMBERS
)
for strength in ("strong", "weak"):
    _define_c11(
        f"bool atomic_compare_exchange_{strength}({_OBJECT}, $AS2 $T *expected, $T value)",
        """
        memory_order order = __builtin_elementwise_max((int)success, (int)failure);
        order += order == memory_order_release & failure == memory_order_acquire; // to acq_rel
        $U wanted = as_$U(*expected), found = ATOMIC(cmpxchg, p, wanted, as_$U(value));
        if (found != wanted) *expected = as_$T(found);
        return found == wanted;
        """,
        _NUMBERS,
        list(product(_SHARED_SPACES, WRITABLE_SPACES)),
        ("success", "failure"),
    )
for name, element in product(_OPERATIONS, _INTEGERS):
    _define_c11(f"$T atomic_fetch_{name}({_OBJECT}, $T value)", _update(name, element), (element,))
for name in ("add", "sub"):  # An atomic_uintptr_t also takes a ptrdiff_t.
    _define_c11(f"$T atomic_fetch_{name}({_OBJECT}, long value)", _update(name, "ulong"), ("ulong",))
# GPUs' own instructions for these flush subnormals, or do not reach every kind of memory.
for name, result in {
    "add": "old + value",
    "sub": "old - value",
    "min": "fmin(old, value)",
    "max": "fmax(old, value)",
}.items():
    _define_c11(
        f"$T atomic_fetch_{name}({_OBJECT}, $T value)",
        f"""
        $U found = __clq_atomic_load(p, memory_order_relaxed, scope), wanted;
        do {{
            $T old = as_$T(wanted = found);
            found = ATOMIC(cmpxchg, p, wanted, as_$U(($T)({result})));
        }} while (found != wanted);
        return as_$T(found);
        """,
        FLOATS,
    )

_FLAG = "volatile $AS atomic_flag *p"
_define_c11(f"bool atomic_flag_test_and_set({_FLAG})", "return ATOMIC(xchg, p, 1);", ("int",))
_define_c11(f"void atomic_flag_clear({_FLAG})", "ATOMIC(store, p, 0);", ("int",))

# Later versions narrow these to the work-group, but kernels use them to talk between groups.
for name, order in {"mem": "seq_cst", "read_mem": "acquire", "write_mem": "release"}.items():
    _define(
        f"void {name}_fence(cl_mem_fence_flags flags)",
        f"__clq_fence(flags, memory_order_{order}, memory_scope_device);",
        ("int",),
    )
_define(
    "void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope)",
    "__clq_fence(flags, order, scope);",
    ("int",),
)
