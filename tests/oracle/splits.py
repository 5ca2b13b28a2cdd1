"""Every candidate split of one column in one node."""

import numpy as np

from tests.oracle.criteria import weighted_median

MOST_CATEGORIES_TRIED_IN_FULL = 12
MOST_ORDERINGS = 8
MOST_SUMS_A_ROW = 16


class Splits:
    """The candidates, in the order that breaks ties, with the gain of each.

    The node's rows fall into groups, one for each distinct value and a last one for the missing.
    """

    def __init__(self, node, column):
        self.node = node
        values, self.group = np.unique(node.problem.groups[node.rows, column], return_inverse=True)
        self.n_groups, self.nominal = len(values), node.problem.kinds[column] == "nominal"
        sums = np.zeros((self.n_groups, node.terms.shape[1]), node.terms.dtype)
        np.add.at(sums, self.group, node.terms)
        groups = np.arange(self.n_groups)
        self.subsets = None
        has_medians = node.criterion == "absolute_error"
        if self.nominal and not has_medians and self.n_groups <= MOST_CATEGORIES_TRIED_IN_FULL:
            self.subsets = np.arange(1, 2 ** (self.n_groups - 1))[:, None] >> groups & 1 == 1
            left, right = self.subsets @ sums, ~self.subsets @ sums
        else:
            if self.nominal and has_medians:
                self.prefixes = list(_prefixes_by_median(node, self.group, self.n_groups))
            elif self.nominal:
                self.prefixes = list(_prefixes_by_mean(node, sums))
            else:
                self.prefixes = [(groups, groups[1:])]
                if np.isnan(values[-1]):
                    first = 1 if node.problem.directions[column] else 2  # else missing alone is a repeat
                    self.prefixes.append((np.roll(groups, 1), groups[first:]))
            left = np.vstack([sums[order].cumsum(axis=0)[sizes - 1] for order, sizes in self.prefixes])
            right = np.vstack(
                [sums[order[::-1]].cumsum(axis=0)[::-1][sizes] for order, sizes in self.prefixes]
            )
        if has_medians:
            sides = np.array([self.goes_left(index) for index in range(len(left))], bool)
            gains = node.absolute_gains(sides.reshape(-1, len(node.rows)))
        else:
            gains = node.gains(left, right)
        self.gains = np.where(allowed(node, left, right), gains, -np.inf)
        if node.problem.directions[column]:
            kept = [keeps_direction(node, column, self.goes_left(index)) for index in range(len(gains))]
            self.gains = np.where(kept, self.gains, -np.inf)
        self.best = self.gains.max(initial=-np.inf)

    def goes_left(self, index):
        """The rows of the node that a candidate sends left."""
        if self.subsets is not None:
            return self.subsets[index][self.group]
        for order, sizes in self.prefixes:
            if index < len(sizes):
                return np.isin(self.group, order[: sizes[index]])
            index -= len(sizes)
        raise IndexError(index)


def _prefixes_by_mean(node, sums):
    """Too many categories for every subset: split where a heavy channel's mean changes, in its order.

    For two classes, or one output's variance, the best subset of all is among these (Fisher, 1958).
    Otherwise a tree must do at least as well, unless it took some of too many classes as one.
    """
    channels = np.arange(len(node.means))
    if len(channels) > MOST_ORDERINGS:
        channels = channels[node.means > np.sort(node.means)[-MOST_ORDERINGS - 1] + 1e-9]
    yield np.arange(len(sums)), np.arange(0)
    if len(node.problem.n_classes) == 1 and len(sums) * len(node.means) > MOST_SUMS_A_ROW * len(node.rows):
        return
    is_rare = sums[:, 0] < node.problem.min_category_rows
    for channel in channels:
        means = np.where(is_rare, node.means[channel], sums[:, 2 + channel] / sums[:, 1])
        order = np.argsort(means)
        blur = node.noise * np.abs(node.channels[:, channel]).max() * node.weight / sums[order, 1]
        highest, lowest = means[order] + blur, means[order] - blur
        apart = np.maximum.accumulate(highest)[:-1] < np.minimum.accumulate(lowest[::-1])[::-1][1:]
        yield order, 1 + np.flatnonzero(apart)


def _prefixes_by_median(node, group, n_groups):
    """Order the categories by each output's median, and split where it changes."""
    is_rare = np.bincount(group) < node.problem.min_category_rows * (n_groups > MOST_CATEGORIES_TRIED_IN_FULL)
    for y, of_node in zip(node.y.T[:MOST_ORDERINGS], node.value()[:, 0], strict=False):
        medians = [weighted_median(y[group == each], node.shares[group == each]) for each in range(n_groups)]
        medians = np.where(is_rare, of_node, medians)
        order = np.argsort(medians)
        yield order, 1 + np.flatnonzero(np.diff(medians[order]))


def allowed(node, left, right, *, doubt=False):
    """Whether both sides meet the limits on leaves. Within rounding of the least weight, it is `doubt`."""
    problem, verdict = node.problem, True
    least_weight = problem.min_leaf_weight + (-1 if doubt else 1) * problem.leaf_weight_slack
    for side in left, right:
        verdict = verdict & (side[:, 0] >= problem.min_leaf_rows) & (side[:, 1] >= least_weight)
        if node.criterion == "poisson":
            verdict = verdict & (side[:, 2:][:, node.varies] > 0).all(axis=1)
    return verdict


def keeps_direction(node, column, goes_left, *, doubt=False):
    """Whether the children's values are in the column's order, and in bounds. A near tie is `doubt`."""
    if not (direction := node.problem.directions[column]):
        return True
    low, high = node.child_values(goes_left)[::direction]
    slack = 1e-12 * (np.abs(node.problem.y).max() or 1)
    return min(low - node.bounds[0], high - low, node.bounds[1] - high) >= (-slack if doubt else slack)


def child_bounds(node, column, goes_left):
    """A split on a constrained column parts its node's bounds midway between the children's values."""
    if not (direction := node.problem.directions[column]):
        return [node.bounds] * 2
    middle = np.clip(sum(node.child_values(goes_left)) / 2, *node.bounds)
    return [(node.bounds[0], middle), (middle, node.bounds[1])][::direction]


def all_splits(node):
    return [Splits(node, column) for column in range(len(node.problem.kinds))]


def may_be_split(node, depth):
    """Whether the rules that need no search leave the node open."""
    problem = node.problem
    return node.varies.any() and depth < problem.max_depth and len(node.rows) >= problem.min_split_rows
