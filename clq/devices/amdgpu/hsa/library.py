"""Finds libhsa-runtime64 and declares what clq calls. Names and numbers are those of its headers."""

import ctypes
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from clq.errors import Error, ErrorCode
from clq.system.libraries import loaded_libraries
from clq.system.shortage import shortage_behind

_NAME = "libhsa-runtime64.so.1"
Handle = c_uint64  # each of the API's handles is a struct of one 64-bit number


class AgentInfo(IntEnum):
    NAME = 0
    QUEUE_MIN_SIZE = 13
    DEVICE = 17
    COMPUTE_UNIT_COUNT = 0xA002
    PRODUCT_NAME = 0xA009


class PoolInfo(IntEnum):
    SEGMENT = 0
    GLOBAL_FLAGS = 1
    SIZE = 2
    RUNTIME_ALLOC_ALLOWED = 5


SUCCESS, ERROR = 0, 0x1000
DEVICE_TYPE_CPU, DEVICE_TYPE_GPU = 0, 1
SEGMENT_GLOBAL = 0
POOL_KERNARG_INIT, POOL_COARSE_GRAINED = 1, 4
QUEUE_TYPE_SINGLE = 1
CONDITION_LT, WAIT_STATE_BLOCKED = 2, 0
PROFILE_FULL, ROUNDING_MODE_DEFAULT = 1, 0
SYMBOL_INFO_KERNEL_OBJECT = 22
SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3
MEMORY_FAULT_EVENT, HW_EXCEPTION_EVENT = 0, 1
UNKNOWN_SEGMENT_SIZE = 0xFFFF_FFFF


class Queue(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("features", c_uint32),
        ("base_address", c_void_p),
        ("doorbell_signal", Handle),
        ("size", c_uint32),
    )


class SystemEvent(ctypes.Structure):
    _fields_ = (("type", c_int), ("agent", Handle), ("fault_address", c_uint64))


Visitor = CFUNCTYPE(c_int, Handle, c_void_p)
QueueErrorHandler = CFUNCTYPE(None, c_int, c_void_p, c_void_p)
SystemEventHandler = CFUNCTYPE(c_int, POINTER(SystemEvent), c_void_p)

_RETURN_A_STATUS: dict[str, tuple[Any, ...]] = {
    "init": (),
    "system_get_info": (c_int, c_void_p),
    "iterate_agents": (Visitor, c_void_p),
    "agent_get_info": (Handle, c_int, c_void_p),
    "signal_create": (c_int64, c_uint32, c_void_p, c_void_p),
    "signal_destroy": (Handle,),
    "queue_create": (Handle, c_uint32, c_uint32, QueueErrorHandler, c_void_p, c_uint32, c_uint32, c_void_p),
    "queue_inactivate": (c_void_p,),
    "code_object_reader_create_from_memory": (c_char_p, c_size_t, c_void_p),
    "code_object_reader_destroy": (Handle,),
    "executable_create_alt": (c_int, c_int, c_char_p, c_void_p),
    "executable_load_agent_code_object": (Handle, Handle, Handle, c_char_p, c_void_p),
    "executable_freeze": (Handle, c_char_p),
    "executable_get_symbol_by_name": (Handle, c_char_p, c_void_p, c_void_p),
    "executable_symbol_get_info": (Handle, c_int, c_void_p),
    "executable_destroy": (Handle,),
    "amd_agent_iterate_memory_pools": (Handle, Visitor, c_void_p),
    "amd_memory_pool_get_info": (Handle, c_int, c_void_p),
    "amd_memory_pool_allocate": (Handle, c_size_t, c_uint32, c_void_p),
    "amd_memory_pool_free": (c_void_p,),
    "amd_agents_allow_access": (c_uint32, c_void_p, c_void_p, c_void_p),
    "amd_memory_async_copy": (c_void_p, Handle, c_void_p, Handle, c_size_t, c_uint32, c_void_p, Handle),
    "amd_register_system_event_handler": (SystemEventHandler, c_void_p),
}
# The result's type comes first.
_RETURN_A_VALUE: dict[str, tuple[Any, ...]] = {
    "signal_store_screlease": (None, Handle, c_int64),
    "signal_wait_scacquire": (c_int64, Handle, c_int, c_int64, c_uint64, c_int),
    "queue_load_read_index_scacquire": (c_uint64, c_void_p),
    "queue_add_write_index_screlease": (c_uint64, c_void_p, c_uint64),
}


class Library:
    """The runtime's functions, without their `hsa_`. A status other than success raises Error."""

    def __init__(self) -> None:
        # PyTorch brings a copy of its own, and two runtimes in one process fight over the driver.
        loaded = loaded_libraries(r"libhsa-runtime64[^/]*\.so[.\d]*")
        self._library = _open(loaded[0] if loaded else _installed())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self._library[f"hsa_{name}"]
        if name in _RETURN_A_VALUE:
            function.restype, *function.argtypes = _RETURN_A_VALUE[name]
        else:
            function.argtypes = _RETURN_A_STATUS[name]
            function.errcheck = lambda status, *_: self._check(name, status)  # type: ignore[assignment]
        setattr(self, name, function)
        return function

    def output(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls a function whose last parameter receives its result."""
        result = kind()
        getattr(self, name)(*arguments, ctypes.byref(result))
        return result.value

    def collect(self, name: str, *arguments: Any) -> list[int]:
        """Calls a function that visits handles."""
        handles: list[int] = []

        def visit(handle: int, _: Any) -> int:
            handles.append(handle)
            return SUCCESS

        getattr(self, name)(*arguments, Visitor(visit), None)
        return handles

    def describe(self, status: int) -> str:
        text = c_char_p()
        self._library.hsa_status_string(status, ctypes.byref(text))
        return text.value.decode() if text.value else f"status {status:#x}"

    def _check(self, name: str, status: int) -> None:
        if status != SUCCESS:
            no_memory = name == "amd_memory_pool_allocate"
            code = ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE if no_memory else ErrorCode.OUT_OF_RESOURCES
            raise Error(code, f"hsa_{name} failed: {self.describe(status)}")


def _installed() -> str:
    # ROCm's packages do not put their folder on the loader's path. $ROCM_PATH is their convention.
    path = os.path.join(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib", _NAME)
    return path if os.path.exists(path) else _NAME


def _open(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise shortage_behind(error, "loading ROCm") or Error(
            ErrorCode.DEVICE_NOT_FOUND,
            f"'amdgpu' needs the ROCm runtime, which did not load ({error}). Install it, or set "
            "ROCM_PATH to where it is. 'amdgpu:sim' runs without it",
        ) from None
