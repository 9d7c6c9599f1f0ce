"""Lets trio run under Wine, which lacks one of the ioctls by which trio looks for sockets' wrappers.

Wine's sockets have none, so another ioctl gives the same answer. trio is changed once something imports it.
"""

import sys
from importlib.machinery import PathFinder


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "trio._core._io_windows":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            original = module._get_underlying_socket
            module._get_underlying_socket = lambda socket, which=None: original(socket)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, _Finder)
