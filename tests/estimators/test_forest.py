"""The forests' parameters, attributes and methods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score

from gpu_dtree import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from tests.estimators.comparing import assert_same_forest, assert_same_tree

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
y = X[:, 0] + X[:, 1] * X[:, 2]
LABELS = np.digitize(y, [0.3, 1.2])
WEIGHTS = rng.integers(0, 4, 90).astype(float)


def counts(forest):
    return np.array([np.bincount(rows, minlength=90) for rows in forest.estimators_samples_])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("max_samples", [None, 30])
def test_each_tree_is_the_single_tree_of_its_bag_and_seed(weights, max_samples):
    forest = RandomForestClassifier(3, max_samples=max_samples, max_depth=4, random_state=0)
    forest.fit(X, LABELS, weights)
    assert counts(forest).sum(axis=1).tolist() == [max_samples or 90] * 3
    assert weights is None or not counts(forest)[:, weights == 0].any()
    for tree, drawn in zip(forest, counts(forest), strict=True):
        assert type(tree) is DecisionTreeClassifier
        assert_same_tree(tree, clone(tree).fit(X, LABELS, drawn))


def test_without_a_bootstrap_weights_stay_weights():
    forest = RandomForestRegressor(2, bootstrap=False, max_features=2).fit(X, y, WEIGHTS)
    assert (counts(forest) == 1).all()
    assert_same_tree(forest[1], clone(forest[1]).fit(X, y, WEIGHTS))


def test_a_fraction_of_samples_is_one_of_the_total_weight():
    forest = RandomForestRegressor(1, max_samples=0.5)
    assert counts(forest.fit(X, y)).sum() == 45
    assert counts(forest.fit(X, y, WEIGHTS)).sum() == WEIGHTS.sum() // 2
    with pytest.warns(UserWarning, match="only 1 rows"):
        forest.fit(X, y, WEIGHTS / 1000)
    with pytest.raises(ValueError, match=r"max_samples=0\.5 asks for more than"):
        forest.fit(X, y, WEIGHTS * 1e12)


def test_class_weights_are_drawing_probabilities():
    forest = RandomForestClassifier(2, class_weight="balanced", max_samples=6000, random_state=0)
    assert_allclose(np.bincount(LABELS, counts(forest.fit(X, LABELS))[0]), 2000, rtol=0.06)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_balanced_subsample_evens_out_every_root(bootstrap):
    forest = RandomForestClassifier(3, class_weight="balanced_subsample", bootstrap=bootstrap, random_state=0)
    assert_allclose([tree.tree_.value[0] for tree in forest.fit(X, LABELS)], 1 / 3)


def test_a_forest_is_the_mean_of_its_trees():
    frame = pd.DataFrame({"x": X[:, 0], "tree": np.where(X[:, 1] > 0, "oak", "ash")})
    forest = RandomForestClassifier(5, max_depth=3).fit(frame, np.array(["c", "a", "b"])[LABELS])
    shares = np.mean([tree.predict_proba(frame) for tree in forest], axis=0)
    assert_allclose(forest.predict_proba(frame), shares)
    assert_array_equal(forest.predict(frame), np.array(["a", "b", "c"])[shares.argmax(axis=1)])
    assert_array_equal(forest.apply(frame).T, [tree.apply(frame) for tree in forest])
    assert_allclose(forest.feature_importances_, np.mean([tree.feature_importances_ for tree in forest], 0))
    paths, starts = forest.decision_path(frame)
    assert_array_equal(paths[:, starts[3] : starts[4]].toarray(), forest[3].decision_path(frame).toarray())
    assert len(forest) == 5


def test_importances_of_a_constant_target_are_zero():
    assert RandomForestRegressor(2).fit(X, np.ones(90)).feature_importances_.tolist() == [0] * 4


def test_threads_change_nothing():
    one, many = (RandomForestRegressor(6, n_jobs=n_jobs, random_state=0).fit(X, y) for n_jobs in (None, -1))
    assert_same_forest(one, many)
    assert_array_equal(one.predict(X), many.predict(X))


def left_out_mean(forest, answers):
    unused = counts(forest) == 0
    return np.einsum("tr,tr...->r...", unused / unused.sum(axis=0), answers)


def test_out_of_bag_classes(device):
    forest = RandomForestClassifier(12, max_depth=2, max_samples=30, oob_score=True, random_state=0)
    forest.set_params(device=device).fit(X, LABELS * 7, WEIGHTS)
    shares = left_out_mean(forest, [tree.predict_proba(X) for tree in forest])
    assert_allclose(forest.oob_decision_function_, shares)
    assert forest.oob_score_ == np.mean(shares.argmax(axis=1) == LABELS)


@pytest.mark.parametrize("target", [y, np.c_[y, X[:, 3]]])
@pytest.mark.parametrize(("oob_score", "metric"), [(True, r2_score), (mean_absolute_error,) * 2])
def test_out_of_bag_values(target, oob_score, metric):
    forest = RandomForestRegressor(25, oob_score=oob_score, random_state=0).fit(X, target)
    means = left_out_mean(forest, [tree.predict(X) for tree in forest])
    assert_allclose(forest.oob_prediction_, means)
    assert forest.oob_score_ == pytest.approx(metric(target, means))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_out_of_bag_classes_of_several_outputs():
    target = np.c_[LABELS, y > 0]
    forest = RandomForestClassifier(25, oob_score=True, random_state=0).fit(X, target)
    assert forest.oob_decision_function_.shape == (90, 3, 2)
    assert forest.oob_score_ == np.mean((forest.oob_decision_function_.argmax(axis=1) == target).all(axis=1))


def test_rows_in_every_bag_are_not_scored():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y + 100)
    scored = (counts(forest) == 0).any(axis=0)
    assert_array_equal(np.isnan(forest.oob_prediction_), ~scored)
    assert forest.oob_score_ == pytest.approx(r2_score(y[scored] + 100, forest.oob_prediction_[scored]))


def test_bags_outlive_a_change_to_the_callers_weights():
    weights = WEIGHTS.copy()
    forest = RandomForestRegressor(2).fit(X, y, weights)
    before = counts(forest)
    weights[:] = 1
    assert_array_equal(counts(forest), before)


@pytest.mark.parametrize("seed", [int, np.random.RandomState])
def test_warm_start_gives_the_forest_of_one_fit(seed):
    whole = RandomForestRegressor(30, max_samples=20, oob_score=True, random_state=seed(5)).fit(X, y, WEIGHTS)
    forest = RandomForestRegressor(20, max_samples=20, warm_start=True, random_state=seed(5))
    first = forest.fit(X, y, WEIGHTS)[0]
    forest.set_params(n_estimators=30).fit(X, y, WEIGHTS)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.set_params(oob_score=True).fit(X, y, WEIGHTS)
    assert forest[0] is first
    assert_same_forest(forest, whole)
    assert forest.oob_score_ == whole.oob_score_


def test_warm_start_on_other_rows_keeps_the_categories_and_gives_up_the_bags():
    def trees(*names):
        return pd.DataFrame({"tree": names * 10})

    forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(
        trees("ash", "elm", "oak"), [0, 0, 1] * 10
    )
    forest.set_params(n_estimators=4).fit(trees("elm", "oak"), [0, 1] * 10)
    assert forest.predict_proba(trees("elm", "oak"))[:2].tolist() == [[1, 0], [0, 1]]
    assert not hasattr(forest, "estimators_samples_")
    with pytest.raises(ValueError, match="oob_score needs the rows"):
        forest.set_params(n_estimators=5, oob_score=True).fit(trees("elm", "oak"), [0, 1] * 10)


@pytest.mark.parametrize(
    ("parameters", "target", "message"),
    [
        ({"n_estimators": 1}, LABELS, "n_estimators=1 is fewer"),
        ({}, LABELS + 1, "other classes"),
        ({}, np.c_[LABELS, LABELS], "other classes or outputs"),
        ({"bootstrap": False, "oob_score": True}, LABELS, "only available if bootstrap"),
        ({"bootstrap": False, "max_samples": 5}, LABELS, "cannot be set if `bootstrap=False`"),
        ({"n_jobs": 0}, LABELS, "n_jobs"),
    ],
)
def test_refusals(parameters, target, message):
    forest = RandomForestClassifier(2, warm_start=True).fit(X, LABELS)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**{"n_estimators": 3} | parameters).fit(X, target)
    assert len(forest) == 2


@pytest.mark.parametrize("n_rare", [4, 20])
def test_heavy_rows_are_scored_out_of_bag_too(n_rare, device):
    n_trees, noise = (20 if device == "cpu" else 5), np.random.default_rng(0).normal(size=(200, 2))
    forest = RandomForestClassifier(n_trees, class_weight="balanced", oob_score=balanced_accuracy_score)
    forest.set_params(max_depth=5, random_state=0, device=device).fit(noise, np.arange(200) < n_rare)
    assert not np.isnan(forest.oob_decision_function_).any()
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.12)


def test_a_class_that_is_in_every_bag_by_chance_is_scored():
    forest = RandomForestClassifier(1, oob_score=balanced_accuracy_score, random_state=0)
    rare = np.arange(90) == clone(forest).set_params(oob_score=False).fit(X, LABELS).estimators_samples_[0][0]
    assert forest.fit(X, rare).oob_score_ <= 0.5
    assert forest.oob_decision_function_[rare].tolist() == [[1, 0]]


def test_heavy_rows_that_can_be_predicted_score_well():
    rare = X[:, 0] > 1.2
    forest = RandomForestClassifier(20, class_weight="balanced", oob_score=balanced_accuracy_score)
    assert forest.set_params(max_features=None, random_state=0).fit(X, rare).oob_score_ > 0.9


def test_no_out_of_bag_score_if_one_row_has_all_the_weight():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        assert np.isnan(RandomForestRegressor(2, oob_score=True).fit(X, y, np.arange(90) == 0).oob_score_)
