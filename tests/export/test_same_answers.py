"""The SQL and the ONNX give exactly what `predict` gives."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)
from gpu_dtree.model.tree import Tree
from tests.export.frames import AWKWARD, ESTIMATORS, awkward_frame, columns, fit_noise, small
from tests.export.running import predict_in
from tests.model.trees import chain_children, from_children, random_children

pytestmark = [
    pytest.mark.parametrize("tool", ["sqlite", "duckdb", "onnx"]),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # of unseen categories
]


def assert_same(tool, model, frame):
    assert predict_in(tool, model, frame) == model.predict(frame).tolist()


@pytest.mark.parametrize("kind", columns(0))
def test_each_kind_of_column(tool, kind):
    seen, new = (pd.DataFrame({"x": columns(seed, unseen=seed > 0)[kind]}) for seed in (0, 1))
    for training in seen, seen.dropna()[:40]:
        model = fit_noise(DecisionTreeRegressor(), training)
        assert model.get_n_leaves() > 1
        assert_same(tool, model, seen)
        assert_same(tool, model, new)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (DecisionTreeClassifier(max_features=2, min_samples_leaf=2, random_state=0), 5),
        (DecisionTreeRegressor(max_features=2, random_state=0), 0),
        (RandomForestClassifier(6, random_state=0), 2),
        (RandomForestClassifier(4, min_samples_leaf=3, random_state=0), 4),
        (RandomForestRegressor(3, max_features=2, random_state=0), 0),
    ],
)
def test_every_kind_together_under_awkward_names(tool, model, n_classes):
    model = fit_noise(model, awkward_frame(0), n_classes)
    assert_same(tool, model, awkward_frame(1, unseen=True))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(tool, name):
    seen, new = (
        pd.DataFrame(columns(seed, unseen=seed > 0))[["codes", "text", "float64"]] for seed in (0, 1)
    )
    assert_same(tool, fit_noise(small(name), seen), new)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ties_between_classes_fall_as_in_predict(tool, n_classes):
    X = pd.DataFrame({"x": np.arange(300.0)})
    model = RandomForestClassifier(6, max_samples=100, random_state=0).fit(X, np.arange(300) % n_classes)
    second, first = np.sort(model.predict_proba(X))[:, -2:].T
    assert (first == second).any()
    assert_same(tool, model, X)


def test_the_order_of_a_sum_decides_a_near_tie(tool):
    X = pd.DataFrame({"x": [0.0]})
    model = RandomForestClassifier(3).fit(pd.concat([X, X]), ["a", "b"])
    for shares, label in ([0.1, 0.2, 0.3], "a"), ([0.3, 0.2, 0.1], "b"):
        for member, *value in zip(model.estimators_, shares, shares[::-1], strict=True):
            member.tree_ = Tree(member.tree_.host_arrays() | {"value": np.array([[value]])}, 1, (2,))
        assert predict_in(tool, model, X) == model.predict(X).tolist() == [label]


def with_tree(children):
    """A regressor on one column with a given shape, in which each leaf has one whole number of its own."""
    arrays = from_children(children, np.zeros(len(children))).host_arrays()
    n_leaves, first = arrays["n_node_samples"], np.zeros(len(children))
    threshold = arrays["threshold"].copy()
    for node in np.flatnonzero(children >= 0):
        left = children[node]
        first[left : left + 2] = first[node], first[node] + n_leaves[left]
        threshold[node] = first[left + 1] - 0.5
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": [0.0]}), [0])
    sides = np.arange(len(children), dtype=np.uint8) % 3 % 2
    model.tree_ = Tree(arrays | {"threshold": threshold, "missing_go_to_left": sides}, 1, (1,))
    return model, pd.DataFrame({"x": np.append(np.arange(n_leaves[0]), np.nan)})


def test_a_deep_tree(tool):
    assert_same(tool, *with_tree(chain_children(1500)))


def test_a_full_tree(tool):
    assert_same(tool, *with_tree(random_children(np.random.default_rng(0), 10, 1)))


def test_more_trees_than_a_sql_expression_has_depth(tool):
    X = pd.DataFrame({"x": np.arange(9.0)})
    model = fit_noise(RandomForestRegressor(30, max_depth=1, random_state=0), X)
    model.estimators_ *= 35
    assert_same(tool, model, X)


def test_more_classes_than_a_sql_function_has_arguments(tool):
    X = pd.DataFrame({"x": np.arange(130.0)})
    assert_same(tool, RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, np.arange(130)), X)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(3), RandomForestRegressor(2)]
)
@pytest.mark.parametrize("column", ["text", 1.0])
def test_a_model_with_no_splits(tool, model, column):
    X = pd.DataFrame({"x": [column] * 9})
    assert_same(tool, fit_noise(model, X), X)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(3, random_state=0)])
@pytest.mark.parametrize("labels", [AWKWARD, [True, False], [-(2**63), 2**62 + 1, 5], [1.0, -2.0], ["only"]])
def test_labels(tool, model, labels):
    X = pd.DataFrame({"x": np.arange(4.0 * len(labels))})
    assert_same(tool, clone(model).fit(X, np.repeat(labels, 4)), X)


def test_a_fraction_as_a_category_matches_in_either_float_type(tool):
    wide = pd.DataFrame({"x": [0.1, 0.2, 0.3, 0.7]})
    for fitted, asked in (wide, wide.astype(np.float32)), (wide.astype(np.float32), wide):
        model = DecisionTreeRegressor(categorical_features=["x"]).fit(fitted, [3, 1, 4, 2])
        assert predict_in(tool, model, asked) == [3, 1, 4, 2]


@pytest.mark.parametrize("categories", [["a", "b"], [1, 2]])
def test_a_split_that_parts_missing_from_unseen(tool, categories):
    X = pd.DataFrame({"x": pd.Categorical([*categories, None, categories[0] * 7])})
    model = DecisionTreeRegressor().fit(X[:3], [1, 1, 5])
    arrays = {name: array[:0] for name, array in model.tree_.host_arrays().items() if "category" in name}
    arrays |= {"threshold": np.array([np.inf, -2, -2]), "missing_go_to_left": np.zeros(3, np.uint8)}
    arrays["value"] = np.array([0.0, 1, 5]).reshape(3, 1, 1)
    model.tree_ = Tree(model.tree_.host_arrays() | arrays, 1, (1,))
    assert predict_in(tool, model, X) == model.predict(X).tolist() == [1, 1, 5, 1]


def test_a_saved_model_exports_the_same(tool, tmp_path):
    X = awkward_frame(0).assign(unused="text")
    model = fit_noise(DecisionTreeRegressor(), X)
    model.save(tmp_path / "model")
    assert predict_in(tool, load(tmp_path / "model"), X) == model.predict(X).tolist()


def test_a_forest_joined_over_other_categories(tool):
    X = pd.DataFrame({"x": list("abcd")})
    first = RandomForestRegressor(1, bootstrap=False).fit(X[:3], [0, 2, 4])
    first.estimators_ += RandomForestRegressor(1, bootstrap=False).fit(X[1:], [10, 20, 40]).estimators_
    assert predict_in(tool, first, X[1:3]) == [6, 12]
    assert_same(tool, first, X)


@pytest.mark.parametrize("kind", ["big integer", "nanoseconds"])
def test_values_that_float64_would_merge_stay_apart(tool, kind):
    X = pd.DataFrame({"x": columns(0)[kind]}).drop_duplicates()
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    assert model.schema_[0].offset
    assert predict_in(tool, model, X) == list(range(len(X)))
