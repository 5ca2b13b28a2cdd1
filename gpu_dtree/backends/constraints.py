"""Whether a split is allowed, and the limits that nodes inherit. kernels/constraints.cuh is the twin."""

from typing import Any

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.exact_math import times_power_of_two
from gpu_dtree.params import ROUNDING
from gpu_dtree.records import Nodes, SplitRecords


def is_allowed(
    nodes: Nodes,
    node: Any,
    fewer_rows: Array,
    left_weight: Array,
    left_sum: Array = None,
    direction: Array = None,
) -> Array:
    """A mask of splits of `nodes[node]`. The arrays broadcast, and so may the result.

    `fewer_rows` are those of the smaller side, and `left_sum` is that of the first channel. `direction` is
    that of the feature's monotonic constraint, or None if it has none.
    """
    allowed = fewer_rows >= nodes.params.min_samples_leaf
    if not nodes.params.has_limits:
        return allowed
    xp, right_weight = namespace_of(left_weight), nodes.weight[node] - left_weight
    allowed = allowed & (xp.minimum(left_weight, right_weight) >= nodes.min_weight[node])
    if direction is None:
        return allowed
    with np.errstate(divide="ignore", invalid="ignore"):  # nothing is right of a node's last row
        left = nodes.means(left_sum, left_weight, node)
        right = nodes.means(nodes.totals[:, 0][node] - left_sum, right_weight, node)
    return allowed & keeps_direction(nodes, node, left, right, direction)


def keeps_direction(nodes: Nodes, node: Any, left: Array, right: Array, direction: Array) -> Array:
    """The monotonic part of `is_allowed`, from the children's values: their means or medians."""
    xp = namespace_of(left)
    low, high = xp.where(direction > 0, left, right), xp.where(direction > 0, right, left)
    return (direction == 0) | (nodes.lower[node] <= low) & (low <= high) & (high <= nodes.upper[node])


def set_limits(
    nodes: Nodes, roots: Nodes, parents: Nodes | None = None, splits: SplitRecords | None = None
) -> None:
    """Fill in the limits of roots, or of the children of `parents`."""
    least = roots.weight[nodes.root] * (nodes.params.min_weight_fraction_leaf * (1 - ROUNDING))
    rescale = np.minimum(roots.weight_exponent[nodes.root] - nodes.weight_exponent, 512)
    nodes.min_weight[:] = np.ceil(np.minimum(times_power_of_two(least, rescale), 2.0**62))
    nodes.lower[:], nodes.upper[:] = -np.inf, np.inf
    if parents is None or splits is None or nodes.params.monotonic_cst is None:
        return
    set_bounds(nodes, nodes.means(nodes.totals[:, 0], np.maximum(nodes.weight, 1)), parents, splits)


def set_bounds(nodes: Nodes, values: Array, parents: Nodes, splits: SplitRecords) -> None:
    """A split on a constrained feature bounds each child by the midpoint of the children's `values`."""
    xp = namespace_of(values)
    middle = xp.clip(values[0::2] * 0.5 + values[1::2] * 0.5, parents.lower, parents.upper)
    for child, side in (nodes[0::2], -splits.direction), (nodes[1::2], splits.direction):
        child.lower[:] = xp.where(side > 0, middle, parents.lower)
        child.upper[:] = xp.where(side < 0, middle, parents.upper)
