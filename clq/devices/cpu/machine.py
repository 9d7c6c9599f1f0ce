"""What the operating system says of the processors."""

import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    """How many CPUs this process may use, by its affinity and its cgroups' quotas."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([allowed, *map(math.ceil, _quotas(root))]))


def _quotas(root: Path) -> Iterator[float]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A parent's quota holds too. In a container only the last of these folders may exist.
        own = Path(group.lstrip("/"))
        for part in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / part
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            if limit := re.match(r"(\d+)\s+(\d+)", " ".join(_read(folder / name) for name in files)):
                yield int(limit[1]) / int(limit[2])


@cache
def name_and_vendor() -> tuple[str, str]:
    fields = dict(re.findall(r"^(model name|vendor_id)\s*: (.+)$", _read(Path("/proc/cpuinfo")), re.M))
    return fields.get("model name", f"{platform.machine()} CPU"), fields.get("vendor_id", "unknown")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
