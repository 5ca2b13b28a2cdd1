"""Every split of one column: its threshold, its gain, and what lies on each side of it."""

from dataclasses import replace
from typing import NamedTuple

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.cpu.assemble import midpoint
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.precision import as_float64
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.roots import prepare, whole_roots
from gpu_dtree.params import GrowthParams
from gpu_dtree.splitter.segments import OrderedRows


class Sweep(NamedTuple):
    """The arrays belong to the backend. Split i has the first `n_left[i]` rows on its left."""

    column: Column
    """A nominal column's categories are in the order in which they were swept, and `values` index them."""
    values: Array
    ordered: OrderedRows
    n_left: Array
    threshold: Array
    gain: Array


def sweep_column(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> Sweep:
    """Score every split of a table of one column. Rows with no value or no weight take no part."""
    xp, [column], values = backend.xp, table.schema, column_values(backend, table, 0)
    labels = backend.asarray(targets.values)
    weights = None if targets.weights is None else backend.asarray(targets.weights)
    kept = values == values if weights is None else (values == values) & (weights > 0)
    values, labels, weights = values[kept], labels[kept], None if weights is None else weights[kept]
    if not len(values):
        raise ValueError("x is missing in every row that has any weight. Give it at least one value.")

    params, samples = prepare(backend, Targets(labels, targets.n_classes, weights), params)
    level = backend.open_nodes(backend.root_stats(params, samples.targets, whole_roots(params, samples)), 0)
    if level.n_rows:
        columns = backend.presort(Table(values[:, None], table.schema), params, samples)
        rows, scores = backend.all_scores(backend.partition(columns, level), level)
        n_left = xp.flatnonzero(scores >= 0)
        gain = criteria.get(params.criterion).gain(level.nodes, scores.take(n_left))
    else:  # a pure node is not searched
        rows, n_left = value_order(values)
        gain = xp.zeros(len(n_left))
    values = values.take(rows)
    if column.kind == "nominal":
        starts = xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])
        column = replace(column, levels=tuple(column.levels[int(code)] for code in to_host(values[starts])))
        values = xp.cumsum(starts) - 1.0
    threshold = midpoint(values.take(n_left - 1), values.take(n_left))
    return Sweep(column, values, OrderedRows(backend, params, samples, rows), n_left, threshold, gain)


def column_values(backend: Backend, table: Table, index: int) -> Array:
    values = as_float64(backend.asarray(table.block(columns=slice(index, index + 1))[:, 0]))
    if bool(backend.xp.isinf(values).any()):
        table.refuse_infinite(index)
    return values


def value_order(values: Array) -> tuple[Array, Array]:
    """The order of the values, and the places in it where a new one starts. Missing is the last value."""
    xp = namespace_of(values)
    values = xp.where(xp.isnan(values), xp.inf, values)
    values = values.take(order := xp.argsort(values))
    return order, xp.flatnonzero(values[1:] != values[:-1]) + 1
