"""The mock GPU's command processor: a thread that takes rung packets and gives kernels to the simulator."""

import ctypes
import os
import struct
import threading
import time
import traceback
from ctypes import byref, c_int64, c_uint16, c_uint32, c_uint64

import numpy as np

from clq.devices.amdgpu.gpu import Stopped
from clq.devices.amdgpu.packets import PACKET_BYTES, Dispatch, PacketType
from clq.devices.amdgpu.sim.dispatch import run_dispatch
from clq.devices.amdgpu.sim.memory import Memory, SimulatorFault

# Offsets in the runtime's amd_queue_t and amd_signal_t.
READ_INDEX, SCRATCH_RING, PROPERTIES, INACTIVE_SIGNAL = 0x80, 0x8C, 0xB4, 0xC0
VALUE, MAILBOX, EVENT_ID = 8, 16, 24
USE_SCRATCH_ONCE = 0x10
# What a command processor tells the runtime through a queue's inactive signal.
NEEDS_SCRATCH_WAVE32, BAD_PACKET, ILLEGAL_INSTRUCTION, SCRATCH_USED = 0x401, 32, 0x4000_0000, 512


def fields(*names):
    return [(name, c_uint64) for name in names]


class Mapping(ctypes.Structure):
    _fields_ = fields("address", "size", "host", "mapped", "offset", "flags")


class Queue(ctypes.Structure):
    _fields_ = fields("ring", "size", "read_index", "doorbell", "serial")


class MappedMemory(Memory):
    """Only what the runtime has mapped for the GPU."""

    def __init__(self, driver):
        self.driver = driver
        self.fault = None

    def region(self, address, nbytes):
        found = Mapping()
        mapped = self.driver.mock_translate(c_uint64(address), byref(found))
        if not mapped or address + nbytes > found.address + found.size:
            self.fault = address
            raise SimulatorFault(f"unmapped address {address:#x}")
        return found.address, np.frombuffer((ctypes.c_uint8 * found.size).from_address(found.host), np.uint8)


class Processor:
    def __init__(self):
        self.driver = ctypes.CDLL(None)
        self.memory = MappedMemory(self.driver)
        self.queues = (Queue * 64).in_dll(self.driver, "mock_queues")
        self.running = byref(ctypes.c_char.in_dll(self.driver, "mock_running"))
        self.dispatches = []  # the index and header of each
        self.scratch_requests = 0
        # A test may replace these.
        self.may_start = lambda rung: True
        self.is_illegal = lambda packet: False
        threading.Thread(target=self.run, daemon=True).start()

    def run(self):
        try:
            while self.memory.fault is None:
                if not sum(self.step(queue) for queue in self.queues if queue.serial):
                    time.sleep(0.0005)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def step(self, queue):
        self.driver.pthread_mutex_lock(self.running)
        try:
            return bool(queue.serial) and self.take_packet(queue)
        finally:
            self.driver.pthread_mutex_unlock(self.running)

    def take_packet(self, queue):
        read_index = c_uint64.from_address(queue.read_index)
        control = queue.read_index - READ_INDEX
        rung = c_int64.from_address(queue.doorbell).value - read_index.value + 1
        halted = c_int64.from_address(c_uint64.from_address(control + INACTIVE_SIGNAL).value + VALUE).value
        address = queue.ring + read_index.value * PACKET_BYTES % queue.size
        header = c_uint16.from_address(address)
        if rung <= 0 or halted or header.value & 255 == PacketType.INVALID or not self.may_start(rung):
            return False
        data = ctypes.string_at(address, PACKET_BYTES)
        if not self.execute(queue, control, address, data):
            return False
        header.value = PacketType.INVALID
        read_index.value += 1
        if completion := int.from_bytes(data[56:], "little"):
            self.signal(completion, c_int64.from_address(completion + VALUE).value - 1)
        return True

    def execute(self, queue, control, address, data):
        """Whether the packet is complete."""
        if data[0] == PacketType.DISPATCH:
            return self.dispatch(queue, control, address, data)
        if data[0] == PacketType.BARRIER_AND:
            signals = struct.unpack_from("<5Q", data, 8)
            return not any(signal and c_int64.from_address(signal + VALUE).value for signal in signals)
        # The runtime's own packets only invalidate caches.
        return data[0] == PacketType.VENDOR or self.halt(control, BAD_PACKET)

    def dispatch(self, queue, control, address, data):
        packet, serial = Dispatch.unpack(data), queue.serial
        wave_bytes = 256 * (c_uint32.from_address(control + SCRATCH_RING).value >> 12 & 0x7FFF)
        if 32 * packet.scratch_bytes > wave_bytes:
            self.scratch_requests += 1
            return self.halt(control, NEEDS_SCRATCH_WAVE32)
        if self.is_illegal(packet):
            return self.halt(control, ILLEGAL_INSTRUCTION)
        index = c_uint64.from_address(queue.read_index).value
        self.dispatches.append((index, int.from_bytes(data[:2], "little")))
        try:
            run_dispatch(self.memory, address, lambda: queue.serial != serial)
        except Stopped:
            return False
        except SimulatorFault:
            if self.memory.fault is None:
                raise
            self.driver.mock_page_fault(c_uint64(self.memory.fault))
            return False
        if c_uint32.from_address(control + PROPERTIES).value & USE_SCRATCH_ONCE:
            self.halt(control, SCRATCH_USED)
        return True

    def halt(self, control, reason):
        self.signal(c_uint64.from_address(control + INACTIVE_SIGNAL).value, reason)
        return False

    def signal(self, signal, value):
        interrupts, event = (
            c_uint64.from_address(signal + MAILBOX).value,
            c_uint32.from_address(signal + EVENT_ID).value,
        )
        c_int64.from_address(signal + VALUE).value = value
        if interrupts:
            self.driver.mock_interrupt(event)
