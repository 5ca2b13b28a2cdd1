import weakref as _weakref

import numpy as _np

from tests.emulator.controls import controls as _controls

_live = _weakref.WeakValueDictionary()


class PinnedMemoryPointer(bytearray):
    @property
    def ptr(self):
        return _np.frombuffer(self, _np.uint8).ctypes.data

    def size(self):
        return len(self)


class PinnedMemoryPool:
    def malloc(self, size):
        """As in CuPy, the buffer is rounded up to a power of two."""
        memory = PinnedMemoryPointer([_controls.poison])
        memory *= size and max(512, 1 << (size - 1).bit_length())
        _live[memory.ptr, memory.ptr + len(memory)] = memory
        return memory

    def free_all_blocks(self):
        """Nothing is kept for reuse."""


_pool = PinnedMemoryPool()


def alloc_pinned_memory(size):
    return _pool.malloc(size)


def _holder_of(array):
    """The pinned buffer that a NumPy array lies in, if it does."""
    return next(
        (buffer for (first, stop), buffer in _live.copy().items() if first <= array.ctypes.data < stop), None
    )
