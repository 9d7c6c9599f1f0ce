"""Work and kernels as the structs of native/work.h and native/ring.c."""

import ctypes
import struct
from array import array
from collections.abc import Sequence
from ctypes import c_double, c_uint64
from itertools import accumulate, starmap

from clq.compiler import abi, faults
from clq.compiler.cpu.code import CpuCode
from clq.compiler.signature import Kind, Signature
from clq.devices.work import Batch, Copy, Fill

MAX_VARIANTS = 10
_UPGRADED_SITE = 1 << 30
_NOTHING, _LAUNCH, _COPY, _FILL = range(4)
_READ_POINTER, _WRITTEN_POINTER, _LOCAL_MEMORY = range(3)
# Each has a line in tests/devices/test_layouts.py, which names its fields and checks them against C.
_SLOT = _FACT = _WORK_HEAD = struct.Struct("2Q")
_LAUNCH_HEAD = struct.Struct("2QQ")
_COPY_BODY = struct.Struct("2Q2Q2Q3Q")
_FILL_BODY = struct.Struct("3Q")
_BATCH = struct.Struct("3Q2QQ")


class KernelHead(ctypes.Structure):
    """`struct kernel`, up to its slots."""

    _fields_ = (
        ("variants", c_uint64 * MAX_VARIANTS),
        ("generation", c_uint64),
        ("starts_quick", c_uint64),
        ("variables", c_uint64),
        ("printf_bytes", c_uint64),
        ("sanitizer", c_uint64),
        ("suspect_axes", c_uint64),
        ("ns_per_item", c_double),
        ("slot_count", c_uint64),
    )


class VariantHead(ctypes.Structure):
    """`struct variant`, up to its facts."""

    _fields_ = (
        ("entry", c_uint64),
        ("admits", c_uint64),
        *((name, c_uint64 * 3) for name in ("tile", "axes", "chunk")),
        *((name, c_uint64) for name in ("fixed_scratch_bytes", "scratch_bytes_per_chunk", "waiting_bytes")),
        ("tolerated", c_uint64),
        *((name, c_uint64) for name in ("last_used", "sample_ns", "unsampled_ns", "runs")),
        *((name, c_uint64) for name in ("needs_disjoint", "fact_count")),
    )


class Note(ctypes.Structure):
    """A launch that the host must see: one that waits for a verdict, or a sample of a hot kernel."""

    _fields_ = (
        *((name, c_uint64) for name in ("ticket", "job", "kernel", "variant", "upgraded", "report")),
        *((name, c_uint64) for name in ("printed", "block", "sampled_ns", "is_running")),
    )


def address_of(words: "array[int]") -> int:
    return words.buffer_info()[0]


def kernel(signature: Signature, written: frozenset[int], variables: int, printf_bytes: int) -> "array[int]":
    slots = []
    for index, offset in enumerate(abi.slot_offsets(signature)[:-1]):
        kind = signature.parameters[index].kind
        if kind is Kind.LOCAL:
            slots.append(_SLOT.pack(offset, _LOCAL_MEMORY))
        elif kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.IMAGE):
            slots.append(_SLOT.pack(offset, _WRITTEN_POINTER if index in written else _READ_POINTER))
    head = KernelHead(variables=variables, printf_bytes=printf_bytes, slot_count=len(slots))
    return array("Q", b"".join([bytes(head), *slots]))


def variant(code: CpuCode, facts: abi.Facts, **fields: int) -> "array[int]":
    head = VariantHead(
        tile=code.tile or (0, 0, 0),
        axes=code.task_axes,
        chunk=code.chunk,
        fixed_scratch_bytes=code.fixed_scratch_bytes,
        scratch_bytes_per_chunk=code.scratch_bytes_per_chunk,
        waiting_bytes=code.waiting_bytes,
        needs_disjoint=facts.disjoint,
        fact_count=len(facts.words),
        **fields,
    )
    return array("Q", b"".join([bytes(head), *starmap(_FACT.pack, facts.words)]))


def report_part(report: bytes, *, upgraded: bool) -> bytes:
    """What one variant has reported of a launch that moved to another."""
    stop, faulted, reads, _ = faults.REPORT_HEAD.unpack_from(report)
    fault, *records = faults.RECORD.iter_unpack(report[faults.FAULT_OFFSET :])
    mark = _UPGRADED_SITE * upgraded
    own = [record for record in records[:reads] if record[0] & _UPGRADED_SITE == mark]
    head = faults.REPORT_HEAD.pack(stop, faulted and fault[0] & _UPGRADED_SITE == mark, len(own), 0)
    return head + b"".join(faults.RECORD.pack(site & ~mark, *rest) for site, *rest in [fault, *own])


def launch_head(kernel_address: int, block_bytes: int) -> bytes:
    """What comes before the launch block."""
    return _LAUNCH_HEAD.pack(_LAUNCH, _LAUNCH_HEAD.size + block_bytes, kernel_address)


def transfer(work: Copy | Fill | None) -> bytes:
    if work is None:
        kind, body = _NOTHING, b""
    elif isinstance(work, Copy):
        dst, src = work.dst, work.src
        pitches = (dst.row_pitch, dst.plane_pitch, src.row_pitch, src.plane_pitch)
        starts = (dst.memory.address + dst.offset, src.memory.address + src.offset)
        kind, body = _COPY, _COPY_BODY.pack(*starts, *pitches, *work.extent)
    else:
        pattern = work.pattern
        if pattern.count(pattern[0]) == len(pattern):
            pattern = pattern[:1]  # for memset
        head = _FILL_BODY.pack(work.memory.address + work.offset, work.nbytes, len(pattern))
        kind, body = _FILL, head + pattern + bytes(-len(pattern) % 8)
    return _WORK_HEAD.pack(kind, _WORK_HEAD.size + len(body)) + body


class EncodedBatch:
    """`head` is a `struct batch`, and this keeps alive what it points to, but for the batch's own arrays."""

    def __init__(self, works: Sequence[bytes], batch: Batch) -> None:
        self._offsets = array("Q", accumulate(map(len, works), initial=0))
        self._works = array("Q", b"".join(works))
        arrays = map(address_of, (batch.steps, self._offsets, self._works))
        rounds = address_of(batch.rounds.words) if batch.rounds else 0
        self.head = _BATCH.pack(*arrays, batch.count, len(batch.steps), rounds)


def after(tickets: Sequence[int]) -> bytes:
    return struct.pack(f"{len(tickets)}Q", *tickets)
