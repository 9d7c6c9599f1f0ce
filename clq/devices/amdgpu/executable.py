"""A kernel that is loaded on a GPU, and the state that its launches share there."""

import numpy as np
from attrs import define

from clq.compiler import abi
from clq.compiler.amdgpu.chips import Chip
from clq.compiler.amdgpu.code import AmdCode
from clq.devices.amdgpu.gpu import Gpu, Stream
from clq.devices.executable import Executable, ProgramState
from clq.devices.work import Allocation
from clq.errors import Error, ErrorCode

_MAX_GRID = (1 << 32) - 1
_FULL_GROUP = 256
_MAX_GFX12_GROUPS = (1 << 16) - 1  # in y and in z, whose ids share a register


@define(eq=False)
class Resident:
    """Device memory with initial contents, which the first stream that needs it uploads."""

    initial: bytes
    _memory: Allocation | None = None

    def address(self, gpu: Gpu, stream: Stream) -> int:
        if self._memory is None:
            memory = gpu.allocate(len(self.initial))
            stream.upload(memory.address, np.frombuffer(self.initial, np.uint8))
            self._memory = memory
        return self._memory.address

    def reset(self) -> None:
        self._memory = None

    @property
    def uploaded(self) -> bool:
        return self._memory is not None


class AmdExecutable(Executable):
    """A loaded code object. `seen` has a bit for each site whose stray reads have been reported."""

    def __init__(
        self, program: ProgramState, code: AmdCode, chip: Chip, descriptor: Allocation | None
    ) -> None:
        """A device that only builds has no `descriptor`."""
        used = code.resources
        super().__init__(
            program,
            local_bytes=used["local_bytes"],
            private_bytes=used["scratch_bytes"],
            written=code.written,
            pointers=code.pointers,
            resources={name: count for name, count in used.items() if name != "local_bytes"},
            object_file=code.code_object,
        )
        self.code, self._chip = code, chip
        self.descriptor = descriptor
        self.seen = Resident(bytes(4 * (len(code.sites.sites) // 32 + 1)))

    def residents(self) -> list[Resident]:
        return [self.seen] if self.program.variables is None else [self.seen, self.program.variables]

    def geometry(self, block: bytes) -> tuple[abi.Size3, abi.Size3]:
        """The sizes of the grid and of a group, for the packet."""
        x, y, z, width, height, depth, *_ = abi.HEADER.unpack_from(block)
        if max(x, y, z) > _MAX_GRID:
            message = f"an AMD GPU takes at most {_MAX_GRID} work-items in a dimension, not {(x, y, z)}"
            raise Error(ErrorCode.INVALID_GLOBAL_WORK_SIZE, f"{self.code.sites.kernel}: {message}")
        # A prime size, say, is divided only by groups of one, which would leave most lanes idle.
        if width * height * depth % self.resources["wave_size"] and not self.code.minds_groups:
            width = min(x, _FULL_GROUP)
            height = min(y, _FULL_GROUP // width)
            depth = min(z, _FULL_GROUP // (width * height))
        groups = -(-y // height), -(-z // depth)
        if self._chip.name.startswith("gfx12") and max(groups) > _MAX_GFX12_GROUPS:
            message = (
                f"{self._chip.name} takes at most {_MAX_GFX12_GROUPS} work-groups in y and in z,"
                f" not {groups}; use larger groups there, or put the long dimension first"
            )
            raise Error(ErrorCode.INVALID_GLOBAL_WORK_SIZE, f"{self.code.sites.kernel}: {message}")
        return (x, y, z), (width, height, depth)

    def local_bytes_for(self, block: bytes) -> int:
        ends = (sum(abi.LOCAL.unpack_from(block, slot)) for slot in self.code.local_slots)
        needed = self.local_bytes + max(ends, default=0)
        # The enqueue has checked the sizes, but not the gaps between them.
        if needed > self._chip.local_bytes:
            message = (
                f"the device has {self._chip.local_bytes} bytes of local memory, and it needs {needed}, "
                f"since __local arguments start at multiples of {abi.LOCAL_ALIGNMENT}"
            )
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"{self.code.sites.kernel}: {message}")
        return needed
