"""Scores for many classes, in a time that does not depend on their number.

A row that crosses the cut changes only its own class's term on each side, by an amount that
depends on the mass of that class before it. A stable sort by class brings those rows together.
The twin of kernels/score_classes.cu.
"""

from typing import NamedTuple

import numpy as np

from gpu_dtree.backends import criteria
from gpu_dtree.backends.cpu.tally import Samples
from gpu_dtree.backends.records import Nodes


class _Grouping(NamedTuple):
    """One output's rows by class, then node. Whatever the list, each group has the same positions."""

    labels: np.ndarray
    node: np.ndarray
    total: np.ndarray
    starts: np.ndarray


class ClassTerms:
    def __init__(self, nodes: Nodes, samples: Samples, node: np.ndarray, table: np.ndarray | None) -> None:
        self._nodes, self._task, self._mass, self._table = nodes, nodes.task, samples.mass, table
        self._squares = nodes.squares[: criteria.n_limbs(nodes.task), None]
        self._groupings = [self._group(labels, node) for labels in samples.amounts]
        if self._mass is None:  # then every list has the same changes, in this order
            ones = np.ones((1, len(node)), np.int64)
            self._shared = [self._grouped_changes(grouping, ones.copy()) for grouping in self._groupings]

    def changes(self, order: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """What each position adds to the sums of terms, and what those add up to in each node.

        Gini needs the two sides apart, entropy only their sum.
        """
        result: list[np.ndarray] = []
        for output, grouping in enumerate(self._groupings):
            by_class = np.argsort(grouping.labels.take(order), axis=1, kind="stable")
            by_class += np.arange(0, order.size, order.shape[1])[:, None]
            if self._mass is None:
                grouped = self._shared[output]
            else:
                grouped = self._grouped_changes(grouping, self._mass.take(order.take(by_class)))
            for side, change in enumerate(grouped):
                placed = np.empty((len(change), *order.shape), np.int64)
                for limb, of_limb in zip(placed, change, strict=True):
                    limb.ravel()[by_class] = of_limb
                if output:
                    result[side] += placed
                else:
                    result.append(placed)
        squares = self._squares
        return list(
            zip(result, [0 * squares] if self._task.logarithmic else [squares, -squares], strict=True)
        )

    def scores(self, sums: list[np.ndarray], left_mass: np.ndarray, node: np.ndarray) -> np.ndarray:
        mass = self._nodes.mass[node]
        if self._task.logarithmic:
            return criteria.entropy_score(self._task, sums[0], lambda x: self._term(x, mass), left_mass, mass)
        squares = self._squares[..., node]
        return criteria.gini_score(self._task, sums[0], sums[1] + squares, squares, left_mass, mass)

    def _term(self, amount: np.ndarray, node_mass: np.ndarray) -> np.ndarray:
        if self._table is not None:
            return self._table.take(amount, axis=1)
        return criteria.class_term(self._task, amount, criteria.mass_unit(self._task, node_mass))

    def _group(self, labels: np.ndarray, node: np.ndarray) -> _Grouping:
        narrow = labels.astype(np.min_scalar_type(self._task.n_channels))  # NumPy sorts these by radix
        by_class = np.argsort(narrow, kind="stable")
        label, node = labels[by_class], node[by_class]
        starts = np.flatnonzero(np.concatenate([[True], (label[1:] != label[:-1]) | (node[1:] != node[:-1])]))
        return _Grouping(narrow, node, self._nodes.totals[node, label], starts)

    def _grouped_changes(self, grouping: _Grouping, mass: np.ndarray) -> list[np.ndarray]:
        starts, node_mass = grouping.starts, self._nodes.mass[grouping.node]
        mass[:, starts[1:]] -= grouping.total[starts[:-1]]
        left = np.cumsum(mass, axis=1, out=mass)
        whole = self._term(grouping.total[None, starts], node_mass[starts])
        sides = [(self._term(left, node_mass), 0), (self._term(grouping.total - left, node_mass), whole)]
        if self._task.logarithmic:
            sides = [(sides[0][0] + sides[1][0], whole)]
        changes = []
        for terms, initial in sides:
            change = np.empty_like(terms)
            np.subtract(terms[..., 1:], terms[..., :-1], out=change[..., 1:])
            change[..., starts] = terms[..., starts] - initial
            changes.append(change)
        return changes
