"""The slow path's structs stand in both Python and C."""

from clq.compiler import abi
from clq.compiler.cpu.lowering.slow_path import Frame, SiteRecord, Task
from tests.devices import test_layouts
from tests.devices.layouts import assert_in_c, constant_checks, struct_checks

pytestmark = test_layouts.pytestmark


def test_the_slow_paths_structs():
    checks = struct_checks("site", SiteRecord) + struct_checks("frame", Frame)
    checks += constant_checks(GLOBAL_OFFSET_WORD=abi.GLOBAL_OFFSET // 8, **Task.__members__)
    assert_in_c(
        test_layouts.CPU / "checks.c", [*checks, "offsetof(struct site, offsets) == sizeof(struct site)"]
    )
