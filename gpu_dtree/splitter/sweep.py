"""Every split of one column: its threshold, its gain, and what lies on each side of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, spans, to_host, values_per_pass
from gpu_dtree.backends.cpu.assemble import midpoint
from gpu_dtree.backends.protocol import Backend, Columns, Samples
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.roots import prepare, whole_roots
from gpu_dtree.params import GrowthParams, TargetKind
from gpu_dtree.records import Nodes, to_fixed_point


class OrderedTargets(NamedTuple):
    """The targets of some rows, in an order."""

    params: GrowthParams
    targets: Array
    weight: Array | None

    def take(self, rows: Array) -> "OrderedTargets":
        return OrderedTargets(
            self.params, self.targets.take(rows), None if self.weight is None else self.weight.take(rows)
        )


class Side(NamedTuple):
    """One side of some splits."""

    value: Array | None
    """Class shares or means."""
    impurity: Array


class Sweep(NamedTuple):
    """The arrays belong to the backend. Split i has the first `n_left[i]` rows on its left."""

    column: Column
    """A nominal column's levels are in the order in which they were swept, and `values` index them."""
    values: Array
    ordered: OrderedTargets
    n_left: Array
    threshold: Array
    gain: Array


class _Scan(NamedTuple):
    columns: Columns
    rows: Array
    n_left: Array
    gain: Array


def sweep_column(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> Sweep:
    """Score every split of a table of one column. Rows with no value or no weight take no part."""
    xp, [column], values = backend.xp, table.schema, backend.asarray(table.block()[:, 0])
    labels = backend.asarray(targets.values)
    weights = None if targets.weights is None else backend.asarray(targets.weights)
    kept = values == values if weights is None else (values == values) & (weights > 0)
    if not bool(kept.all()):
        values, labels, weights = (None if each is None else each[kept] for each in (values, labels, weights))
    if not len(values):
        raise ValueError("x is missing in every row that has any weight. Give it at least one value.")

    params, samples = prepare(backend, Targets(labels, targets.n_classes, weights), params)
    if bool(labels.min() == labels.max()):
        scan = _value_order(backend, values, column.name)
    else:
        scan = _scan(backend, Table(values[:, None], table.schema), params, samples)
    values = scan.columns.values(scan.rows, xp.zeros(len(scan.rows), np.int64))
    if column.kind == "nominal":
        starts = xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])
        column = replace(column, levels=tuple(column.levels[int(code)] for code in to_host(values[starts])))
        values = xp.cumsum(starts) - 1.0
    ordered = OrderedTargets(params, labels[:, 0], None if weights is None else to_fixed_point(weights)).take(
        scan.rows
    )
    threshold = midpoint(values.take(scan.n_left - 1), values.take(scan.n_left))
    return Sweep(column, values, ordered, scan.n_left, threshold, scan.gain)


