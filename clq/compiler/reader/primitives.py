"""The functions that the built-ins rest on, and that have no definition in OpenCL C.

Their arguments are trusted to have the types of `library/support.h` and of the specification: the front end
lets no other declaration of the standard ones through.
"""

from collections.abc import Callable
from functools import partial

from attrs import evolve

from clq.compiler import abi
from clq.compiler.ir.arithmetic import choose
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.geometry import local_size
from clq.compiler.ir.memory import NULL, MemoryObject, Printf
from clq.compiler.ir.values import Const, Value, const
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.reader import sub_groups, synchronization
from clq.compiler.reader.calls import Call
from clq.compiler.reader.operands import Parts
from clq.compiler.signature import Signature


class Primitives:
    def __init__(self, signature: Signature, group_scratch: MemoryObject, *, is_sanitized: bool) -> None:
        by_dimension = self._by_dimension
        self._handlers: dict[str, Callable[[Call], Parts]] = {
            "get_work_dim": lambda call: [call.build.launch(abi.WORK_DIM, "i32")],
            "get_global_id": by_dimension(_global_id, 0),
            "get_local_id": by_dimension(lambda build, axis: build.emit("local_id", "i64", (), axis), 0),
            "get_group_id": by_dimension(lambda build, axis: build.emit("group_id", "i64", (), axis), 0),
            "get_global_offset": by_dimension(partial(_launch_size, abi.GLOBAL_OFFSET), 0),
            "get_global_size": by_dimension(partial(_launch_size, abi.GLOBAL_SIZE), 1),
            "get_enqueued_local_size": by_dimension(partial(_launch_size, abi.LOCAL_SIZE), 1),
            "get_local_size": by_dimension(partial(local_size, is_uniform=signature.uniform_groups), 1),
            "get_num_groups": by_dimension(group_count, 1),
            "barrier": synchronization.barrier,
            "__clq_barrier": synchronization.barrier,
            "__clq_fence": synchronization.fence,
            "__clq_atomic_load": synchronization.atomic_load,
            "__clq_atomic_store": synchronization.atomic_store,
            **{
                f"__clq_atomic_{name}": partial(synchronization.atomic, name)
                for name in synchronization.ATOMIC_OPERATIONS
            },
            **sub_groups.handlers(signature.sub_group_size),
            "printf": _printf,
            "__translate_sampler_initializer": lambda call: [NULL, call.build.resize(call.args[0][0], "i64")],
            "__clq_sampler_bits": lambda call: [call.build.resize(call.args[0][1], "i32")],
            "__clq_image_data": lambda call: call.args[0],
            "__clq_image_field": lambda call: [
                call.build.emit("image.field", "i32", (call.args[0][0], *call.args[1]))
            ],
            "__clq_report_read": partial(_out_of_bounds, "load"),
            "__clq_report_write": partial(_out_of_bounds, "store"),
            "__clq_address_space": lambda call: [call.build.emit("object.space", "i32", call.args[0][:1])],
            "__clq_is_sanitized": lambda call: [const("i32", is_sanitized)],
            "__clq_group_scratch": lambda call: [group_scratch, const("i64", 0)],
            "__clq_rsqrt_estimate": lambda call: [call.build.emit("rsqrt_estimate", "float", call.args[0])],
            "__clq_recip_estimate": lambda call: [call.build.emit("recip_estimate", "float", call.args[0])],
        }

    def find(self, symbol: str) -> Callable[[Call], Parts] | None:
        return self._handlers.get(function_name(symbol))

    @staticmethod
    def _by_dimension(of_axis: Callable[[Builder, int], Value], otherwise: int) -> Callable[[Call], Parts]:
        """A dimension past the third gives `otherwise`."""

        def handle(call: Call) -> Parts:
            build, (dimension,) = call.build, call.args[0]
            if isinstance(dimension, Const) and dimension.value < 3:
                return [of_axis(build, dimension.value)]
            return [
                choose(build, dimension, [of_axis(build, axis) for axis in range(3)], const("i64", otherwise))
            ]

        return handle


def _launch_size(start: int, build: Builder, axis: int) -> Value:
    return build.launch(start + 8 * axis)


def _global_id(build: Builder, axis: int) -> Value:
    return build.binary(
        "add", build.emit("global_index", "i64", (), axis), _launch_size(abi.GLOBAL_OFFSET, build, axis)
    )


def group_count(build: Builder, axis: int) -> Value:
    size = _launch_size(abi.LOCAL_SIZE, build, axis)
    last = build.binary("add", _launch_size(abi.GLOBAL_SIZE, build, axis), -1)
    return build.binary("add", build.binary("udiv", last, size), 1)


def _out_of_bounds(op: str, call: Call) -> Parts:
    """The offset is outside its object, so only the check's report comes of this."""
    if call.access.checked:
        pointer, access = (call.args[0][0], *call.args[1]), evolve(call.access, volatile=True)
        if op == "load":
            call.build.emit(op, "i8", pointer, access)
        else:
            call.build.emit(op, "void", (*pointer, const("i8", 0)), access)
    return []


def _printf(call: Call) -> Parts:
    operands = [part for arg in call.args for part in arg]
    arguments = tuple(
        (
            "pointer" if type.is_pointer else "number" if type.scalar or type.is_vector else "struct",
            len(type.parts),
        )
        for type in call.types
    )
    return [call.build.emit("printf", "i32", operands, Printf(call.access.place, arguments))]
