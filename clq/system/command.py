"""Runs the user's command so that whoever started this process sees what they would have of that."""

import sys

if sys.platform == "win32":
    from clq.system.windows.command import end_as, given_environment, supervise
else:
    from clq.system.posix.command import end_as, given_environment, supervise

__all__ = ["end_as", "given_environment", "supervise"]
