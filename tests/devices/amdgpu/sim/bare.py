"""Runs what clang itself emits for the gfx1100, with none of clq's passes in between."""

import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from clq.compiler.amdgpu.descriptor import Descriptor
from clq.compiler.targets import AMDGCN
from clq.devices.amdgpu.packets import Dispatch
from clq.devices.amdgpu.sim.gpu import SimulatedGpu
from clq.system.toolchain import ZIG

TARGET = f"-triple {AMDGCN} -target-cpu gfx1100 -mcode-object-version=5 -fvisibility=hidden -emit-obj"
LANGUAGE = "-x cl -cl-std=CL2.0 -O2 -ffp-contract=off -cl-fp32-correctly-rounded-divide-sqrt"
PRELUDE = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned uint;
typedef unsigned long ulong;
#define KERNEL __attribute__((amdgpu_flat_work_group_size(1, 1024))) kernel void clq_kernel
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define ITEM __builtin_amdgcn_workitem_id_x()
#define ID (GROUP * ((constant ushort *)__builtin_amdgcn_dispatch_ptr())[2] + ITEM)
#define BARRIER __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); __builtin_amdgcn_s_barrier()
"""


@cache
def build(source):
    with tempfile.TemporaryDirectory() as folder:
        command = [ZIG, "clang", "-cc1", *TARGET.split(), *LANGUAGE.split(), "-o", "kernel.o", "-"]
        subprocess.run(command, input=(PRELUDE + source).encode(), cwd=folder, check=True)
        subprocess.run([ZIG, "ld.lld", "-shared", "kernel.o", "-o", "kernel"], cwd=folder, check=True)
        return Path(folder, "kernel").read_bytes()


def run(source, grid, group, *arrays, should_stop=lambda: False):
    """The kernel takes one pointer for each array, and the arrays are updated in place."""
    gpu = SimulatedGpu()
    stream, kernel, arguments = gpu.open_stream(), gpu.load(build(source)), gpu.share(4096)
    stream.download(raw := np.empty(Descriptor.SIZE, np.uint8), kernel.address)
    descriptor = Descriptor.unpack(raw.tobytes())
    buffers = [gpu.allocate(array.nbytes) for array in arrays]
    for n, (array, buffer) in enumerate(zip(arrays, buffers, strict=True)):
        stream.upload(buffer.address, array.reshape(-1).view(np.uint8))
        struct.pack_into("<Q", arguments.data, 8 * n, buffer.address)
    grid, group = ((*np.atleast_1d(size).tolist(), 1, 1)[:3] for size in (grid, group))
    sizes = descriptor.scratch_bytes, descriptor.local_bytes
    stream.dispatch(Dispatch(group, grid, *sizes, kernel.address, arguments.address))
    stream.wait(should_stop)
    for array, buffer in zip(arrays, buffers, strict=True):
        stream.download(array.reshape(-1).view(np.uint8), buffer.address)
