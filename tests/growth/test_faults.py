"""Faults that users of other tree libraries have met, each on a small input and on every backend."""

import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpu_dtree
from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.growth.cases import CRITERIA, STRUCTURE, Case, assert_same_trees

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAN = np.nan
ESTIMATORS = DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor


def column(values, dtype=None):
    return np.array(values, dtype)[:, None]


@pytest.fixture
def classifier(device):
    return partial(DecisionTreeClassifier, device=device)


@pytest.fixture
def regressor(device):
    return partial(DecisionTreeRegressor, device=device)


# Columns keep their precision


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f8"])
def test_integers_past_2_to_the_24(classifier, dtype):
    X = column(1_800_000_000 + np.arange(4), dtype)
    model = classifier().fit(X, [0, 0, 1, 1])
    assert model.tree_.threshold[0] == 1800000001.5
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    printed = float(re.search(r"<= *(\S+?):?\s", model.export_text())[1])
    assert (X[:, 0] <= printed).tolist() == [True, True, False, False]


def test_small_values_are_not_tied(classifier):
    model = classifier().fit(column([2, 4, 6, 8]) * 1e-10, [0, 0, 1, 1])
    assert model.tree_.threshold[0] == pytest.approx(5e-10, rel=1e-15, abs=0)
    assert model.get_n_leaves() == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subnormal_values_are_not_flushed_to_zero(classifier, dtype):
    X = column([-1, -0.0, 0, 1, 2], dtype) * np.finfo(dtype).smallest_subnormal
    assert classifier().fit(X, [0, 1, 1, 0, 1]).predict(X).tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_two_zeros_are_one_value(classifier, dtype):
    assert classifier().fit(column([-0.0, 0.0], dtype), [0, 1]).tree_.node_count == 1


def test_a_midpoint_that_rounds_up(classifier):
    low = np.nextafter(1.0, 2)
    high = np.nextafter(low, 2)
    assert (low + high) / 2 == high
    model = classifier().fit(column([low, high]), [0, 1])
    assert model.tree_.threshold[0] == low
    assert model.tree_.n_node_samples.tolist() == [2, 1, 1]
    assert model.predict(column([low, high])).tolist() == [0, 1]


def test_a_midpoint_that_float32_would_round_up(classifier):
    X = column([1 + 2.0**-23, 1 + 2.0**-22], np.float32)
    model = classifier().fit(X, [0, 1])
    assert float(X[0, 0]) < model.tree_.threshold[0] < float(X[1, 0])
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2.5e38, 3.3e38], "f4"),
        ([1.5e308, 1.7e308], "f8"),
        ([-1.7e308, -1.5e308], "f8"),
        ([-1.7e308, 1.7e308], "f8"),
    ],
)
def test_a_midpoint_that_overflows(classifier, values, dtype):
    X = column(values, dtype)
    model = classifier().fit(X, [0, 1])
    assert float(X[0, 0]) < model.tree_.threshold[0] < float(X[1, 0])
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_no_cast_at_predict(classifier, dtype):
    model = classifier().fit(column([1, 2], dtype), [0, 1])
    assert model.predict(column([1.5, 1.5 + 1e-10])).tolist() == [0, 1]


# Targets keep theirs


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_tiny_target(regressor, criterion):
    y = np.array([1, 1, 5, 5]) * 1e-10
    model = regressor(criterion=criterion).fit(column(range(4)), y)
    assert model.tree_.threshold[0] == 1.5
    np.testing.assert_array_equal(model.predict(column(range(4))), y)


def test_an_offset_target(regressor):
    tree = regressor().fit(column(range(8)), 1e12 + np.array([0, 0, 0, 1, 1, 1, 1, 1])).tree_
    assert tree.threshold[0] == 2.5
    assert tree.impurity.tolist() == [15 / 64, 0, 0]


@pytest.mark.parametrize("offset", [1e6, 1e8, 1e9, 1e12])
def test_large_counts_with_little_spread(regressor, offset):
    """There, half the Poisson deviance is half the variance over the mean."""
    y = offset + np.array([0, 0, 0, 1, 1, 1, 1, 1])
    tree = regressor(criterion="poisson").fit(column(range(8)), y).tree_
    assert tree.threshold[0] == 2.5
    np.testing.assert_allclose(tree.impurity, [15 / 128 / offset, 0, 0], rtol=1e-5, atol=1e-23 * offset)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_constant_target(regressor, criterion):
    model = regressor(criterion=criterion).fit(column(range(30)), np.full(30, 1234.567))
    assert model.tree_.impurity.tolist() == [0]
    assert model.tree_.value.ravel().tolist() == [1234.567]
    assert model.feature_importances_.tolist() == [0]


