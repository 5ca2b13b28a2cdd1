"""`criterion="absolute_error"`, against brute force and against scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

import gpu_dtree
from gpu_dtree import DecisionTreeRegressor
from gpu_dtree.backends.median import backend, screening
from gpu_dtree.backends.median.given import score_sides
from gpu_dtree.backends.median.wavelet import quantiles
from gpu_dtree.datasets import make_data
from tests.growth.cases import STRUCTURE, Case, assert_same_trees, random_case
from tests.growth.test_monotonic import assert_monotonic, constrained_case
from tests.oracle.criteria import weighted_median

CRITERION = "absolute_error"


def tree(**params):
    return DecisionTreeRegressor(criterion=CRITERION, device="cpu", **params)


def absolute_error(y, weights):
    return weights @ np.abs(y - weighted_median(y, weights))


@pytest.mark.parametrize("seed", range(30))
def test_every_node_is_what_brute_force_gives(seed, monkeypatch):
    monkeypatch.setattr(screening, "LEAST_ROWS", 2 if seed % 2 else screening.LEAST_ROWS)
    case = random_case(seed, 3 + 2 * seed, criterion=CRITERION, forest=seed % 5 == 0)
    case.check(case.fit())


@pytest.mark.parametrize("seed", range(16))
def test_neither_bounds_nor_the_size_of_a_pass_change_a_tree(seed, monkeypatch):
    make = constrained_case if seed % 2 else random_case
    case = make(seed, n_rows=1500, criterion=CRITERION).with_params(max_depth=4)
    screened = case.fit()
    monkeypatch.setattr(screening, "LEAST_ROWS", 1 << 30)
    monkeypatch.setattr(backend, "_CPU_ROOM", 1000)
    assert_same_trees(screened, case.fit())


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_wavelet_matrix_finds_any_quantile_of_any_range(is_weighted):
    rng = np.random.default_rng(0)
    rank, addend = rng.integers(0, 23, 60), rng.integers(-99, 99, 60)
    weight = rng.integers(1, 9, 60) if is_weighted else np.ones(60, np.int64)
    ranges = np.stack(np.triu_indices(61, 1))
    wanted = np.array([rng.integers(weight[start:stop].sum()) + 1 for start, stop in ranges.T])
    found = quantiles(rank, 5, weight if is_weighted else None, addend, ranges, wanted)
    for part, least, *answer in zip(map(slice, *ranges), wanted, *found, strict=True):
        quantile = np.sort(rank[part].repeat(weight[part]))[least - 1]
        below = rank[part] < quantile
        assert answer == [quantile, weight[part] @ below, addend[part] @ below]


@pytest.mark.parametrize(
    ("weights", "median", "impurity"),
    [
        (None, 3, 2.25),
        ([1, 1, 1, 2], 4, 2.6),
        ([3, 1, 1, 1], 1.5, 11 / 6),
        ([1, 0, 0, 1], 4.5, 3.5),
        ([0.1, 0.2, 0, 0.3], 5, 19 / 6),
        ([0.1, 0.2, 0, 0.3000001], 8, 1.9 / 0.6000001),
    ],
)
def test_a_leaf_holds_the_median_and_at_an_exact_half_the_midpoint(weights, median, impurity):
    fitted = tree().fit(np.zeros((4, 1)), [1, 2, 4, 8], weights).tree_
    assert (fitted.value.item(), fitted.impurity.item()) == (median, pytest.approx(impurity, rel=1e-14))


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_tree_is_scikit_learns(n_outputs):
    X, y = make_data(800, 6, 0)
    y = np.column_stack([y, X[:, 5] - y**2]).astype(float)[:, :n_outputs]
    weights = np.random.default_rng(0).uniform(1, 2, len(y))  # so that no two splits tie
    options = {"max_depth": 4, "min_samples_leaf": 10, "ccp_alpha": 0.01}
    ours = tree(**options).fit(X, y, weights)
    theirs = sklearn_tree.DecisionTreeRegressor(criterion=CRITERION, **options).fit(X, y, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 6
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.tree_.impurity[ours.apply(X)], theirs.tree_.impurity[theirs.apply(X)])
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_whole_weights_are_repeated_rows():
    X, y = make_data(300, 4, 0)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = tree().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_trees(tree().fit(X, y, counts), repeated, (*STRUCTURE, "value", "impurity"))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_how_far_outliers_lie_changes_no_split(splitter, is_weighted):
    """No leaf is small enough for them to be its median."""
    X, y = make_data(400, 4, 0)
    weights = np.random.default_rng(0).uniform(1, 2, len(y)) if is_weighted else None
    near, far = (
        tree(splitter=splitter, min_samples_leaf=10, random_state=0).fit(
            X, np.append(outliers, y[3:]), weights
        )
        for outliers in ([50, 60, -70], [1e15, 1e100, -1e30])
    )
    assert near.get_n_leaves() > 10
    assert_same_trees(near, far, (*STRUCTURE, "value"))


def test_an_outlier_that_can_be_split_off_is():
    y = np.append(np.arange(99.0), 1e30)
    fitted = tree(max_depth=2).fit(np.arange(100)[:, None], y).tree_
    assert fitted.threshold[:2].tolist() == [98.5, 48.5]


@pytest.mark.parametrize(
    ("weights", "threshold"), [(None, 4.5), ([1] * 9 + [3], 5.5), ([0.5] * 9 + [1.5], 5.5)]
)
def test_of_splits_that_gain_nothing_the_most_even_wins(weights, threshold):
    y = np.arange(10) == 3
    assert tree().fit(np.arange(10)[:, None], y * 1.0, weights).tree_.threshold[0] == threshold


def test_targets_that_are_mostly_zero_give_a_shallow_tree():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)), rng.exponential(size=2000) * (rng.random(2000) < 0.05)
    model = tree().fit(X, y)
    assert model.get_depth() < 30 and np.array_equal(model.predict(X), y)


def test_categories_are_ordered_by_median_and_then_by_mean():
    targets = {"a": [0, 5, 6], "b": [1, 1, 100], "c": [4, 5, 9], "d": [-90, 7, 7], "e": [-9, 5, 5]}
    x = pd.Series(list(targets)).repeat(3)
    curve = gpu_dtree.split_curve(x, np.concatenate(list(targets.values())), CRITERION, device="cpu")
    assert "".join(curve.levels) == "beacd"


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 10}, {"min_weight_fraction_leaf": 0.3}])
def test_a_large_category_in_the_middle_does_not_hide_an_allowed_split(limit):
    codes, y = np.append(np.arange(12), [12] * 20), np.repeat([0.0, 2.0, 1.0], [6, 6, 20])
    model = tree(categorical_features=[0], **limit).fit(codes[:, None], y, np.append(1.5, np.ones(31)))
    assert model.get_n_leaves() == 2 and model.tree_.n_node_samples.min() >= 10


def test_a_rare_category_is_ordered_at_its_nodes_median():
    codes = np.append(np.arange(13).repeat(5), [13, 14])
    y = np.append((codes[:-2] > 3) * 10.0 + codes[:-2], [-50, 50])
    for least_rows, expected in (1, [2, 18]), (2, [18, 18]):
        model = tree(max_depth=1, categorical_features=[0], min_samples_category=least_rows)
        assert model.fit(codes[:, None], y).predict([[13], [14]]) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("seed", range(12))
def test_predictions_are_monotonic(seed):
    case = constrained_case(seed, criterion=CRITERION)
    if seed % 3 == 1:
        case = case.with_params(splitter="random", random_state=0)
    assert_monotonic(case.fit(), case.X)


def test_the_monotonic_tree_is_the_best_that_medians_allow():
    X, y = make_data(150, 3, 0, seed=1)
    y, directions, ones = y.astype(float), [1, -1, 1], np.ones(len(y))
    fitted = tree(monotonic_cst=directions).fit(X, y).tree_

    def error_of(rows, feature, threshold, lower, upper):
        sides = rows[X[rows, feature] <= threshold], rows[X[rows, feature] > threshold]
        low, high = [np.median(y[side]) for side in sides][:: directions[feature]]
        return (
            sum(absolute_error(y[side], ones[side]) for side in sides)
            if lower <= low <= high <= upper
            else np.inf
        )

    stack = [(0, np.arange(len(y)), -np.inf, np.inf)]
    for node, rows, *bounds in stack:
        assert fitted.value[node].item() == np.clip(np.median(y[rows]), *bounds)
        splits = [(feature, value) for feature in range(3) for value in np.sort(X[rows, feature])[:-1]]
        least = min((error_of(rows, *split, *bounds) for split in splits), default=np.inf)
        feature, threshold = fitted.feature[node], fitted.threshold[node]
        assert (error_of(rows, feature, threshold, *bounds) if feature >= 0 else np.inf) == pytest.approx(
            least
        )
        if feature >= 0:
            sides = rows[X[rows, feature] <= threshold], rows[X[rows, feature] > threshold]
            middle = np.mean([np.median(y[side]) for side in sides])
            limits = [(bounds[0], middle), (middle, bounds[1])][:: directions[feature]]
            children = fitted.children_left[node], fitted.children_right[node]
            stack += [
                (child, side, *limit) for child, side, limit in zip(children, sides, limits, strict=True)
            ]
    assert len(stack) > 10


@pytest.mark.parametrize("weights", [None, "whole", "real"])
def test_given_sides_score_as_brute_force(weights, monkeypatch):
    """The root of a tree of random splits shows them."""
    rng, calls = np.random.default_rng(0), []
    X, y = rng.normal(size=(60, 8)), rng.normal(size=(60, 2)) * [1, 0.01]
    weights = {None: np.ones(60), "whole": rng.integers(1, 5, 60), "real": rng.random(60)}[weights]

    def watched(level, goes_left, *rest):
        calls.append((level.nodes, goes_left.copy(), score_sides(level, goes_left, *rest)))
        return calls[-1][-1]

    monkeypatch.setattr(backend, "score_sides", watched)
    tree(splitter="random", max_depth=1, random_state=0).fit(X, y, weights)
    [(nodes, goes_left, scores)] = calls

    def error(rows):
        return sum(absolute_error(output[rows], weights[rows]) for output in y.T) / (2 * weights.sum())

    expected = [error(slice(None)) - error(left) - error(~left) for left in goes_left]
    gains = gpu_dtree.criteria.get(CRITERION).gain(nodes, scores[:, 0])
    np.testing.assert_allclose(gains, np.array(expected, float), atol=1e-14)


def test_cross_validation_measures_absolute_error():
    X, y = make_data(300, 4, 0)
    errors = [tree(ccp_alpha="cv", max_depth=4).fit(X, y * scale).cv_results_["error"] for scale in (1, 4)]
    np.testing.assert_allclose(errors[1], 4 * errors[0])
    assert errors[0][-1] == pytest.approx(np.abs(y - np.median(y)).mean(), rel=0.02)


def test_the_text_names_the_median_and_a_file_keeps_the_tree(tmp_path):
    X, y = make_data(50, 2, 0)
    model = tree(max_depth=1).fit(X, y)
    assert "median" in model.export_text() and "mean" not in model.export_text()
    assert "weighted median" in tree(max_depth=1).fit(X, y, np.arange(50)).export_text()
    model.save(tmp_path / "model.gdt")
    assert_same_trees(model, gpu_dtree.load(tmp_path / "model.gdt"))


@pytest.mark.parametrize(
    ("weights", "n_outputs", "params"),
    [
        ("none", 1, {"min_samples_category": 3, "min_samples_leaf": 2, "max_leaf_nodes": 6}),
        ("real", 1, {"monotonic_cst": [1, 0, -1], "min_weight_fraction_leaf": 0.01}),
        ("none", 2, {"n_estimators": 2, "max_features": 2, "max_bins": 20}),
        ("none", 1, {"splitter": "random"}),
    ],
)
def test_both_backends_give_one_tree(cuda, sized, weights, n_outputs, params):
    n_rows, rng = sized(100, gpu=100_000), np.random.default_rng(0)
    X, y = make_data(n_rows, 3, 0)
    X[:, 1], X[::7, 2] = rng.integers(0, 15, n_rows), np.nan
    y[5] = 1e20
    y = np.column_stack([y + X[:, 1] % 3, y.round()])[:, :n_outputs].squeeze()
    params = {"criterion": CRITERION, "max_depth": sized(2, gpu=14), "random_state": 0} | params
    case = Case(X, y, params=params, kinds=["numeric", "nominal", "numeric"], dtype="f4")
    case = replace(case, weights=rng.random(n_rows)) if weights == "real" else case
    assert_same_trees(case.fit("cuda"), case.fit("cpu"))
