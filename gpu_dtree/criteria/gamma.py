"""Half the mean gamma deviance, for positive targets whose spread grows with their size."""

from collections.abc import Callable

import numpy as np

from gpu_dtree.arrays import Array, namespace_of
from gpu_dtree.criteria.base import TINY, ChannelSums, RegressionCriterion
from gpu_dtree.exact_math import log

_WIDEST_RATIO = 1e18
"""Beyond this, the least target is below one unit of a node's fixed point."""


class Gamma(RegressionCriterion):
    degree = 0
    origin_is_zero = True

    def check_targets(self, values: Array, weights: Array | None, subject: str) -> None:
        least, greatest = float(values.min()), float(values.max())
        if least <= 0:
            raise ValueError(
                f"Some values of {subject} are not positive, which criterion='gamma' does not allow. "
                "Use 'poisson' if there are zeros, or 'squared_error'."
            )
        if greatest > least * _WIDEST_RATIO:
            raise ValueError(
                f"The values of {subject} differ by a factor of over {_WIDEST_RATIO:g}, which is too wide "
                "for criterion='gamma'. Fit their logarithm with 'squared_error'."
            )

    def term(self, sums: ChannelSums, log: Callable) -> Array:
        """Each side's weight times the loss of its mean about the node's. A constant output has none."""
        total = sums.total
        mean = total.astype(np.float64) / sums.nodes.weight[sums.node]
        left = sums.left_weight * _deviance(sums.left / sums.left_weight, mean, log)
        return left + sums.right_weight * _deviance((total - sums.left) / sums.right_weight, mean, log)

    def row_loss(self, unit: Array, mean: Array, factor: Array) -> Array:
        return _deviance(unit, mean, log)


def _deviance(value: Array, mean: Array, log: Callable) -> Array:
    """r - 1 - log r, where r is the value over the mean; 0 if both are 0."""
    xp = namespace_of(value)
    ratio = xp.maximum(value, TINY) / xp.maximum(mean, TINY)
    return xp.maximum(ratio - 1.0 - log(ratio), 0.0)


CRITERION = Gamma()
