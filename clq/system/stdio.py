"""The C library's standard output, for hosts that are not written in Python."""

import ctypes
import os
import sys
from ctypes import c_size_t, c_void_p

if sys.platform == "win32":
    _libc = ctypes.CDLL("ucrtbase", use_errno=True)
    _libc.__acrt_iob_func.restype = c_void_p
    _stdout = c_void_p(_libc.__acrt_iob_func(1))
else:
    _libc = ctypes.CDLL(None, use_errno=True)
    _stdout = c_void_p.in_dll(_libc, "__stdoutp" if sys.platform == "darwin" else "stdout")
_libc.fwrite.restype = c_size_t


def write_c_stdout(data: bytes) -> None:
    """Writes through C's own buffer, so the output follows what the host has printed. Raises OSError."""
    # After wprintf or std::wcout, the stream takes no bytes.
    if sys.platform != "win32" and _libc.fwide(_stdout, 0) > 0:
        _libc.fflush(_stdout)
        with open(_libc.fileno(_stdout), "wb", closefd=False) as output:
            output.write(data)
    elif _libc.fwrite(data, c_size_t(1), c_size_t(len(data)), _stdout) < len(data) or _libc.fflush(_stdout):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
