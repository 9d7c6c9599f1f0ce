"""What clq itself keeps alive, found by following references from its objects."""

import gc
from collections import deque
from functools import partial
from pathlib import Path
from types import CellType, CoroutineType, FunctionType, GeneratorType, MethodType

import clq

PACKAGE = str(Path(clq.__file__).parent)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque, partial, MethodType, CellType)


def reachable(roots):
    """It goes through clq's objects, closures and suspended tasks, and stops at the user's."""
    found, pending = {}, list(roots)
    while pending:
        each = pending.pop()
        if id(each) not in found:
            found[id(each)] = each
            pending += _referents(each)
    return found.values()


def _referents(each):
    if isinstance(each, FunctionType):
        return each.__closure__ or () if each.__code__.co_filename.startswith(PACKAGE) else ()
    if isinstance(each, CoroutineType | GeneratorType):
        code = each.cr_code if isinstance(each, CoroutineType) else each.gi_code
        return gc.get_referents(each) if code.co_filename.startswith(PACKAGE) else ()
    library = str(type(each).__module__).partition(".")[0]
    if isinstance(each, _CONTAINERS) or library in ("clq", "trio", "weakref", "sortedcontainers"):
        return () if isinstance(each, type) or _is_namespace(each) else gc.get_referents(each)
    return ()


def _is_namespace(each):
    return type(each) is dict and "__builtins__" in each
