import gc
import itertools
import math
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    arrays,
)
from gpu_dtree.explain import shapley
from gpu_dtree.model.tree import LEAF, Tree
from tests.explain.models import mixed_table, with_splits
from tests.model.trees import from_children, random_children

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|never saw|not seen)")


def expectation(tree, row, known, node=0):
    """The tree's mean value when only the `known` columns of the row are."""
    left, right = tree.children_left[node], tree.children_right[node]
    if left == LEAF:
        return tree.value[node]
    if tree.feature[node] not in known:
        weights = tree.weighted_n_node_samples[[left, right]]
        return np.average([expectation(tree, row, known, child) for child in (left, right)], 0, weights)
    x, (to_left, to_right) = row[tree.feature[node]], tree.levels_at(node)
    if np.isnan(x) or (np.isnan(tree.threshold[node]) and x not in [*to_left, *to_right]):
        goes_left = tree.missing_go_to_left[node]
    else:
        goes_left = x in to_left or x <= tree.threshold[node]
    return expectation(tree, row, known, left if goes_left else right)


def brute_force(model, X):
    """Shapley's formula over every subset of the columns: (rows, columns, outputs, classes or 1)."""
    rows, n = model._read_as_fitted(X).block(), X.shape[1]
    values = np.zeros((len(rows), n, *model._trees()[0].value.shape[1:]))
    subsets = [known for size in range(n + 1) for known in itertools.combinations(range(n), size)]
    for (index, row), known in itertools.product(enumerate(rows), subsets):
        worth = np.mean([expectation(tree, row, known) for tree in model._trees()], axis=0)
        for column in range(n):
            others = len(known) - (column in known)
            values[index, column] += (1 if column in known else -1) * worth / (n * math.comb(n - 1, others))
    return values


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(max_depth=7), RandomForestRegressor(3, max_depth=4, random_state=0)],
    ids=["tree", "forest"],
)
def test_every_kind_of_column_gets_its_shapley_value(model):
    X, y = mixed_table(120)
    model.fit(X, np.column_stack([y, y > 1]), sample_weight=np.arange(120) % 5)
    new = mixed_table(8, seed=1)[0]
    new.loc[0, "town"] = "new town"
    values = model.shap_values(new)
    np.testing.assert_allclose(values, brute_force(model, new)[..., 0], atol=1e-13)
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(new), atol=1e-13)


def test_each_output_of_a_classifier_gets_an_array_of_its_own_classes():
    X, y = mixed_table(100)
    labels = np.column_stack([y > 1, np.zeros(100), np.digitize(y, [0, 1, 2, 3])])
    model = DecisionTreeClassifier(max_depth=6).fit(X, labels)
    values, expected = model.shap_values(X[:5]), brute_force(model, X[:5])
    assert [each.shape for each in values] == [(5, 5, 2), (5, 5, 1), (5, 5, 5)]
    for output, (own, shares) in enumerate(zip(values, model.predict_proba(X[:5]), strict=True)):
        np.testing.assert_allclose(own, expected[:, :, output, : own.shape[2]], atol=1e-14)
        np.testing.assert_allclose(own.sum(axis=1) + model.expected_value_[output], shares, atol=1e-14)


def test_a_multiway_split_sends_unseen_and_missing_values_apart():
    X = pd.DataFrame({"c": ["a", "a", "b", "c", None, None], "d": list("xyxyxy")})
    splits = {0: ("c", [], False), 1: ("c", ["a"], True), 3: ("d", ["x"], False), 4: ("c", ["b"], True)}
    model = with_splits(X, pd.Series([0, 1, 1, 0, 1, 1]), splits)
    X.loc[6] = "new", "x"
    values = model.shap_values(X)
    np.testing.assert_allclose(values, brute_force(model, X)[:, :, 0], atol=1e-15)
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict_proba(X), atol=1e-15)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DecisionTreeRegressor(), lambda y: y),
        (DecisionTreeClassifier(), lambda y: y > 0),
        (RandomForestClassifier(4, random_state=0), lambda y: np.digitize(y, [-1, 0, 1])),
        (RandomForestRegressor(4, random_state=0), lambda y: np.column_stack([y, y**2])),
    ],
)
def test_numeric_models_agree_with_shap(model, target):
    shap, rng = pytest.importorskip("shap"), np.random.default_rng(0)
    X = rng.normal(size=(400, 12)).astype(np.float32)
    y = target(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=400))
    X[rng.random(X.shape) < 0.05] = np.nan
    explainer = shap.TreeExplainer(model.fit(X, y).to_sklearn())
    ours, theirs = model.shap_values(X[:40]), explainer.shap_values(X[:40])
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=1e-11)
    np.testing.assert_allclose(np.ravel(model.expected_value_), explainer.expected_value)


