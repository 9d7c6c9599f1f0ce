"""For tests that need a process of their own."""

import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

from tests.helpers import KERNELS


def run_script(text, status=0):
    """Returns its output and its errors. It has the helpers' KERNELS."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(f"KERNELS = {KERNELS!r}\n{dedent(text)}")
        ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert ended.returncode == status, ended.stderr
    return ended.stdout, ended.stderr
