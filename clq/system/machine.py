"""What the operating system says of the processors and the memory that this process may use."""

import ctypes
import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from clq.system.shortage import shortage_behind

if sys.platform == "win32":
    import winreg

    from clq.system.windows import api

    PHYSICAL_BYTES = api.physical_bytes()
else:
    PHYSICAL_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
# On Windows, kernels are the code that Linux runs. See KERNEL_ABI in c/system.h.
KERNEL_TRIPLE = "x86_64-unknown-linux-gnu" if sys.platform == "win32" else None
HAS_RED_ZONE = sys.platform != "win32"  # whether the bytes just below the stack pointer are safe
_ROOT = Path("/")
_FIRST_CPU = Path("/sys/devices/system/cpu/cpu0")


def usable_cpus(root: Path = _ROOT) -> int:
    """How many CPUs this process may use, by its affinity and its cgroups' quotas."""
    allowed = _allowed_cpus() or os.cpu_count() or 1
    quotas = _limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cpu.max")
    return max(1, min([allowed, *(math.ceil(quota / period) for quota, period in quotas)]))


@cache
def usable_memory(root: Path = _ROOT) -> int:
    """How many bytes this process may use, by the machine's memory and its cgroups' limits."""
    limits = _limits(root, "memory", ["memory.limit_in_bytes"], "memory.max")
    return min([PHYSICAL_BYTES, *(limit for (limit,) in limits)])


@cache
def name_and_vendor() -> tuple[str, str]:
    if sys.platform == "win32":
        return _registry("ProcessorNameString") or "x86-64 CPU", _registry("VendorIdentifier") or "unknown"
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode() or "Apple CPU", "Apple"
    fields = dict(re.findall(r"^(model name|vendor_id)\s*: (.+)$", _read(Path("/proc/cpuinfo")), re.M))
    return fields.get("model name", f"{platform.machine()} CPU"), fields.get("vendor_id", "unknown")


def megahertz() -> int:
    """The first CPU's highest clock rate, else its present one. 0 if neither is known."""
    if sys.platform == "win32":
        return int(_registry("~MHz") or 0)
    if kilohertz := _read(_FIRST_CPU / "cpufreq/cpuinfo_max_freq").strip():
        return int(kilohertz) // 1000
    present = re.search(r"^cpu MHz\s*: (\d+)", _read(Path("/proc/cpuinfo")), re.M)
    return int(present[1]) if present else 0


def cache_bytes() -> int:
    """The size of the first CPU's largest cache. 0 if it is not known."""
    if sys.platform == "darwin":
        return int.from_bytes(_sysctl("hw.l2cachesize"), "little")
    sizes = (re.match(r"(\d+)K", _read(path)) for path in _FIRST_CPU.glob("cache/index*/size"))
    return max((int(size[1]) << 10 for size in sizes if size), default=0)


def _allowed_cpus() -> int | None:
    if sys.platform == "win32":
        return api.allowed_cpus()
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return None


def _registry(name: str) -> str:
    """What Windows says of its first processor."""
    if sys.platform == "win32":
        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, name)[0]).strip()
    return ""


def _sysctl(name: str) -> bytes:
    value = ctypes.create_string_buffer(256)
    size = ctypes.c_size_t(len(value))
    failed = ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t())
    return b"" if failed else value.raw[: size.value]


def _limits(root: Path, controller: str, v1_files: list[str], v2_file: str) -> Iterator[list[int]]:
    """The numbers in the files of each cgroup that sets a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # The line may say "cpuacct,cpu" where the folder is "cpu,cpuacct". A link has each single name.
        names = controllers.split(",")
        mounts = dict.fromkeys([controllers, ",".join(sorted(names)), controller] if controllers else [""])
        # A parent's limit holds too. In a container only the last of these folders may exist.
        own = Path(group.lstrip("/"))
        for folder in (
            root / "sys/fs/cgroup" / mount / part for mount in mounts for part in (own, *own.parents)
        ):
            words = " ".join(
                _read(folder / name) for name in (v1_files if controllers else [v2_file])
            ).split()
            if len(words) >= len(v1_files) and all(map(str.isdecimal, words)):
                yield list(map(int, words))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError as error:
        if shortage := shortage_behind(error, f"reading {path}"):
            raise shortage from None
        return ""
