"""`ccp_alpha="cv"` and `prune`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, load
from gpu_dtree.data.targets import read_targets
from gpu_dtree.estimators.folds import deal_folds
from tests.estimators.comparing import assert_same_tree

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dtree.UnseenCategoryWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=120), "town": rng.choice(list("abcde"), 120), "z": rng.random(120)})
y = (2.0 * (X["x"] > 0) + X["town"].isin(["a", "d"]) + rng.normal(0, 0.6, 120)).to_numpy()
LABELS = np.digitize(y, [1.5])
WEIGHTS = rng.integers(0, 4, 120) / 2


@pytest.mark.parametrize("weights", [np.ones(120), WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (DecisionTreeClassifier, LABELS),
        (DecisionTreeClassifier, np.c_[LABELS, y > 0.5]),
        (DecisionTreeRegressor, y),
        (DecisionTreeRegressor, np.c_[y, X["z"]]),
    ],
)
def test_the_errors_are_those_of_pruning_each_fold_at_each_alpha(kind, target, weights):
    plain = kind(max_depth=4, random_state=3, device="cpu")
    model = clone(plain).set_params(ccp_alpha="cv").fit(X, target, weights)
    results, full = model.cv_results_, clone(plain).fit(X, target, weights)
    alphas = results["ccp_alpha"]
    assert_array_equal(alphas, np.unique(plain.cost_complexity_pruning_path(X, target, weights).ccp_alphas))
    assert results["n_leaves"].tolist() == [full.prune(alpha).get_n_leaves() for alpha in alphas]

    losses = np.zeros((len(alphas), 120))
    for rows in deal_folds(read_targets(target, 120, plain.criterion)[0], np.flatnonzero(weights), 3):
        rest = np.setdiff1d(np.arange(120), rows)
        fold = clone(plain).fit(X.iloc[rest], target[rest], weights[rest])
        for loss, alpha in zip(losses, [*np.sqrt(alphas[1:] * alphas[:-1]), 1e9], strict=True):
            residuals = (fold.prune(alpha).predict(X.iloc[rows]) - target[rows]).reshape(len(rows), -1)
            loss[rows] = (residuals != 0 if is_classifier(model) else residuals**2).mean(axis=1)
    error = np.average(losses, axis=1, weights=weights)
    standard_error = np.linalg.norm((losses - error[:, None]) * weights, axis=1) / weights.sum()
    assert_allclose(results["error"], error)
    assert_allclose(results["standard_error"], standard_error)
    assert model.ccp_alpha_ == alphas[error <= error.min() + standard_error[error.argmin()]].max()
    assert_same_tree(model, plain.set_params(ccp_alpha=model.ccp_alpha_).fit(X, target, weights))


def test_the_choice_is_the_same_on_every_device_and_is_saved(device, tmp_path):
    model = DecisionTreeRegressor(ccp_alpha="cv", max_depth=3, device=device).fit(X, y)
    reference = clone(model).set_params(device="cpu").fit(X, y)
    model.save(tmp_path / "model")
    for each in model, load(tmp_path / "model"):
        assert (each.ccp_alpha, each.ccp_alpha_) == ("cv", reference.ccp_alpha_)
        np.testing.assert_equal(each.cv_results_, reference.cv_results_)
        assert_array_equal(each.predict(X), reference.predict(X))
    assert not hasattr(model.set_params(ccp_alpha=0.0, device="cpu").fit(X, y), "cv_results_")


def test_input_on_a_gpu_or_sparse_gives_the_same_choice(cuda):
    matrix, model = X[["x", "z"]].to_numpy(), DecisionTreeClassifier(ccp_alpha="cv", max_depth=2)
    expected = model.set_params(device="cpu").fit(matrix, LABELS, WEIGHTS).cv_results_
    np.testing.assert_equal(model.fit(sparse.csr_array(matrix), LABELS, WEIGHTS).cv_results_, expected)
    model.set_params(device="cuda").fit(*map(cuda.asarray, (matrix, LABELS, WEIGHTS)))
    np.testing.assert_equal(model.cv_results_, expected)


@pytest.mark.parametrize("scale", [1, 2.0**-300, 2.0**300])
def test_the_signal_is_kept_and_the_noise_pruned_in_any_units(scale):
    assert DecisionTreeRegressor(ccp_alpha="cv").fit(X, y * scale).get_n_leaves() == 4
    assert DecisionTreeRegressor(ccp_alpha="cv").fit(X[["z"]], y * scale).get_n_leaves() == 1


@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_fewer_rows_than_folds(n_rows):
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(X[:n_rows], np.arange(n_rows))
    assert model.get_n_leaves() == 1


def test_prune_gives_the_copy_that_a_fit_would():
    model = DecisionTreeClassifier().fit(X, LABELS)
    before = model.predict(X)
    pruned = model.prune(0.02).prune(0.01)
    assert (pruned.ccp_alpha, model.ccp_alpha) == (0.02, 0)
    assert_same_tree(pruned, clone(pruned).fit(X, LABELS))
    assert_array_equal(model.predict(X), before)
    assert (pruned.predict(X) != before).any()


@pytest.mark.parametrize("alpha", [-1, np.nan, "cv", None])
def test_prune_takes_only_a_number(alpha):
    with pytest.raises(ValueError, match="ccp_alpha"):
        DecisionTreeClassifier().fit(X, LABELS).prune(alpha)


def test_forests_do_not_cross_validate():
    with pytest.raises(ValueError, match="ccp_alpha"):
        RandomForestClassifier(ccp_alpha="cv").fit(X, LABELS)
