import re

import pytest


@pytest.mark.parametrize(
    ("spec", "capabilities"), [("cpu", 11), pytest.param("amdgpu:sim", 1, marks=pytest.mark.slow)]
)
def test_the_host_and_kernels_follow_each_others_pointers(c_host, spec, capabilities):
    output, errors = c_host("shared_memory", CLQ_DEVICE=spec)
    assert output == f"{capabilities}\n"
    assert re.search(
        r"through a pointer to a buffer that is gone: it was the shared virtual memory at 0x", errors
    )
    assert "wrote out of bounds: index 8 of argument 0 (__global int *x), which has 8 elements" in errors
    assert "Traceback" not in errors and "internal error" not in errors
