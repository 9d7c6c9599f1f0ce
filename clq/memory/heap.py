"""The memory of one context's buffers."""

from clq.devices import unset
from clq.devices.host import Heap
from clq.devices.work import HostMemory
from clq.memory.aliases import AliasIndex
from clq.memory.names import Names
from clq.memory.storage import Storage


class BufferHeap(Heap):
    """Buffers belong to the same context if they have the same heap."""

    def __init__(self) -> None:
        super().__init__()
        self.layouts: dict[object, object] = {}  # one token for each dtype and shape that pointers tell apart
        self.aliases = AliasIndex()
        self.names = Names()
        self.tracks_unset = False  # for -clq-sanitize; see devices/unset.py
        # Whether a borrowed array follows its buffer on a device with memory of its own, or is a second copy.
        self.mirrors_arrays = True

    def close(self) -> None:
        super().close()
        self.names.close()

    def unwritten(self, nbytes: int) -> Storage:
        """A new storage, whose bytes are unspecified."""
        memory = self.allocate(nbytes)
        if self.tracks_unset:
            unset.track(memory)
        return Storage(memory, defined=False)

    def borrow(self, memory: HostMemory, *, pinned: bool = False) -> Storage:
        """A storage over the user's memory, which counts as the same as any other over those bytes."""
        storage = Storage(memory, borrowed=True)
        storage.is_pinned = pinned
        self.aliases.add(storage)
        return storage
