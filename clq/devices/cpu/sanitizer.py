"""A sanitized kernel's native record, as in native/sanitizer.h, and the findings of its launches."""

import ctypes
import logging
from array import array
from collections.abc import Iterator
from ctypes import c_uint64

from clq.compiler import abi, findings, pointers
from clq.compiler.findings import Legend, Report
from clq.compiler.pointers import PointerUse
from clq.compiler.sanitizer import layout
from clq.compiler.sanitizer.layout import Instrumentation
from clq.compiler.signature import Signature
from clq.devices.cpu import encoding, library
from clq.devices.cpu.variants import fact_offsets
from clq.errors import RaceWarning, UninitializedWarning

_log = logging.getLogger("clq")

MAX_KNOWN = 4096
# By the keys of their findings: see `enum limit`.
_LIMITS = {
    2**31 - 1 - number: what
    for number, what in enumerate(
        (
            "its accesses are too irregular to remember them all within the bound on memory",
            "a work-group has passed too many barriers and releases",
            "it has too many releases to follow them all, so some accesses counted as ordered",
        )
    )
}


class BufferUse(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("slot", "granule", "alignment", "reads", "writes"))


class SanitizerHead(ctypes.Structure):
    """`struct sanitizer`, up to its parameters."""

    _fields_ = (
        *((name, c_uint64) for name in ("words", "sub_group_size", "synchronizes", "groups_are_alike")),
        ("variable_bytes", c_uint64),
        *((name, BufferUse) for name in ("variables", "followed")),
        *((name, c_uint64) for name in ("fact_count", "facts", "has_clean_facts", "known_count")),
        ("known", c_uint64 * MAX_KNOWN),
        ("parameter_count", c_uint64),
    )


def _use(slot: int, use: layout.BufferUse) -> BufferUse:
    return BufferUse(slot, use.granule, use.alignment, use.reads, use.writes)


class Sanitizer:
    def __init__(self, signature: Signature, use: PointerUse | None, found: Instrumentation) -> None:
        self._signature, self.words = signature, layout.words(signature, use)
        self._facts = array("Q", [word for offset in fact_offsets(signature) for word in (offset, 0)])
        head = SanitizerHead(
            words=self.words.inspection,
            sub_group_size=signature.sub_group_size,
            synchronizes=found.synchronizes,
            groups_are_alike=found.groups_are_alike,
            variable_bytes=found.variable_bytes,
            variables=_use(0, found.variables),
            followed=_use(pointers.trailer(signature).table if use else 0, found.followed),
            fact_count=len(self._facts) // 2,
            facts=encoding.address_of(self._facts),
            parameter_count=len(found.parameters),
        )
        parameters = map(_use, abi.slot_offsets(signature), found.parameters)
        self._record = array("Q", b"".join(map(bytes, [head, *parameters])))
        self.address = encoding.address_of(self._record)
        self._raced: set[str] = set()  # objects
        self._met_limits: set[int] = set()

    def completed(self, block: bytes) -> bytes:
        """A launch block with the words that it would get now."""
        whole = ctypes.create_string_buffer(block, self.words.end)
        library.load().clq_describe_launch(self.address, whole)
        return whole.raw

    def reports(self, legend: Legend, block_address: int) -> Iterator[tuple[int, Report]]:
        """Of a launch that has ended, in the source's order, each with its key for `tolerate`."""
        first = ctypes.c_void_p()
        count = library.load().clq_findings(self.address, block_address, ctypes.byref(first))
        data = ctypes.string_at(first, count * findings.FINDING.size) if count else b""
        records = sorted(findings.FINDING.iter_unpack(data))
        for key in [record[1] for record in records if record[1] in _LIMITS]:
            self._note_limit(key)
        block = ctypes.string_at(block_address, self.words.end)
        launch = findings.Launch(self._signature.name, legend, block, self._signature.sub_group_size)
        found = [(record[1], launch.explain(record)) for record in records if record[1] not in _LIMITS]
        found.sort(key=lambda each: each[1].order)
        self._raced.update(name for _, each in found if each.category is RaceWarning for name in each.objects)
        for key, report in found:
            # Whether a read comes before the write that it races with depends on the order of work-items.
            if report.category is UninitializedWarning and self._raced.issuperset(report.objects):
                self.tolerate(key)
            else:
                yield key, report

    def _note_limit(self, key: int) -> None:
        """It is no warning, which would fail a kernel that may well be right."""
        if key not in self._met_limits:
            _log.warning("%s: -clq-sanitize may have missed races: %s", self._signature.name, _LIMITS[key])
        self._met_limits.add(key)
        self.tolerate(key)

    def tolerate(self, key: int) -> None:
        """Later launches with only such findings do not wait for the host."""
        head = SanitizerHead.from_buffer(self._record)
        if head.known_count < MAX_KNOWN and key not in head.known[: head.known_count]:
            head.known[head.known_count] = key
            head.known_count += 1
