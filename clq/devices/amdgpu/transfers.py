"""Copies and fills, out of a stream's three kinds of contiguous copy."""

import numpy as np

from clq.devices.amdgpu.gpu import Bytes, Stream
from clq.devices.work import Copy, Fill, HostMemory, Span

# Below this distance between rows, moving the gaps too costs less than a transfer for each row.
_NEAR = 64 << 10
_CHUNK = 4 << 20


def run_copy(stream: Stream, copy: Copy) -> None:
    width, rows, planes = copy.extent
    pitch = max(copy.dst.row_pitch, copy.src.row_pitch, width)
    together = -(-_CHUNK // pitch) if pitch <= _NEAR else 1
    for plane in range(planes):
        for row in range(0, rows, together):
            dst, src = (_from_row(span, plane, row) for span in (copy.dst, copy.src))
            count = min(together, rows - row)
            if count == 1 or dst.row_pitch == src.row_pitch == width:
                _copy_range(stream, dst, src, count * width)
            else:
                _copy_rows(stream, dst, src, width, count)


def run_fill(stream: Stream, fill: Fill) -> None:
    address, period = fill.memory.address + fill.offset, len(fill.pattern)
    seed = np.tile(np.frombuffer(fill.pattern, np.uint8), -(-min(fill.nbytes, _CHUNK) // period))
    stream.upload(address, seed)
    done = len(seed)
    while done < fill.nbytes:
        step = min(done, fill.nbytes - done)
        stream.copy(address + done, address, step)
        done += step


def _from_row(span: Span, plane: int, row: int) -> Span:
    return Span(span.memory, span.offset + plane * span.plane_pitch + row * span.row_pitch, span.row_pitch)


def _host_bytes(span: Span, nbytes: int) -> Bytes | None:
    return span.memory.data[span.offset :][:nbytes] if isinstance(span.memory, HostMemory) else None


def _copy_range(stream: Stream, dst: Span, src: Span, nbytes: int) -> None:
    to_host, from_host = _host_bytes(dst, nbytes), _host_bytes(src, nbytes)
    destination, source = dst.memory.address + dst.offset, src.memory.address + src.offset
    if to_host is not None and from_host is not None:
        to_host[:] = from_host
    elif to_host is not None:
        stream.download(to_host, source)
    elif from_host is not None:
        stream.upload(destination, from_host)
    else:
        stream.copy(destination, source, nbytes)


def _copy_rows(stream: Stream, dst: Span, src: Span, width: int, count: int) -> None:
    def on_host(span: Span) -> tuple[Bytes, Bytes]:
        nbytes = (count - 1) * span.row_pitch + width
        data = _host_bytes(span, nbytes)
        if data is None:
            stream.download(data := np.empty(nbytes, np.uint8), span.memory.address + span.offset)
        return data, np.ndarray((count, width), np.uint8, data, strides=(span.row_pitch, 1))

    (whole, rows), (_, source) = on_host(dst), on_host(src)
    rows[:] = source
    # Writing the gaps back is safe, since a stream does one thing at a time.
    if not isinstance(dst.memory, HostMemory):
        stream.upload(dst.memory.address + dst.offset, whole)
