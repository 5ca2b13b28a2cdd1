"""Grouping a feature's values by quantile, for `max_bins`."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import to_fixed_point

_EDGE_NUDGE = 1 + 2.0**-40
"""A middle on the edge of two groups joins the upper one, however the weights round."""


class Binner:
    def __init__(self, table: Table, params: GrowthParams, weights: Array | None) -> None:
        self._max_bins = params.max_bins or 0
        self.is_binned = table.of_kind("numeric", "datetime", "duration") & bool(self._max_bins)
        """By feature."""
        self._weights = to_fixed_point(weights) if weights is not None and self._max_bins else None

    def group_starts(self, rows: Array, new_value: Array) -> Array:
        """Thin `new_value`, which marks where a value starts among the sorted `rows`, to one mark a group.

        A value joins the group that holds the middle of its weight. `rows` has no missing value.
        """
        xp, max_bins = namespace_of(rows), self._max_bins
        starts = xp.flatnonzero(new_value)
        if len(starts) <= max_bins:
            return new_value
        edges = xp.concatenate([starts, xp.full(1, len(rows), np.int64)])
        if self._weights is not None:
            edges = xp.concatenate([xp.zeros(1, np.int64), self._weights.take(rows).cumsum()]).take(edges)
            if int(xp.count_nonzero(edges[1:] != edges[:-1])) <= max_bins:
                return new_value
        middle = (edges[1:] + edges[:-1]).astype(np.float64) / (2.0 * int(edges[-1]))
        group = xp.minimum(xp.floor(middle * (max_bins * _EDGE_NUDGE)), max_bins - 1.0)
        thinned = new_value.copy()
        thinned[starts[1:]] = group[1:] != group[:-1]
        return thinned
