"""The search of a multiway tree's level.

A node's *contenders* are the splits that it chooses among: the best binary split of the columns that are not
nominal (under gain ratio, of each), and a split with a *branch* for each category of each nominal column.
They are numbered alike in all nodes, and a node may lack some. A branch's *cost* is its share of the node's
weight times its impurity, in fixed point. So a contender's cost is a sum of integers, whatever its kind.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, spans
from gpu_dtree.backends.protocol import Backend, Branches, Found, Level


def split_multiway(backend: Backend, columns: Any, level: Level, candidates: Array | None) -> Branches:
    """`candidates` is that of `sample_features`, or None."""
    xp, column_map, by_ratio = backend.xp, columns.map, level.nodes.params.gain_ratio
    ordered, numeric = _without_nominal(columns), np.flatnonzero(column_map.nominal < 0).astype(np.int32)

    def search_all() -> Iterator[Found]:
        if len(numeric) == len(column_map) and not by_ratio:
            yield backend.best_split(ordered, level, None)
            return
        bounds = 1 + np.flatnonzero(np.diff(column_map.feature[numeric]) * by_ratio)
        for some in np.split(numeric, bounds) if len(numeric) else []:
            shared = xp.broadcast_to(xp.asarray(some), (len(level.nodes), len(some)))
            yield backend.best_split(ordered, level, xp.ascontiguousarray(shared))

    if candidates is None:
        nominal = xp.asarray(column_map.nominal_columns[None].astype(np.int32))
        return backend.choose_branches(columns, level, search_all(), nominal)

    is_nominal, each = xp.asarray(column_map.nominal >= 0).take(candidates), column_map.of_feature.shape[1]

    def search_sampled() -> Iterator[Found]:
        """A nominal candidate gives its place to the last that is not. With none, the search is ignored."""
        for some in spans(
            candidates.shape[1] if len(numeric) else 0, each if by_ratio else len(is_nominal.T)
        ):
            last = xp.where(is_nominal[:, some], np.int32(-1), candidates[:, some]).max(axis=1, keepdims=True)
            searched = xp.where(is_nominal[:, some], xp.maximum(last, numeric[0]), candidates[:, some])
            found = backend.best_split(ordered, level, xp.ascontiguousarray(searched))
            found.splits.feature[:] = xp.where(last[:, 0] < 0, -1, found.splits.feature)
            yield found

    nominal = xp.where(is_nominal, candidates, np.int32(-1))[:, ::each]
    nominal = xp.ascontiguousarray(nominal if len(column_map.nominal_columns) else nominal[:, :0])
    return backend.choose_branches(columns, level, search_sampled(), nominal)


def _without_nominal(columns: Any) -> Any:
    """`columns` for a search that names no nominal one, and so need not put any categories in order."""
    column_map = copy.copy(columns.map)
    column_map.nominal_columns = column_map.nominal_columns[:0]
    if isinstance(columns, tuple):
        return columns._replace(map=column_map)  # type: ignore[attr-defined]
    columns = copy.copy(columns)
    columns.map = column_map
    return columns