@pytest.mark.parametrize(
    "labels", [[3, -200, -150], ["pear", "Apple", "fig"], [True, False], [2**62 + 1, 2**62]]
)
def test_labels_come_back(classifier, labels):
    X, y = column(range(2 * len(labels))), np.array(labels * 2)
    model = classifier().fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)


# Sizes


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_counts_past_2_to_the_24(where):
    x = np.zeros(2**24 + 3, np.int8)
    x[-1] = 1
    tree = DecisionTreeClassifier(device=where).fit(x[:, None], x).tree_
    assert tree.n_node_samples.tolist() == tree.weighted_n_node_samples.tolist() == [16777219, 16777218, 1]
    assert tree.value[1:, 0].tolist() == [[1, 0], [0, 1]]


def test_weights_past_2_to_the_24(classifier):
    tree = classifier().fit(column([0, 0, 0, 1]), [0, 0, 0, 1], [2**24, 1, 1, 1]).tree_
    assert tree.weighted_n_node_samples.tolist() == [16777219, 16777218, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("order", ["C", "F"])
def test_values_past_2_to_the_31(cuda, order):
    n_rows, n_columns = 2**21 + 8, 1024
    cuda.get_default_memory_pool().free_all_blocks()
    if cuda.cuda.Device().mem_info[0] < 15 * n_rows * n_columns:
        pytest.skip("needs a GPU with 30 GiB free")
    X, y = cuda.zeros((n_rows, n_columns), np.float32, order=order), cuda.zeros(n_rows, np.int32)
    X[-4:, -1] = y[-4:] = 1
    model = DecisionTreeClassifier(device="cuda").fit(X, y)
    assert model.tree_.feature.tolist() == [1023, -2, -2]
    assert model.tree_.n_node_samples.tolist() == [n_rows, n_rows - 4, 4]
    assert bool((model.predict(X) == y).all())


def test_a_deep_tree(classifier, device, sized):
    n_rows = 1500 if device == "cpu" else sized(80, gpu=1500)
    X, y = column(range(n_rows)), np.arange(n_rows) % 2
    model = classifier().fit(X, y)
    assert model.get_depth() == n_rows - 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)
    assert model.decision_path(X).sum(axis=1).max() == n_rows
    assert model.export_text(max_depth=n_rows).count("<=") == n_rows - 1
    path = model.cost_complexity_pruning_path(X, y)
    assert (path.impurities[0], path.impurities[-1]) == (0, pytest.approx(0.5))
    assert classifier(ccp_alpha=1.01 * path.ccp_alphas[-1]).fit(X, y).get_depth() == 0


# One answer


def test_ties_go_to_the_first_column(classifier):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=30), rng.integers(0, 2, 30)
    for _ in range(3):
        tree = classifier().fit(np.column_stack([x, 10 * x, x + 100]), y).tree_
        assert set(tree.feature) == {0, -2}


def test_no_drift_between_runs_or_backends(regressor, device, sized):
    rng = np.random.default_rng(0)
    n_rows = 50_000 if device == "cpu" else sized(600, gpu=50_000)
    X, y = rng.integers(0, 8, (n_rows, 6)), rng.normal(size=n_rows) * 10.0 ** rng.integers(-6, 7, n_rows)
    expected = DecisionTreeRegressor(device="cpu").fit(X, y)
    for rows in np.arange(n_rows), rng.permutation(n_rows):
        assert_same_trees(regressor().fit(X[rows], y[rows]), expected)


LOAD_WITHOUT_CUPY = """
import pickle, sys
sys.modules["cupy"] = None
for model in pickle.load(sys.stdin.buffer):
    print(model.predict([[0.0], [9.0]]).round().astype(int).tolist())
"""


