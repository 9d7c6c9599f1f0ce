"""Links a kernel's object file into this process."""

import sys

if sys.platform == "win32":
    from clq.system.windows.code import Code, prepare
else:
    from clq.system.posix.code import Code, prepare

__all__ = ["Code", "prepare"]
