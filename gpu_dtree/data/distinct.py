"""The distinct values of a column and the index of each row's, without a sort where that can be helped.

CuPy compiles a kernel for each operation and type at its first use, and its `unique` needs many. So a
GPU only searches among the values' bit patterns and looks the result up, and the host gives the few
distinct patterns their meaning. That also keeps subnormal numbers, which CuPy takes for zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, on_device, to_host

_WIDEST_RANGE = 1 << 20
"""Whole numbers that lie closer together than this are marked in a table."""
_FIRST_ROWS = 1 << 14
"""So many rows usually show every value of a class or category."""
_MISSING, _UNLISTED = -1, -2


class Factors(NamedTuple):
    distinct: np.ndarray
    """Sorted, on the host, and without NaN or NaT."""
    codes: Array
    """Each row's int32 index into `distinct`, or -1 if it is missing; on the values' device."""
    any_missing: bool


def factorize(values: Array, masked: Array | None = None) -> Factors:
    """The distinct values of a vector, leaving out the `masked` rows."""
    xp = namespace_of(values)
    if masked is None and not on_device(values) and values.dtype.kind in "fmM":
        masked = np.isnan(values) if np.isnan(values).any() else None
    if masked is None or not len(values):
        return _factorize_bits(values) if on_device(values) and len(values) else _factorize_on_host(values)
    present = ~masked
    distinct, some, any_missing = factorize(values[present])
    codes = xp.full(len(values), _MISSING, np.int32)
    codes[present] = some
    return Factors(distinct, codes, any_missing or len(some) < len(codes))


def factorize_objects(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct objects in order of appearance, and each value's index among them."""
    distinct = list(dict.fromkeys(values))
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(index.__getitem__, values), np.int32, len(values))


def _factorize_on_host(array: Array) -> Factors:
    values = to_host(array)
    if len(values) and values.dtype.kind in "biuf":
        low, high = float(values.min()), float(values.max())
        if low > -(2.0**31) and high < 2.0**31 and high - low < min(_WIDEST_RANGE, 256 + 4 * len(values)):
            whole = values.astype(np.int32, copy=False)
            if values.dtype.kind != "f" or (whole == values).all():
                distinct, codes = _mark_in_table(whole, int(low), int(high))
                return Factors(distinct.astype(values.dtype), codes, False)
    distinct, codes = np.unique(values, return_inverse=True)
    return Factors(distinct, codes.astype(np.int32), False)


def _mark_in_table(whole: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    codes = whole - low if low else whole
    present = np.full(high - low + 1, high - low < 2)
    if len(present) > 2:
        present[codes] = True
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - 1)[codes]
    return low + np.flatnonzero(present), codes


def _factorize_bits(values: Array) -> Factors:
    bits = namespace_of(values).ascontiguousarray(values).view(f"i{values.dtype.itemsize}")
    factors = _look_up_bits(bits, np.unique(to_host(bits[:_FIRST_ROWS])), values.dtype)
    if len(bits) > _FIRST_ROWS and int(factors.codes.min()) == _UNLISTED:
        return _look_up_bits(bits, _all_patterns(bits), values.dtype)
    return factors


def _look_up_bits(bits: Array, patterns: np.ndarray, dtype: np.dtype) -> Factors:
    """Edges at each of the sorted `patterns` and just above it divide the integers into ranges."""
    xp = namespace_of(bits)
    distinct, codes, any_missing = factorize(patterns.view(dtype))
    edges = np.union1d(patterns, patterns[patterns < np.iinfo(patterns.dtype).max] + 1)
    code_of_range = np.full(len(edges) + 1, _UNLISTED, np.int32)
    code_of_range[edges.searchsorted(patterns, "right")] = codes
    ranges = xp.searchsorted(xp.asarray(edges), bits, "right")
    return Factors(distinct, xp.asarray(code_of_range).take(ranges), any_missing)


def _all_patterns(bits: Array) -> np.ndarray:
    """Once sorted, a block whose ends are equal holds nothing else, so only other blocks are downloaded."""
    xp, last, block = namespace_of(bits), len(bits) - 1, math.isqrt(len(bits))
    ordered = xp.empty_like(bits)
    xp.copyto(ordered, bits)  # `copy` would compile a kernel
    ordered.sort()

    def download(positions: np.ndarray) -> np.ndarray:
        return to_host(ordered.take(xp.asarray(positions.ravel().clip(max=last))))

    starts = np.arange(0, last + block, block)
    ends = download(starts)
    mixed = starts[:-1][ends[:-1] != ends[1:]]
    return np.union1d(ends, download(mixed[:, None] + np.arange(block)))
