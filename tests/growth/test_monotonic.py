"""Monotonic constraints: predictions never go the wrong way, and the tree is the best that allows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

import gpu_dtree
from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor
from gpu_dtree.datasets import make_data
from tests.growth.cases import assert_same_trees, pick, random_case


def constrained_case(seed, **chosen):
    rng = np.random.default_rng(seed)
    kinds = ["numeric", "numeric", "nominal", "numeric"]
    chosen = {"kinds": kinds, "n_outputs": 1, "n_classes": 2, "dtype": "f8", "layout": "C"} | chosen
    case = random_case(seed, chosen.pop("n_rows", 150), forest=seed % 3 == 0, **chosen)
    return case.with_params(
        monotonic_cst=[pick(rng, 1, -1), pick(rng, 1, -1, 0), 0, 0], ccp_alpha=pick(rng, 0, 0, 1e-3)
    )


def assert_monotonic(model, X):
    """Move each constrained column of some rows, gaps and all, through every value that it has."""
    answer = (lambda rows: model.predict_proba(rows)[:, -1]) if hasattr(model, "classes_") else model.predict
    for column in np.flatnonzero(model.monotonic_cst):
        values = np.unique(X[~np.isnan(X[:, column]), column])
        if len(values):
            moved = X[:40].repeat(len(values), axis=0)
            moved[:, column] = np.tile(values, 40)
            assert (np.diff(answer(moved).reshape(40, -1)) * model.monotonic_cst[column] >= 0).all()


@pytest.mark.parametrize("seed", range(60))
def test_predictions_never_go_the_wrong_way(seed):
    case = constrained_case(seed)
    assert_monotonic(case.fit(), case.X)


@pytest.mark.parametrize(
    ("seed", "criterion", "weights"), [(1, "gini", "none"), (3, "gini", "none"), (2, "squared_error", "real")]
)
def test_both_backends_give_one_tree(cuda, sized, seed, criterion, weights):
    case = constrained_case(
        seed, n_rows=sized(900, gpu=90_000), criterion=criterion, weights=weights, limits=False
    )
    case = case.with_params(max_depth=5, ccp_alpha=0, min_weight_fraction_leaf=0.01)
    assert_same_trees(case.fit("cuda"), case.fit("cpu"))


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_the_tree_is_scikit_learns(name):
    X, y = make_data(3000, 6, 2 * name.endswith("Classifier"))
    options = {"monotonic_cst": [0, 0, 1, -1, 1, 1], "max_depth": 4, "min_samples_leaf": 30}
    weights = np.random.default_rng(0).uniform(1, 2, len(y))  # so that no two splits tie
    ours = getattr(gpu_dtree, name)(device="cpu", **options).fit(X, y, weights)
    theirs = getattr(sklearn_tree, name)(**options).fit(X, y, weights)
    np.testing.assert_allclose(
        ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)], atol=1e-9
    )


def test_a_dict_names_columns_of_any_ordered_kind(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(list("SMLSML"), list("SML"), ordered=True),
            "day": pd.date_range("2024-01-01", periods=6),
            "town": list("ababab"),
        }
    )
    y = [1, 0, 2, 1, 0, 2]
    model = DecisionTreeRegressor(monotonic_cst={"size": 1, "day": -1}, max_depth=1).fit(
        frame[["size", "day"]], y
    )
    assert model.predict(frame[["size", "day"]]).tolist() == [0.5, 0.5, 2, 0.5, 0.5, 2]
    model.save(tmp_path / "model.gdt")
    assert gpu_dtree.load(tmp_path / "model.gdt").monotonic_cst == {"size": 1, "day": -1}
    for directions, cause in ({"town": 1}, "'town', whose categories have no order"), ({"sise": 1}, "sise"):
        with pytest.raises(ValueError, match=cause):
            DecisionTreeRegressor(monotonic_cst=directions).fit(frame, y)


@pytest.mark.parametrize(
    ("directions", "y", "cause"),
    [
        ([1, 0], [0, 1, 2], "multiclass"),
        ([1, 0], [[0, 1]] * 3, "multiple outputs"),
        ([1], [0, 1, 1], "shape 1 but the input data X has 2"),
        ([1, 0.5], [0, 1, 1], "-1, 0 or 1"),
        ([1, None], [0, 1, 1], "-1, 0 or 1"),
    ],
)
def test_what_cannot_be_constrained_is_refused(directions, y, cause):
    with pytest.raises(ValueError, match=cause):
        DecisionTreeClassifier(monotonic_cst=directions).fit(np.eye(3)[:, :2], y)
