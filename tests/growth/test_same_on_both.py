"""The CPU and CUDA backends give the same tree, bit for bit in every array."""

import numpy as np
import pytest
from scipy import sparse

from tests.growth.cases import CRITERIA, DTYPES, LAYOUTS, Case, assert_same_trees, random_case

pytestmark = [
    pytest.mark.usefixtures("cuda"),
    pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The number of unique classes"),
]


def compare(case):
    on_cpu, on_cuda = case.fit("cpu"), case.fit("cuda")
    assert_same_trees(on_cpu, on_cuda)
    return on_cuda


@pytest.mark.parametrize("seed", range(40))
def test_any_tree(seed):
    case = random_case(seed)
    case.check(compare(case))


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_any_forest(seed):
    case = random_case(seed, forest=True)
    case.check(compare(case))


@pytest.mark.parametrize("weights", ["none", "whole", "wild"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("gini", 2), ("gini", 5), ("entropy", 2), ("entropy", 5), ("squared_error", None), ("poisson", None)],
)
def test_each_kind_of_sum_across_tiles(criterion, n_classes, n_outputs, weights, sized):
    chosen = {"criterion": criterion, "n_classes": n_classes, "n_outputs": n_outputs, "weights": weights}
    kinds = ["numeric", "numeric", "nominal"]
    case = random_case([n_outputs, len(weights)], sized(600, gpu=60_000), kinds=kinds, limits=False, **chosen)
    compare(case.with_params(max_depth=sized(4, gpu=None)))


def long_case(n_rows, criterion, n_values, **params):
    """Columns that are continuous, in long runs of one value, half missing, and nominal."""
    rng = np.random.default_rng(n_rows)
    matrix = rng.normal(size=(n_rows, 4))
    y = np.floor(n_values / (1 + np.exp(matrix.sum(axis=1) + rng.normal(size=n_rows))))
    matrix[:, 1] = np.sign(matrix[:, 1].round())
    matrix[rng.random(n_rows) < 0.5, 2] = np.nan
    matrix[:, 3] = np.abs(matrix[:, 3] * 9).round()
    matrix = matrix.astype(np.float32).astype(np.float64)
    return Case(matrix, y, None, {"criterion": criterion} | params, ["numeric"] * 3 + ["nominal"], "f4")


@pytest.mark.parametrize("n_rows", [255, 256, 257, 2047, 2048, 2049])
def test_sizes_at_the_edge_of_a_tile_or_block(n_rows):
    compare(long_case(n_rows, "gini", 2, max_depth=3))


@pytest.mark.parametrize(
    ("criterion", "n_values"), [("gini", 2), ("entropy", 300), ("squared_error", 1000), ("poisson", 4)]
)
def test_several_partition_blocks(criterion, n_values, sized):
    compare(long_case(sized(6500, gpu=1_000_003), criterion, n_values, max_depth=sized(4, gpu=14)))


def test_a_full_tree_with_many_nodes_in_a_tile(sized):
    assert compare(long_case(sized(2500, gpu=500_000), "gini", 3)).get_n_leaves() > 256


@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced_subsample", "max_leaf_nodes": 9}], ids=str)
def test_a_forest_whose_trees_share_blocks(params, sized):
    forest = {"n_estimators": sized(5, gpu=40), "random_state": 0, "max_depth": sized(4, gpu=None)}
    compare(long_case(sized(1100, gpu=100_000), "gini", 3, **forest, **params))


def test_more_columns_than_a_block_has_threads(sized):
    case = random_case(3, sized(40, gpu=4000), kinds=["numeric"] * 300, dtype="f4", limits=False)
    compare(case.with_params(max_depth=3))
    compare(case.with_params(max_depth=3, max_features="sqrt", random_state=1))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_pruning(criterion):
    case = long_case(200, criterion, 3)
    assert 1 < compare(case.with_params(ccp_alpha=0.01)).get_n_leaves() < case.fit().get_n_leaves()


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_from_the_host_and_from_the_device(dtype, cuda):
    seed = DTYPES.index(dtype)
    chosen = {"dtype": dtype, "layout": LAYOUTS[seed % len(LAYOUTS)], "criterion": "gini", "n_outputs": 1}
    case = random_case(seed, 50, kinds=["numeric"] * 3, n_classes=2, weights="none", limits=False, **chosen)
    expected, dense = compare(case), case.X.toarray() if sparse.issparse(case.X) else case.X
    layouts = (
        cuda.asarray(dense, order="C"),
        cuda.asarray(dense, order="F"),
        cuda.asarray(dense[::-1].repeat(2, axis=1))[::-1, ::2],
    )
    for X in layouts:
        assert_same_trees(case.model("cuda").fit(X, cuda.asarray(case.y)), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(60))
def test_any_large_model(seed):
    case = random_case(seed, 10_000 * (1 + seed % 20) + seed, forest=seed % 4 == 3)
    compare(case.with_params(max_depth=case.params.get("max_depth", 20)))
