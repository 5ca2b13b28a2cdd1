"""The mean distance from the median. It has no header: backends/median searches for its splits."""

from collections.abc import Callable

from gpu_dtree.arrays import Array
from gpu_dtree.criteria.base import ChannelSums, RegressionCriterion
from gpu_dtree.records import Nodes


class AbsoluteError(RegressionCriterion):
    has_logarithms = False
    has_medians = True

    def term(self, sums: ChannelSums, log: Callable) -> Array:
        raise TypeError("Sums do not give absolute errors. Wrap the backend with `for_criterion`.")

    def row_loss(self, unit: Array, mean: Array, factor: Array) -> Array:
        return abs(unit - mean) * factor

    def describe(self, nodes: Nodes) -> tuple[Array, Array]:
        return nodes.origins[:, :, None].copy(), self.impurity(nodes)


CRITERION = AbsoluteError()
