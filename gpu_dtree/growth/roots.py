"""From targets, sample weights and a bootstrap to the rows that trees start from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.bagging import Bagger, root_keys
from gpu_dtree.backends.protocol import Backend, Roots, Samples
from gpu_dtree.data.table import Table, Targets
from gpu_dtree.params import MAX_TARGET_VALUES, Bootstrap, GrowthParams, Weighting


def check_limits(table: Table, n_outputs: int = 1, n_draws: int = 0) -> None:
    for count, source in (table.n_rows, "X has"), (n_draws, "max_samples draws"):
        if count * n_outputs >= MAX_TARGET_VALUES:
            raise ValueError(
                f"{source} {count:,} rows for {n_outputs} output(s), but rows times outputs must stay below "
                f"{MAX_TARGET_VALUES:,}. Use fewer rows."
            )


def prepare(
    backend: Backend, targets: Targets, params: GrowthParams, bootstrap: Bootstrap | None = None
) -> tuple[GrowthParams, Samples]:
    """The targets and weights on the backend, and `params` with what follows from them."""
    xp, (n_rows, n_outputs) = backend.xp, targets.values.shape
    values = xp.ascontiguousarray(backend.asarray(targets.values))
    if len(targets.n_classes) > 1:
        values = values + xp.asarray(np.cumsum([0, *targets.n_classes[:-1]], dtype=np.int32))
    weights = None if targets.weights is None else xp.ascontiguousarray(backend.asarray(targets.weights))
    params = replace(params, n_rows=n_rows, n_outputs=n_outputs, n_classes=targets.n_classes)
    if bootstrap is None:
        return _with_weighting(params, weights), Samples(values, weights)
    weighting = Weighting.REAL if bootstrap.balanced else Weighting.INTEGER
    return replace(params, weighting=weighting, max_weight=bootstrap.n_draws), Samples(values, weights)


def whole_roots(params: GrowthParams, samples: Samples, seeds: Sequence[int | None] = (None,)) -> Roots:
    """A root for each seed, with every row that has weight."""
    xp, weights = namespace_of(samples.targets), samples.weights
    rows = (
        xp.arange(params.n_rows, dtype=np.int32)
        if weights is None
        else xp.flatnonzero(weights).astype(np.int32)
    )
    if weights is not None and len(rows) < params.n_rows:
        weights = weights.take(rows)
    if params.weighting is Weighting.UNWEIGHTED:
        weights = None
    starts = np.arange(len(seeds) + 1) * len(rows)
    if len(seeds) > 1:
        rows, weights = xp.tile(rows, len(seeds)), None if weights is None else xp.tile(weights, len(seeds))
    return Roots(rows, weights, starts, root_keys(seeds))


def bagged_roots(
    backend: Backend, params: GrowthParams, samples: Samples, bagger: Bagger, seeds: Sequence[int | None]
) -> Roots:
    """A root for each seed, in which a row weighs as much as it was drawn."""
    roots = Roots(*backend.draw_bags(bagger, seeds), root_keys(seeds))
    return _balanced(params, samples, roots) if params.weighting is Weighting.REAL else roots


def given_roots(
    params: GrowthParams, samples: Samples, node_of_row: Array | None, n_nodes: int
) -> tuple[Roots, np.ndarray]:
    """A root for each of a caller's nodes that has rows, and those nodes. Rows of node -1 are left out."""
    if node_of_row is None:
        return whole_roots(params, samples), np.zeros(1, np.int64)
    xp, weights = namespace_of(node_of_row), samples.weights
    node = node_of_row if weights is None else xp.where(weights > 0, node_of_row, -1)
    node = node.astype(np.min_scalar_type(-n_nodes - 1))  # narrow keys sort faster
    order = xp.argsort(node, kind="stable")
    edges = to_host(xp.searchsorted(node.take(order), xp.asarray(np.arange(n_nodes + 1, dtype=node.dtype))))
    rows, filled = order[int(edges[0]) :], np.flatnonzero(np.diff(edges))
    starts, keys = np.append(edges[filled], edges[-1]) - edges[0], np.zeros(len(filled), np.uint64)
    weights = None if weights is None or params.weighting is Weighting.UNWEIGHTED else weights.take(rows)
    return Roots(rows.astype(np.int32), weights, starts, keys, disjoint=True), filled


def _with_weighting(params: GrowthParams, weights: Array | None) -> GrowthParams:
    """Sort sample weights into the three kinds that the backends sum exactly."""
    if weights is None:
        return replace(params, max_weight=params.n_rows)
    xp, greatest = namespace_of(weights), float(weights.max())
    # Integers this small add up exactly in any order.
    if 1 < greatest < MAX_TARGET_VALUES and bool((xp.rint(weights) == weights).all()):
        total = int(weights.sum())
        if total * params.n_outputs < MAX_TARGET_VALUES:
            return replace(params, weighting=Weighting.INTEGER, max_weight=total)
    n_kept = int(xp.count_nonzero(weights))
    if int(xp.count_nonzero(weights == greatest)) == n_kept:
        return replace(params, max_weight=n_kept, weight_unit=greatest)
    return replace(params, weighting=Weighting.REAL, max_weight=n_kept)


def _balanced(params: GrowthParams, samples: Samples, roots: Roots) -> Roots:
    """Scale the counts so that, for each output, the classes in a bag weigh the same."""
    xp, n_trees, weights, first = namespace_of(roots.rows), len(roots.keys), roots.weights, 0
    tree = xp.searchsorted(xp.asarray(roots.starts[1:]), xp.arange(len(roots.rows)), side="right")
    for output, n_classes in enumerate(params.n_classes):
        group = tree * n_classes + (samples.targets[:, output].take(roots.rows) - first)
        drawn = xp.bincount(group, weights=roots.weights, minlength=n_trees * n_classes).reshape(n_trees, -1)
        shares = drawn * (drawn > 0).sum(axis=1, keepdims=True)
        weights = weights * (params.max_weight / shares.take(group))
        first += n_classes
    return roots._replace(weights=weights)