def test_a_pickle_loads_where_there_is_no_gpu(cuda):
    X, y = cuda.asarray(column(np.arange(10.0))), cuda.asarray(np.arange(10) // 5)
    models = [estimator(random_state=0) for estimator in ESTIMATORS]
    for model in models[2:]:
        model.set_params(n_estimators=5)
    for model in models:
        model.fit(X, y, cuda.ones(10)).predict(X)
        assert model.device_.startswith("cuda")
    loaded = subprocess.run(
        [sys.executable, "-c", LOAD_WITHOUT_CUPY],
        input=pickle.dumps(models),
        capture_output=True,
        cwd=Path(gpu_dtree.__file__).parents[1],
    )
    assert loaded.stdout.decode().splitlines() == ["[0, 1]"] * 4, loaded.stderr.decode()


# Missing values


def test_one_value_and_nan(classifier):
    X, y = column([6, NAN, 6, NAN, 6, 6]), [0, 1, 0, 1, 0, 0]
    model = classifier().fit(X, y)
    assert model.get_n_leaves() == 2
    assert model.predict(X).tolist() == y


def test_nan_goes_left(regressor):
    model = regressor(max_depth=1).fit(column([10, 20, 30, 40, NAN, NAN]), [2, 4, 20, 22, 2, 4])
    assert model.tree_.threshold[0] == 25
    assert model.tree_.value[1:].ravel().tolist() == [3, 21]
    assert model.tree_.impurity[1:].tolist() == [1, 1]
    assert model.predict([[NAN]]).tolist() == [3]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_nan_is_the_same_missing_value(classifier, dtype):
    X = column([NAN, -NAN, NAN, -NAN], dtype)
    X.view(dtype.replace("f", "u"))[2:] += 1
    assert classifier().fit(X, [0, 1, 2, 0]).tree_.node_count == 1


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_nan_in_the_target_or_the_weights(estimator, device):
    with pytest.raises(ValueError, match=r"\by\b.*(NaN|missing)"):
        estimator(device=device).fit(column(range(3)), [5, NAN, 6])
    with pytest.raises(ValueError, match=r"sample_weight.*NaN"):
        estimator(device=device).fit(column(range(3)), [5, 5, 6], [1, NAN, 1])


# Weights


def test_a_zero_weight_does_not_place_the_threshold(classifier):
    assert classifier().fit(column([0, 1, 10]), [0, 1, 1], [1, 0, 1]).tree_.threshold[0] == 5


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_negative_weight(estimator, device):
    with pytest.raises(ValueError, match="sample_weight"):
        estimator(device=device).fit(column(range(3)), [0, 1, 1], [3, -2, 1])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_rescaled_weights(criterion, device):
    """Equal weights of any size, and real ones times any factor, give the same splits."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (120, 4)), rng.integers(0, 3, 120)
    for weights in np.ones(120), rng.lognormal(size=120):
        first, *others = (
            Case(X, y, weights * factor, {"criterion": criterion}).fit(device)
            for factor in (1, 0.1, 7e-5, 3e90)
        )
        assert first.tree_.weighted_n_node_samples[0] == pytest.approx(weights.sum())
        for other in others:
            assert_same_trees(first, other, STRUCTURE)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_no_pure_node_is_split_under_real_weights(criterion, device):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = 1 + (X[:, 0] > 0) + (X[:, 1] > 1)
    model = Case(X, y, rng.lognormal(sigma=3, size=150), {"criterion": criterion}).fit(device)
    reaches = model.decision_path(X).toarray().astype(bool)
    impure = [len(set(y[rows])) > 1 for rows in reaches.T]
    assert (model.tree_.children_left >= 0).tolist() == impure


# Levels and columns


def test_a_new_or_recoded_level(classifier):
    model = classifier().fit(pd.DataFrame({"tree": pd.Categorical(["ash", "elm", "oak"])}), [0, 1, 0])
    asked = pd.DataFrame({"tree": pd.Categorical(["elm", "oak", "yew"], ["elm", "yew", "oak"])})
    before = asked.copy(deep=True)
    assert model.predict(asked).tolist() == [1, 0, 0]
    pd.testing.assert_frame_equal(asked, before)


def test_reordered_columns(classifier):
    frame = pd.DataFrame({"p": [0, 1], "q": [1, 0]})
    model = classifier().fit(frame, [0, 1])
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[["q", "p"]])


# Forests


def test_sampled_columns_that_are_constant(device):
    X = np.ones((20, 25))
    X[:, 17] = np.arange(20)
    forest = RandomForestClassifier(12, max_features=1, random_state=0, device=device)
    assert [each.tree_.feature[0] for each in forest.fit(X, X[:, 17] > 9).estimators_] == [17] * 12


def test_a_bootstrap_is_never_empty(device):
    X, y, weights = column(range(12)), np.arange(12) + 0.5, np.arange(12) == 7
    forest = RandomForestRegressor(50, random_state=0, device=device).fit(X, y, weights.astype(float))
    assert forest.predict(X).tolist() == [7.5] * 12
