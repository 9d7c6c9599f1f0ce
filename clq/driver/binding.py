"""The functions that the driver's library offers to Python. `host.start` loads it."""

import ctypes
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p, py_object

# They keep the GIL, which most of them need.
_FUNCTIONS = {
    "clq_new_handle": (c_void_p, py_object, c_int, c_void_p),
    "clq_free_handle": (None, c_void_p),
    "clq_find_object": (py_object, c_void_p, c_int),
    "clq_references": (c_uint, c_void_p),
    "clq_retain": (None, c_void_p),
    "clq_release": (c_int, c_void_p),
    "clq_give_arguments": (None, c_void_p, c_void_p),
    "clq_set_shared_argument": (None, c_void_p, c_size_t, c_void_p, c_size_t),
    "clq_device_type": (c_uint64,),
    "clq_match_device": (c_int, c_uint64),
    "clq_connect": (None, c_size_t, py_object),
    "clq_started": (None, py_object, py_object, py_object),
    "clq_raise_in_host": (None, py_object),
    "clq_ended": (None,),
    "clq_isolate_thread": (None,),
    "clq_holds_linker": (c_int,),  # which waits for seconds where it says yes
    "clq_watch_exit": (None,),
}


class _Binding:
    library: ctypes.PyDLL
    platform = 0  # its handle, once the library is loaded
    is_embedded = False  # whether the host has no Python of its own

    def load(self, path: str, is_embedded: bool) -> None:
        library = ctypes.PyDLL(path)
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        platform = ctypes.addressof(ctypes.c_char.in_dll(library, "clq_platform"))
        if self.platform not in (0, platform):
            raise RuntimeError("another copy of clq's driver serves this process already")
        self.library, self.platform, self.is_embedded = library, platform, is_embedded


binding = _Binding()
