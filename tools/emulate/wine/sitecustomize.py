"""Lets trio and Dask run under Wine. Each is changed once something imports it."""

import sys
import time
from importlib.machinery import PathFinder


def _change_trio(module):
    """Wine lacks an ioctl that looks for a socket's wrappers. It has none, so another gives the same."""
    original = module._get_underlying_socket
    module._get_underlying_socket = lambda socket, which=None: original(socket)


def _change_dask(module):
    """Dask waits for five equal readings of `time.time`, which ticks 64 times a second only on Windows."""
    module.time.__self__.base_timer = lambda: int(time.time() * 64) / 64


_CHANGES = {"trio._core._io_windows": _change_trio, "distributed.metrics": _change_dask}


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in _CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            _CHANGES[name](module)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, _Finder)
