"""Runs a script, or `-m MODULE`, with the host's Python as the compiler's helpers, which is much quicker.

The emulated process still names the target, and loads and runs the code.
"""

import json
import os
import pickle
import runpy
import sys
from collections.abc import Callable, Sequence
from typing import Any

from clq.compiler.service import FOREGROUND, pool
from clq.system.process import Child, Stopper
from tools.soak import subject


def _start_on_host(command: Sequence[str], max_bytes: int) -> Child:
    python, path = json.loads(os.environ["CLQ_HOST_PYTHON"])  # which tools/emulate sets
    after = command.index(pool._BOOTSTRAP) + 1
    return Child([python, *command[1:after], os.pathsep.join(path), *command[after + 1 :]], max_bytes)


def _call_in_helper(function: Callable[..., Any], *args: Any) -> Any:
    return pickle.loads(FOREGROUND.call(pickle.dumps((function, args)), Stopper()))


if __name__ == "__main__":
    pool.Child, subject.call_compiler = _start_on_host, _call_in_helper
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
