"""What our results must pass before they are timed."""

import warnings
from typing import Any

import numpy as np
from sklearn import tree as reference

import gpu_dtree
from bench.contender import estimator
from bench.data import Data
from bench.workload import Workload
from gpu_dtree.arrays import Array, namespace_of, to_host

SAMPLE_ROWS = 1000
_RECOUNTED_VALUES = 1 << 29


class WrongResult(Exception):
    """Never timed."""


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise WrongResult(complaint)


def check_root(workload: Workload, sample: Data, device: str) -> None:
    """Our root split of the plain numbers is as good as scikit-learn's, by scikit-learn's own measure."""
    if workload.criterion == "gamma":  # scikit-learn has no such criterion
        return
    stump = workload.but(depth=1, trees=0, family=None, twist=None, parameters=())
    X, y = to_host(sample.X).astype(np.float32), to_host(sample.y)
    weights = None if sample.weights is None else to_host(sample.weights)

    def impurities(columns: np.ndarray) -> tuple[float, float]:
        with warnings.catch_warnings(action="ignore"):  # about so many classes in so few rows
            tree = estimator(reference, None, stump).fit(columns, y, sample_weight=weights).tree_
        leaves = tree.children_left < 0
        return tree.impurity[0], np.average(
            tree.impurity[leaves], weights=tree.weighted_n_node_samples[leaves]
        )

    sides = estimator(gpu_dtree, None, stump, device=device).fit(X, y, weights).apply(X)
    (before, best), (_, ours) = impurities(X), impurities(sides[:, None])
    require(ours <= best + 1e-9 * before, f"our root split leaves an impurity of {ours}, not {best}")


def check_twins(on_gpu: Any, on_cpu: Any) -> None:
    for first, second in zip(_trees(on_gpu), _trees(on_cpu), strict=True):
        for name in "feature", "threshold", "children_left", "missing_go_to_left", "category_goes_left":
            same = np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
            require(same, f"the two backends differ in tree_.{name}")


def check_counts(workload: Workload, model: Any, X: Any) -> None:
    """Children add up to their parents, and a single tree's leaves get the rows that they count."""
    trees = _trees(model)
    for tree in trees[:1] + trees[1:][-1:]:
        rows, inner = tree.n_node_samples, tree.children_left >= 0
        below = rows[tree.children_left[inner]] + rows[tree.children_right[inner]]
        require(
            rows.min() > 0 and (rows[inner] == below).all(), "some children do not add up to their parent"
        )
    if workload.trees:
        return
    require(rows[0] == workload.rows, f"the root has {rows[0]:,} rows")
    if workload.rows * workload.columns <= _RECOUNTED_VALUES:
        arrived = np.bincount(to_host(model.apply(X)), minlength=len(rows))
        require((arrived == rows * ~inner).all(), "the rows do not reach the leaves that count them")


def check_splits(workload: Workload, data: Data, node_of_row: Array, splits: Any) -> None:
    """The sides add up to their nodes, and the first node has the split of a CPU tree on its rows."""
    feature, threshold = to_host(splits.feature), to_host(splits.threshold)
    sizes = np.bincount(to_host(node_of_row)) * (feature >= 0)
    require((to_host(splits.n_left + splits.n_right) == sizes).all(), "the sides do not add up to the nodes")
    rows = namespace_of(node_of_row).flatnonzero(node_of_row == 0)
    stump = estimator(gpu_dtree, None, workload.but(depth=1), device="cpu")
    tree = stump.fit(to_host(data.X[rows]), to_host(data.y[rows])).tree_
    same = (feature[0], threshold[0]) == (tree.feature[0], tree.threshold[0])
    require(same if tree.node_count > 1 else feature[0] == -1, "the first node's split is not a tree's")


def check_predictions(model: Any, sample: Data, predicted: Array) -> None:
    """The first rows get what scikit-learn's own walk of our trees gives them."""
    twin = model.to_sklearn()
    twin.n_jobs = 1  # so that a forest sums its trees in order, as ours does
    expected = twin.predict(to_host(sample.X))
    require(np.allclose(to_host(predicted[: len(expected)]), expected), "some predictions are wrong")


def check_shap_values(model: Any, X: Array, values: Array) -> None:
    total = to_host(values).sum(axis=1) + to_host(model.expected_value_)
    require(np.allclose(total, to_host(model.predict_proba(X))), "the SHAP values do not add up")


def _trees(model: Any) -> list[Any]:
    return [each.tree_ for each in getattr(model, "estimators_", [model])]
