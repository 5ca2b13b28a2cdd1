"""The distinct values of a column and the index of each row's, without a sort where that can be helped."""

from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host

_WIDEST_RANGE = 1 << 20
"""Whole numbers that lie closer together than this are ticked off in a table."""


def factorize(values: Array) -> tuple[np.ndarray, Array]:
    """The sorted distinct values of a vector with no NaN, and int32 indices into them on its device."""
    if len(values) and values.dtype.kind in "biuf":
        low, high = float(values.min()), float(values.max())
        if low > -(2.0**31) and high < 2.0**31 and high - low < min(_WIDEST_RANGE, 256 + 4 * len(values)):
            whole = values.astype(np.int32, copy=False)
            if values.dtype.kind != "f" or bool((whole == values).all()):
                distinct, codes = _tick_off(whole, int(low), int(high))
                return distinct.astype(values.dtype), codes
    distinct, codes = namespace_of(values).unique(values, return_inverse=True)
    return to_host(distinct), codes.astype(np.int32)


def _tick_off(whole: Array, low: int, high: int) -> tuple[np.ndarray, Array]:
    xp = namespace_of(whole)
    offsets = whole - low if low else whole
    present = np.ones(high - low + 1, bool)
    if len(present) > 2:
        seen = xp.zeros(len(present), bool)
        seen[offsets] = True
        present = to_host(seen)
    if not present.all():
        offsets = xp.asarray(np.cumsum(present, dtype=np.int32) - 1)[offsets]
    return low + np.flatnonzero(present), offsets


def factorize_objects(cells: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct objects in order of appearance, and each cell's index among them."""
    distinct = list(dict.fromkeys(cells))
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(index.__getitem__, cells), np.int32, len(cells))
