"""Grouping a column's values by quantile, for `max_bins`."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.backends.task import Plan
from gpu_dtree.data.table import Table

_EDGE_NUDGE = 1 + 2.0**-40
"""A middle on the edge of two groups joins the upper one, however the weights round."""


def binned_columns(table: Table, plan: Plan) -> np.ndarray:
    """A mask of the columns that the plan groups."""
    return table.of_kind("numeric", "datetime", "duration") & (plan.max_bins is not None)


def group_starts(plan: Plan, rows: Array, new_value: Array) -> Array:
    """Thin `new_value`, which marks where a value starts among the sorted `rows`, to one mark a group.

    A value joins the group that holds the middle of its weight. `rows` has no missing value.
    """
    assert plan.max_bins is not None
    xp = namespace_of(rows)
    starts = xp.flatnonzero(new_value)
    if len(starts) <= plan.max_bins:
        return new_value
    edges = xp.concatenate([starts, xp.full(1, len(rows), np.int64)])
    if plan.bin_mass is not None:
        edges = xp.concatenate([xp.zeros(1, np.int64), plan.bin_mass.take(rows).cumsum()]).take(edges)
        if int(xp.count_nonzero(edges[1:] != edges[:-1])) <= plan.max_bins:
            return new_value
    middle = (edges[1:] + edges[:-1]).astype(np.float64) / (2.0 * int(edges[-1]))
    group = xp.minimum(xp.floor(middle * (plan.max_bins * _EDGE_NUDGE)), plan.max_bins - 1.0)
    thinned = new_value.copy()
    thinned[starts[1:]] = group[1:] != group[:-1]
    return thinned
