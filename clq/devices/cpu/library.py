"""The C code in native/, built once with clq's own toolchain, and its functions."""

import ctypes
import os
import platform
import subprocess
import sys
import tempfile
import threading
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path

from clq.compiler.cache import cached
from clq.compiler.toolchain import ZIG
from clq.errors import Error, ErrorCode

_SOURCES = Path(__file__).with_name("native")
_FLAGS = ("-shared", "-O2", "-s", "-mcpu=baseline", "-nostdlib", "-lc")
# None of these waits, so they keep the GIL: giving it up could cost a whole switch interval.
_FUNCTIONS = {
    "clq_open": (c_void_p, c_uint32, c_int),
    "clq_submit_batch": (c_size_t, c_void_p, c_char_p, c_char_p),
    "clq_cancel": (c_bool, c_void_p, c_void_p),
    "clq_has_started": (c_bool, c_void_p, c_void_p),
    "clq_set_alarm": (None, c_void_p, c_int),
    "clq_next_note": (c_bool, c_void_p, c_void_p),
    "clq_give_verdict": (None, c_void_p, c_void_p, c_bool),
    "clq_disjoint": (c_bool, c_void_p, c_char_p),
    "clq_add_variant": (None, c_void_p, c_int, c_void_p),
    "clq_close": (None, c_void_p),
    # These are called for each command. With no declared arguments, ctypes takes half as long.
    "clq_submit": (c_size_t,),
    "clq_collect": (c_int,),
    "clq_linger": (c_int,),
}
_loading = threading.Lock()


def load() -> ctypes.PyDLL:
    """Blocks for about a second the first time after installation."""
    with _loading:
        return _load()


@cache
def _load() -> ctypes.PyDLL:
    sources = sorted(_SOURCES.glob("*.[ch]"))
    tools = (sys.platform, platform.machine(), *platform.libc_ver(), str(ZIG.stat().st_size), *_FLAGS)
    library = _open(cached([*tools, *(source.read_bytes() for source in sources)], _build))
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments or None
    return library


def _build() -> bytes:
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        output = Path(folder, "native.so")
        command = [str(part) for part in (ZIG, "cc", *_FLAGS, *sorted(_SOURCES.glob("*.c")), "-o", output)]
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
        built = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if built.returncode:
            problem = f"the CPU device's support code did not build:\n{built.stderr}"
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, problem)
        return output.read_bytes()


def _open(image: bytes) -> ctypes.PyDLL:
    if sys.platform == "linux":
        # From memory, since hardened hosts forbid running code from the temporary folder. It stays open:
        # the loader would take another library that came by the same path for this one.
        descriptor = os.memfd_create("clq")
        os.write(descriptor, image)
        return ctypes.PyDLL(f"/proc/self/fd/{descriptor}")
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(image)
        return ctypes.PyDLL(file.name)
