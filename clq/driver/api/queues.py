"""Command queues, and the commands that only order."""

from clq.driver.api import queries
from clq.driver.api.events import read_events
from clq.driver.api.pointers import invalid, read_properties, write_words
from clq.driver.api.queries import Queries, always, handle, word, words
from clq.driver.reports import Probe
from clq.driver.state.context import Context
from clq.driver.state.device import Device
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.queue import OUT_OF_ORDER, PROFILING, Queue
from clq.errors import Error, ErrorCode
from clq.events.command import Barrier, Marker

_ON_DEVICE, _ON_DEVICE_DEFAULT = 4, 8
_PROPERTIES, _SIZE = 0x1093, 0x1094


def clCreateCommandQueue(context: Context, device: Device, flags: int) -> Queue:
    return Queue(context, _checked(flags), [])


def clCreateCommandQueueWithProperties(context: Context, device: Device, properties: int) -> Queue:
    found, given = read_properties(properties, (_PROPERTIES, _SIZE), ErrorCode.INVALID_VALUE)
    flags = found.get(_PROPERTIES, 0)
    if flags & _ON_DEVICE and flags & OUT_OF_ORDER:
        _checked(flags & ~(_ON_DEVICE | _ON_DEVICE_DEFAULT))
        raise Error(ErrorCode.INVALID_QUEUE_PROPERTIES, "clq does not support queues on the device")
    if _SIZE in found:
        raise invalid("CL_QUEUE_SIZE is only for queues on the device")
    return Queue(context, _checked(flags), given)


def clSetCommandQueueProperty(queue: Queue, flags: int, enable: int, old_flags: int) -> None:
    _checked(flags)
    write_words(old_flags, [queue.flags])
    queue.change_flags(queue.flags | flags if enable else queue.flags & ~flags)


def _checked(flags: int) -> int:
    if unknown := flags & ~(OUT_OF_ORDER | PROFILING):
        raise invalid(f"the queue's properties have bits that mean nothing here: {unknown:#x}")
    return flags


def clFinish(queue: Queue) -> None:
    queue.finish()


def clEnqueueMarkerWithWaitList(queue: Queue, waits: Waits, wanted: bool) -> Event | None:
    return queue.enqueue(Marker(), CommandType.MARKER, waits, wanted)


def clEnqueueBarrierWithWaitList(queue: Queue, waits: Waits, wanted: bool) -> Event | None:
    return queue.enqueue(Barrier(), CommandType.BARRIER, waits, wanted)


def clEnqueueMarker(queue: Queue, wanted: bool) -> Event | None:
    if not wanted:
        raise invalid("event is NULL")
    return clEnqueueMarkerWithWaitList(queue, (), wanted)


def clEnqueueBarrier(queue: Queue) -> None:
    clEnqueueBarrierWithWaitList(queue, (), False)


def clEnqueueWaitForEvents(queue: Queue, count: int, pointer: int) -> None:
    events = read_events(count, pointer)
    if any(event.context is not queue.context for event in events):
        raise Error(ErrorCode.INVALID_CONTEXT, "event_list has an event of another context")
    clEnqueueBarrierWithWaitList(queue, tuple(event.core for event in events), False)


def _not_on_device(_: Queue) -> bytes:
    raise Probe(ErrorCode.INVALID_COMMAND_QUEUE, "only a queue on the device has a size")


clGetCommandQueueInfo = Queries[Queue](
    {
        0x1090: queries.context,
        0x1091: lambda queue: handle(queue.context.device),
        _SIZE: _not_on_device,
        0x1095: always(word(0)),  # DEVICE_DEFAULT
        0x1098: lambda queue: words(queue.properties),
    },
    varying={0x1092: queries.references, _PROPERTIES: lambda queue: word(queue.flags)},
).answer
