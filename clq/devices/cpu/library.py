"""The functions of the C code in native/."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p, py_object
from pathlib import Path

from clq.system import fork, native

# None of these waits for long, so they keep the GIL: giving it up could cost a whole switch interval.
_FUNCTIONS = {
    "clq_open": (c_void_p, c_int),
    "clq_start": (c_bool, c_void_p, c_uint32),
    "clq_submit_batch": (c_size_t, c_void_p, c_char_p, c_size_t, c_char_p),
    "clq_bind_submit": (py_object, py_object),
    "clq_cancel": (c_bool, c_void_p, c_void_p),
    "clq_has_started": (c_bool, c_void_p, c_void_p),
    "clq_await": (c_bool, c_void_p, c_void_p),
    "clq_is_cancelled": (c_bool, c_void_p),
    "clq_set_alarm": (None, c_void_p, c_int),
    "clq_next_note": (c_bool, c_void_p, c_void_p),
    "clq_give_verdict": (None, c_void_p, c_void_p, c_bool),
    "clq_disjoint": (c_bool, c_void_p, c_char_p),
    "clq_set_variant": (None, c_void_p, c_int, c_void_p),
    "clq_track_unset": (py_object, c_void_p, c_uint64, c_bool),
    "clq_note_written": (None, c_void_p, c_uint64),
    "clq_unlock_after_fork": (None,),
    "clq_describe_launch": (None, c_void_p, c_void_p),
    "clq_findings": (c_uint64, c_void_p, c_void_p, c_void_p),
    "clq_stop": (None, c_void_p),
    "clq_free": (None, c_void_p),
    # These are called for each wait. With no declared arguments, ctypes takes half as long.
    "clq_collect": (c_int,),
    "clq_spin_wait": (c_int,),
}
# In the order of clq_python in binding.c.
_PYTHON = (
    *("PyBytes_AsString", "PyBytes_Size", "PyLong_AsVoidPtr", "PyLong_FromVoidPtr", "PyCFunction_NewEx"),
    *("PyCapsule_New", "PyCapsule_GetPointer"),
)


@fork.once
def load() -> ctypes.PyDLL:
    """Blocks for about a second the first time after installation."""
    library = native.load(Path(__file__).with_name("native"), ctypes.PyDLL)
    native.bind(library, "clq_python", ctypes.pythonapi, _PYTHON)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments or None
    # This one sleeps, and gives up the GIL.
    block = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint64)(("clq_block", library))
    library.clq_block = block  # type: ignore[attr-defined]
    fork.in_child(library.clq_unlock_after_fork)
    return library
