"""What all objects behind handles share."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from clq.driver.binding import binding
from clq.driver.entries import Type
from clq.errors import Error, ErrorCode

if TYPE_CHECKING:
    from clq.driver.state.context import Context

# Each type of handle, in a sentence, and the code for a bad one.
_HANDLES = {
    Type.PLATFORM: ("platform", ErrorCode.INVALID_PLATFORM),
    Type.DEVICE: ("device", ErrorCode.INVALID_DEVICE),
    Type.CONTEXT: ("context", ErrorCode.INVALID_CONTEXT),
    Type.QUEUE: ("command queue", ErrorCode.INVALID_COMMAND_QUEUE),
    Type.BUFFER: ("buffer", ErrorCode.INVALID_MEM_OBJECT),
    Type.IMAGE: ("image", ErrorCode.INVALID_MEM_OBJECT),
    Type.SAMPLER: ("sampler", ErrorCode.INVALID_SAMPLER),
    Type.PROGRAM: ("program", ErrorCode.INVALID_PROGRAM),
    Type.KERNEL: ("kernel", ErrorCode.INVALID_KERNEL),
    Type.EVENT: ("event", ErrorCode.INVALID_EVENT),
    Type.MEMORY: ("memory object", ErrorCode.INVALID_MEM_OBJECT),
}


class Object:
    """An object of the C API. The host's references to its handle count as one of Python's."""

    __slots__ = ("__weakref__", "handle")
    type: ClassVar[Type]
    context: Context | None
    handle: int

    @classmethod
    def at(cls, address: int) -> Self:
        """The object of a handle that the host gave in memory. Raises Error."""
        found: Self | None = binding.library.clq_find_object(address, cls.type)
        if found is None:
            raise bad_handle(cls.type, address)
        return found

    @property
    def noun(self) -> str:
        return _HANDLES[self.type][0]

    @property
    def invalid(self) -> ErrorCode:
        return _HANDLES[self.type][1]

    @property
    def references(self) -> int:
        count: int = binding.library.clq_references(self.handle)
        return count

    def retained(self) -> int:
        """Its handle, with a reference for the host."""
        binding.library.clq_retain(self.handle)
        return self.handle


class HandleOwner(Object):
    """Its handle lasts for as long as the host or another object needs it, if objects form no cycles."""

    __slots__ = ()

    def __init__(self, context: Context | None) -> None:
        handle = binding.library.clq_new_handle(self, self.type, context and context.handle)
        if not handle:
            raise MemoryError
        self.handle = handle

    def __del__(self) -> None:
        # A module's names may be gone when Python ends, and an object whose making failed has no handle.
        try:
            binding.library.clq_free_handle(self.handle)
        except AttributeError:
            return


def bad_handle(type: Type, address: int) -> Error:
    if type is Type.WAITS:
        if binding.library.clq_find_object(address, Type.EVENT):
            return Error(ErrorCode.INVALID_CONTEXT, "the wait list has an event of another context")
        problem = _describe_mistake("event", address) if address else "it has NULL in it, or a wrong count"
        return Error(ErrorCode.INVALID_EVENT_WAIT_LIST, f"the wait list is not valid: {problem}")
    noun, code = _HANDLES[type]
    return Error(code, _describe_mistake(noun, address))


def _describe_mistake(noun: str, address: int) -> str:
    if not address:
        return f"the {noun} is NULL"
    for type in _HANDLES:
        if other := binding.library.clq_find_object(address, type):
            article = "an" if other.noun[0] in "aeiou" else "a"
            return f"the handle given as the {noun} is that of {article} {other.noun}"
    return f"the {noun} has been released, or is not one of clq's"