def test_the_gpu_gives_the_same_bits_and_answers_where_x_is(cuda):
    X, y = mixed_table(80)
    forest = RandomForestClassifier(2, max_depth=4, random_state=0, device="cpu")
    on_cpu = forest.fit(X, np.digitize(y, [1, 2])).shap_values(X[:20])
    assert np.array_equal(forest.set_params(device="cuda").shap_values(X[:20]), on_cpu)

    numbers = X[["km", "paid"]].to_numpy(np.float32)
    tree = DecisionTreeRegressor(max_depth=4, device="cpu").fit(numbers, y)
    on_cpu = tree.shap_values(numbers)
    for device in "cpu", "auto":
        values = tree.set_params(device=device).shap_values(cuda.asarray(numbers))
        assert isinstance(values, cuda.ndarray)
        assert np.array_equal(values.get(), on_cpu)


def test_blocks_threads_and_sparse_input_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(150, 6))
    model = RandomForestRegressor(3, random_state=0).fit(X, rng.normal(size=150))
    whole = model.shap_values(X)
    assert np.array_equal(model.shap_values(X[7:8]), whole[7:8])
    monkeypatch.setattr(arrays, "CPU_VALUES_PER_PASS", 2000)
    assert np.array_equal(model.set_params(n_jobs=2).shap_values(sparse.csr_array(X)), whole)
    monkeypatch.setattr(shapley, "BATCH_NODES", 1)
    monkeypatch.setattr(shapley, "TABLE_VALUES", 1)
    np.testing.assert_allclose(model.shap_values(X), whole, atol=1e-14)


def test_only_the_leaves_values_count():
    X, y = mixed_table(60)
    model = DecisionTreeRegressor().fit(X, y)
    values, expected, tree = model.shap_values(X), model.expected_value_, model.tree_
    clipped = np.where((tree.children_left == LEAF)[:, None, None], tree.value, 0.5)
    model.tree_ = Tree(tree.arrays | {"value": clipped}, tree.n_features, (1,))
    np.testing.assert_allclose(model.shap_values(X), values, atol=1e-13)
    assert model.expected_value_ == expected == pytest.approx(y.mean())


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e140), (0, 1e-140)])
def test_the_size_of_the_target_costs_no_digits(offset, scale):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], np.array([0, 1, 2, 3])
    values = DecisionTreeRegressor().fit(X, offset + scale * y).shap_values(X)
    np.testing.assert_allclose(values / scale, [[-1, -0.5], [-1, 0.5], [1, -0.5], [1, 0.5]], rtol=1e-13)


def test_a_path_through_a_hundred_columns_still_adds_up():
    X = np.eye(100)
    model = DecisionTreeRegressor().fit(X, 1.5 ** np.arange(100) / 1.5**99)
    assert model.get_depth() > 30
    values = model.shap_values(X)
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(X), atol=1e-13)


def test_memory_does_not_grow_with_rows_times_nodes():
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    left = random_children(np.random.default_rng(0), 13, 1.0)
    model.tree_ = from_children(left, np.ones(len(left)))
    X = np.arange(3000.0).reshape(-1, 1)
    tracemalloc.start()
    values = model.shap_values(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6 < len(X) * len(left) * 8 / 4
    np.testing.assert_allclose(values[:, 0] + model.expected_value_, model.predict(X))


def test_a_tree_of_one_leaf_credits_nothing():
    model = DecisionTreeRegressor().fit([[0], [1]], [3, 3])
    assert model.shap_values([[5]]).tolist() == [[0]]
    assert model.expected_value_ == 3


def test_bad_input_is_refused_as_predict_refuses_it():
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().shap_values([[0]])
    assert not hasattr(DecisionTreeRegressor(), "expected_value_")
    model = DecisionTreeRegressor().fit([[0, 0], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match="infinity in column 'x1'"):
        model.shap_values([[0, np.inf]])
    with pytest.raises(ValueError, match="features"):
        model.shap_values([[0]])


def test_kept_tables_follow_the_trees_and_go_with_them():
    X = np.random.default_rng(0).normal(size=(40, 3))
    forest = RandomForestRegressor(4, random_state=0, device="cpu").fit(X, X.sum(axis=1))
    for n_trees in 4, 4, 2:
        del forest.estimators_[n_trees:]
        np.testing.assert_array_equal(forest.shap_values(X[:2]), forest.shap_values(X)[:2])
    tree = weakref.ref(forest.estimators_[0].tree_)
    assert tree() in shapley._kept
    del forest
    gc.collect()
    assert tree() is None
