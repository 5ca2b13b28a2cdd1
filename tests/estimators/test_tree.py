"""The single trees' parameters, attributes and methods."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpu_dtree
from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.estimators.comparing import assert_same_tree

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5)).astype(np.float32)
y = X[:, 0] * 2 + X[:, 1] ** 2 + rng.normal(size=200)
LABELS = np.digitize(y, [0, 2]) * 10


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 0.051},
        {"min_samples_split": 0.3},
        {"min_weight_fraction_leaf": 0.1},
        {"max_leaf_nodes": 6},
        {"min_impurity_decrease": 0.1},
        {"ccp_alpha": 0.1},
        {"criterion": "poisson", "max_depth": 2},
        {"min_samples_leaf": 10**12},
    ],
    ids=str,
)
def test_regressor_parameters_mean_what_they_do_in_scikit_learn(parameters):
    target, weights = np.abs(y), 1 + np.arange(200) % 3
    ours = DecisionTreeRegressor(**parameters).fit(X, target, weights)
    theirs = sklearn.tree.DecisionTreeRegressor(**parameters).fit(X, target, weights)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert ours.score(X, target, weights) == pytest.approx(theirs.score(X, target, weights))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {10: 3.3}])
def test_classifier_agrees_with_scikit_learn(criterion, class_weight):
    parameters = {"criterion": criterion, "class_weight": class_weight, "max_depth": 2}
    ours = DecisionTreeClassifier(**parameters).fit(X, LABELS)
    theirs = sklearn.tree.DecisionTreeClassifier(**parameters).fit(X, LABELS)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    path, expected = (tree.cost_complexity_pruning_path(X, LABELS) for tree in (ours, theirs))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas)
    assert_allclose(path.impurities, expected.impurities)


@pytest.mark.parametrize("max_features", [None, "sqrt", "log2", 3, 0.01, 0.5, 1.0])
def test_max_features(max_features):
    wide = rng.normal(size=(4, 70))
    ours, theirs = (
        module.DecisionTreeRegressor(max_features=max_features).fit(wide, y[:4])
        for module in (gpu_dtree, sklearn.tree)
    )
    assert ours.max_features_ == theirs.max_features_


def test_fractions_leave_out_rows_of_no_weight():
    tree = DecisionTreeRegressor(min_samples_leaf=0.1)
    assert_same_tree(clone(tree).fit(X, y, np.arange(200) < 80), tree.fit(X[:80], y[:80]))


def test_a_class_with_no_weight_is_listed_but_never_predicted():
    tree = DecisionTreeClassifier().fit(X, LABELS, LABELS != 10)
    assert tree.classes_.tolist() == [0, 10, 20]
    assert not tree.predict_proba(X)[:, 1].any()


def test_seeds():
    def splits(random_state):
        tree = DecisionTreeRegressor(max_features=1, random_state=random_state)
        return tree.fit(X, y).tree_.feature.tolist()

    assert splits(0) == splits(np.int64(0)) != splits(2**32 - 1)
    assert splits(np.random.RandomState(1)) == splits(np.random.RandomState(1))
    assert splits(None) != splits(None)


def test_several_outputs_of_different_types():
    targets = pd.DataFrame({"sign": np.where(y > 0, "plus", "minus"), "band": LABELS})
    tree = DecisionTreeClassifier().fit(X, targets)
    assert tree.n_classes_.tolist() == [2, 3]
    assert_array_equal(tree.predict(X), targets.to_numpy())
    assert [shares.shape for shares in tree.predict_log_proba(X)] == [(200, 2), (200, 3)]


@pytest.mark.parametrize(
    "labels", [[2**70, 2**70 + 1], [["ash", 1], ["oak", 2]], [[0.0, 2**60 + 1], [1.0, 3]], [b"a", b"b"]]
)
def test_labels_come_back_unchanged(labels):
    tree = DecisionTreeClassifier().fit(X[:2], np.array(labels, object))
    assert tree.predict(X[:2]).tolist() == labels


def test_outputs_of_booleans_and_integers_are_predicted_as_integers():
    targets = pd.DataFrame({"high": y > 0, "left": 1 * (X[:, 0] < 0)})
    predicted = DecisionTreeClassifier().fit(X, targets).predict(X)
    assert_array_equal(predicted, targets.to_numpy(np.int64), strict=True)


def test_paths_end_in_the_leaves_of_apply():
    tree = DecisionTreeRegressor(max_depth=3).fit(X, y)
    paths = tree.decision_path(X).toarray()
    assert_array_equal(paths.sum(axis=0), tree.tree_.n_node_samples)
    assert paths[np.arange(200), tree.apply(X)].all()
    assert_array_equal(tree.tree_.value[tree.apply(X), 0, 0], tree.predict(X))


def test_a_column_with_no_values_is_passed_over(device):
    frame = pd.DataFrame({"note": None, "x": X[:20, 0]})
    tree = DecisionTreeClassifier(device=device).fit(frame, X[:20, 0] > 0)
    assert tree.tree_.feature.tolist() == [1, -2, -2]
    assert_array_equal(tree.predict(frame.assign(note="new")), X[:20, 0] > 0)


def test_names_are_forgotten_with_the_fit_that_had_them():
    frame = pd.DataFrame(X, columns=list("abcde"))
    tree = DecisionTreeRegressor(max_depth=1).fit(frame, y)
    with pytest.warns(UserWarning, match="was fitted with feature names"):
        assert_array_equal(tree.predict(X), tree.predict(frame))
    assert not hasattr(tree.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="was fitted without feature names"):
        tree.predict(frame)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"splitter": "worst"}, "splitter"),
        ({"criterion": "huber"}, "'criterion' parameter"),
        ({"criterion": "gini"}, "'criterion' parameter"),
        ({"max_bins": 1}, "'max_bins' parameter"),
        ({"max_depth": 0}, "'max_depth' parameter"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**parameters).fit(X, y)


def test_verbose_shows_a_bar(capsys):
    DecisionTreeRegressor().fit(X, y)
    assert capsys.readouterr() == ("", "")
    DecisionTreeRegressor(verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err


def test_exports(tmp_path):
    tree = DecisionTreeClassifier(max_depth=2)
    for method in tree.export_text, tree.plot, tree.to_sklearn, tree.get_depth, lambda: tree.save(tmp_path):
        with pytest.raises(NotFittedError):
            method()
    tree.fit(X, LABELS).save(tmp_path / "model")
    assert "x0" in tree.export_text()
    for twin in gpu_dtree.load(tmp_path / "model"), tree.to_sklearn(), pickle.loads(pickle.dumps(tree)):
        assert_array_equal(twin.predict_proba(X), tree.predict_proba(X))
    assert_same_tree(copy.deepcopy(tree), tree)
