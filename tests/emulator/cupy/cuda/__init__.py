"""The stand-in for `cupy.cuda`."""

from . import compiler, device, driver, memory, nvrtc, pinned_memory, runtime, stream
from .device import Device, get_device_id
from .memory import MemoryPointer, MemoryPool, UnownedMemory, alloc
from .pinned_memory import PinnedMemoryPointer, PinnedMemoryPool, alloc_pinned_memory
from .stream import Event, Stream, get_current_stream

__all__ = [
    "Device",
    "Event",
    "MemoryPointer",
    "MemoryPool",
    "PinnedMemoryPointer",
    "PinnedMemoryPool",
    "Stream",
    "UnownedMemory",
    "alloc",
    "alloc_pinned_memory",
    "compiler",
    "device",
    "driver",
    "get_current_stream",
    "get_device_id",
    "is_available",
    "memory",
    "nvrtc",
    "pinned_memory",
    "runtime",
    "stream",
]


def is_available():
    return runtime._controls.n_devices > 0
