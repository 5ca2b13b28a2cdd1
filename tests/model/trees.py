"""Trees built without the growth engine, for tests that need a given shape or size."""

import numpy as np

from gpu_dtree.model.tree import FIELDS, LEAF, UNDEFINED, Tree


def from_children(left, gains):
    """A regression tree on one column whose split i has the weighted gain `gains[i]`, with pure leaves."""
    left = np.asarray(left, np.int64)
    is_leaf = left == LEAF
    arrays = {
        name: np.zeros(0 if name.startswith("category_") else len(left), dtype)
        for name, dtype in FIELDS.items()
    }
    arrays |= {
        "children_left": left,
        "children_right": np.where(is_leaf, LEAF, left + 1),
        "feature": np.where(is_leaf, UNDEFINED, 0),
        "threshold": np.where(is_leaf, UNDEFINED, np.arange(len(left)) + 0.5),
        "value": np.arange(len(left), dtype=float).reshape(-1, 1, 1),
    }
    rows, cost = np.ones(len(left), np.int64), np.zeros(len(left))
    for depth in reversed(list(Tree(arrays, 1, (1,)).depths())):
        splits = depth.start + np.flatnonzero(~is_leaf[depth])
        rows[splits] = rows[left[splits]] + rows[left[splits] + 1]
        cost[splits] = cost[left[splits]] + cost[left[splits] + 1] + np.asarray(gains)[splits]
    arrays |= {
        "n_node_samples": rows,
        "weighted_n_node_samples": rows * 1.0,
        "impurity": cost * rows[0] / rows,
    }
    return Tree(arrays, 1, (1,))


def random_children(rng, depth, split_chance):
    """`children_left` of a random shape, in which pairs of siblings are not in their parents' order."""
    levels, width, stop = [], 1, 1
    for level in range(depth + 1):
        splits = np.flatnonzero(rng.random(width) < (0 if level == depth else split_chance if level else 1))
        left = np.full(width, LEAF)
        left[rng.permutation(splits)] = stop + 2 * np.arange(len(splits))
        levels.append(left)
        width = 2 * len(splits)
        stop += width
    return np.concatenate(levels)


def chain_children(depth):
    left = np.full(2 * depth + 1, LEAF)
    left[: 2 * depth : 2] = np.arange(1, 2 * depth, 2)
    return left


def from_sklearn(theirs):
    """A scikit-learn `tree_`, renumbered a level at a time."""
    order = [0]
    for node in order:
        if theirs.children_left[node] != LEAF:
            order += [theirs.children_left[node], theirs.children_right[node]]
    new_id = np.append(np.argsort(order), LEAF)
    arrays = {
        name: getattr(theirs, name)[order].astype(dtype)
        if hasattr(theirs, name)
        else np.zeros(0 if name.startswith("category_") else len(order), dtype)
        for name, dtype in FIELDS.items()
    }
    for name in ("children_left", "children_right"):
        arrays[name] = new_id[arrays[name]]
    return Tree(arrays, theirs.n_features, tuple(theirs.n_classes.tolist()))
