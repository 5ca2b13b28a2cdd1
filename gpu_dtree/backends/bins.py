"""Grouping a feature's values by quantile, for `max_bins`."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import to_fixed_point

_EDGE_NUDGE = 1 + 2.0**-40
"""A middle on the edge of two parts joins the upper one, however the weights round."""
_MOST_PARTS = 1 << 36
"""Finer parts would depend on how the weights round."""


class Binner:
    def __init__(self, table: Table, params: GrowthParams, weights: Array | None) -> None:
        self._max_bins = params.max_bins or 0
        self.is_binned = table.of_kind("numeric", "datetime", "duration") & bool(self._max_bins)
        """By feature."""
        self._weights = to_fixed_point(weights) if weights is not None and self._max_bins else None

    def group_starts(self, rows: Array, new_value: Array) -> Array:
        """Thin `new_value`, which marks where a value starts among the sorted `rows`, to one mark a group.

        The weight is divided into equal parts. A group is the values that have the middle of their weight in
        one part. `rows` has no missing value.
        """
        xp, max_bins = namespace_of(rows), self._max_bins
        starts = xp.flatnonzero(new_value)
        if len(starts) <= max_bins:
            return new_value
        edges = xp.concatenate([starts, xp.full(1, len(rows), np.int64)])
        if self._weights is not None:
            edges = xp.concatenate([xp.zeros(1, np.int64), self._weights.take(rows).cumsum()]).take(edges)
        has_weight = edges[1:] != edges[:-1]
        if int(xp.count_nonzero(has_weight)) <= max_bins:
            return new_value
        middles = (edges[1:] + edges[:-1]).astype(np.float64) / (2.0 * int(edges[-1]))
        del edges
        n_parts = _count_parts(middles if self._weights is None else middles[has_weight], max_bins)
        thinned = new_value.copy()
        thinned[starts[1:]] = _part_changes(middles, n_parts)
        return thinned


def _count_parts(middles: Array, max_bins: int) -> int:
    """A number of parts that makes `max_bins` groups, or else fewer while one more part would make too many.

    A common value covers several parts but makes one group, so the parts are doubled, and then bisected.
    """
    xp, enough, too_many, n_parts = namespace_of(middles), 0, 0, max_bins
    while n_parts != enough:
        n_groups = 1 + int(xp.count_nonzero(_part_changes(middles, n_parts)))
        if n_groups == max_bins:
            break
        enough, too_many = (n_parts, too_many) if n_groups < max_bins else (enough, n_parts)
        n_parts = (enough + too_many) // 2 if too_many else min(2 * enough, _MOST_PARTS)
    return n_parts


def _part_changes(middles: Array, n_parts: int) -> Array:
    """For each value but the first, whether it is in another part than the one before it."""
    xp, part = namespace_of(middles), middles * (n_parts * _EDGE_NUDGE)
    xp.minimum(xp.floor(part, out=part), n_parts - 1.0, out=part)
    return part[1:] != part[:-1]
