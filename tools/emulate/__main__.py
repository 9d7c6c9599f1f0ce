"""`python -m tools.emulate SYSTEM ARGUMENT...` runs that system's Python, which the first use installs."""

import os
import select
import shutil
import subprocess
import sys

from tools.emulate.systems import HOME, ROOT, SYSTEMS, recipe


def main(name: str = "", *arguments: str) -> int | str:
    if name not in SYSTEMS:
        return f"usage: python -m tools.emulate {{{','.join(SYSTEMS)}}} PYTHON'S ARGUMENTS"
    system = SYSTEMS[name]
    installed, needs = HOME / f"has{system.install.__name__}", recipe()
    if not shutil.which(system.emulator):
        return f"{system.emulator} is missing; on Debian, .ci/install-emulators installs it"
    if not installed.exists() or installed.read_bytes() != needs:
        HOME.mkdir(parents=True, exist_ok=True)
        system.install()
        installed.write_bytes(needs)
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
        # Wine's services inherit the pipe, so its end tells nothing.
        while True:
            has_ended = python.poll() is not None
            if select.select([python.stdout], [], [], 0 if has_ended else 0.1)[0]:
                if not (output := os.read(python.stdout.fileno(), 1 << 16)):
                    break
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
            elif has_ended:
                break
    return python.returncode if python.returncode >= 0 else f"signal {-python.returncode} ended Python"


sys.exit(main(*sys.argv[1:]))
