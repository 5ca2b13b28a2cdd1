"""The growth loop, and the rules that stop it."""

from collections.abc import Callable

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends import criteria
from gpu_dtree.backends.exact_math import times_power_of_two
from gpu_dtree.backends.protocol import Columns
from gpu_dtree.backends.records import Cuts, Nodes
from gpu_dtree.backends.task import Roots, Task
from gpu_dtree.growth.best_first import BestFirst
from gpu_dtree.growth.history import History
from gpu_dtree.growth.sampling import draw_lists
from gpu_dtree.params import GrowthParams

_ROUNDING = 1e-12
"""A limit that is met to within this share counts as met."""


def grow_levels(
    columns: Columns,
    task: Task,
    roots: Roots,
    params: GrowthParams,
    room: int,
    report: Callable[[float], None],
) -> History:
    """Grow a tree from each root. The history may take `room` bytes on the device.

    After each level, `report` gets the share of the rows that have reached a leaf.
    """
    n_rows, min_rows = len(roots.rows), max(params.min_samples_split, 2 * params.min_samples_leaf)
    frontier = columns.plant(task, roots, min_rows)
    del roots
    history, rules = History(frontier.newest, n_rows, room), _Rules(params, frontier.newest)
    while len(frontier.open):
        count = params.max_features
        lists = None if count is None else draw_lists(frontier, columns.lists, count)
        cuts = frontier.best_cuts(lists, rules.min_mass(frontier.open))
        rules.veto(frontier.open, frontier.source, cuts)
        history.add(frontier.source, cuts, frontier.divide(cuts))
        if history.depth == params.max_depth:
            break
        frontier.advance(min_rows)
        report(1 - frontier.n_rows / n_rows)
    if rules.best_first is not None:
        history.keep_only(rules.best_first.chosen())
    return history


class _Rules:
    """The stopping rules that weigh a node against its whole tree. Unused ones cost nothing."""

    def __init__(self, params: GrowthParams, roots: Nodes) -> None:
        self._params, self._roots = params, roots
        limit = params.max_leaf_nodes
        self.best_first = None if limit is None else BestFirst(limit - 1, len(roots))

    def min_mass(self, nodes: Nodes) -> Array | None:
        """The least mass of a leaf, in each node's own units."""
        if not self._params.min_weight_fraction_leaf:
            return None
        xp, roots = namespace_of(nodes.words), self._roots
        least = roots.mass[nodes.root] * (self._params.min_weight_fraction_leaf * (1 - _ROUNDING))
        growth = xp.minimum(roots.weight_exponent[nodes.root] - nodes.weight_exponent, 512)
        return xp.ceil(xp.minimum(times_power_of_two(least, growth), 2.0**62)).astype(np.int64)

    def veto(self, nodes: Nodes, source: Array, cuts: Cuts) -> None:
        """Withdraw the cuts that gain too little, or that best-first growth would never reach."""
        least = self._params.min_impurity_decrease
        if not least and self.best_first is None:
            return
        xp = namespace_of(source)
        roots = self._roots.take(nodes.root)
        share = times_power_of_two(nodes.mass / roots.mass, nodes.weight_exponent - roots.weight_exponent)
        wanted = cuts.list >= 0
        if least:
            wanted &= criteria.gain(nodes, cuts.score) * share >= least * (1 - _ROUNDING)
        if self.best_first is not None:
            gain = criteria.gain(nodes, cuts.score, in_units_of=roots) * share
            wanted = xp.asarray(self.best_first.admit(*map(to_host, (source, nodes.root, gain, wanted))))
        cuts.list[:] = xp.where(wanted, cuts.list, -1)
