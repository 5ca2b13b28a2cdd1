"""The part of a fitted tree that the text and the plot show, node by node, in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from gpu_dtree.explain.labels import branch_labels, level_label, printable
from gpu_dtree.model.tree import LEAF, Tree

_MAX_OUTPUTS = 4


@dataclass(frozen=True)
class Entry:
    """One node that is shown."""

    node: int
    parent: int | None
    depth: int
    """Counted from the first node shown."""
    is_last: bool
    """Whether no sibling follows."""
    column: str
    test: str
    """What `column` must satisfy for a row to come here from the parent."""
    prediction: str
    rows: str
    hidden: str
    """A note on the nodes below that are left out, if any are."""


@dataclass(frozen=True)
class Outline:
    tree: Tree
    title: str
    """Which of a forest's trees this is; empty for a single tree."""
    entries: list[Entry]
    """Each node, then its left branch, then its right one."""


def outline(
    estimator: Any,
    *,
    tree: int,
    node: int,
    max_depth: int | None,
    max_levels: int | None,
    digits: int | None,
    feature_names: Sequence[str] | None,
    class_names: Sequence[Any] | None,
    max_ends: int | None = None,
) -> Outline:
    """Describe `node` and `max_depth` levels below it, or fewer so as to end in `max_ends` branches."""
    model, title = _chosen_tree(estimator, tree)
    check_scalar(node, "node", Integral, min_val=0, max_val=model.node_count - 1)
    limits = {"max_depth": (max_depth, 0), "max_levels": (max_levels, 1), "digits": (digits, 1)}
    for name, (value, least) in limits.items():
        if value is not None:
            check_scalar(value, name, Integral, min_val=least)
    names = _names(feature_names, [column.name for column in estimator.schema_], "feature_names")
    names = [printable(name) for name in names]

    shown, last_depth = _shown_nodes(model, node, max_depth, max_ends)
    classes = _classes(estimator, class_names)
    predictions = dict(zip(shown.tolist(), _predictions(model.value[shown], classes), strict=True))
    below = _nodes_below(model)

    entries = []
    waiting: list[tuple[int, int | None, int, bool, str, str]] = [
        (node, None, 0, True, f"node {node}" if node else "all rows", "")
    ]
    while waiting:
        here, parent, depth, is_last, name, test = waiting.pop()
        hidden = f"{below[here]:,} nodes below node {here}" if below[here] and depth == last_depth else ""
        rows = int(model.n_node_samples[here])
        count = f"{rows:,} row{'s' * (rows != 1)}"
        entries.append(Entry(here, parent, depth, is_last, name, test, predictions[here], count, hidden))
        if below[here] and not hidden:
            feature, left = model.feature[here], int(model.children_left[here])
            tests = branch_labels(model, here, estimator.schema_[feature], max_levels, digits)
            waiting.append((left + 1, here, depth + 1, True, names[feature], tests[1]))
            waiting.append((left, here, depth + 1, False, names[feature], tests[0]))
    return Outline(model, title, entries)


def _chosen_tree(estimator: Any, index: int) -> tuple[Tree, str]:
    check_is_fitted(estimator)
    members = getattr(estimator, "estimators_", [estimator])
    check_scalar(index, "tree", Integral, min_val=0, max_val=len(members) - 1)
    member = members[index]
    return member.tree_, "" if member is estimator else f"Tree {index} of a forest of {len(members):,}"


def _names(given: Sequence[Any] | None, own: Sequence[Any], argument: str) -> Sequence[Any]:
    if given is None:
        return own
    if isinstance(given, str) or len(given) != len(own):
        raise ValueError(f"{argument} must be a list of {len(own)} names.")
    return list(given)


def _classes(estimator: Any, class_names: Sequence[Any] | None) -> list[Sequence[Any]] | None:
    """The class names of each output; None for regression."""
    if not is_classifier(estimator):
        return None
    if estimator.n_outputs_ == 1:
        return [_names(class_names, estimator.classes_, "class_names")]
    given = _names(class_names, estimator.classes_, "class_names")
    return [
        _names(names, own, "each output's class_names")
        for names, own in zip(given, estimator.classes_, strict=True)
    ]


def _shown_nodes(tree: Tree, top: int, max_depth: int | None, max_ends: int | None) -> tuple[np.ndarray, int]:
    """The nodes to show, and the depth of the deepest."""
    levels, n_ends = [np.array([top])], 1
    while max_depth is None or len(levels) <= max_depth:
        left = tree.children_left[levels[-1]]
        left = left[left != LEAF]
        n_ends += len(left)
        if not len(left) or (max_ends is not None and n_ends > max_ends):
            break
        levels.append(np.append(left, left + 1))
    return np.concatenate(levels), len(levels) - 1


def _nodes_below(tree: Tree) -> np.ndarray:
    below = np.zeros(tree.node_count, np.int64)
    for depth in reversed(list(tree.depths())):
        left = tree.children_left[depth]
        below[depth] = np.where(left == LEAF, 0, below[left] + below[tree.children_right[depth]] + 2)
    return below


def _predictions(values: np.ndarray, classes: list[Sequence[Any]] | None) -> list[str]:
    """What each node predicts, from `values` of shape (nodes, outputs, classes or 1)."""
    n_outputs = values.shape[1]
    by_output = [
        _means(values[:, output, 0]) if classes is None else _best_classes(values[:, output], classes[output])
        for output in range(min(n_outputs, _MAX_OUTPUTS))
    ]
    if n_outputs == 1:
        return by_output[0]
    rest = f", ... {n_outputs - _MAX_OUTPUTS:,} more" if n_outputs > _MAX_OUTPUTS else ""
    return [f"[{', '.join(labels)}{rest}]" for labels in zip(*by_output, strict=True)]


def _best_classes(shares: np.ndarray, names: Sequence[Any]) -> list[str]:
    labels = [level_label(name) for name in names]
    best = shares.max(axis=1)
    percent = np.where(best < 1, np.minimum(np.round(100 * best, 1), 99.9), 100)  # 100% means pure
    return [f"{labels[k]} ({share:g}%)" for k, share in zip(shares.argmax(axis=1), percent, strict=True)]


def _means(means: np.ndarray) -> list[str]:
    """Means to six digits, and to more if they share an offset that would hide their differences."""
    size, spread = np.abs(means).max(), np.ptp(means)
    digits = min(17, max(6, 4 + math.ceil(math.log10(size / spread)))) if spread else 15
    return [repr(float(f"{mean:.{digits}g}")).removesuffix(".0") for mean in means.tolist()]
