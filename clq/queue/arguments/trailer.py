"""The rest of the launch block, for a kernel whose pointers escape. See compiler/pointers.py."""

import struct
from collections.abc import Sequence

from clq.compiler import abi
from clq.compiler.faults import ObjectInfo
from clq.compiler.pointers import PointerUse
from clq.compiler.signature import Signature
from clq.devices import work
from clq.devices.executable import Executable
from clq.devices.pointers import EMPTY_TABLE
from clq.memory.names import Names
from clq.memory.storage import Access, Space


class TrailerPacker:
    """For one kernel in one memory space. Its methods raise Error."""

    def __init__(self, signature: Signature, use: PointerUse, names: Names, space: Space) -> None:
        self._use, self._names, self._space = use, names, space
        self._count = len(signature.parameters)
        self._words = struct.Struct(f"<QQQ8x{abi.POINTER.size}xQ{self._count}Q")
        slots = abi.slot_offsets(signature)
        self._named = [(number, slots[number], _describe(signature, number)) for number in sorted(use.named)]

    def name_arguments(self, block: bytes, accesses: Sequence[Access]) -> list[int]:
        """A word for each parameter. From now on, later launches can reach these buffers."""
        words = [0] * self._count
        for number, slot, info in self._named:
            address, size, writable_size = abi.POINTER.unpack_from(block, slot)
            for access in accesses if address else ():
                storage, start, stop, _ = access
                if stop - start == size and storage.memory(self._space).address + start == address:
                    words[number] = self._names.name(access, info, is_writable=writable_size == size)
                    break
        return words

    def launch(self, executable: Executable, block: bytes, accesses: Sequence[Access]) -> work.Launch:
        words = self.name_arguments(block, accesses)
        table = self._names.table(self._space) if self._use.looks_up else EMPTY_TABLE
        trailer = self._words.pack(table.address, len(table.rows), 0, executable.program.tag, *words)
        return work.Launch(executable, block + trailer, table)

    def reached(self) -> list[Access]:
        """What a launch may touch besides its arguments."""
        return list(self._names.accesses(writes=self._use.writes)) if self._use.follows else []


def _describe(signature: Signature, number: int) -> ObjectInfo:
    parameter = signature.parameters[number]
    description = f"argument {number} ({parameter.declaration}) of {signature.name}"
    return ObjectInfo(description, (parameter.type.size if parameter.type else 0) or 1)
