"""The statistics of segments of ordered rows, and of the two sides of the splits between them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, spans, to_host, values_per_pass
from gpu_dtree.backends.median.given import leading_medians
from gpu_dtree.backends.protocol import Backend, Roots, Samples
from gpu_dtree.criteria.base import TINY
from gpu_dtree.data.weights import total_weights
from gpu_dtree.params import GrowthParams, Weighting
from gpu_dtree.records import SUM_BITS, Nodes, to_fixed_point


class OrderedRows(NamedTuple):
    """The rows that have weight, in some order."""

    backend: Backend
    params: GrowthParams
    samples: Samples
    rows: Array

    def segments(self, edges: np.ndarray) -> Iterator[tuple[Array, Array, Array]]:
        """The share of the weight, first output's value and impurity between `edges`, some at a time."""
        backend, params, (targets, weights), _ = self
        weights = None if params.weighting is Weighting.UNWEIGHTED else weights
        total = params.max_weight if weights is None else total_weights(weights)[0]
        counting = replace(params, criterion="gini") if params.n_classes else params  # it tabulates no terms
        for span in spans(len(edges) - 1, values_per_pass(backend.xp) // Nodes.width(params)):
            starts, keys = edges[span.start : span.stop + 1], np.zeros(span.stop - span.start, np.uint64)
            rows = self.rows[starts[0] : starts[-1]].astype(np.int32)
            roots = Roots(rows, None if weights is None else weights.take(rows), starts - starts[0], keys)
            nodes = backend.root_stats(counting, targets, roots).nodes
            value, impurity = criteria.get(params.criterion).describe(nodes)
            yield backend.xp.maximum(nodes.sample_weight / total, TINY), value[:, 0], impurity

    def sides(self, n_left: Array, field: str) -> tuple[Array, Array]:
        """The "value" or "impurity" on the left and on the right of the splits after `n_left` rows."""
        n_left, backwards = to_host(n_left), self._replace(rows=self.rows[::-1])
        return self._prefixes(n_left, field), backwards._prefixes(len(self.rows) - n_left[::-1], field)[::-1]

    def _prefixes(self, sizes: np.ndarray, field: str) -> Array:
        xp, params, (targets, weights) = self.backend.xp, self.params, self.samples
        criterion, done, before = criteria.get(params.criterion), 0, list[list[Array]]()
        if criterion.has_medians:
            weight = to_fixed_point(xp.ones(len(targets)) if weights is None else weights)
            both = leading_medians(targets.take(self.rows), weight.take(self.rows), xp.asarray(sizes))
            return both[field == "impurity"]
        # Measured from the first target, a side keeps its digits however far the other lies.
        origin = 0 if params.n_classes or criterion.origin_is_zero else targets[self.rows[0]]
        result = xp.empty((len(sizes), *params.n_classes * (field == "value")))
        for new in self._replace(samples=Samples(targets - origin, weights)).segments(np.append(0, sizes)):
            joined = _accumulate(params, *map(xp.concatenate, zip(*before, new, strict=True)))
            part = (joined[1] + origin if field == "value" else joined[2])[len(before) :]
            result[done : done + len(part)] = part.reshape(-1, *result.shape[1:])
            done, before = done + len(part), [[array[-1:] for array in joined]]
        return result


def _accumulate(params: GrowthParams, weight: Array, value: Array, impurity: Array) -> tuple[Array, ...]:
    """The same three, for each segment joined with all those before it.

    A segment of numbers adds its own loss, and that of moving its mean and the old mean to the new one.
    That holds for any loss that the mean minimises, and no term is negative, so none cancels another.
    """
    xp, criterion = namespace_of(weight), criteria.get(params.criterion)
    running, sums = xp.cumsum(weight), xp.cumsum(weight[:, None] * value, axis=0)
    if params.n_classes:
        shares, whole = sums / sums.sum(axis=1, keepdims=True), 2.0**SUM_BITS
        return (
            running,
            shares,
            criterion.class_impurity(shares * whole, whole).sum(axis=1) / criterion.impurity_unit,
        )
    mean = sums[:, 0] / running
    loss = weight * (impurity + criterion.row_loss(value[:, 0], mean, 1.0))
    loss[1:] += running[:-1] * criterion.row_loss(mean[:-1], mean[1:], 1.0)
    return running, mean[:, None], xp.cumsum(loss) / running
