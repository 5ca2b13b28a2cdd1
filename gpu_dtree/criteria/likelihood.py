"""The rise in a log-likelihood, for Poisson and entropy."""

from collections.abc import Callable

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.criteria.base import TINY, ChannelSums


def likelihood(sums: ChannelSums, left: Array, total: Array, log: Callable) -> Array:
    """L log((L / Wl) / (T / W)), plus the same on the right."""
    whole, weight = total.astype(np.float64), sums.nodes.weight[sums.node].astype(np.float64)

    def side(side_sum: Array, side_weight: Array) -> Array:
        ratio = side_sum * weight / (side_weight * namespace_of(left).maximum(whole, 1.0))
        return side_weight * (whole / weight) * deviance(ratio, log)

    return side(left, sums.left_weight) + side(total - left, sums.right_weight)


def deviance(ratio: Array, log: Callable) -> Array:
    """r log r - (r - 1). The linear parts sum to 0 over a node, and keep the digits of an r near 1."""
    return ratio * log(namespace_of(ratio).maximum(ratio, TINY)) - (ratio - 1.0)
