"""Half the mean Poisson deviance, for counts and rates."""

from collections.abc import Callable

from gpu_dtree.arrays import Array, beside, device_of, namespace_of
from gpu_dtree.criteria.base import FORBIDDEN, TINY, ChannelSums, RegressionCriterion
from gpu_dtree.criteria.likelihood import deviance, likelihood
from gpu_dtree.exact_math import log
from gpu_dtree.records import Nodes


class Poisson(RegressionCriterion):
    origin_is_zero = True
    forbids_splits = True

    def check_targets(self, values: Array, weights: Array | None, subject: str) -> None:
        if float(values.min()) < 0:
            raise ValueError(
                f"Some value(s) of {subject} are negative which is not allowed for Poisson regression. "
                "Use criterion='squared_error'."
            )
        values, weights = (values, None) if weights is None else beside(values, weights)
        with device_of(values):
            if not float((values if weights is None else values * (weights > 0)).max()):
                raise ValueError(
                    f"Sum of {subject} is not strictly positive which is necessary for Poisson regression. "
                    "If y is not positive in any row that has weight, use 'squared_error', not Poisson."
                )

    def term(self, sums: ChannelSums, log: Callable) -> Array:
        """A side's mean must stay positive."""
        left, total = sums.left, sums.total
        term = sums.times_factor(likelihood(sums, left, total, log))
        return namespace_of(term).where((left == 0) != (left == total), FORBIDDEN, term)

    def score_size(self, nodes: Nodes) -> Array:
        return nodes.totals.sum(axis=1, dtype=float)

    def row_loss(self, unit: Array, mean: Array, factor: Array) -> Array:
        xp = namespace_of(unit)
        return xp.maximum(mean * deviance(unit / xp.maximum(mean, TINY), log), 0.0) * factor


CRITERION = Poisson()
