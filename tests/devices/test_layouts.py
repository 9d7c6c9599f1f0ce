"""Structs and constants that stand in both Python and C."""

import platform
import struct
from pathlib import Path

import pytest

import clq
from clq.compiler import abi, faults, findings, pointers
from clq.compiler.cpu.code import STACK_BYTES
from clq.compiler.cpu.lowering import probes as calls
from clq.compiler.cpu.lowering import turns
from clq.compiler.cpu.lowering.slow_path import Task
from clq.compiler.ir import probes
from clq.compiler.ir.memory import Awaited
from clq.compiler.sanitizer import layout
from clq.compiler.signature import Signature
from clq.devices.cpu import backend, encoding, library, sanitizer
from clq.devices.work import Rounds
from tests.devices.layouts import assert_in_c, constant_checks, struct_checks

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="compiles against glibc's headers")

DEVICES = Path(clq.__file__).with_name("devices")
CPU = DEVICES / "cpu/native"


def table_checks(table, names):
    """A struct of function pointers that Python fills in by position."""
    places = [f"offsetof(__typeof__({table}), {name}) == {8 * index}" for index, name in enumerate(names)]
    return [*places, f"sizeof {table} == {8 * len(names)}"]


def part_checks(name, mirror, fields, start):
    return struct_checks(name, mirror, fields, start=str(start), is_whole=False)


def test_work_and_reports():
    header = "global_size[3] local_size[3] global_offset[3] dimensions printf_buffer printf_bytes variables"
    copy = "copy.dst copy.src copy.dst_pitch[2] copy.src_pitch[2] copy.extent[3]"
    body = encoding._WORK_HEAD.size
    offsets = {
        "header, global_size": abi.GLOBAL_SIZE,
        "header, local_size": abi.LOCAL_SIZE,
        "header, global_offset": abi.GLOBAL_OFFSET,
        "header, dimensions": abi.WORK_DIM,
        "header, printf_buffer": abi.PRINTF_BUFFER,
        "header, variables": abi.VARIABLES,
        "work, launch.header": encoding._LAUNCH_HEAD.size,
        "work, fill.pattern": body + encoding._FILL_BODY.size,
        "clq_report, fault": faults.FAULT_OFFSET,
        "clq_report, read": faults.READS_OFFSET,
    }
    kinds = ("NOTHING", "LAUNCH", "COPY", "FILL", "READ_POINTER", "WRITTEN_POINTER", "LOCAL_MEMORY")
    checks = [
        *struct_checks("header", abi.HEADER, header),
        *struct_checks("fact", encoding._FACT, "offset value"),
        *struct_checks("variant", encoding.VariantHead),
        *struct_checks("slot", encoding._SLOT, "offset kind"),
        *struct_checks("kernel", encoding.KernelHead),
        *part_checks("work", encoding._WORK_HEAD, "kind bytes", 0),
        *part_checks("work", encoding._LAUNCH_HEAD, "kind bytes launch.kernel", 0),
        *part_checks("work", encoding._COPY_BODY, copy, body),
        *part_checks("work", encoding._FILL_BODY, "fill.dst fill.bytes fill.pattern_bytes", body),
        *struct_checks("clq_record", faults.RECORD, "site object offset size global_id[3]"),
        *part_checks("clq_report", faults.REPORT_HEAD, "stop faulted reads lock", 0),
        f"sizeof(struct clq_report) == {faults.REPORT_BYTES}",
        *(f"offsetof(struct {field}) == {offset}" for field, offset in offsets.items()),
        *constant_checks(**{name: getattr(encoding, f"_{name}") for name in kinds}),
        *constant_checks(MAX_VARIANTS=encoding.MAX_VARIANTS, CLQ_MAX_READS=faults.MAX_READS),
        *constant_checks(SCRATCH_ALIGNMENT=abi.LOCAL_ALIGNMENT, CLQ_UPGRADED_SITE=encoding._UPGRADED_SITE),
    ]
    assert_in_c(CPU / "work.h", checks)


def test_the_ring():
    shared = ("HAS_NOTES", "HAS_FAILURES", "HAS_MORE_TO_RUN", "COUNT_SHIFT", "MAX_COMPLETIONS", "NO_MEMORY")
    shared += ("ALARM_WHEN_IDLE", "ALARM_ALWAYS")
    outcomes = backend._OUTCOMES
    checks = [
        *struct_checks("note", encoding.Note),
        *struct_checks("batch", encoding._BATCH, "steps works encoded count words rounds"),
        *struct_checks("rounds", struct.Struct(f"{Rounds._ENDS}Q"), "limit flag flag_bytes mask timed count"),
        *struct_checks("completion", backend._COMPLETION, "ticket outcome started ended"),
        *constant_checks(**{name: getattr(backend, f"_{name}") for name in shared}),
        *constant_checks(SUCCEEDED=outcomes.index(None), SKIPPED=outcomes.index(backend.Halt.SKIPPED)),
    ]
    assert_in_c(CPU / "ring.c", checks)


