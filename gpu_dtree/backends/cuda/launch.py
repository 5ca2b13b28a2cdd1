"""Compiling and launching kernels.

CuPy does not check launch arguments, so the convention leaves little to get wrong: every kernel
parameter and every struct field is 8 bytes wide. An array or None is a pointer, an int or bool is
an `i64`, a float is a `double`, and a NamedTuple is the C++ struct of the same name and fields.
"""

import struct
from functools import cache
from typing import Any

import cupy as cp
import numpy as np

from gpu_dtree.backends.cuda.sources import OPTIONS, source

BLOCK = 256
"""Threads in every block; `BLOCK` in kernels/common.cuh."""
WARP = 32


def ceil_div(items: int, step: int) -> int:
    return -(-items // step)


class Stage:
    """One variant of `kernels/<name>.cu`, compiled when it is first launched."""

    def __init__(self, name: str, **defines: int | str) -> None:
        flags = (
            f"-D{key}={int(value) if isinstance(value, bool) else value}" for key, value in defines.items()
        )
        self._name, self._options = name, (*OPTIONS, *sorted(flags))

    def launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        """Run `kernel` on the current stream, in a 1-D grid of at least `threads` threads."""
        if threads:
            function = _function(self._name, self._options, kernel, cp.cuda.runtime.getDevice())
            function((ceil_div(threads, BLOCK),), (BLOCK,), tuple(map(_by_value, arguments)))


@cache
def _module(name: str, options: tuple[str, ...]) -> Any:
    return cp.RawModule(code=source(name), options=options)


@cache
def _function(name: str, options: tuple[str, ...], kernel: str, device: int) -> Any:
    """`device` only keys the cache: a loaded function belongs to one GPU."""
    return _module(name, options).get_function(kernel)


def _by_value(argument: Any) -> np.ndarray:
    """CuPy passes the bytes of a one-element NumPy array by value."""
    raw = _bytes(argument)
    return np.frombuffer(raw, f"V{len(raw)}")


def _bytes(argument: Any) -> bytes:
    if isinstance(argument, cp.ndarray):
        return struct.pack("Q", argument.data.ptr)
    if isinstance(argument, tuple):
        return b"".join(map(_bytes, argument))
    if isinstance(argument, float):
        return struct.pack("d", argument)
    return struct.pack("q", 0 if argument is None else argument)
