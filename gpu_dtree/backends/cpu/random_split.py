"""Each open node's best random split, a chunk of nodes at a time. Matrices have a row for each candidate."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import spans, to_host, values_per_pass
from gpu_dtree.backends.constraints import is_allowed
from gpu_dtree.backends.cpu.columns import BATCH_ROWS
from gpu_dtree.backends.cpu.level import Level, Rows
from gpu_dtree.backends.cpu.sampling import sample_features as sample_features
from gpu_dtree.backends.cpu.thresholds import category_value, draw_threshold, split_bits
from gpu_dtree.backends.random_values import RowMajor
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams, TargetKind
from gpu_dtree.records import BY_CATEGORY, MISSING_FIRST, NO_SPLIT, Nodes, SplitRecords

_TILE_VALUES = 1 << 15


class Matrix(RowMajor):
    """With `packed`, `gather` and `groups`, `sample_features` takes it for sorted columns."""

    packed = None

    def values(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.gather(rows, features).astype(np.float64)

    def batch_rows(self) -> int:
        return BATCH_ROWS

    def gather(self, rows: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        matrix = np.asarray(self.matrix)  # a worker process has a memory map
        if features is not None:
            return matrix.ravel().take(features + rows * matrix.shape[1])
        gathered = np.empty((matrix.shape[1], len(rows)), matrix.dtype)
        for some in spans(len(rows), max(64, _TILE_VALUES // matrix.shape[1])):
            gathered[:, some] = matrix.take(rows[some], axis=0).T
        return gathered

    def groups(self, values: np.ndarray, features: np.ndarray) -> np.ndarray:
        return np.fmin(values, np.inf) if self.map.any_missing else values


def lay_out(table: Table, params: GrowthParams) -> Matrix:
    table = replace(table, values=to_host(table.values)) if table.on_device else table
    dtype = np.result_type(table.values.dtype, np.float32)
    matrix = np.array(table.block(), dtype, order="C", copy=True if params.max_bins else None)
    if (is_infinite := np.isinf(matrix).any(axis=0)).any():
        table.refuse_infinite(int(is_infinite.argmax()))
    columns = Matrix(table, params, matrix)
    columns.map.any_missing = bool(np.isnan(matrix.min()))
    return columns


class _Trials(NamedTuple):
    """One split for each candidate of each node."""

    threshold: np.ndarray
    has_missing: np.ndarray
    missing_left: np.ndarray
    n_left: np.ndarray
    score: np.ndarray
    goes_left: np.ndarray
    """By id."""


def random_split(
    columns: Matrix, level: Level, candidates: np.ndarray | None, score_sides: Callable | None
) -> tuple[SplitRecords, np.ndarray]:
    nodes, count = level.nodes, len(columns.map) if candidates is None else candidates.shape[1]
    splits, goes_right = np.empty((len(nodes), SplitRecords.WIDTH), np.int64), np.empty(level.n_rows, bool)
    features = np.broadcast_to(np.arange(count), (len(nodes), count)) if candidates is None else candidates
    chunks = [(slice(None), slice(None))] if score_sides else _chunks(level, count)
    for some, ids in chunks:
        own, rows = np.ascontiguousarray(features[some].T, np.int64), level.rows.take(ids)
        bits = split_bits(nodes.key[some], own)
        direction = None if nodes.params.monotonic_cst is None else columns.map.direction[own]
        parts = [
            _try(columns, nodes[some], rows, own[part], bits[part], candidates is None, not score_sides)
            for part in spans(count, values_per_pass(np) // len(rows.row))
        ]
        trials = parts[0] if len(parts) == 1 else _Trials(*map(np.concatenate, zip(*parts, strict=True)))
        if score_sides:
            np.copyto(trials.score, score_sides(level, trials.goes_left, direction), where=trials.score >= 0)
        goes_right[ids] = _pick(columns, nodes[some], own, bits, trials, SplitRecords(splits[some]))
    return SplitRecords(splits), goes_right


def _chunks(level: Level, n_candidates: int) -> Iterator[tuple[slice, slice]]:
    """The nodes and ids of each large node, and of each cacheful of small ones."""
    edges, first = np.append(level.starts, level.n_rows), 0
    cost = (edges + np.arange(len(edges)) * level.nodes.params.n_channels) * n_candidates
    while first < len(level.nodes):
        stop = max(first + 1, int(cost.searchsorted(cost[first] + values_per_pass(np), side="right")) - 1)
        yield slice(first, stop), slice(int(edges[first]), int(edges[stop]))
        first = stop


def _try(
    columns: Matrix,
    nodes: Nodes,
    rows: Rows,
    features: np.ndarray,
    bits: np.ndarray,
    is_shared: bool,
    has_sums: bool,
) -> _Trials:
    """`is_shared` says that all nodes have the same `features`. Without sums, an allowed split scores 0."""
    sizes = nodes.n_rows.copy()
    starts = np.cumsum(sizes) - sizes

    def spread(by_node: np.ndarray) -> np.ndarray:
        return by_node if len(sizes) == 1 else by_node.repeat(sizes, axis=1)

    if is_shared:
        values = columns.gather(rows.row, None if len(features) == len(columns.map) else features[:, :1])
    else:
        values = columns.gather(rows.row, spread(features))
    if len(columns.map.nominal_columns):
        is_nominal = columns.map.order[features] == BY_CATEGORY
        at = is_nominal.repeat(sizes, axis=1)
        seeds = bits[is_nominal].repeat(np.broadcast_to(sizes, bits.shape)[is_nominal])
        values[at] = category_value(seeds, values[at])

    least, greatest = (end.reduceat(values, starts, axis=1).astype(np.float64) for end in (np.fmin, np.fmax))
    threshold = draw_threshold(bits, least, greatest)
    np.copyto(threshold, np.inf, where=least == greatest)  # only missing values can go right
    goes_left = values <= spread(_round_down(threshold, values.dtype))
    has_missing = missing_left = np.zeros(bits.shape, bool)
    if columns.map.any_missing:
        missing = np.isnan(values)
        has_missing = np.logical_or.reduceat(missing, starts, axis=1)
        missing_left = has_missing & (bits & 1 == 1) & (least < greatest)
        goes_left |= missing & spread(missing_left)

    n_left, weight, sums = _left_sums(nodes, rows, starts, goes_left)
    constrained = has_sums and nodes.params.monotonic_cst is not None
    direction = columns.map.direction[features] if constrained else None
    allowed = is_allowed(nodes, slice(None), np.minimum(n_left, sizes - n_left), weight, sums[0], direction)
    score = np.zeros(bits.shape)
    if has_sums:
        with np.errstate(all="ignore"):  # a side may be empty
            score_of_sums = criteria.get(nodes.params.criterion).score_of_sums
            score = score_of_sums(nodes, weight.T, sums.transpose(0, 2, 1), nodes.totals.T).T
    return _Trials(
        threshold, has_missing, missing_left, n_left, np.where(allowed, score, NO_SPLIT), goes_left
    )


def _round_down(threshold: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(under="ignore"):
        narrow = threshold.astype(dtype, copy=False)
        return np.nextafter(narrow, -np.inf, out=narrow, where=narrow > threshold)


def _left_sums(
    nodes: Nodes, rows: Rows, starts: np.ndarray, goes_left: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The left side's rows, its weight, and its sums with the channel first."""
    params, weights = nodes.params, rows.fixed_weight

    def add_up(addends: np.ndarray, dtype: type = np.int64) -> np.ndarray:
        return np.add.reduceat(addends, starts, axis=1, dtype=dtype).astype(np.int64, copy=False)

    n_left = add_up(goes_left, np.int32)
    addends = goes_left if weights is None else goes_left * weights
    weight = n_left if weights is None else add_up(addends)
    if params.target_kind is TargetKind.REGRESSION:
        return n_left, weight, np.stack([add_up(goes_left * targets) for targets in rows.fixed_target])
    if params.target_kind is TargetKind.BINARY:
        return (
            n_left,
            weight,
            add_up(addends * (rows.fixed_target[0] == 1), np.int32 if weights is None else np.int64)[None],
        )
    sums, node = (
        np.zeros((params.n_channels, *n_left.shape), np.int64),
        np.arange(len(nodes)).repeat(nodes.n_rows),
    )
    addends, first = (
        addends.astype(np.int64, copy=False).ravel(),
        np.arange(len(n_left))[:, None] * len(nodes),
    )
    for labels in rows.fixed_target:
        np.add.at(sums.ravel(), (first + (labels * np.int64(n_left.size) + node)).ravel(), addends)
    return n_left, weight, sums


