"""Device memory: host memory that is aligned, poisoned and accounted for as CuPy's pool would."""

import ctypes as _ctypes
import threading as _threading
import weakref as _weakref
from collections import Counter as _Counter

import numpy as _np

from tests.emulator import cupy as _cupy
from tests.emulator.controls import DeviceFault as _DeviceFault
from tests.emulator.controls import controls as _controls

from . import device as _device

_ALIGNMENT = 256
_GRAIN = 512
_live = {}
"""(first, stop, device) -> a weak reference to the allocation."""


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)

    def __str__(self):
        return "Out of memory allocating {:,} bytes (allocated so far: {:,} bytes).".format(*self.args)


class MemoryPool:
    """Its figures are those of the current device. Freed blocks stay in it until they are given back."""

    def __init__(self):
        self._lock = _threading.RLock()
        self._used, self._total, self._limit = _Counter(), _Counter(), _Counter()

    def _reset(self):
        self._total, self._limit = self._used.copy(), _Counter()

    def _take(self, device, size):
        with self._lock:
            _controls.allocations += 1
            used = self._used[device] + size
            fits = used <= min(self._limit[device] or _controls.capacity, _controls.capacity)
            if not fits or _controls.allocations == _controls.fail_allocation:
                raise OutOfMemoryError(size, self._total[device], self._limit[device])
            self._used[device] += size
            self._total[device] = max(self._total[device], used)
            _controls.peak_bytes = max(_controls.peak_bytes, used)

    def _give_back(self, device, size):
        with self._lock:
            self._used[device] -= size

    def used_bytes(self):
        return self._used[_device._thread.device]

    def total_bytes(self):
        return self._total[_device._thread.device]

    def free_bytes(self):
        return self.total_bytes() - self.used_bytes()

    def free_all_blocks(self, stream=None):
        self._total[_device._thread.device] = self.used_bytes()

    def set_limit(self, size=None, fraction=None):
        self._limit[_device._thread.device] = size or int((fraction or 0) * _controls.capacity)

    def get_limit(self):
        return self._limit[_device._thread.device]


_pool = MemoryPool()


class _Allocation:
    """The `base` at the root of every NumPy view of device memory."""

    size = 0

    def __init__(self, nbytes):
        self.device_id, self.ptr, self._uses = _device._thread.device, 0, {}
        size = -(-nbytes // _GRAIN) * _GRAIN
        if nbytes:
            _pool._take(self.device_id, size)
        self._key, self.size = None, size
        # The slack on both sides belongs to no allocation, so a kernel that strays into it is stopped.
        self._bytes = _np.empty(nbytes + 3 * _ALIGNMENT, _np.uint8)
        self._bytes.fill(_controls.poison)
        first = (self._bytes.ctypes.data // _ALIGNMENT + 2) * _ALIGNMENT
        self.__array_interface__ = {
            "data": (first, False),
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }
        if nbytes:
            self.ptr, self._key = first, (first, first + nbytes, self.device_id)
            _live[self._key] = _weakref.ref(self)

    def __del__(self, live=_live, pool=_pool):
        if self.size:
            live.pop(self._key, None)
            pool._give_back(self.device_id, self.size)


def _ranges(device):
    return [key[:2] for key in _live.copy() if key[2] == device]


def _allocation_at(pointer):
    for (first, stop, _), reference in _live.copy().items():
        if first <= pointer < stop:
            return reference()
    raise _DeviceFault(f"{pointer:#x} is not an address in device memory")


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner = ptr, size, owner
        self.device_id = _allocation_at(ptr).device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __int__(self):
        return self.ptr

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    @property
    def device(self):
        return _device.Device(self.device_id)

    def copy_from_host_async(self, mem, size, stream=None):
        if size:
            source = _np.frombuffer((_ctypes.c_char * size).from_address(mem), _np.uint8)
            _cupy.ndarray(size, _np.uint8, self).set(source, stream)


def alloc(size):
    return MemoryPointer(_Allocation(size), 0)
