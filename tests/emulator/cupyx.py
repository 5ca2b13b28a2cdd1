"""The stand-in for `cupyx`."""

import numpy as np

from tests.emulator.cupy import cuda


def empty_pinned(shape, dtype=float, order="C"):
    memory = cuda.alloc_pinned_memory(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory, order=order)


def empty_like_pinned(a, dtype=None):
    return empty_pinned(a.shape, dtype or a.dtype)
