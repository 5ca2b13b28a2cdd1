"""Scores for many classes, in a time that does not depend on their number.

A row that crosses the split changes only its own class's term on each side, by an amount that
depends on the weight of that class before it. A stable sort by class brings those rows together.
The twin of kernels/score_classes.cuh.
"""

from typing import NamedTuple

import numpy as np

from gpu_dtree import criteria
from gpu_dtree.backends.cpu.level import Rows
from gpu_dtree.criteria.base import node_terms
from gpu_dtree.records import Nodes


class _Grouping(NamedTuple):
    """One output's rows by class, then node. Whatever the column, each group has the same positions."""

    labels: np.ndarray
    node: np.ndarray
    total: np.ndarray
    starts: np.ndarray


class ClassTerms:
    def __init__(self, nodes: Nodes, rows: Rows, node: np.ndarray, table: np.ndarray | None) -> None:
        self._nodes, self._weight, self._table = nodes, rows.fixed_weight, table
        self._criterion = criteria.get(nodes.params.criterion)
        self._groupings = [self._group(labels, node) for labels in rows.fixed_target]
        if self._weight is None:  # then every column has the same changes, in this order
            ones = np.ones((1, len(node)), np.int64)
            self._shared = [self._grouped_changes(grouping, ones.copy()) for grouping in self._groupings]

    def changes(self, order: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """What each position adds to each side's terms, or to both, and what those add up to in each node."""
        result: list[np.ndarray] = []
        for output, grouping in enumerate(self._groupings):
            by_class = np.argsort(grouping.labels.take(order), axis=1, kind="stable")
            by_class += np.arange(0, order.size, order.shape[1])[:, None]
            if self._weight is None:
                grouped = self._shared[output]
            else:
                grouped = self._grouped_changes(grouping, self._weight.take(order.take(by_class)))
            for side, change in enumerate(grouped):
                placed = np.empty((len(change), *order.shape), np.int64)
                for limb, of_limb in zip(placed, change, strict=True):
                    limb.ravel()[by_class] = of_limb
                if output:
                    result[side] += placed
                else:
                    result.append(placed)
        whole = node_terms(self._nodes, len(result[0]))[:, None]
        return list(zip(result, [whole, -whole] if self._criterion.sides_apart else [0 * whole], strict=True))

    def scores(self, sums: list[np.ndarray], left_weight: np.ndarray, node: np.ndarray) -> np.ndarray:
        left, right_change = [*sums, None][:2]
        return self._criterion.multiclass_score(
            self._nodes,
            node,
            left_weight,
            left,
            right_change,
            lambda x: self._term(x, self._nodes.weight[node]),
        )

    def _term(self, weight: np.ndarray, node_weight: np.ndarray) -> np.ndarray:
        if self._table is not None:
            return self._table.take(weight, axis=1)
        return self._criterion.class_term(self._nodes.params, weight, node_weight)

    def _group(self, labels: np.ndarray, node: np.ndarray) -> _Grouping:
        narrow = labels.astype(
            np.min_scalar_type(self._nodes.params.n_channels)
        )  # NumPy sorts these by radix
        by_class = np.argsort(narrow, kind="stable")
        label, node = labels[by_class], node[by_class]
        starts = np.flatnonzero(np.concatenate([[True], (label[1:] != label[:-1]) | (node[1:] != node[:-1])]))
        return _Grouping(narrow, node, self._nodes.totals[node, label], starts)

    def _grouped_changes(self, grouping: _Grouping, weight: np.ndarray) -> list[np.ndarray]:
        starts, node_weight = grouping.starts, self._nodes.weight[grouping.node]
        weight[:, starts[1:]] -= grouping.total[starts[:-1]]
        left = np.cumsum(weight, axis=1, out=weight)
        whole = self._term(grouping.total[None, starts], node_weight[starts])
        sides = [(self._term(left, node_weight), 0), (self._term(grouping.total - left, node_weight), whole)]
        if not self._criterion.sides_apart:
            sides = [(sides[0][0] + sides[1][0], whole)]
        changes = []
        for terms, initial in sides:
            change = np.empty_like(terms)
            np.subtract(terms[..., 1:], terms[..., :-1], out=change[..., 1:])
            change[..., starts] = terms[..., starts] - initial
            changes.append(change)
        return changes
