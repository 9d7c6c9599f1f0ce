"""These tests run on PoCL, which .ci/install-pocl installs."""

import os
from pathlib import Path

import pytest

import clq

_VENDORS = Path(os.environ.get("CLQ_PEERS", Path.home() / ".cache/clq-peers"), "icd/pocl")
if _VENDORS.is_dir():
    os.environ.setdefault("OCL_ICD_VENDORS", str(_VENDORS))


@pytest.fixture(scope="session", autouse=True)
def pocl():
    if not any(device._binary_kind.startswith("opencl:Portable") for device in clq.get_devices()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PoCL or PyOpenCL is not installed")
    return "opencl:portable"


@pytest.fixture
def ctx(pocl):
    return {"devices": [pocl, "cpu"]}
