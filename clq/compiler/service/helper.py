"""The helper process: it runs pickled calls from its input, and pickles their outcomes to its output."""

import gc
import os
import pickle
import sys
import threading
from importlib import import_module
from io import BufferedReader
from typing import Any, BinaryIO

from clq.errors import Error
from clq.system.process import CompilerDied, keep_exit_statuses
from clq.system.shortage import shortage_behind
from clq.system.threads import MAX_STACK_BYTES

# A reply is the length of the rest, one byte that is 1 for success, and the pickled result or error.
LENGTH_BYTES = 8
# Passes recurse along chains of values, and LLVM does too.
_RECURSION_LIMIT = 100_000


def main(*preloads: str) -> None:
    # Collections slow a pass down, and free little before the job is over.
    gc.disable()
    keep_exit_statuses()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(MAX_STACK_BYTES)
    with open(0, "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Whatever else prints must not end up among the replies.
        server = threading.Thread(target=_serve, args=(preloads, requests, replies))
        server.start()
        server.join()
    os._exit(1)


def _serve(preloads: tuple[str, ...], requests: BufferedReader, replies: BinaryIO) -> None:
    for name in preloads:
        import_module(name).warm_up()
    gc.freeze()
    while requests.peek(1):
        _answer(requests, replies)
        gc.collect()


def _answer(requests: BinaryIO, replies: BinaryIO) -> None:
    succeeded, outcome = _call(requests)
    reply = bytes([succeeded]) + pickle.dumps(outcome)
    replies.write(len(reply).to_bytes(LENGTH_BYTES, "little") + reply)
    replies.flush()


def _call(requests: BinaryIO) -> tuple[bool, Any]:
    function, arguments = pickle.load(requests)
    try:
        return True, function(*arguments)
    except Error as error:
        return False, error
    except MemoryError:
        raise
    except Exception as error:
        if shortage := shortage_behind(error, "generating code"):
            return False, shortage
        from traceback import format_exc

        return False, CompilerDied(f"error: internal error in clq's compiler\n{format_exc(limit=-12)}")
