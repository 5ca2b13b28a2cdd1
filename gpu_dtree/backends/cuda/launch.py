"""Compiling and launching kernels.

CuPy does not check launch arguments, so the convention leaves little to get wrong: every kernel parameter
and every struct field is 8 bytes wide, and a `Struct` takes its layout from the C++ source.
"""

import struct
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

import cupy as cp
import numpy as np

from gpu_dtree.arrays import Array, ceil_div
from gpu_dtree.backends.cuda.variants import Variant
from gpu_dtree.kernel_source import constant, struct_fields

BLOCK, WARP, ITEMS = constant("BLOCK"), constant("WARP"), constant("ITEMS")
_PLAIN = Variant()


class Struct:
    """A value of the C++ struct `name`, packed once. It keeps its arrays alive, and its fields as attributes.

    An array is a pointer. A field that is None, or is left out, is zero.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        packer, places, words, dtype = _layout(name)
        words = words.copy()
        for field, value in fields.items():
            kind = type(value)
            words[places[field]] = (
                value.data.ptr if kind is cp.ndarray else value.raw if kind is Struct else value or 0
            )
        self.__dict__ = fields
        self.raw = packer.pack(*words)
        self.by_value = np.frombuffer(self.raw, dtype)  # CuPy passes a one-element NumPy array by value

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...


def launch(stage: str, kernel: str, threads: int, *arguments: Any, variant: Variant = _PLAIN) -> None:
    """Run a kernel of `kernels/<stage>.cu` on the current stream, in a grid of at least `threads` threads."""
    if threads:
        function = _function(stage, variant, kernel, cp.cuda.runtime.getDevice())
        values = [
            each.by_value if type(each) is Struct else 0 if each is None else each for each in arguments
        ]
        function((ceil_div(threads, BLOCK),), (BLOCK,), tuple(values))


@cache
def compile_together(modules: tuple[tuple[str, Variant], ...], device: int) -> None:
    """Compile stages in threads, so that a first fit waits for the slowest and not for their sum."""

    def compile_one(module: Any) -> None:
        cp.cuda.Device(device).use()
        module.compile()

    with ThreadPoolExecutor() as threads:
        list(threads.map(compile_one, [_module(*each) for each in modules]))


def striped_threads(n_items: int) -> int:
    """The threads of a kernel in which each takes `ITEMS` items, in whole blocks."""
    return ceil_div(n_items, BLOCK * ITEMS) * BLOCK


def scan_progress(threads: int) -> Array:
    """The scratch of one scan over a grid (kernels/scan.cuh)."""
    return cp.zeros(1 + ceil_div(threads, BLOCK), np.uint64)


def matrix_struct(matrix: Array) -> Struct:
    (n_rows, n_columns), (row_stride, column_stride) = matrix.shape, matrix.strides
    return Struct(
        "Matrix",
        first=matrix,
        n_rows=n_rows,
        n_columns=n_columns,
        row_stride=row_stride,
        column_stride=column_stride,
    )


@cache
def _layout(name: str) -> tuple[struct.Struct, dict[str, int], list[Any], np.dtype]:
    """How to pack the struct, each field's place, the values of absent fields, and a type of its size."""
    fields = struct_fields(name)
    codes = [
        "Q"
        if c_type.endswith("*")
        else {"i64": "q", "u64": "Q", "double": "d"}.get(c_type) or f"{_layout(c_type)[0].size}s"
        for c_type in fields.values()
    ]
    packer = struct.Struct("<" + "".join(codes))
    absent = [b"" if code.endswith("s") else 0 for code in codes]
    return packer, {field: place for place, field in enumerate(fields)}, absent, np.dtype(f"V{packer.size}")


@cache
def _module(stage: str, variant: Variant) -> Any:
    code, options = variant.program(f"{stage}.cu")
    return cp.RawModule(code=code, options=options)


@cache
def _function(stage: str, variant: Variant, kernel: str, device: int) -> Any:
    """`device` only keys the cache: a loaded function belongs to one GPU."""
    return _module(stage, variant).get_function(kernel)
