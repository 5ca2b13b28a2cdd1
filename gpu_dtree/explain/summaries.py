"""What each node predicts and holds, in words."""

import math
from collections.abc import Sequence

import numpy as np

from gpu_dtree.explain.fitted import Fitted
from gpu_dtree.explain.labels import category_label, listed, number_label, printable, rounded
from gpu_dtree.model.tree import Tree

_MAX_OUTPUTS = 4
_IMPURITIES = {"log_loss": "entropy", "gain_ratio": "entropy", "friedman_mse": "squared error"}


def is_weighted(model: Fitted, tree: Tree) -> bool:
    """Whether the tree's shares and means may differ from those of its rows."""
    if model.has_class_weight or (tree.weighted_n_node_samples != tree.n_node_samples).any():
        return True
    # Weights that average to one show in class counts that are not whole.
    counts = tree.value * tree.n_node_samples[:, None, None]
    return bool(model.classes) and not model.is_monotonic and not np.allclose(counts, counts.round(), 0, 1e-5)


def target(model: Fitted, weighted: bool) -> str:
    """The line that names what is predicted; empty if there is nothing to say."""
    names = [
        printable(f"y{output}" if name is None else name) for output, name in enumerate(model.target_names)
    ]
    label = listed(names[:_MAX_OUTPUTS], len(names))
    label = f"[{label}]" if len(names) > 1 else "y" if model.target_names[0] is None else label
    is_named = any(name is not None for name in model.target_names)
    if model.classes:
        return f"Target: {label}" if is_named else ""
    statistic = "weighted " * weighted + ("median" if model.criterion == "absolute_error" else "mean")
    statistic += ", within the monotonic constraints" * model.is_monotonic
    return f"Target: {label} ({statistic})" if is_named or statistic != "mean" else ""


def predictions(model: Fitted, values: np.ndarray, weighted: bool, digits: int | None) -> list[str]:
    """What each node predicts, from `values` of shape (nodes, outputs, classes or 1)."""
    of_class = "chance of" if model.is_monotonic else "of weight is" if weighted else "are"
    by_output = [
        _classes(values[:, output], model.classes[output], of_class, " of weight" * weighted)
        if model.classes
        else _means(values[:, output, 0], digits)
        for output in range(min(values.shape[1], _MAX_OUTPUTS))
    ]
    return _by_node(by_output, values.shape[1])


def class_counts(model: Fitted, tree: Tree, nodes: np.ndarray, weighted: bool, most: int | None) -> list[str]:
    """Each node's rows, or weight, by class. Past `most` classes, only those with the largest counts."""
    if model.is_monotonic:
        raise ValueError(
            "counts=True needs the nodes' class shares, which monotonic_cst has clipped. "
            "Count your rows by `apply(X)` instead."
        )

    def describe(counts: np.ndarray, classes: Sequence[object]) -> str:
        present = np.arange(len(classes))
        if most is not None and len(classes) > max(2, most):
            present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = present if most is None else present[: max(2, most)]
        parts = [
            f"{category_label(classes[k])}: {rounded(counts[k], 6) if weighted else round(counts[k]):,.12g}"
            for k in shown.tolist()
        ]
        return f"{{{listed(parts, len(present))}}}"

    all_counts = tree.value[nodes] * tree.weighted_n_node_samples[nodes, None, None]
    by_output = [
        [describe(counts, classes) for counts in all_counts[:, output]]
        for output, classes in enumerate(model.classes[:_MAX_OUTPUTS])
    ]
    return [f"{'weights' if weighted else 'counts'} {text}" for text in _by_node(by_output, tree.n_outputs)]


def impurities(model: Fitted, values: np.ndarray, digits: int | None) -> list[str]:
    """Each impurity after its name, to three digits at most."""
    name = _IMPURITIES.get(model.criterion, model.criterion.replace("_", " "))
    return [f"{name} {number_label(rounded(value, min(digits or 3, 3)) + 0.0)}" for value in values.tolist()]


def _by_node(by_output: list[list[str]], n_outputs: int) -> list[str]:
    if n_outputs == 1:
        return by_output[0]
    return [f"[{listed(labels, n_outputs)}]" for labels in zip(*by_output, strict=True)]


def _classes(shares: np.ndarray, classes: Sequence[object], of_class: str, of_all: str) -> list[str]:
    """The predicted class with its share. Of two classes, the share is always the second one's."""
    labels, best = [category_label(each) for each in classes], shares.argmax(axis=1).tolist()
    if len(labels) == 2:
        share, suffix = shares[:, 1], f" {of_class} {labels[1]}"
    else:
        share, suffix = shares.max(axis=1), of_all
    is_pure = np.count_nonzero(shares, axis=1) == 1  # only then does it say 0% or 100%
    percent = np.where(is_pure, np.round(100 * share), np.round(100 * share, 1).clip(0.1, 99.9))
    return [f"{labels[k]} ({each:g}%{suffix})" for k, each in zip(best, percent.tolist(), strict=True)]


def _means(means: np.ndarray, digits: int | None) -> list[str]:
    """Means get more digits if they share an offset that would hide their differences."""
    size, spread = np.abs(means).max(), np.ptp(means)
    shared = math.floor(math.log10(size / spread)) if spread else 0
    digits = max(digits, shared + 1) if digits else max(6, shared + 5) if spread else 15
    return [number_label(rounded(mean, min(digits, 17))) for mean in means.tolist()]
