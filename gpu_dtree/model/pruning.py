"""Minimal cost-complexity pruning.

A tree costs its leaves' weighted impurity plus alpha for each leaf. So a split earns its gain and
pays alpha, and a split that does not pay for itself survives only if splits below it make up the loss.
A multiway split pays for each of its binary parts, and they stay or go together.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from gpu_dtree.model.importance import node_costs, weighted_gains
from gpu_dtree.model.tree import CATEGORY_FIELDS, LEAF, NODE_FIELDS, UNDEFINED, Tree

_ROUNDING_MARGIN = 1e-9
"""A relative change of alpha that outweighs the rounding in any sum of gains."""

_LEAF_VALUES = {
    "children_left": LEAF,
    "children_right": LEAF,
    "feature": UNDEFINED,
    "threshold": UNDEFINED,
    "missing_go_to_left": 0,
    "finer_than_float32": 0,
    "saw_missing": 0,
    "continues_split": 0,
}


def prune(tree: Tree, ccp_alpha: float) -> Tree:
    """The smallest subtree of least cost. As in scikit-learn, an alpha of 0 prunes nothing."""
    if ccp_alpha == 0:
        return tree
    gains = weighted_gains(tree)
    surely = _paying_splits(tree, gains, ccp_alpha * (1 + _ROUNDING_MARGIN))
    possibly = _paying_splits(tree, gains, ccp_alpha * (1 - _ROUNDING_MARGIN))
    if np.array_equal(surely, possibly):
        return keep_splits(tree, surely)
    # Alpha is at a step of the path, so the path's own arithmetic must say which side it is on.
    heads, alphas, _ = _links(tree, gains, possibly)
    possibly[heads[alphas <= ccp_alpha]] = False
    return keep_splits(tree, possibly)


def pruning_path(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The rising alphas at which the tree loses a branch, and its leaves' total impurity from then on."""
    is_split = tree.children_left != LEAF
    _, alphas, gains = _links(tree, weighted_gains(tree), is_split)
    unpruned = node_costs(tree)[~is_split].sum()
    return np.append(0.0, alphas[::-1]), np.cumsum(np.append(unpruned, gains[::-1]))


def collapse_alphas(tree: Tree) -> np.ndarray:
    """For each node, the alpha from which pruning has removed its split; 0 at a leaf."""
    is_split = tree.children_left != LEAF
    heads, link_alphas, _ = _links(tree, weighted_gains(tree), is_split)
    alphas = np.where(is_split, np.inf, 0.0)
    alphas[heads] = link_alphas
    parents = tree.parents()
    for level in list(tree.depths())[1:]:
        alphas[level] = np.minimum(alphas[level], alphas[parents[level]])
    return alphas


def keep_splits(tree: Tree, marked: np.ndarray) -> Tree:
    """A copy of `tree` in which every split outside the mask `marked` is a leaf."""
    is_split = _reachable_splits(tree, marked)
    kept = np.zeros(tree.node_count, bool)
    kept[0] = kept[tree.children_left[is_split]] = kept[tree.children_right[is_split]] = True
    new_id = np.cumsum(kept) - 1
    is_leaf = ~is_split[kept]

    arrays = {name: getattr(tree, name)[kept] for name in NODE_FIELDS}
    arrays |= {name: getattr(tree, name)[is_split[tree.category_node]] for name in CATEGORY_FIELDS}
    for name in ("children_left", "children_right", "category_node"):
        arrays[name] = new_id[arrays[name]]
    for name in _LEAF_VALUES.keys() & arrays.keys():
        arrays[name][is_leaf] = _LEAF_VALUES[name]
    return Tree(arrays, tree.n_features, tuple(tree.n_classes.tolist()))


def _splits_by_depth(tree: Tree) -> list[np.ndarray]:
    return [depth.start + np.flatnonzero(tree.children_left[depth] != LEAF) for depth in tree.depths()]


def _reachable_splits(tree: Tree, marked: np.ndarray) -> np.ndarray:
    """The marked splits whose ancestors are all marked."""
    reachable = marked & (tree.children_left != LEAF)
    for splits in _splits_by_depth(tree):
        left = tree.children_left[splits[~reachable[splits]]]
        reachable[left] = reachable[left + 1] = False
    return reachable


def _paying_splits(tree: Tree, gains: np.ndarray, alpha: float) -> np.ndarray:
    """A mask of the splits that survive at `alpha`, up to rounding."""
    profit = np.zeros(tree.node_count)
    for splits in reversed(_splits_by_depth(tree)):
        left = tree.children_left[splits]
        earned = gains[splits] - alpha + profit[left] + profit[left + 1]
        profit[splits] = np.where(tree.continues_split[splits], earned, np.maximum(earned, 0))
    return _reachable_splits(tree, (profit > 0) | (tree.continues_split == 1))


def _split_tops(tree: Tree) -> np.ndarray:
    """Each node itself or, for a part of a multiway split, that split's top node."""
    tops = np.where(tree.continues_split, tree.parents(), np.arange(tree.node_count))
    while tree.continues_split[tops].any():
        tops = tops[tops]
    return tops


def _links(tree: Tree, gains: np.ndarray, is_split: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The top node, alpha and total gain of each link, strongest first.

    A link is a connected group of splits that are pruned together, at their mean gain. Groups are
    taken strongest first. One whose parent is in a finished link is finished too. Any other
    cannot outlive its weaker parent, so it joins the parent's group. This takes O(n log n).
    """
    splits = np.flatnonzero(is_split & (tree.continues_split == 0))
    split_of = np.searchsorted(splits, _split_tops(tree))
    split_gains = np.bincount(split_of[is_split], gains[is_split], len(splits))
    sizes = np.bincount(split_of[is_split], minlength=len(splits))
    above_root = len(splits)

    parent = np.append(split_of, above_root)[tree.parents()[splits]].tolist()
    total, size = split_gains.tolist(), sizes.tolist()
    group = list(range(len(splits) + 1))
    taken = [False] * len(splits) + [True]
    grown: list[tuple[float, int]] = []
    heads = []
    for head in _strongest_first(split_gains / sizes, grown):
        if taken[head]:
            continue
        taken[head] = True
        above = _head_of(parent[head], group)
        if taken[above]:
            heads.append(head)
        else:
            group[head] = above
            total[above] += total[head]
            size[above] += size[head]
            heapq.heappush(grown, (-total[above] / size[above], -above))

    totals = np.array(total)[heads]
    return splits[heads], np.minimum.accumulate(totals / np.array(size)[heads]), totals


def _strongest_first(gains: np.ndarray, grown: list[tuple[float, int]]) -> Iterator[int]:
    """Merge the single splits with the heap `grown` of (-mean gain, -head). Of equals, deeper is first."""
    order = np.argsort(gains, kind="stable")[::-1]
    for single in zip((-gains[order]).tolist(), (-order).tolist(), strict=True):
        while grown and grown[0] < single:
            yield -heapq.heappop(grown)[1]
        yield -single[1]
    while grown:
        yield -heapq.heappop(grown)[1]


def _head_of(split: int, group: list[int]) -> int:
    """The top split of the group that holds `split`. Halves the way there for the next search."""
    while group[split] != split:
        group[split] = group[group[split]]
        split = group[split]
    return split
