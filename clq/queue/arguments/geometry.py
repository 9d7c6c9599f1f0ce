"""The rules for a launch's dimensions, sizes and offset."""

from functools import lru_cache
from math import prod
from operator import index
from typing import Any

from clq.compiler import abi
from clq.compiler.signature import Signature
from clq.devices.device import Device
from clq.errors import Error, ErrorCode

Sizes = tuple[int, ...]

DEFAULT_GROUP_ITEMS = 256
_LIMIT = 1 << 63


class Geometry:
    """Turns the sizes of one kernel's launches into the header of a launch block."""

    def __init__(self, signature: Signature, device: Device) -> None:
        self._signature = signature
        is_required = signature.required_local_size is not None
        self._max_items = device._max_required_group_size if is_required else device.max_work_group_size
        self._max_sizes = device.max_work_item_sizes
        self._driver_chooses = device._own_compiler is not None and not signature.required_local_size
        self._headers: dict[tuple[Sizes, Sizes | None, Sizes | None], bytes | None] = {}

    def header(self, global_size: Any, local_size: Any, global_offset: Any) -> bytes | None:
        """None if the launch is empty. Raises Error."""
        key = (
            self._integers(global_size, "global_size", ErrorCode.INVALID_GLOBAL_WORK_SIZE),
            None
            if local_size is None
            else self._integers(local_size, "local_size", ErrorCode.INVALID_WORK_GROUP_SIZE),
            None
            if global_offset is None
            else self._integers(global_offset, "global_offset", ErrorCode.INVALID_GLOBAL_OFFSET),
        )
        if key not in self._headers:
            if len(self._headers) == 64:
                self._headers.clear()
            self._headers[key] = self._make(*key)
        return self._headers[key]

    def _integers(self, given: Any, name: str, code: ErrorCode) -> Sizes:
        try:
            return tuple(map(index, given))
        except TypeError:
            try:
                return (index(given),)
            except TypeError:
                raise self._error(code, f"{name} takes one to three integers, not {given!r}") from None

    def _make(self, size: Sizes, local: Sizes | None, offset: Sizes | None) -> bytes | None:
        if not 1 <= len(size) <= 3:
            raise self._error(
                ErrorCode.INVALID_WORK_DIMENSION, f"global_size has 1 to 3 dimensions, not {size}"
            )
        for name, other in (("local_size", local), ("global_offset", offset)):
            if other is not None and len(other) != len(size):
                problem = f"{name} {other} and global_size {size} differ in their number of dimensions"
                raise self._error(ErrorCode.INVALID_WORK_DIMENSION, problem)
        if min(size) < 0 or max(*size, prod(size)) >= _LIMIT:
            problem = f"global_size takes from 0 to 2**63 - 1 work-items, not {size}"
            raise self._error(ErrorCode.INVALID_GLOBAL_WORK_SIZE, problem)
        offset = offset or (0,) * len(size)
        if any(not 0 <= start < 2 * _LIMIT - count for start, count in zip(offset, size, strict=True)):
            problem = (
                f"global_offset {offset} is negative, or takes global_size {size} past the range of size_t"
            )
            raise self._error(ErrorCode.INVALID_GLOBAL_OFFSET, problem)
        if local is None and self._driver_chooses:
            local = (0, 0, 0)  # Only the driver knows how many work-items its code for the kernel allows.
        else:
            if local is None:
                required = self._signature.required_local_size
                local = required or _default_local(size, self._max_items, self._max_sizes)
            self._check_local(size, local)
        if 0 in size:
            return None
        return abi.HEADER.pack(*_padded(size), *_padded(local), *_padded(offset, 0), len(size), 0, 0, 0)

    def _check_local(self, size: Sizes, local: Sizes) -> None:
        required, code = self._signature.required_local_size, ErrorCode.INVALID_WORK_GROUP_SIZE
        if required and _padded(local) != required:
            raise self._error(code, f"its reqd_work_group_size is {required}, and local_size is {local}")
        if min(local) < 1:
            raise self._error(code, f"local_size takes positive sizes, not {local}")
        if prod(local) > self._max_items:
            problem = (
                f"local_size {local} has {prod(local)} work-items, and the device allows {self._max_items}"
            )
            raise self._error(code, problem)
        if any(count > most for count, most in zip(local, self._max_sizes, strict=False)):
            problem = f"local_size {local} exceeds the device's max_work_item_sizes {self._max_sizes}"
            raise self._error(ErrorCode.INVALID_WORK_ITEM_SIZE, problem)
        pairs = list(zip(_padded(size), _padded(local), strict=True))
        if self._signature.uniform_groups and any(whole % part for whole, part in pairs):
            rounded = tuple(-(-whole // part) * part for whole, part in pairs)
            source = "reqd_work_group_size" if required else "local_size"
            problem = f"{source} {local} does not divide global_size {size}"
            raise self._error(
                code, f"{problem}; round it up to {rounded[: len(local)]}, and test the id in the kernel"
            )

    def _error(self, code: ErrorCode, problem: str) -> Error:
        return Error(code, f"{self._signature.name}: {problem}")


@lru_cache(1024)
def _default_local(size: Sizes, max_items: int, max_sizes: Sizes) -> Sizes:
    """It depends on the size alone, so that results do not change with threads or variants."""
    local, room = [], min(DEFAULT_GROUP_ITEMS, max_items)
    for count, most in zip(size, max_sizes, strict=False):
        divisors = [part for part in range(1, min(room, most, count or 1) + 1) if count % part == 0]
        # Whole vectors of work-items are worth a somewhat smaller group.
        local.append(max(divisors, key=lambda part: part * (3 if part % 16 == 0 else 2)))
        room //= local[-1]
    return tuple(local)


def _padded(sizes: Sizes, filler: int = 1) -> Sizes:
    return sizes + (filler,) * (3 - len(sizes))
