"""The stopping rules that weigh a split against its whole tree. Unused ones cost nothing."""

from gpu_dtree import criteria
from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.protocol import Level
from gpu_dtree.exact_math import times_power_of_two
from gpu_dtree.growth.best_first import BestFirst
from gpu_dtree.params import ROUNDING
from gpu_dtree.records import Nodes, SplitRecords


class StoppingRules:
    def __init__(self, roots: Nodes) -> None:
        limit = roots.params.max_leaf_nodes
        self._roots, self._best_first = roots, None if limit is None else BestFirst(limit - 1, len(roots))

    def apply(self, level: Level, splits: SplitRecords) -> None:
        """Withdraw the splits that gain too little, or that best-first growth would never reach."""
        nodes, least = level.nodes, self._roots.params.min_impurity_decrease
        if not least and self._best_first is None:
            return
        roots, gain = self._roots[nodes.root], criteria.get(nodes.params.criterion).gain
        share = times_power_of_two(nodes.weight / roots.weight, nodes.weight_exponent - roots.weight_exponent)
        wanted = splits.feature >= 0
        if least:
            wanted &= gain(nodes, splits.score) * share >= least * (1 - ROUNDING)
        if self._best_first is not None:
            weighted_gain = gain(nodes, splits.score, in_units_of=roots) * share
            wanted = self._best_first.admit(*map(to_host, (level.source, nodes.root, weighted_gain, wanted)))
        _keep_only(splits, wanted)

    def finish(self, splits: SplitRecords) -> None:
        """Of the splits of all levels, withdraw those that later ones have pushed out of the budget."""
        if self._best_first is not None:
            _keep_only(splits, self._best_first.chosen())


def _keep_only(splits: SplitRecords, wanted: Array) -> None:
    xp = namespace_of(splits.words)
    splits.feature[:] = xp.where(xp.asarray(wanted), splits.feature, -1)
