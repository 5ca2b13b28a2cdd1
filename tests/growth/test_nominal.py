"""Nominal columns of many categories, against brute force; and the groups of `max_bins`."""

import numpy as np
import pytest

import gpu_dtree
from bench.counts import count
from gpu_dtree import DecisionTreeRegressor, RandomForestRegressor
from tests.growth.cases import Case, assert_same_trees
from tests.oracle import problems_of, splits
from tests.oracle.criteria import Node


def stump(x, y, weights=None, **params):
    return Case(x[:, None].astype(float), y, weights, {"max_depth": 1, **params}, ["nominal"])


def share_of_best_gain(case, monkeypatch):
    """NaN if no subset is allowed. The tree must split exactly if one is."""
    model = case.fit()
    [(tree, problem)] = problems_of(model, case.X, case.y, case.weights, case.kinds)
    root = Node(problem, problem.rows)
    case.check(model)
    with monkeypatch.context() as patch:
        patch.setattr(splits, "MOST_CATEGORIES_TRIED_IN_FULL", 16)
        best = splits.Splits(root, 0).best
    assert (tree.node_count > 1) == (best > -np.inf)
    return float(root.plain_gain(model.apply(case.X) == 1) / best) if best > 0 else np.nan


def skewed(rng, n_categories, n_rows, power=1):
    """Every category has a row."""
    drawn = n_categories * rng.random(n_rows - n_categories) ** power
    return np.concatenate([np.arange(n_categories), drawn.astype(int)])


@pytest.mark.parametrize(
    ("n_classes", "n_outputs", "params"),
    [
        (7, 1, {"criterion": "gini"}),
        (12, 1, {"criterion": "entropy"}),
        (3, 2, {"criterion": "gini"}),
        (9, 3, {"criterion": "squared_error"}),
        (2, 1, {"criterion": "gini", "min_samples_leaf": 70}),
        (7, 1, {"criterion": "gini", "min_samples_leaf": 70}),
    ],
)
def test_the_search_nearly_matches_brute_force(n_classes, n_outputs, params, monkeypatch):
    rng = np.random.default_rng(0)
    cases = [
        stump(skewed(rng, 13, 200), rng.integers(0, n_classes, (200, n_outputs)).squeeze(), **params)
        for _ in range(20)
    ]
    assert np.mean([share_of_best_gain(case, monkeypatch) for case in cases]) >= 0.995


def test_a_large_category_in_the_middle_of_the_order(device):
    x, y = np.repeat(np.arange(13), [1] * 12 + [20]), np.repeat([0, 1, 0, 1], [6, 6, 18, 2])
    tree = stump(x, y, criterion="gini", min_samples_leaf=10).fit(device).tree_
    counts = tree.value[1:, 0] * tree.n_node_samples[1:, None]
    assert sorted(counts.round().tolist()) == [[4, 6], [20, 2]]


@pytest.mark.parametrize("limit", ["rows", "weight", "both", "poisson"])
def test_an_allowed_split_is_found_whenever_there_is_one(limit, monkeypatch):
    rng, shares = np.random.default_rng(1), []
    for _ in range(25):
        x, y = skewed(rng, 13, 120, rng.choice([1, 3, 6])), rng.integers(0, 3, 120)
        weights, half = rng.lognormal(size=120), int(rng.choice([50, 58, 60]))
        case = {
            "rows": stump(x, y, criterion="gini", min_samples_leaf=half),
            "weight": stump(x, y, weights, criterion="squared_error", min_weight_fraction_leaf=0.498),
            "both": stump(
                x, y > 0, weights, criterion="gini", min_samples_leaf=half, min_weight_fraction_leaf=0.48
            ),
            "poisson": stump(
                x, 1.0 * (rng.random((120, 3)).argsort(axis=0) < 3), criterion="poisson", min_samples_leaf=20
            ),
        }[limit]
        shares.append(share_of_best_gain(case, monkeypatch))
    assert np.isfinite(shares).sum() >= 10
    assert np.nanmean(shares) >= 0.9


