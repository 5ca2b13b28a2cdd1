"""ID3 and C4.5's choice of splits, by plain recursion over a float matrix in which NaN is missing."""

from dataclasses import dataclass, field

import numpy as np

TIE = 1e-10


@dataclass
class Node:
    rows: np.ndarray
    feature: int = -1
    gain: float = 0.0
    """Times the node's share of the weight."""
    branches: list = field(default_factory=list)

    def shape(self):
        """What a fitted tree must agree in: the feature and the branches' shapes, or a leaf's rows."""
        if not self.branches:
            return tuple(self.rows.tolist())
        return self.feature, frozenset(branch.shape() for branch in self.branches)


@dataclass
class Id3:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    nominal: list
    criterion: str = "entropy"
    max_depth: float = np.inf
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: float = np.inf

    def tree(self):
        root = self.grow(np.flatnonzero(self.weights), 0)
        frontier, n_leaves = [root], 1
        while frontier:
            node = frontier.pop(int(np.argmax([each.gain for each in frontier])))
            if not node.branches or n_leaves + len(node.branches) - 1 > self.max_leaf_nodes:
                node.branches = []
                continue
            n_leaves += len(node.branches) - 1
            frontier += node.branches
        return root

    def grow(self, rows, depth):
        if depth >= self.max_depth or len(rows) < self.min_samples_split or self.impurity(rows) < TIE:
            return Node(rows)
        splits = {}
        for feature in range(self.X.shape[1]):
            if allowed := [parts for parts in self.divisions(rows, feature) if self.allows(parts)]:
                splits[feature] = allowed[first_best([self.gain(rows, parts) for parts in allowed])]
        if not splits:
            return Node(rows)
        gains = merits = np.array([self.gain(rows, parts) for parts in splits.values()])
        if self.criterion == "gain_ratio":
            information = [entropy([self.weights[part].sum() for part in parts]) for parts in splits.values()]
            merits = np.where(gains >= gains.mean() - TIE, gains / information, -1)
        best = first_best(merits)
        feature, gain = list(splits)[best], gains[best] * self.weights[rows].sum() / self.weights.sum()
        if gain < self.min_impurity_decrease - TIE:
            return Node(rows)
        return Node(rows, feature, gain, [self.grow(part, depth + 1) for part in splits[feature]])

    def divisions(self, rows, feature):
        values = self.X[rows, feature]
        missing, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
        if feature in self.nominal:
            return [[rows[values == each] for each in distinct] + [rows[missing]] * int(missing.any())]
        lefts = [values <= each for each in distinct]
        lefts += [missing, *(left | missing for left in lefts)] if missing.any() else []
        return [[rows[left], rows[~left]] for left in lefts]

    def allows(self, parts):
        least_weight = self.min_weight_fraction_leaf * self.weights.sum() - TIE
        return 2 <= len(parts) <= self.max_leaf_nodes and all(
            len(part) >= self.min_samples_leaf and self.weights[part].sum() >= least_weight for part in parts
        )

    def gain(self, rows, parts):
        below = sum(self.weights[part].sum() * self.impurity(part) for part in parts)
        return self.impurity(rows) - below / self.weights[rows].sum()

    def impurity(self, rows):
        totals = [np.bincount(labels, self.weights[rows]) for labels in self.y[rows].reshape(len(rows), -1).T]
        if self.criterion == "gini":
            return np.mean([1 - ((each / each.sum()) ** 2).sum() for each in totals])
        return np.mean([entropy(each) for each in totals])


def entropy(weights):
    shares = np.array([weight for weight in weights if weight]) / sum(weights)
    return -(shares * np.log2(shares)).sum()


def first_best(merits):
    return int(np.argmax(np.array(merits) >= max(merits) - TIE))
