"""Runs a dispatch packet: starts its work-groups, a batch at a time, as the kernel's descriptor asks."""

from collections.abc import Callable
from math import prod

import numpy as np

from clq.compiler.amdgpu.descriptor import Descriptor, UserRegister
from clq.devices.amdgpu.gpu import Deadlock
from clq.devices.amdgpu.packets import PACKET_BYTES, Dispatch
from clq.devices.amdgpu.sim.memory import Array, Memory, SimulatorFault
from clq.devices.amdgpu.sim.scheduler import Code, Scheduler
from clq.devices.amdgpu.sim.waves import EXEC, LANES, Waves, to_mask

# Enough waves to hide the cost of a NumPy call.
_BATCH_WAVES = 2048
_BATCH_BYTES = 32 << 20
_MAX_GROUP_SIZE = 1024
_MAX_LOCAL_BYTES = 64 << 10


def run_dispatch(memory: Memory, packet_address: int, should_stop: Callable[[], bool]) -> None:
    """Raises SimulatorFault or Deadlock, or Stopped soon after `should_stop` says so."""
    packet = Dispatch.unpack(memory.view(packet_address, PACKET_BYTES).tobytes())
    descriptor = Descriptor.unpack(memory.view(packet.kernel_object, Descriptor.SIZE).tobytes())
    _check(packet, descriptor)
    code = Code(memory, packet.kernel_object + descriptor.entry_offset)
    per_group = -(-prod(packet.group_size) // LANES)
    group_bytes = packet.local_bytes + per_group * LANES * (packet.scratch_bytes + 4 * descriptor.vgprs)
    batch = max(1, min(_BATCH_WAVES // per_group, _BATCH_BYTES // group_bytes))
    groups = prod(packet.groups)
    count_x, count_y, _ = packet.groups
    for first in range(0, groups, batch):
        numbers = np.arange(first, min(first + batch, groups))
        # As on the chip, a wave finds what the one before it left in registers, local memory and scratch.
        if first == 0 or len(numbers) < batch:
            sizes = descriptor.vgprs, packet.local_bytes, packet.scratch_bytes
            waves = Waves(memory, len(numbers), per_group, *sizes)
        waves.select(np.arange(waves.total))
        waves.float_subnormals = descriptor.float_subnormals
        ids = [numbers % count_x, numbers // count_x % count_y, numbers // count_x // count_y]
        _set_scalar_registers(waves, descriptor, packet, packet_address, ids)
        started = _set_work_items(waves, descriptor, packet, ids)
        with np.errstate(all="ignore"):
            if not Scheduler(waves, code, started, should_stop).run():
                raise Deadlock(batch if first + batch < groups else None)


def _check(packet: Dispatch, descriptor: Descriptor) -> None:
    if not 0 < prod(packet.group_size) <= _MAX_GROUP_SIZE:
        raise SimulatorFault(f"the packet asks for work-groups of {packet.group_size}")
    if not descriptor.local_bytes <= packet.local_bytes <= _MAX_LOCAL_BYTES:
        raise SimulatorFault(f"the packet asks for {packet.local_bytes} bytes of local memory")


def _set_scalar_registers(
    waves: Waves, descriptor: Descriptor, packet: Dispatch, packet_address: int, ids: list[Array]
) -> None:
    addresses = {UserRegister.DISPATCH_POINTER: packet_address, UserRegister.ARGUMENTS: packet.arguments}
    index = 0
    for register in descriptor.user_registers:
        # The rest stay junk: nothing in a kernel for this chip has a use for them.
        if register in addresses:
            for n, word in enumerate(reversed(divmod(addresses[register], 1 << 32))):
                waves.write_scalar(index + n, np.full((1, 1), word, np.uint32))
        index += register.words
    wanted = [axis for axis, enabled in zip(ids, descriptor.group_ids, strict=True) if enabled]
    for index, axis in enumerate(wanted, descriptor.user_sgprs):
        waves.write_scalar(index, axis.astype(np.uint32).repeat(waves.per_group)[:, None])


def _set_work_items(waves: Waves, descriptor: Descriptor, packet: Dispatch, ids: list[Array]) -> Array:
    """Sets the packed ids and the execution masks. Returns the waves that have work-items."""
    sizes = np.stack(
        [
            np.minimum(size, whole - axis * size)
            for axis, size, whole in zip(ids, packet.group_size, packet.grid_size, strict=True)
        ]
    )
    if (sizes == sizes[:, :1]).all():
        sizes = sizes[:, :1]
    width, height, depth = sizes[:, :, None]
    item = np.arange(waves.per_group * LANES)
    axes = (item % width, item // width % height, item // width // height)
    packed = sum(axis << 10 * n for n, axis in enumerate(axes[: descriptor.item_ids]))
    waves.vgprs[0].reshape(len(ids[0]), -1)[:] = packed
    masks = to_mask(item < width * height * depth).reshape(-1, waves.per_group)
    masks = np.broadcast_to(masks, (len(ids[0]), waves.per_group)).reshape(-1, 1)
    waves.write_scalar(EXEC, masks)
    return np.flatnonzero(masks)
