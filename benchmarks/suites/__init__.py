"""Sets of kernels to measure. Each is a folder with kernels.cl, launches.py and references.py.

`yardstick` holds the textbook kernels, `styles` the idioms of applications, and `sub_groups` those of GPUs.
"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchmarks.launch import Launch

SUITES = ("yardstick", "styles", "sub_groups")


def source(suite: str) -> str:
    return (Path(__file__).parent / suite / "kernels.cl").read_text()


def kernel_names(suite: str) -> list[str]:
    return list(import_module(f"{__name__}.{suite}.launches").LAUNCHES)


def launch(suite: str, name: str, *, small: bool = False) -> Launch:
    """With its NumPy version. A small one checks results in a moment, and says nothing of speed."""
    made: Launch = import_module(f"{__name__}.{suite}.launches").LAUNCHES[name](small)
    return replace(made, reference=getattr(import_module(f"{__name__}.{suite}.references"), name))
