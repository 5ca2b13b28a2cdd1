"""The oracle must refuse wrong trees, or its approval would mean nothing."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from gpu_dtree.model.tree import Tree
from tests.growth.cases import CRITERIA, Case, random_case
from tests.oracle import check_model, problems_of, splits
from tests.oracle.criteria import Node


@pytest.fixture(params=CRITERIA)
def case(request):
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.normal(size=(150, 3)), rng.integers(0, 6, 150)])
    y = (matrix[:, 0] > 0) + (matrix[:, 3] % 2 == 0) * rng.integers(1, 3, 150)
    return Case(matrix, y, params={"criterion": request.param}, kinds=["numeric"] * 3 + ["nominal"])


def judge(case, model):
    check_model(model, case.matrix, case.y, case.weights, case.kinds)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("threshold", lambda old: np.nextafter(old, np.inf)),
        ("value", lambda old: old + 1e-11),
        ("impurity", lambda old: old + 1e-9),
        ("n_node_samples", lambda old: old + 1),
        ("weighted_n_node_samples", lambda old: old + 1e-9),
        ("missing_go_to_left", lambda old: 1 - old),
        ("feature", lambda old: (old + 1) % 3),
    ],
)
def test_one_altered_number_is_found(case, name, change):
    model = case.fit()
    judge(case, model)
    tree, arrays = model.tree_, copy.deepcopy(model.tree_.host_arrays())
    node = np.flatnonzero((tree.feature >= 0) & (tree.feature < 3))[2]
    arrays[name][node] = change(arrays[name][node])
    model.tree_ = Tree(arrays, tree.n_features, tuple(tree.n_classes))
    with pytest.raises(AssertionError):
        judge(case, model)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 2},
        {"min_samples_split": 30},
        {"min_samples_leaf": 9},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.015},
        {"max_leaf_nodes": 6},
        {"max_bins": 8},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_a_limit_that_was_broken_or_never_asked_for_is_found(case, limit):
    with pytest.raises(AssertionError):
        judge(case, case.fit().set_params(**limit))
    with pytest.raises(AssertionError):
        judge(case, case.with_params(**limit).fit().set_params(**case.model("cpu").get_params()))


def test_a_search_of_too_few_columns_is_found(case):
    with pytest.raises(AssertionError, match="the columns offer"):
        judge(case, case.with_params(max_features=1, random_state=0).fit().set_params(max_features=None))


def test_a_tie_broken_at_random_is_found(case):
    with pytest.raises(AssertionError, match="won a tie"):
        twins = replace(case, matrix=case.matrix[:, [0, 0, 0]], kinds=None)
        judge(twins, twins.with_params(random_state=0).fit().set_params(random_state=None))


def test_growth_a_level_at_a_time_is_not_taken_for_best_first():
    y = np.array([0, 0.1, 0.2, 0.3, 100, 110, 120, 130])
    case = Case(np.arange(8.0)[:, None], y, params={"criterion": "squared_error", "max_depth": 2})
    with pytest.raises(AssertionError, match="best first"):
        judge(case, case.fit().set_params(max_depth=None, max_leaf_nodes=4))


def root_of(case):
    [(_, problem)] = problems_of(case.fit(), case.matrix, case.y, case.weights, case.kinds)
    return Node(problem, problem.rows)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_gains_from_sums_are_the_differences_of_impurities(criterion):
    case = random_case(1, 40, limits=False, criterion=criterion, n_classes=4, n_outputs=2, weights="real")
    node, compared = root_of(case), 0
    for column in splits.all_splits(node):
        for index in np.flatnonzero(column.gains > -np.inf)[:50]:
            assert abs(node.plain_gain(column.goes_left(index)) - column.gains[index]) <= node.tolerance
            compared += 1
    assert compared > 10


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_ordering_categories_by_mean_finds_the_best_subset(criterion, monkeypatch):
    rng = np.random.default_rng(2)
    matrix, y = rng.integers(0, 14, (200, 1)).astype(float), rng.integers(0, 2, 200)
    node = root_of(Case(matrix, y, rng.lognormal(size=200), {"criterion": criterion}, ["nominal"]))
    ordered = splits.Splits(node, 0)
    monkeypatch.setattr(splits, "MOST_CATEGORIES_TRIED_IN_FULL", 14)
    in_full = splits.Splits(node, 0)
    assert len(ordered.gains) < len(in_full.gains) == 2**13 - 1
    assert abs(ordered.best - in_full.best) <= node.tolerance
