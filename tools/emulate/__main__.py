"""`python -m tools.emulate SYSTEM ARGUMENT...` runs that system's Python, which the first use installs."""

import os
import shutil
import subprocess
import sys

from tools.emulate.systems import HOME, ROOT, SYSTEMS


def main(name: str = "", *arguments: str) -> int | str:
    if name not in SYSTEMS:
        return f"usage: python -m tools.emulate {{{','.join(SYSTEMS)}}} PYTHON'S ARGUMENTS"
    system, installed = SYSTEMS[name], HOME / f"has-{name}"
    if not shutil.which(system.emulator):
        return f"{system.emulator} is missing; on Debian, .ci/install-emulators installs it"
    if not installed.exists():
        HOME.mkdir(parents=True, exist_ok=True)
        system.install()
        installed.touch()
    command, variables = system.python()
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Emulated, compiling takes long.
    # Python under Wine can use no standard streams but pipes.
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command, *arguments], env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
    ) as python:
        assert python.stdin is not None and python.stdout is not None
        python.stdin.close()
        while output := os.read(python.stdout.fileno(), 1 << 16):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return python.returncode


sys.exit(main(*sys.argv[1:]))
