"""Every node of a tree against brute force. test_same_on_both.py carries the verdicts over to CUDA."""

import numpy as np
import pytest

from tests.growth.cases import CRITERIA, DTYPES, LAYOUTS, WEIGHTS, Case, random_case
from tests.oracle import best_first_leaves, problems_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The number of unique classes")


def check(case, device="cpu"):
    model = case.fit(device)
    case.check(model)
    return model


@pytest.mark.parametrize("seed", range(200))
def test_any_tree(seed):
    check(random_case(seed))


@pytest.mark.parametrize("seed", range(1000, 1050))
def test_any_forest(seed):
    check(random_case(seed, forest=True))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_kind_of_weight(criterion, weights):
    check(random_case([WEIGHTS.index(weights), 1], 60, criterion=criterion, weights=weights, limits=False))


@pytest.mark.parametrize("weights", ["none", "whole", "real"])
@pytest.mark.parametrize("n_classes", [1, 2, 3, 9, 300])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_each_number_of_classes(criterion, n_classes, weights):
    rng = np.random.default_rng(n_classes)
    shape = random_case(n_classes, max(60, 2 * n_classes), kinds=["numeric", "nominal"], weights=weights)
    y = rng.permutation(len(shape.y)) % n_classes
    model = check(Case(shape.matrix, y, shape.weights, {"criterion": criterion, "max_depth": 5}, shape.kinds))
    assert model.n_classes_ == n_classes


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_in_each_layout(dtype):
    for seed, layout in enumerate(LAYOUTS):
        check(random_case(seed, 30, dtype=dtype, layout=layout, kinds=["numeric"] * 3, limits=False))


@pytest.mark.parametrize("limit", [{}, {"min_samples_leaf": 25}, {"min_weight_fraction_leaf": 0.3}], ids=str)
@pytest.mark.parametrize("n_categories", [4, 11, 12, 150])
@pytest.mark.parametrize(
    ("criterion", "n_values", "n_outputs"),
    [
        ("gini", 2, 1),
        ("gini", 12, 1),
        ("entropy", 3, 2),
        ("squared_error", 50, 1),
        ("squared_error", 50, 2),
        ("poisson", 3, 1),
    ],
)
def test_nominal_columns_on_both_sides_of_the_limit_on_subsets(
    criterion, n_values, n_outputs, n_categories, limit
):
    """Missing values make one more level."""
    rng = np.random.default_rng(n_categories)
    levels = rng.integers(0, n_categories + 1, 300)
    typical = rng.integers(0, n_values, (n_categories + 1, n_outputs))[levels]
    y = np.where(rng.random(typical.shape) < 0.6, typical, rng.integers(0, n_values, typical.shape)).squeeze()
    matrix = np.where(levels == n_categories, np.nan, levels)[:, None]
    model = check(Case(matrix, y, None, {"criterion": criterion, "max_depth": 2} | limit, ["nominal"]))
    assert model.get_depth() >= 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_thousands_of_rows(criterion):
    kinds = ["numeric", "nominal", "numeric", "ordinal"]
    case = random_case(CRITERIA.index(criterion), 5000, criterion=criterion, kinds=kinds, layout="frame")
    check(case.with_params(max_depth=5))


@pytest.mark.parametrize("n_outputs", [9, 40])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_many_outputs(criterion, n_outputs, device):
    case = random_case(n_outputs, 50, criterion=criterion, n_outputs=n_outputs, kinds=["numeric", "nominal"])
    check(case.with_params(max_depth=3), device)


@pytest.mark.parametrize("total", [2**24, 2**30, 2**31 - 1, 2**31, 2**32, 2**53, 2**64])
@pytest.mark.parametrize(("criterion", "n_values"), [("gini", 2), *((each, 4) for each in CRITERIA)])
def test_whole_weights_whose_sum_outgrows_an_integer(criterion, n_values, total, device):
    rng = np.random.default_rng(0)
    weights = np.floor(rng.dirichlet(np.ones(20)) * total)
    weights[0] += total - weights.sum()
    y = rng.integers(0, n_values, 20)
    check(Case(rng.normal(size=(20, 2)), y, weights, {"criterion": criterion, "max_depth": 3}), device)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_split_of_no_gain_is_taken(criterion, device):
    matrix = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 3, float)
    y = 1 + (matrix[:, 0] != matrix[:, 1])
    model = check(Case(matrix, y, params={"criterion": criterion}), device)
    assert model.tree_.feature[0] == 0
    np.testing.assert_array_equal(model.predict(matrix), y)


@pytest.mark.parametrize(
    ("x", "y", "threshold", "missing_left"),
    [
        ([0, 1, 2, 3], [0, 1, 1, 0], 0.5, False),
        ([0, 1, 2, 3, np.nan, np.nan], [0, 0, 1, 1, 0, 1], 1.5, False),
        ([0, 1, 2, np.nan], [0, 1, 0, 0], 1.5, False),
        ([0, 1, 2, 3, np.nan], [0, 1, 1, 1, 0], 0.5, True),
        ([0, 0, 1, 1, 2, 2, np.nan, np.nan], [0, 0, 1, 1, 2, 2, 3, 3], 0.5, False),
    ],
)
def test_the_order_of_equal_splits_in_one_column(x, y, threshold, missing_left, device):
    case = Case(np.array(x, float)[:, None], np.array(y), params={"criterion": "gini", "max_depth": 1})
    tree = check(case, device).tree_
    assert (tree.threshold[0], tree.missing_go_to_left[0]) == (threshold, missing_left)


@pytest.mark.parametrize("heavy", [1e6, 1e10, 1e13])
def test_very_light_rows_still_choose_the_cut(heavy, device):
    weights = np.array([1, heavy, 0.6, 0.6])
    case = Case(np.arange(4.0)[:, None], np.array([1, 0, 1, 2]), weights, {"criterion": "gini"})
    assert check(case, device).tree_.threshold[0] == 0.5


@pytest.mark.parametrize("max_leaf_nodes", [2, 3, 7, 20, 1000])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_max_leaf_nodes_gives_the_tree_of_one_split_at_a_time(criterion, max_leaf_nodes):
    """Real weights keep different splits from tying. Lopsided targets make the tree far from level."""
    rng = np.random.default_rng(max_leaf_nodes)
    matrix = np.column_stack([rng.normal(size=(90, 2)), rng.integers(0, 5, 90)])
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    y = np.exp(2 * np.nan_to_num(matrix[:, 0]) + rng.normal(size=90))
    params = {"criterion": criterion, "max_leaf_nodes": max_leaf_nodes}
    if criterion in ("gini", "entropy"):
        y = np.digitize(y, [1, 5])
    case = Case(matrix, y, rng.lognormal(size=90), params, ["numeric", "numeric", "nominal"])
    model = check(case)
    [(_, problem)] = problems_of(model, case.matrix, case.y, case.weights, case.kinds)
    leaves = model.apply(matrix)
    assert {frozenset(np.flatnonzero(leaves == leaf).tolist()) for leaf in leaves} == best_first_leaves(
        problem
    )
