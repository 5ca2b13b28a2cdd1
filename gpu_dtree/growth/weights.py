"""Sorting sample weights into the three kinds that the backends sum exactly."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.backends.records import SUM_BITS
from gpu_dtree.backends.task import MAX_CELLS_OF_Y, Weighting


class RowWeights(NamedTuple):
    rows: Array
    """The rows whose weight is not zero, as int32."""
    weights: Array | None
    """Beside `rows`, unless they are all `unit`."""
    weighting: Weighting
    max_mass: int
    unit: float = 1.0


def weigh_rows(xp: Any, n_rows: int, n_outputs: int, weights: Array | None) -> RowWeights:
    if weights is None:
        return RowWeights(xp.arange(n_rows, dtype=np.int32), None, Weighting.NONE, n_rows)
    rows = xp.flatnonzero(weights).astype(np.int32)
    weights = weights.take(rows) if len(rows) < n_rows else xp.ascontiguousarray(weights)
    least, greatest = float(weights.min()), float(weights.max())
    if greatest > 1 and _are_whole(weights, greatest) and weights.sum() * n_outputs < MAX_CELLS_OF_Y:
        return RowWeights(rows, weights, Weighting.WHOLE, int(weights.sum()))
    if least == greatest:
        return RowWeights(rows, None, Weighting.NONE, len(rows), least)
    return RowWeights(rows, weights, Weighting.REAL, len(rows))


def _are_whole(weights: Array, greatest: float) -> bool:
    """Whether the weights are integers small enough that any order of summing them is exact."""
    return greatest < MAX_CELLS_OF_Y and bool((namespace_of(weights).rint(weights) == weights).all())


def to_mass(weights: Array) -> Array:
    """int64 in proportion to `weights`, with one scale for all; only zero becomes zero."""
    xp = namespace_of(weights)
    exponent = SUM_BITS - len(weights).bit_length() - math.frexp(float(weights.max()))[1]
    return xp.maximum(xp.rint(xp.ldexp(weights, np.int32(exponent))), weights > 0).astype(np.int64)
