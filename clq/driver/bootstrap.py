"""The text that the driver's library runs in a host's Python, which may not be able to import clq yet."""

import os
import sys
from importlib.util import find_spec


def boot(library: str, is_embedded: bool, folders: list[str], key: str) -> None:
    """`folders` hold the installation's packages, and `key` names the sources that built the library."""
    try:
        missing = [folder for folder in folders if folder not in sys.path]
        if is_embedded:
            sys.path[:0] = missing
        elif find_spec("clq") is None:
            sys.path += missing  # last, so that the host keeps its own packages
        from clq.driver import host

        host.start(library, is_embedded, key)
    except Exception as error:
        if os.environ.get("CLQ_QUIET", "") in ("", "0"):
            problem = " ".join(f"{type(error).__name__}: {error}".split())
            os.write(2, os.fsencode(f"clq: cannot start in {sys.executable}: {problem}\n"))
