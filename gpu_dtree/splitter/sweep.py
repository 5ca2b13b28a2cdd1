"""Every cut of one column: its threshold, its gain, and what lies on each side of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, spans, to_host, values_per_pass
from gpu_dtree.backends import criteria
from gpu_dtree.backends.protocol import Backend, Columns
from gpu_dtree.backends.records import Nodes
from gpu_dtree.backends.task import Kind, Task
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.growth.job import Job
from gpu_dtree.growth.thresholds import midpoint
from gpu_dtree.growth.weights import to_mass
from gpu_dtree.params import GrowthParams


class Line(NamedTuple):
    """The targets of some rows, in an order."""

    task: Task
    targets: Array
    mass: Array | None

    def take(self, rows: Array) -> "Line":
        return Line(self.task, self.targets.take(rows), None if self.mass is None else self.mass.take(rows))


class Side(NamedTuple):
    """One side of some cuts."""

    value: Array | None
    """Class shares or means."""
    impurity: Array


class Sweep(NamedTuple):
    """The arrays belong to the backend. Cut i has the first `n_left[i]` rows on its left."""

    column: Column
    """A nominal column's levels are in the order in which they were swept, and `values` index them."""
    values: Array
    line: Line
    n_left: Array
    threshold: Array
    gain: Array


class _Scan(NamedTuple):
    columns: Columns
    rows: Array
    n_left: Array
    gain: Array


def sweep_column(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> Sweep:
    """Score every cut of a table of one column. Rows with no value or no weight take no part."""
    xp, [column], cells = backend.xp, table.schema, backend.asarray(table.block()[:, 0])
    labels = backend.asarray(targets.values)
    weights = None if targets.weights is None else backend.asarray(targets.weights)
    kept = cells == cells if weights is None else (cells == cells) & (weights > 0)
    if not bool(kept.all()):
        cells, labels, weights = (None if each is None else each[kept] for each in (cells, labels, weights))
    if not len(cells):
        raise ValueError("x is missing in every row that has any weight. Give it at least one value.")

    job = Job(backend, Targets(labels, targets.n_classes, weights), params)
    if bool(labels.min() == labels.max()):
        scan = _value_order(backend, cells, column.name)
    else:
        scan = _scan(backend, Table(cells[:, None], table.schema), job)
    values = scan.columns.values(scan.rows, xp.zeros(len(scan.rows), np.int64))
    if column.kind == "nominal":
        starts = xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])
        column = replace(column, levels=tuple(column.levels[int(code)] for code in to_host(values[starts])))
        values = xp.cumsum(starts) - 1.0
    line = Line(job.task, labels[:, 0], None if weights is None else to_mass(weights)).take(scan.rows)
    threshold = midpoint(values.take(scan.n_left - 1), values.take(scan.n_left))
    return Sweep(column, values, line, scan.n_left, threshold, scan.gain)


def multiway_gains(backend: Backend, table: Table, targets: Targets, params: GrowthParams) -> np.ndarray:
    """For each column, the gain of a branch for each value. The missing rows share a branch."""
    xp, task = backend.xp, Job(backend, targets, params).task
    mass = None if targets.weights is None else to_mass(backend.asarray(targets.weights))
    line, whole = Line(task, task.targets[:, 0], mass), xp.asarray([0, table.n_rows])
    before, gains = _mean_impurity(line, whole), np.zeros(table.n_columns)
    for index, column in enumerate(table.schema):
        cells = backend.asarray(table.block(columns=slice(index, index + 1))[:, 0])
        present, missing = xp.flatnonzero(cells == cells), xp.flatnonzero(cells != cells)
        if len(present):
            scan = _value_order(backend, cells.take(present), column.name)
            ends = xp.asarray(sorted({len(present), table.n_rows}))
            ordered = line.take(xp.concatenate([present.take(scan.rows), missing]))
            gains[index] = before - _mean_impurity(ordered, xp.concatenate([whole[:1], scan.n_left, ends]))
    return np.maximum(gains, 0.0)


def sides(line: Line, n_left: Array, with_values: bool = True) -> tuple[Side, Side]:
    """The left and the right side of the cuts after each of `n_left` rows, which must increase."""
    if line.task.kind is not Kind.MEANS:
        return _class_sides(line, n_left, with_values)
    backwards = Line(line.task, line.targets[::-1], None if line.mass is None else line.mass[::-1])
    return _leading_means(line, n_left), _leading_means(backwards, len(line.targets) - n_left)


