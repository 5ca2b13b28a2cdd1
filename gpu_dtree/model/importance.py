"""How much impurity each split, and each column, removes from a tree."""

import numpy as np

from gpu_dtree.model.tree import LEAF, Tree


def node_costs(tree: Tree) -> np.ndarray:
    """Each node's impurity times its share of the root's weight."""
    weights = tree.weighted_n_node_samples
    return weights / weights[0] * tree.impurity


def weighted_gains(tree: Tree) -> np.ndarray:
    """Each node's cost less its children's: 0 at a leaf, and never rounded to below 0."""
    costs = node_costs(tree)
    gains = costs - (costs[tree.children_left] + costs[tree.children_right])
    return np.where(tree.children_left == LEAF, 0.0, np.maximum(gains, 0.0))


def feature_gains(tree: Tree) -> np.ndarray:
    """The weighted gains of each column's splits, summed."""
    is_split = tree.children_left != LEAF
    gains = np.bincount(tree.feature[is_split], weighted_gains(tree)[is_split], minlength=tree.n_features)
    return gains.astype(np.float64, copy=False)  # with no split, NumPy gives integers


def feature_importances(tree: Tree) -> np.ndarray:
    """Each column's share of the tree's total gain; all 0 if the tree gains nothing."""
    gains = feature_gains(tree)
    total = gains.sum()
    return gains / total if total > 0 else np.zeros(tree.n_features)
