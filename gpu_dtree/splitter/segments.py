"""The statistics of segments of ordered rows, and of the two sides of splits between them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, spans, to_host, values_per_pass
from gpu_dtree.backends.median.given import leading_medians
from gpu_dtree.backends.protocol import Backend, Roots, Samples
from gpu_dtree.criteria.base import TINY
from gpu_dtree.data.precision import as_float64
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams, Weighting
from gpu_dtree.records import SUM_BITS, Nodes, to_fixed_point


class Statistics(NamedTuple):
    """Of some sets of rows."""

    weight: Array
    """As a share of all the rows'."""
    value: Array
    """(sets, classes) shares, or (sets, 1) means or medians."""
    impurity: Array


class OrderedRows(NamedTuple):
    """The rows that have weight, in some order. There is one output."""

    backend: Backend
    params: GrowthParams
    samples: Samples
    rows: Array

    def segments(self, edges: np.ndarray) -> Iterator[Statistics]:
        """The rows between neighbouring `edges`, as the roots of trees, a bounded number at a time."""
        backend, params, (targets, weights), _ = self
        weights = None if params.weighting is Weighting.UNWEIGHTED else weights
        total = params.max_weight if weights is None else weights.sum()
        counting = replace(params, criterion="gini") if params.n_classes else params  # it tabulates no terms
        for span in spans(len(edges) - 1, values_per_pass(backend.xp) // Nodes.width(params)):
            starts = edges[span.start : span.stop + 1]
            rows, keys = (
                self.rows[starts[0] : starts[-1]].astype(np.int32),
                np.zeros(len(starts) - 1, np.uint64),
            )
            roots = Roots(rows, None if weights is None else weights.take(rows), starts - starts[0], keys)
            nodes = backend.root_stats(counting, targets, roots).nodes
            value, impurity = criteria.get(params.criterion).describe(nodes)
            yield Statistics(backend.xp.maximum(nodes.sample_weight / total, TINY), value[:, 0], impurity)

    def sides(self, n_left: Array, field: str) -> tuple[Array, Array]:
        """The "value" or "impurity" on the left and on the right of the splits after `n_left` rows."""
        n_left, backwards = to_host(n_left), self._replace(rows=self.rows[::-1])
        return self._prefixes(n_left, field), backwards._prefixes(len(self.rows) - n_left[::-1], field)[::-1]

    def _prefixes(self, sizes: np.ndarray, field: str) -> Array:
        """Targets are measured from the first, so that a side keeps its digits however far the other lies."""
        xp, params, targets = self.backend.xp, self.params, self.samples.targets
        if criteria.get(params.criterion).has_medians:
            weights = self.samples.weights
            weight = (
                xp.ones(len(self.rows), np.int64) if weights is None else to_fixed_point(weights)[self.rows]
            )
            return leading_medians(targets[self.rows, 0], weight, xp.asarray(sizes))[field == "impurity"]
        moves = not params.n_classes and not criteria.get(params.criterion).origin_is_zero
        origin = targets[self.rows[0]] if moves else 0
        moved = self._replace(samples=self.samples._replace(targets=targets - origin))
        result, done, before = xp.empty((len(sizes), *params.n_classes * (field == "value"))), 0, None
        for segments in moved.segments(np.append(0, sizes)):
            count = len(segments.weight)
            joined = _accumulate(
                params,
                *(segments if before is None else map(xp.concatenate, zip(before, segments, strict=True))),
            )
            part = joined.value + origin if field == "value" else joined.impurity
            result[done : done + count] = part[-count:].reshape(count, *result.shape[1:])
            done, before = done + count, [array[-1:] for array in joined]
        return result


def column_values(backend: Backend, table: Table, index: int) -> Array:
    values = as_float64(backend.asarray(table.block(columns=slice(index, index + 1))[:, 0]))
    if bool(backend.xp.isinf(values).any()):
        table.refuse_infinite(index)
    return values


def value_order(values: Array) -> tuple[Array, Array]:
    """The order of the values, and the places in it where a new one starts. Missing is the last value."""
    xp = namespace_of(values)
    values = xp.where(xp.isnan(values), np.inf, values)
    order = xp.argsort(values)
    values = values.take(order)
    return order, xp.flatnonzero(values[1:] != values[:-1]) + 1


def _accumulate(params: GrowthParams, weight: Array, value: Array, impurity: Array) -> Statistics:
    """Each segment joined with all those before it.

    A segment of numbers adds its own loss, and that of moving its mean and the old mean to the new one.
    That holds for any loss that the mean minimises, and no term is negative, so none cancels another.
    """
    xp, criterion = namespace_of(weight), criteria.get(params.criterion)
    running, sums = xp.cumsum(weight), xp.cumsum(weight[:, None] * value, axis=0)
    if params.n_classes:
        shares, whole = sums / sums.sum(axis=1, keepdims=True), 2.0**SUM_BITS
        impurity = criterion.class_impurity(shares * whole, whole).sum(axis=1) / criterion.impurity_unit
        return Statistics(running, shares, impurity)
    mean = sums[:, 0] / running
    loss = weight * (impurity + criterion.row_loss(value[:, 0], mean, 1.0))
    loss[1:] += running[:-1] * criterion.row_loss(mean[:-1], mean[1:], 1.0)
    return Statistics(running, mean[:, None], xp.cumsum(loss) / running)