def class_counts(line: Line, edges: Array) -> Iterator[tuple[slice, Array]]:
    """The mass of each class between neighbouring `edges`, for a span of those stretches at a time."""
    xp, [n_classes] = namespace_of(edges), line.task.n_classes
    for span in spans(len(edges) - 1, values_per_pass(xp) // n_classes):
        first, stop = int(edges[span.start]), int(edges[span.stop])
        stretch = xp.searchsorted(edges[span.start + 1 : span.stop], xp.arange(first, stop), side="right")
        counts = xp.zeros((span.stop - span.start) * n_classes, np.uint64)  # CuPy's add.at takes these
        mass = np.uint64(1) if line.mass is None else line.mass[first:stop].view(np.uint64)
        xp.add.at(counts, stretch * n_classes + line.targets[first:stop], mass)
        yield span, counts.view(np.int64).reshape(-1, n_classes)


def _scan(backend: Backend, table: Table, job: Job) -> _Scan:
    xp, columns = backend.xp, backend.sort(table, job.plan(reuse=False))
    frontier = columns.plant(job.task, job.roots([None]), min_rows=2)
    if not len(frontier.open):  # a lone row
        return _Scan(columns, xp.zeros(1, np.int64), xp.empty(0, np.int64), xp.empty(0))
    rows, scores = frontier.curve()
    n_left = xp.flatnonzero(scores >= 0)
    return _Scan(columns, rows.astype(np.int64), n_left, criteria.gain(frontier.open, scores.take(n_left)))


def _value_order(backend: Backend, cells: Array, name: str) -> _Scan:
    """The order of the cells and where each value starts. Only impure nodes are scanned: make one up."""
    stand_in = Targets((backend.xp.arange(len(cells), dtype=np.int32) & 1)[:, None], (2,))
    scan = _scan(
        backend, Table(cells[:, None], (Column(name),)), Job(backend, stand_in, GrowthParams("gini"))
    )
    return scan._replace(gain=backend.xp.zeros(len(scan.n_left)))


def _describe_counts(task: Task, counts: Array) -> tuple[Array, Array]:
    nodes = Nodes.zeros(namespace_of(counts), task, len(counts))
    nodes.mass[:] = counts.sum(axis=1)
    nodes.totals[:] = counts if task.kind is Kind.CLASSES else (nodes.mass - counts[:, 0])[:, None]
    shares, impurity = criteria.describe(nodes)
    return shares[:, 0], impurity


def _mean_impurity(line: Line, edges: Array) -> float:
    """The weighted mean of the impurities between neighbouring `edges`."""
    total, mean = len(line.targets) if line.mass is None else int(line.mass.sum()), 0.0
    for _, counts in class_counts(line, edges):
        mixed = counts[(counts > 0).sum(axis=1) > 1]
        if len(mixed):
            mean += float((mixed.sum(axis=1) / total * _describe_counts(line.task, mixed)[1]).sum())
    return mean


def _class_sides(line: Line, n_left: Array, with_values: bool) -> tuple[Side, Side]:
    xp, shape = namespace_of(n_left), (len(n_left), *line.task.n_classes)
    left, right = (Side(xp.empty(shape) if with_values else None, xp.empty(len(n_left))) for _ in range(2))
    whole = xp.asarray([0, len(line.targets)])
    [(_, total)], so_far = class_counts(line, whole), 0
    for span, counts in class_counts(line, xp.concatenate([whole[:1], n_left])):
        counts = xp.cumsum(counts, axis=0) + so_far
        so_far = counts[-1]
        for side, of_side in (left, counts), (right, total - counts):
            shares, side.impurity[span] = _describe_counts(line.task, of_side)
            if side.value is not None:
                side.value[span] = shares
    return left, right


def _leading_means(line: Line, counts: Array) -> Side:
    """The mean and the impurity of the first `counts` rows.

    A new row adds its own loss about the new mean, and the loss of moving the old mean there. Neither
    is negative, so a side of small spread keeps its digits however far it lies from the other.
    """
    xp, task = namespace_of(counts), line.task
    mass = xp.ones(len(line.targets), np.int64) if line.mass is None else line.mass
    running_mass = xp.cumsum(mass)
    share, running_share = mass / running_mass[-1], running_mass / running_mass[-1]
    origin = 0.0 if task.logarithmic else float(line.targets[0])
    targets = line.targets - origin
    means = xp.cumsum(share * targets) / running_share
    growth = xp.zeros(len(means))
    for old in spans(len(means) - 1, values_per_pass(xp)):
        new = slice(old.start + 1, old.stop + 1)
        growth[new] = share[new] * criteria.row_loss(task, targets[new], means[new], 1.0)
        growth[new] += running_share[old] * criteria.row_loss(task, means[old], means[new], 1.0)
    last = counts - 1
    return Side(origin + means.take(last), xp.cumsum(growth).take(last) / running_share.take(last))
