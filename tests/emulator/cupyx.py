"""The stand-in for `cupyx`."""

import numpy as _np

from tests.emulator.cupy import cuda as _cuda


def empty_pinned(shape, dtype=float, order="C"):
    memory = _cuda.alloc_pinned_memory(int(_np.prod(shape)) * _np.dtype(dtype).itemsize)
    return _np.ndarray(shape, dtype, memory, order=order)


def empty_like_pinned(a, dtype=None):
    return empty_pinned(a.shape, dtype or a.dtype)
