"""The calls of Windows that Python's library lacks. Each raises OSError."""

import sys

assert sys.platform == "win32"

import ctypes
import weakref
from ctypes import Structure, byref, c_int64, c_size_t, c_uint32, c_uint64, c_void_p, sizeof

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = _kernel32.VirtualAlloc.restype = c_void_p
_THIS_PROCESS = c_void_p(-1)

_EXTENDED_LIMITS = 9
_LIMIT_PROCESS_MEMORY, _DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_CLOSE = 0x100, 0x400, 0x2000
_TERMINATE, _SET_QUOTA, _SUSPEND_RESUME, _QUERY_LIMITED = 0x1, 0x100, 0x800, 0x1000
_EXECUTE_READ, _COMMIT_AND_RESERVE, _READ_WRITE, _RELEASE = 0x20, 0x3000, 0x4, 0x8000
CREATE_SUSPENDED = 0x4


class _Limits(Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (
        ("times", c_int64 * 2),
        ("flags", c_uint32),
        ("others", c_uint64 * 11),
        ("process_memory", c_size_t),
        ("job_memory_and_peaks", c_size_t * 3),
    )


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_kernel32, name)(*arguments)
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Job:
    """One process and all that it starts. They end when this is closed, or when our process ends."""

    def __init__(self, max_bytes: int) -> None:
        self._job, self._process = c_void_p(_call("CreateJobObjectW", None, None)), c_void_p()
        flags = _LIMIT_PROCESS_MEMORY | _DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_CLOSE
        limits = _Limits(flags=flags, process_memory=max_bytes)
        _call("SetInformationJobObject", self._job, _EXTENDED_LIMITS, byref(limits), sizeof(limits))

    def resume(self, pid: int) -> None:
        """Takes in a process that was made suspended, so that nothing it starts can get away."""
        access = _TERMINATE | _SET_QUOTA | _SUSPEND_RESUME | _QUERY_LIMITED
        self._process = c_void_p(_call("OpenProcess", access, False, pid))
        _call("AssignProcessToJobObject", self._job, self._process)
        # `subprocess` closes the handle of its thread, which the documented call would need.
        if status := ctypes.WinDLL("ntdll").NtResumeProcess(self._process):
            raise OSError(f"NtResumeProcess: status {status & 0xFFFFFFFF:#x}")

    def terminate(self, status: int) -> None:
        _kernel32.TerminateJobObject(self._job, status)

    def peak_bytes(self) -> int:
        """Of its largest process. An environment's python.exe only starts the real one."""
        limits = _Limits()
        _kernel32.QueryInformationJobObject(self._job, _EXTENDED_LIMITS, byref(limits), sizeof(limits), None)
        return int(limits.job_memory_and_peaks[1])

    def close(self) -> None:
        handles, self._job, self._process = (self._job, self._process), c_void_p(), c_void_p()
        for handle in filter(None, handles):
            _kernel32.CloseHandle(handle)


def physical_bytes() -> int:
    status = (c_uint64 * 8)(8 * sizeof(c_uint64))  # MEMORYSTATUSEX, which starts with its size
    _call("GlobalMemoryStatusEx", status)
    return int(status[1])


def allowed_cpus() -> int | None:
    """None if the process may use them all, which may be more than the 64 of a mask."""
    own, machine = c_size_t(), c_size_t()
    _call("GetProcessAffinityMask", _THIS_PROCESS, byref(own), byref(machine))
    return own.value.bit_count() if own.value not in (0, machine.value) else None


class Pages:
    """Memory for code, which lasts until nothing refers to this."""

    def __init__(self, nbytes: int) -> None:
        self._size = c_size_t(nbytes)
        self.address: int = _kernel32.VirtualAlloc(None, self._size, _COMMIT_AND_RESERVE, _READ_WRITE)
        if not self.address:
            raise MemoryError
        weakref.finalize(
            self, _kernel32.VirtualFree, c_void_p(self.address), c_size_t(), _RELEASE
        ).atexit = False

    def make_executable(self) -> None:
        if not _kernel32.VirtualProtect(c_void_p(self.address), self._size, _EXECUTE_READ, byref(c_uint32())):
            raise PermissionError(0, f"VirtualProtect: {ctypes.FormatError(ctypes.get_last_error())}")
        _call("FlushInstructionCache", _THIS_PROCESS, c_void_p(self.address), self._size)


def search_first(folder: str) -> None:
    """Has this process, and those that it starts, look for DLLs there before they look among the system's."""
    _call("SetDllDirectoryW", folder)


def system_folder() -> str:
    path = ctypes.create_unicode_buffer(1024)
    _call("GetSystemDirectoryW", path, len(path))
    return path.value