@pytest.mark.parametrize("sizes", [[3] * 100 + [2] * 3, [10] * 40 + [5, 5], [7] * 301 + [1] * 7])
def test_many_categories_are_packed_into_exact_halves(sizes):
    x = np.repeat(np.arange(len(sizes)), sizes)
    tree = stump(x, 1.0 * (x % 5), criterion="squared_error", min_samples_leaf=0.5).fit().tree_
    assert tree.n_node_samples.tolist() == [len(x), len(x) // 2, len(x) // 2]


def test_poisson_parts_two_positive_categories_among_many():
    x = np.arange(400)
    case = stump(x, 1.0 * np.isin(x, [50, 52]), criterion="poisson", min_samples_leaf=20)
    assert sorted(case.fit().tree_.n_node_samples[1:]) == [20, 380]


def test_rare_categories_are_ordered_at_the_mean(device):
    """Of 14 categories, the even ones of 2 to 13 are high. But each has two rows."""
    x = np.repeat(np.arange(14), [10, 10] + [2] * 12)
    y = np.where(x < 2, 4.0 + 2 * x, 10.0 * (x % 2 == 0))

    def sides(case, least):
        return [
            codes.tolist()
            for codes in case.with_params(min_samples_category=least).fit(device).tree_.levels_at(0)
        ]

    case = stump(x, y, criterion="squared_error")
    assert sides(case, 2) == [[0, 3, 5, 7, 9, 11, 13], [1, 2, 4, 6, 8, 10, 12]]
    assert sides(case, 3)[0] == [0]
    twelve = case.take(x < 12)
    assert sides(twelve, 3) == sides(twelve, 1)


def test_a_useless_column_of_many_categories_does_not_ruin_a_forest():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(3000, 2)), rng.integers(0, 1200, 3000)])
    y = X[:, 0] + X[:, 1] + rng.normal(size=3000) * 0.5

    def score(X, **params):
        forest = RandomForestRegressor(10, random_state=0, device="cpu", **params)
        return forest.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])

    with pytest.warns(UserWarning, match="x2"):
        default, exact = (
            score(X, categorical_features=[2], **params) for params in ({}, {"min_samples_category": 1})
        )
    assert exact + 0.2 < score(X[:, :2]) - 0.03 < default


def test_only_forests_smooth_rare_categories_by_default():
    for name in gpu_dtree.__all__:
        if name.endswith(("Classifier", "Regressor")):
            params = getattr(gpu_dtree, name)().get_params()
            assert params.get("min_samples_category", 1) == (5 if "n_estimators" in params else 1)


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_categories", "params"),
    [
        ("gini", 2, 600, {"min_samples_category": 2}),
        ("gini", 2, 20, {"min_samples_leaf": 0.5}),
        ("gini", 5, 40, {"min_samples_category": 9}),
        ("gini", 5, 14, {"min_weight_fraction_leaf": 0.495}),
        ("gini", 5, 14, {"max_features": 1, "random_state": 0}),
        ("gini", 5, 14, {"max_features": 3, "random_state": 0}),
        ("gini", 60, 600, {"max_features": 1, "random_state": 0, "max_depth": 1}),
        ("poisson", 0, 300, {"min_samples_leaf": 30}),
    ],
)
def test_both_devices_find_the_same_subsets(criterion, n_classes, n_categories, params, cuda, sized):
    rng, n_rows = np.random.default_rng(2), sized(700, gpu=300_000)
    wide = [skewed(rng, sized(n_categories, gpu=n_categories**2 // 14), n_rows, 2) for _ in range(2)]
    X = np.column_stack([*wide, rng.integers(0, 6, n_rows), rng.normal(size=n_rows)])
    y = rng.integers(0, n_classes, n_rows) if n_classes else 1.0 * (rng.permutation(n_rows) < 5)
    case = Case(X, y, None, {"criterion": criterion, "max_depth": 3, **params}, ["nominal"] * 3 + ["numeric"])
    assert_same_trees(case.fit("cuda"), case.fit())


def test_columns_take_turns_without_spare_memory(cuda, monkeypatch):
    monkeypatch.setattr("gpu_dtree.backends.cuda.nominal._MOST_PLACES", 0)
    rng = np.random.default_rng(3)
    X = np.column_stack([skewed(rng, n_categories, 200) for n_categories in (3, 30, 8)]).astype(float)
    case = Case(X, rng.integers(0, 4, 200), None, {"criterion": "gini", "max_depth": 3}, ["nominal"] * 3)
    assert_same_trees(case.fit("cuda"), case.fit())


@pytest.mark.parametrize(("name", "launches"), [("nominal", 24), ("nominal_classes", 30)])
def test_budgets(simulator, name, launches):
    report = count(name, n_rows=600, depth=4)
    assert max(level.launches for level in report.levels) <= launches
    assert max(level.waits for level in report.levels) <= 2
    assert report.n_modules <= 35


def groups(x, max_bins, weights=None, device="cpu"):
    """Each row's group: a tree that can tell all values apart has a leaf for each."""
    model = DecisionTreeRegressor(max_bins=max_bins, device=device).fit(x[:, None], x, weights)
    return model.apply(x[:, None])


@pytest.mark.parametrize("common", [[0], [101], [40.5], [0, 30.5, 60.5, 101]])
@pytest.mark.parametrize("weighted", [False, True])
def test_common_values_do_not_use_up_the_groups(common, weighted):
    x = np.concatenate([np.arange(1.0, 101), common])
    counts = np.where(np.arange(len(x)) < 100, 1, 9900)
    x, weights = (x, counts * 0.37) if weighted else (x.repeat(counts), None)
    group = groups(x, 32, weights)
    sizes = np.unique(group[:100], return_counts=True)[1]
    assert 30 <= len(set(group)) == len(sizes) + len(common) <= 32
    assert sizes.max() <= 5


def test_rows_without_weight_take_no_group(device):
    x = np.arange(200.0)
    weights = np.where(x == 0, 1e6, x % 2)
    assert len(set(groups(x, 8, weights, device)[weights > 0])) == 8
