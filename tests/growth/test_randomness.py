"""Random choices are fair. The seeds are fixed, so a pass never turns into a failure by chance."""

from itertools import product
from math import comb

import numpy as np
import pytest
from scipy.stats import chisquare

from gpu_dtree import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from tests.growth.cases import assert_same_trees, trees_of


def assert_drawn_with(chances, draws):
    chances = np.asarray(chances, float) / np.sum(chances)
    counts = np.bincount(draws, minlength=len(chances))
    assert not counts[chances == 0].any()
    assert chisquare(counts[chances > 0], chances[chances > 0] * len(draws)).pvalue > 1e-4, counts


def grow(X, y, device="cpu", n_trees=1500, **params):
    forest = RandomForestRegressor(n_trees, bootstrap=False, random_state=0, device=device, **params)
    return trees_of(forest.fit(X, y))


def graded_columns(n_columns):
    """Every combination of bits, and a target in which each column matters more than the next."""
    X = np.array(list(product([0.0, 1.0], repeat=n_columns)))
    return X, X @ 2.0 ** -np.arange(n_columns)


@pytest.mark.parametrize("n_drawn", [1, 2, 3, 5])
def test_every_set_of_columns_is_as_likely(n_drawn):
    """A column wins if it is drawn, and the others all come after it."""
    trees = grow(*graded_columns(6), max_depth=1, max_features=n_drawn)
    assert_drawn_with(
        [comb(5 - column, n_drawn - 1) for column in range(6)], [tree.feature[0] for tree in trees]
    )


@pytest.mark.parametrize("max_features", [None, 1, 2])
def test_a_node_chooses_apart_from_its_parent_and_its_sibling(max_features):
    """The columns are copies, so that with all of them drawn the choice is a tie."""
    x = np.arange(4.0)
    trees = grow(np.column_stack([x] * 3), x, max_features=max_features)
    assert_drawn_with(np.ones(27), [tree.feature[:3] @ [9, 3, 1] for tree in trees])


def test_a_tie_is_between_columns_whatever_their_kind_or_number_of_equal_splits():
    x = np.array([0, 0, 0, 1, 1, 1.0])
    X = np.column_stack([x, -x, np.where(x, np.nan, 5), x, np.where(x, 9, [np.nan, 1, 2] * 2)])
    trees = grow(X, x, max_features=None, categorical_features=[3])
    assert_drawn_with(np.ones(5), [tree.feature[0] for tree in trees])


def test_a_column_with_missing_values_or_levels_is_drawn_no_more_often():
    X, y = graded_columns(4)
    X[::3, 1] = np.nan
    trees = grow(X, y, max_depth=1, max_features=1, categorical_features=[2])
    assert_drawn_with(np.ones(4), [tree.feature[0] for tree in trees])


def test_consecutive_seeds_of_single_trees_break_ties_fairly():
    x = np.arange(2.0)
    models = (DecisionTreeRegressor(random_state=seed, device="cpu") for seed in range(200))
    assert_drawn_with(
        np.ones(4), [model.fit(np.column_stack([x] * 4), x).tree_.feature[0] for model in models]
    )


def test_drawing_on_past_constant_columns_is_fair():
    varying, y = graded_columns(3)
    X = np.full((8, 30), 7.0)
    X[:, 1::4] = np.nan
    X[:, [0, 2, 20]] = varying
    trees = grow(X, y, max_depth=1, max_features=1)
    assert_drawn_with(np.isin(np.arange(30), [0, 2, 20]), [tree.feature[0] for tree in trees])


@pytest.mark.parametrize("max_features", [1, 2])
def test_columns_that_became_constant_in_a_node_are_passed_over(max_features, device):
    X, y = graded_columns(5)
    X[X[:, 1] == 1, 1] = np.nan
    trees = grow(X, y, device, 4, max_features=max_features, categorical_features=[2])
    assert [tree.n_leaves for tree in trees] == [32] * 4


@pytest.mark.parametrize("weights", [None, [1, 0, 2, 5, 0.5, 0], [3e-200, 1e-200, 0, 0, 2e-200, 1e-200]])
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    forest = RandomForestClassifier(600, random_state=0, device="cpu")
    bags = np.array(forest.fit(np.arange(6.0)[:, None], [0, 1] * 3, weights).estimators_samples_)
    chances = np.ones(6) if weights is None else np.array(weights) / max(weights)
    assert_drawn_with(chances, bags.ravel())
    assert_drawn_with(np.outer(chances, chances).ravel(), 6 * bags[:, 0] + bags[:, 1])
    assert_drawn_with(np.outer(chances, chances).ravel(), 6 * bags[::2, 0] + bags[1::2, 0])


def test_a_seed_settles_the_forest_and_another_changes_it(device):
    X, y = graded_columns(5)
    first, again, other = (
        RandomForestRegressor(2, max_features=2, random_state=seed, device=device).fit(X, y)
        for seed in (1, 1, 2)
    )
    assert_same_trees(first, again)
    with pytest.raises(AssertionError):
        assert_same_trees(first, other)
