"""From the records of a batch to its trees. It runs wherever the records are."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends.protocol import Columns
from gpu_dtree.growth.history import Records
from gpu_dtree.growth.thresholds import Conditions, read_conditions
from gpu_dtree.model.tree import CATEGORY_FIELDS, LEAF, NODE_FIELDS, UNDEFINED, Tree


def assemble(
    columns: Columns, records: Records, n_classes: tuple[int, ...], weight_unit: float
) -> list[Tree]:
    """`n_classes` is as a `Tree` takes it. `records.by_node` is used up."""
    xp, n_roots = namespace_of(records.parent), records.n_roots
    taken = xp.flatnonzero(records.made.cuts.list >= 0)
    conditions = read_conditions(columns, records.made, taken)
    left, root = n_roots + 2 * taken, records.by_node.pop("root")
    order, edges = _tree_by_tree(left, root, n_roots)
    arrays = {name: records.by_node.pop(name).take(order, axis=0) for name in list(records.by_node)}
    if weight_unit != 1:
        arrays["weighted_n_node_samples"] *= weight_unit

    place = xp.empty(len(root), np.int64)  # the inverse of `order`
    place[order] = xp.arange(len(order))
    parent = place.take(records.parent.take(taken))
    first = xp.asarray(edges).take(root.take(left))  # of each cut's tree
    left = place.take(left) - first
    del place
    for name, of_cut, at_leaves in (
        ("children_left", left, LEAF),
        ("children_right", left + 1, LEAF),
        ("feature", conditions.feature, UNDEFINED),
        ("threshold", conditions.threshold, UNDEFINED),
        ("missing_go_to_left", conditions.missing_go_to_left, 0),
        ("finer_than_float32", conditions.finer_than_float32, 0),
        ("saw_missing", conditions.saw_missing, 0),
    ):
        arrays[name] = xp.full(len(order), at_leaves, NODE_FIELDS[name])
        arrays[name][parent] = of_cut.astype(NODE_FIELDS[name], copy=False)
    arrays["continues_split"] = xp.zeros(len(order), np.uint8)
    levels, level_edges = _levels(conditions, parent, first, edges)

    def of_tree(arrays: dict[str, Array], edges: np.ndarray, tree: int) -> dict[str, Array]:
        return {name: array[int(edges[tree]) : int(edges[tree + 1])] for name, array in arrays.items()}

    n_features = columns.table.n_columns
    return [
        Tree(of_tree(arrays, edges, tree) | of_tree(levels, level_edges, tree), n_features, n_classes)
        for tree in range(n_roots)
    ]


def _tree_by_tree(left: Array, root: Array, n_roots: int) -> tuple[Array, np.ndarray]:
    """The records that are nodes, given each cut's left child, and where each tree starts among them."""
    xp = namespace_of(left)
    order = xp.concatenate([xp.arange(n_roots), (left[:, None] + xp.arange(2)).ravel()])
    if n_roots == 1:
        return order, np.array([0, len(order)])
    root = root.take(order)
    by_root = xp.argsort(root, kind="stable")
    edges = xp.searchsorted(root.take(by_root), xp.asarray(np.arange(n_roots + 1, dtype=root.dtype)))
    return order.take(by_root), to_host(edges)


def _levels(
    conditions: Conditions, parent: Array, first: Array, edges: np.ndarray
) -> tuple[dict[str, Array], np.ndarray]:
    """The `level_` arrays of all the trees, and where each tree starts in them."""
    if not len(conditions.level_cut):
        return {name: np.empty(0, dtype) for name, dtype in CATEGORY_FIELDS.items()}, np.zeros_like(edges)
    xp = namespace_of(parent)
    order = xp.argsort(parent.take(conditions.level_cut) << 32 | conditions.category_code)
    cut = conditions.level_cut.take(order)
    node = parent.take(cut)
    levels = {
        "category_node": node - first.take(cut),
        "category_code": conditions.category_code.take(order),
        "category_goes_left": conditions.category_goes_left.take(order).astype(np.uint8),
    }
    return levels, to_host(xp.searchsorted(node, xp.asarray(edges)))
