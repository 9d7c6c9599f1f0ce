"""Barriers, fences and atomics, with their flags, order and scope.

The library passes these as OpenCL C's numbers. One that is not a constant, or not a valid one, counts
as the strongest, which is always right.
"""

from attrs import evolve

from clq.compiler.ir.memory import Access, Barrier, Fence, Fenced, Order, Scope
from clq.compiler.ir.values import Const, Value, size_of
from clq.compiler.reader.calls import Call
from clq.compiler.reader.operands import Parts

ATOMIC_OPERATIONS = ("add", "sub", "and", "or", "xor", "min", "max", "umin", "umax", "xchg", "cmpxchg")

# By their values in prelude.h.
_ORDERS = {0: Order.RELAXED, 2: Order.ACQUIRE, 3: Order.RELEASE, 4: Order.ACQ_REL}
_SCOPES = {0: Scope.WORK_ITEM, 1: Scope.WORK_GROUP, 2: Scope.DEVICE, 4: Scope.SUB_GROUP}
_LLVM_ORDERS = {order.value: order for order in Order} | {"unordered": Order.RELAXED}
_LLVM_SCOPES = {
    "singlethread": Scope.WORK_ITEM,
    "wavefront": Scope.SUB_GROUP,
    "workgroup": Scope.WORK_GROUP,
    "agent": Scope.DEVICE,
}


def of_instruction(tokens: list[str]) -> tuple[Order, Scope]:
    """Of one of LLVM's atomic instructions, as clang's own `__atomic` and `__sync` built-ins make them."""
    success, *failure = (_LLVM_ORDERS[token] for token in tokens if token in _LLVM_ORDERS)
    name = tokens[tokens.index("syncscope") + 2].strip('"') if "syncscope" in tokens else ""
    order = success if failure in ([], [success], [Order.RELAXED]) else Order.SEQ_CST
    return order, _LLVM_SCOPES.get(name.removesuffix("-one-as"), Scope.ALL_DEVICES)


def barrier(call: Call) -> Parts:
    """(flags), or (flags, scope)"""
    flags, *scope = (arg[0] for arg in call.args)
    marks = Barrier(call.access.place, fenced(flags), _scope(*scope) if scope else Scope.WORK_GROUP)
    call.build.emit("barrier", "void", (), marks)
    return []


def fence(call: Call) -> Parts:
    """(flags, order, scope)"""
    flags, order, scope = (arg[0] for arg in call.args)
    if _order(order) is not Order.RELAXED:
        call.build.emit("fence", "void", (), Fence(fenced(flags), _order(order), _scope(scope)))
    return []


def atomic(operation: str, call: Call) -> Parts:
    """(pointer, operands, order, scope)"""
    operands = [part for arg in call.args[:-2] for part in arg]
    access = evolve(_access(call, call.result.scalar), operation=operation)
    return [call.build.emit("atomic", call.result.scalar, operands, access)]


def atomic_load(call: Call) -> Parts:
    """(pointer, order, scope)"""
    type = call.result.scalar
    return [call.build.emit("load", type, call.args[0], _one_way(_access(call, type), Order.ACQUIRE))]


def atomic_store(call: Call) -> Parts:
    """(pointer, value, order, scope)"""
    pointer, (value,) = call.args[:2]
    call.build.emit("store", "void", (*pointer, value), _one_way(_access(call, value.type), Order.RELEASE))
    return []


def _access(call: Call, type: str) -> Access:
    (order,), (scope,) = call.args[-2:]
    return evolve(call.access, order=_order(order), scope=_scope(scope), alignment=size_of(type))


def _one_way(access: Access, valid: Order) -> Access:
    """A load cannot release, nor a store acquire."""
    order = access.order if access.order in (Order.RELAXED, valid) else Order.SEQ_CST
    return evolve(access, order=order, volatile=True)


def _number(value: Value) -> int:
    return value.value if isinstance(value, Const) else -1


def fenced(value: Value) -> Fenced:
    return Fenced(_number(value) & Fenced.ALL.value)


def _order(value: Value) -> Order:
    return _ORDERS.get(_number(value), Order.SEQ_CST)


def _scope(value: Value) -> Scope:
    return _SCOPES.get(_number(value), Scope.ALL_DEVICES)
