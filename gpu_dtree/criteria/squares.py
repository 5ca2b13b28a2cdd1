"""The fall in a sum of squares, for squared error and Gini: (2 (L Wr - R Wl))² / (Wl Wr)."""

from collections.abc import Callable

from gpu_dtree.arrays import Array
from gpu_dtree.criteria.base import ChannelSums, Criterion


class SumOfSquares(Criterion):
    has_logarithms = False

    def term(self, sums: ChannelSums, log: Callable) -> Array:
        return squared_imbalance(sums, sums.left, sums.total - sums.left, 2.0)

    def finish(self, terms: Array, left_weight: Array, right_weight: Array) -> Array:
        terms /= left_weight * right_weight
        return terms


def squared_imbalance(sums: ChannelSums, left: Array, right: Array, scale: float) -> Array:
    """`scale` times `left` and `right` are twice the sums on each side."""
    imbalance = left * (scale * sums.right_weight)
    imbalance -= right * (scale * sums.left_weight)
    imbalance = sums.times_factor(imbalance)
    imbalance *= imbalance
    return imbalance
