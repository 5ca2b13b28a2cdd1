"""From the records of a batch to its trees. It runs wherever the records are."""

import numpy as np

from gpu_dtree.arrays import Array, namespace_of, to_host
from gpu_dtree.backends import criteria
from gpu_dtree.backends.protocol import Columns
from gpu_dtree.growth.history import Records
from gpu_dtree.growth.thresholds import read_conditions
from gpu_dtree.model.tree import LEAF, LEVEL_FIELDS, UNDEFINED, Tree


def assemble(columns: Columns, records: Records, weight_unit: float) -> list[Tree]:
    xp, n_roots = namespace_of(records.parent), records.n_roots
    taken = xp.flatnonzero(records.cuts.list >= 0)
    conditions = read_conditions(columns, records, taken)

    # `order` lists the records that are nodes, tree by tree; `place` is its inverse.
    left = n_roots + 2 * taken
    order = xp.concatenate([xp.arange(n_roots), (left[:, None] + xp.arange(2)).ravel()])
    edges = np.array([0, len(order)])
    if n_roots > 1:
        root = records.nodes.root.take(order).astype(np.min_scalar_type(n_roots))
        by_root = xp.argsort(root, kind="stable")
        order = order.take(by_root)
        edges = to_host(xp.searchsorted(root.take(by_root), xp.arange(n_roots + 1, dtype=root.dtype)))
    place = xp.empty(len(records.nodes), np.int64)
    place[order] = xp.arange(len(order))
    nodes = records.nodes.take(order)
    first = xp.asarray(edges).take(nodes.root)
    parent = place.take(records.parent.take(taken))
    left = place.take(left) - first.take(parent)

    def by_node(of_cut: Array, at_leaves: int, dtype: type) -> Array:
        array = xp.full(len(nodes), at_leaves, dtype)
        array[parent] = of_cut.astype(dtype, copy=False)
        return array

    value, impurity = criteria.describe(nodes)
    arrays = {
        "children_left": by_node(left, LEAF, np.int64),
        "children_right": by_node(left + 1, LEAF, np.int64),
        "feature": by_node(conditions.feature, UNDEFINED, np.int64),
        "threshold": by_node(conditions.threshold, UNDEFINED, np.float64),
        "missing_go_to_left": by_node(conditions.missing_go_to_left, 0, np.uint8),
        "finer_than_float32": by_node(conditions.finer_than_float32, 0, np.uint8),
        "value": xp.ascontiguousarray(value),
        "impurity": impurity,
        "n_node_samples": nodes.rows.copy(),
        "weighted_n_node_samples": criteria.weight(nodes) * weight_unit,
    }
    levels = {name: np.empty(0, dtype) for name, dtype in LEVEL_FIELDS.items()}
    level_edges = np.zeros_like(edges)
    if len(conditions.level_cut):
        node = parent.take(conditions.level_cut)
        by_code = xp.argsort(node << 32 | conditions.level_code)
        node = node.take(by_code)
        level_edges = to_host(xp.searchsorted(node, xp.asarray(edges)))
        levels = {
            "level_node": node - first.take(node),
            "level_code": conditions.level_code.take(by_code),
            "level_goes_left": conditions.level_goes_left.take(by_code).astype(np.uint8),
        }

    def of_tree(arrays: dict[str, Array], edges: np.ndarray, tree: int) -> dict[str, Array]:
        return {name: array[int(edges[tree]) : int(edges[tree + 1])] for name, array in arrays.items()}

    task, n_features = nodes.task, len(columns.lists.first_of_column)
    n_classes = task.n_classes or (1,) * task.n_outputs
    return [
        Tree(of_tree(arrays, edges, tree) | of_tree(levels, level_edges, tree), n_features, n_classes)
        for tree in range(n_roots)
    ]
