"""These tests run on PoCL, which .ci/install-pocl installs, or on the device that --driver names."""

import os
from pathlib import Path

import pytest

import clq

_VENDORS = Path(os.environ.get("CLQ_PEERS", Path.home() / ".cache/clq-peers"), "icd/pocl")


@pytest.fixture(scope="session", autouse=True)
def driver(request):
    if chosen := request.config.getoption("driver"):
        return chosen
    if not any(device._binary_kind.startswith("opencl:Portable") for device in clq.get_devices()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PoCL or PyOpenCL is not installed")
    return "opencl:portable"


@pytest.fixture
def pocl(driver):
    """For a test that rests on what PoCL is or has."""
    if driver != "opencl:portable":
        pytest.skip("only for PoCL")
    return driver


@pytest.fixture
def ctx(driver):
    return {"devices": [driver, "cpu"]}


def pytest_configure(config):
    if _VENDORS.is_dir() and not config.getoption("driver"):
        os.environ.setdefault("OCL_ICD_VENDORS", str(_VENDORS))
