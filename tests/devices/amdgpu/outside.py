"""Outside components that these tests use."""

import os
import shutil

import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def llvm_tool(name):
    return shutil.which(f"llvm-{name}-22") or missing(f"llvm-{name}-22")
