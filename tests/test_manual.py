"""Every example, and every Python block of the README and the docs, runs as a script of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
MAX_SECONDS = 180 * float(os.environ.get("CLQ_SLOWDOWN", "1"))  # which tools/emulate sets
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A block of OpenCL C that starts with a file's name is that file, for the other blocks of its page.
FILE = re.compile(r"^```c\n(// (\w+\.cl)\n.*?)^```$", re.MULTILINE | re.DOTALL)
# A worker logs this, with a traceback, if its cluster closes at the wrong moment.
DASK_CLOSING = "Failed to communicate with scheduler during heartbeat"
# What the output must hold, where ending well is not proof enough.
SAYINGS = {
    "pyopencl_service.py": r"take \[8, 16\] steps.*timed out.*take \[111\] steps",
    "conjugate_gradient.py": r"\d+ rounds, and the largest error is \de-1",
    "demo.py": r"results agree.*edges\.cl:\d+",
    "hello.py": r"2\.046e\+03.*CL_INVALID_KERNEL_ARGS",
}


def snippets():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(dedent(block[1]), FILE.findall(text), id=f"{page.name}:{line}")


def run(script, folder, *args):
    command = [sys.executable, script, *args]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=MAX_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr.partition(DASK_CLOSING)[0]
    return done.stdout


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    assert re.search(SAYINGS.get(example.name, r"\S"), run(example, tmp_path), re.DOTALL)


def test_the_service_times_out_although_a_request_has_all_of_the_devices_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("CLQ_DEVICE", "cpu:threads=1")
    test_example(ROOT / "examples/pyopencl_service.py", tmp_path)


@pytest.mark.parametrize(("code", "files"), list(snippets()))
def test_snippet(code, files, tmp_path):
    for text, name in files:
        (tmp_path / name).write_text(text, encoding="utf-8")
    script = tmp_path / "snippet.py"
    script.write_text(code, encoding="utf-8")
    run(script, tmp_path)


def test_a_lamp_glows_on_its_surroundings(tmp_path):
    night = np.zeros((99, 201), np.uint8)
    night[30:70, 10:50] = 255
    Image.fromarray(night).save(tmp_path / "lamp.png")
    run(ROOT / "examples/glow.py", tmp_path, "lamp.png")
    row = np.array(Image.open(tmp_path / "glow.png").convert("L"))[50]
    assert 255 == row[30] > row[55] > row[75] > row[190] == 0