def multiway_gains(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> np.ndarray:
    """For each column, the gain of a branch for each value. The missing rows share a branch."""
    xp, (params, samples) = backend.xp, prepare(backend, targets, params)
    weight = None if samples.weights is None else to_fixed_point(samples.weights)
    ordered, whole = OrderedTargets(params, samples.targets[:, 0], weight), xp.asarray([0, table.n_rows])
    before, gains = _mean_impurity(ordered, whole), np.zeros(table.n_columns)
    for index, column in enumerate(table.schema):
        values = backend.asarray(table.block(columns=slice(index, index + 1))[:, 0])
        present, missing = xp.flatnonzero(values == values), xp.flatnonzero(values != values)
        if len(present):
            scan = _value_order(backend, values.take(present), column.name)
            ends = xp.asarray(sorted({len(present), table.n_rows}))
            by_value = ordered.take(xp.concatenate([present.take(scan.rows), missing]))
            gains[index] = before - _mean_impurity(by_value, xp.concatenate([whole[:1], scan.n_left, ends]))
    return np.maximum(gains, 0.0)


def sides(ordered: OrderedTargets, n_left: Array, with_values: bool = True) -> tuple[Side, Side]:
    """The left and the right side of the splits after each of `n_left` rows, which must increase."""
    if ordered.params.n_classes:
        return _class_sides(ordered, n_left, with_values)
    backwards = OrderedTargets(
        ordered.params, ordered.targets[::-1], None if ordered.weight is None else ordered.weight[::-1]
    )
    return _leading_means(ordered, n_left), _leading_means(backwards, len(ordered.targets) - n_left)


def class_counts(ordered: OrderedTargets, edges: Array) -> Iterator[tuple[slice, Array]]:
    """The weight of each class between neighbouring `edges`, for a span of those segment at a time."""
    xp, [n_classes] = namespace_of(edges), ordered.params.n_classes
    for span in spans(len(edges) - 1, values_per_pass(xp) // n_classes):
        first, stop = int(edges[span.start]), int(edges[span.stop])
        segment = xp.searchsorted(edges[span.start + 1 : span.stop], xp.arange(first, stop), side="right")
        counts = xp.zeros((span.stop - span.start) * n_classes, np.uint64)  # CuPy's add.at takes these
        weight = np.uint64(1) if ordered.weight is None else ordered.weight[first:stop].view(np.uint64)
        xp.add.at(counts, segment * n_classes + ordered.targets[first:stop], weight)
        yield span, counts.view(np.int64).reshape(-1, n_classes)


def _scan(backend: Backend, table: Table, params: GrowthParams, samples: Samples) -> _Scan:
    xp, columns = backend.xp, backend.presort(table, params, samples)
    level = backend.open_nodes(backend.root_stats(params, samples.targets, whole_roots(params, samples)), 0)
    if not level.n_rows:  # a lone row
        return _Scan(columns, xp.zeros(1, np.int64), xp.empty(0, np.int64), xp.empty(0))
    rows, scores = backend.all_scores(backend.partition(columns, level), level)
    n_left = xp.flatnonzero(scores >= 0)
    return _Scan(columns, rows, n_left, criteria.get(params.criterion).gain(level.nodes, scores.take(n_left)))


def _value_order(backend: Backend, values: Array, name: str) -> _Scan:
    """The order of the values and where each value starts. Only impure nodes are scanned: make one up."""
    stand_in = Targets((backend.xp.arange(len(values), dtype=np.int32) & 1)[:, None], (2,))
    scan = _scan(
        backend, Table(values[:, None], (Column(name),)), *prepare(backend, stand_in, GrowthParams("gini"))
    )
    return scan._replace(gain=backend.xp.zeros(len(scan.n_left)))


def _describe_counts(params: GrowthParams, counts: Array) -> tuple[Array, Array]:
    nodes = Nodes.zeros(namespace_of(counts), params, len(counts))
    nodes.weight[:] = counts.sum(axis=1)
    nodes.totals[:] = (
        counts if params.target_kind is TargetKind.MULTICLASS else (nodes.weight - counts[:, 0])[:, None]
    )
    shares, impurity = criteria.get(params.criterion).describe(nodes)
    return shares[:, 0], impurity


def _mean_impurity(ordered: OrderedTargets, edges: Array) -> float:
    """The weighted mean of the impurities between neighbouring `edges`."""
    total, mean = len(ordered.targets) if ordered.weight is None else int(ordered.weight.sum()), 0.0
    for _, counts in class_counts(ordered, edges):
        mixed = counts[(counts > 0).sum(axis=1) > 1]
        if len(mixed):
            mean += float((mixed.sum(axis=1) / total * _describe_counts(ordered.params, mixed)[1]).sum())
    return mean


def _class_sides(ordered: OrderedTargets, n_left: Array, with_values: bool) -> tuple[Side, Side]:
    xp, shape = namespace_of(n_left), (len(n_left), *ordered.params.n_classes)
    left, right = (Side(xp.empty(shape) if with_values else None, xp.empty(len(n_left))) for _ in range(2))
    whole = xp.asarray([0, len(ordered.targets)])
    [(_, total)], so_far = class_counts(ordered, whole), 0
    for span, counts in class_counts(ordered, xp.concatenate([whole[:1], n_left])):
        counts = xp.cumsum(counts, axis=0) + so_far
        so_far = counts[-1]
        for side, of_side in (left, counts), (right, total - counts):
            shares, side.impurity[span] = _describe_counts(ordered.params, of_side)
            if side.value is not None:
                side.value[span] = shares
    return left, right


def _leading_means(ordered: OrderedTargets, counts: Array) -> Side:
    """The mean and the impurity of the first `counts` rows.

    A new row adds its own loss about the new mean, and the loss of moving the old mean there. Neither
    is negative, so a side of small spread keeps its digits however far it lies from the other.
    """
    xp, criterion = namespace_of(counts), criteria.get(ordered.params.criterion)
    weight = xp.ones(len(ordered.targets), np.int64) if ordered.weight is None else ordered.weight
    running_weight = xp.cumsum(weight)
    share, running_share = weight / running_weight[-1], running_weight / running_weight[-1]
    origin = 0.0 if criterion.origin_is_zero else float(ordered.targets[0])
    targets = ordered.targets - origin
    means = xp.cumsum(share * targets) / running_share
    growth = xp.zeros(len(means))
    for old in spans(len(means) - 1, values_per_pass(xp)):
        new = slice(old.start + 1, old.stop + 1)
        growth[new] = share[new] * criterion.row_loss(targets[new], means[new], 1.0)
        growth[new] += running_share[old] * criterion.row_loss(means[old], means[new], 1.0)
    last = counts - 1
    return Side(origin + means.take(last), xp.cumsum(growth).take(last) / running_share.take(last))
