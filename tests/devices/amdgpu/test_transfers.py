import itertools

import numpy as np
import pytest

from clq.devices.amdgpu.sim.gpu import SimulatedGpu
from clq.devices.amdgpu.transfers import run_copy, run_fill
from clq.devices.work import Copy, Fill, HostMemory, Span

SIZE = 6 << 20
CONTENTS = np.random.default_rng(1).integers(0, 256, (2, SIZE), np.uint8)


@pytest.mark.parametrize(("dst_on_gpu", "src_on_gpu"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(
    ("extent", "dst_pitches", "src_pitches"),
    [
        ((1000, 1, 1), (0, 0), (0, 0)),
        ((10, 7, 3), (10, 90), (10, 70)),
        ((10, 7, 3), (13, 100), (10, 70)),
        ((3, 90, 1), (60_000, 0), (5, 0)),
        ((3, 9, 2), (4, 40), (100_000, 1_000_000)),
    ],
)
def test_a_copy_moves_its_rows_and_nothing_else(dst_on_gpu, src_on_gpu, extent, dst_pitches, src_pitches):
    gpu = SimulatedGpu()
    stream = gpu.open_stream()
    dst, src = CONTENTS.copy()

    def place(data, on_gpu):
        if not on_gpu:
            return HostMemory(data)
        stream.upload((memory := gpu.allocate(SIZE)).address, data)
        return memory

    copy = Copy(
        Span(place(dst, dst_on_gpu), 5, *dst_pitches), Span(place(src, src_on_gpu), 3, *src_pitches), extent
    )
    want = dst.copy()
    for to, start in copy.rows():
        want[to : to + extent[0]] = src[start : start + extent[0]]
    run_copy(stream, copy)
    if dst_on_gpu:
        stream.download(dst, copy.dst.memory.address)
    assert (dst == want).all()


@pytest.mark.parametrize("count", [1, 1000, 3_000_000])
def test_a_fill_repeats_a_pattern_of_any_length(count):
    gpu = SimulatedGpu()
    stream, memory, got = gpu.open_stream(), gpu.allocate(3 * count + 2), np.empty(3 * count + 2, np.uint8)
    run_fill(stream, Fill(memory, 1, 3 * count, b"abc"))
    stream.download(got, memory.address)
    assert got.tobytes() == b"\0" + b"abc" * count + b"\0"