def _pick(
    columns: Matrix,
    nodes: Nodes,
    features: np.ndarray,
    bits: np.ndarray,
    trials: _Trials,
    splits: SplitRecords,
) -> np.ndarray:
    """Fill in `splits`, and return which rows go right. Among equal scores, the greatest random bits win."""
    splits.score[:] = top = trials.score.max(axis=0)
    best = ((trials.score == top) * (bits | 1)).argmax(axis=0)
    at = best * len(nodes) + np.arange(len(nodes))
    feature, threshold = features.take(at), trials.threshold.take(at)
    splits.feature[:], splits.n_left[:] = np.where(top < 0, -1, feature), trials.n_left.take(at)
    splits.direction[:] = columns.map.direction[feature]
    splits.order[:] = np.where(trials.missing_left.take(at), MISSING_FIRST, columns.map.order[feature])
    with np.errstate(under="ignore"):
        above = np.where(np.isinf(threshold), np.nan, np.nextafter(threshold, np.inf))
    outer = np.where(trials.has_missing.take(at), np.nan, 0.0)
    splits.row_below[:], splits.row_above[:], splits.row_outer[:] = np.stack([threshold, above, outer]).view(
        np.int64
    )
    n_rows = trials.goes_left.shape[1]
    return ~trials.goes_left.take((best * n_rows).repeat(nodes.n_rows) + np.arange(n_rows))
