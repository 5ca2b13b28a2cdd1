"""The gamma criterion, against scikit-learn's deviance and brute force."""

import numpy as np
import pytest
from sklearn.metrics import mean_gamma_deviance

from gpu_dtree import DecisionTreeRegressor
from tests.growth.cases import assert_same_trees


def table(seed, n_rows, n_outputs):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).round(seed % 2 + 1)
    y = rng.gamma(2, np.exp(X[:, :n_outputs])) * [1e-40, 1e9][:n_outputs]
    return X, y, [None, rng.integers(1, 5, n_rows), rng.lognormal(size=n_rows)][seed % 3]


def total_loss(y, weights):
    means = np.average(y, axis=0, weights=weights)
    halves = [
        mean_gamma_deviance(one, np.full(len(y), mean), sample_weight=weights) / 2
        for one, mean in zip(y.T, means, strict=True)
    ]
    return weights.sum() * np.mean(halves)


@pytest.mark.parametrize("seed", range(6))
def test_each_node_takes_the_best_split(seed):
    X, y, given = table(seed, 24, 1 + seed // 3)
    model = DecisionTreeRegressor(criterion="gamma", max_depth=2, device="cpu").fit(X, y, given)
    tree, weights = model.tree_, np.ones(len(X)) if given is None else given
    costs = tree.impurity * tree.weighted_n_node_samples
    for node, rows in enumerate(model.decision_path(X).toarray().T.astype(bool)):
        assert costs[node] == pytest.approx(total_loss(y[rows], weights[rows]), rel=1e-9, abs=1e-12)
        assert tree.value[node, :, 0] == pytest.approx(
            np.average(y[rows], axis=0, weights=weights[rows]), rel=1e-12, abs=0
        )
        if (left := tree.children_left[node]) >= 0:
            sides = [
                (rows & (x <= value), rows & (x > value)) for x in X.T for value in np.unique(x[rows])[:-1]
            ]
            best = min(sum(total_loss(y[side], weights[side]) for side in pair) for pair in sides)
            assert costs[left] + costs[left + 1] == pytest.approx(best, rel=1e-9, abs=1e-12)


def test_the_least_decrease_is_in_units_of_the_deviance():
    X, y, _ = table(0, 50, 1)
    tree = DecisionTreeRegressor(criterion="gamma", max_depth=1).fit(X, y).tree_
    gain = tree.impurity[0] - tree.impurity[1:] @ tree.n_node_samples[1:] / 50
    for least, n_nodes in (0.999 * gain, 3), (1.001 * gain, 1):
        model = DecisionTreeRegressor(criterion="gamma", max_depth=1, min_impurity_decrease=least)
        assert model.fit(X, y).tree_.node_count == n_nodes


@pytest.mark.parametrize(("seed", "n_outputs"), [(0, 1), (2, 2)])
def test_both_backends_give_one_tree(cuda, sized, seed, n_outputs):
    X, y, weights = table(seed, sized(1500, gpu=200_000), n_outputs)
    y[X[:, 0] > 0, -1] = y[0, -1]  # an output that is constant in some nodes
    models = (
        DecisionTreeRegressor(criterion="gamma", max_depth=5, device=device) for device in ("cpu", "cuda")
    )
    assert_same_trees(*(model.fit(X, y, weights) for model in models))


@pytest.mark.parametrize(
    ("y", "cause"), [([1, 0], "not positive"), ([1, -1], "not positive"), ([1, 1e19], "too wide")]
)
def test_targets_that_it_cannot_take_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionTreeRegressor(criterion="gamma").fit([[0], [1]], y)