def test_the_workers_stacks_hold_a_kernels_frame_and_their_own():
    assert_in_c(CPU / "workers.c", constant_checks(STACK_BYTES=STACK_BYTES + (1 << 20)))


def test_the_reasons_to_wait():
    kinds = {"BUSY": Awaited.WORK, "IDLE": Awaited.FLAG, "BARRIER": Awaited.GROUPS}
    checks = constant_checks(
        **{name: turns._KINDS[awaited] for name, awaited in kinds.items()},
        WAIT=Task.WAIT,
        WAIT_KIND_SHIFT=turns._KIND_SHIFT,
        WAIT_HAS_ENDED=turns._HAS_ENDED,
        WAIT_IS_ROUND=turns._IS_ROUND,
    )
    assert_in_c(CPU / "checks.c", checks)


def test_the_sanitizer():
    flags = (
        "GETS_TAGS",
        "SETS_TAGS",
        "MERGES_TAGS",
        "IS_EXCESS",
        "RELEASES",
        "ACQUIRES",
        "IS_NARROW",
        "TAKES_FENCES",
    )
    words = layout.words(Signature("k", ()), None)
    probe = "task home kind flags size granule origin site object extent"
    checks = [
        *struct_checks("sanitizer", sanitizer.SanitizerHead),
        *struct_checks("buffer_use", sanitizer.BufferUse),
        *struct_checks("finding", findings.FINDING, "rank key items[2] detail region"),
        *struct_checks("probe", calls.PROBE, probe),
        f"offsetof(struct sanitizer_words, local_is_clean) == {words.local_is_clean - words.inspection}",
        f"offsetof(struct sanitizer_words, flags) == {words.flags - words.inspection}",
        *constant_checks(
            **{name: getattr(layout, name) for name in ("IS_ALIASED", "HAS_UNSET", "SKEW_SHIFT")}
        ),
        *constant_checks(**{name: getattr(probes, name) for name in flags}),
        *constant_checks(**{each.name: each for each in probes.Task}),
        *constant_checks(**{f"IN_{each.name}": each for each in probes.Home}),
        *constant_checks(**{each.name: number for number, each in enumerate(findings.Touch)}),
        *constant_checks(MAX_KNOWN=sanitizer.MAX_KNOWN, OPERAND_BYTES=calls.OPERAND_BYTES),
        *constant_checks(UNWRITTEN=findings.MAX_ORIGINS + 2),
    ]
    assert_in_c(CPU / "probes.c", checks)
    assert_in_c(CPU / "races.c", constant_checks(SITE_BITS=findings.MAX_ACCESSES.bit_length()))
    row = {name.upper(): pointers.Row._fields.index(name) for name in ("address", "size")}
    in_rows = constant_checks(
        **{f"ROW_{name}": at for name, at in row.items()}, ROW_WORDS=pointers.ROW.size // 8
    )
    assert_in_c(CPU / "sanitizer.c", in_rows)


def test_the_functions_of_python():
    assert_in_c(CPU / "binding.c", table_checks("clq_python", library._PYTHON))


def test_a_drivers_stream():
    cl = pytest.importorskip("pyopencl")
    from clq.devices.opencl import stream

    geometry = {"size": abi.GLOBAL_SIZE, "local_size": abi.LOCAL_SIZE, "offset": abi.GLOBAL_OFFSET}
    geometry["dimensions"] = abi.WORK_DIM
    times = cl.profiling_info
    checks = [
        *table_checks("clq_driver", stream._CALLS),
        *struct_checks("argument", stream._PAIR, "size words"),
        *struct_checks("step", stream._PAIR, "event handed"),
        *struct_checks("outcome", stream._OUTCOME, "status started ended"),
        *struct_checks("clock", stream._CLOCK, "offset handed ended"),
        *part_checks("launch", stream._PAIR, "kernel argument_count", 0),
        *(f"offsetof(struct launch, {name}) == {stream._PAIR.size + at}" for name, at in geometry.items()),
        f"sizeof(struct launch) == {len(stream.encode_launch(0, bytes(abi.HEADER.size), []))}",
        *constant_checks(EXECUTION_STATUS=cl.event_info.COMMAND_EXECUTION_STATUS),
        *constant_checks(QUEUED=times.QUEUED, START=times.START, END=times.END),
    ]
    assert_in_c(DEVICES / "opencl/native/stream.c", checks)


def test_a_difference_is_named():
    with pytest.raises(
        clq.BuildError, match=r"(?s)offsetof\(struct fact, value\) == 0 \+ 0.*MAX_VARIANTS == 2"
    ):
        swapped = struct_checks("fact", struct.Struct("2Q"), "value offset")
        assert_in_c(CPU / "work.h", swapped + constant_checks(MAX_VARIANTS=2))
