import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.backends import select_backend
from gpu_dtree.data.table import VALUE_DTYPES
from gpu_dtree.model.tree import Tree
from tests.backends.made_up_trees import build, chain, leaves_of, means_of, random_tree, stump, table_of


def predictor_on(device, trees):
    return select_backend(device, table_of(np.zeros((1, 1)))).predictor(trees)


def leaves_for(device, tree, column):
    return predictor_on(device, [tree]).apply(table_of(np.asarray(column)[:, None]))[:, 0].tolist()


def forest_and_rows(seed, n_trees, n_rows=120, n_columns=5, value_shape=(1, 3), dtype=np.float32):
    """Column 0 has 6 categories and the last has 300; a tenth of the values are missing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).round(1).astype(dtype)
    X[:, 0], X[:, -1] = rng.integers(6, size=n_rows), rng.integers(300, size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return [random_tree(rng, X, (0, n_columns - 1), value_shape) for _ in range(n_trees)], X


@pytest.fixture
def small_blocks(device, monkeypatch):
    monkeypatch.setattr("gpu_dtree.backends.cpu.predict.LANES", 32)
    monkeypatch.setattr("gpu_dtree.backends.cpu.predict.TABLE_BYTES", 0)
    if device == "cuda":
        monkeypatch.setattr("gpu_dtree.backends.cuda.predict.BLOCK_BYTES", 1000)
        monkeypatch.setattr("gpu_dtree.backends.cuda.transfer.CHUNK_BYTES", 900)
        monkeypatch.setattr("gpu_dtree.backends.cuda.transfer.PIECE_BYTES", 200)


@pytest.mark.parametrize(
    ("n_trees", "n_columns", "value_shape", "dtype"),
    [(1, 5, (1, 1), "f4"), (4, 5, (1, 2), "f8"), (7, 40, (2, 3), "f4"), (13, 20, (1, 11), "f8")],
)
def test_forests_match_a_plain_walk_bit_for_bit(device, n_trees, n_columns, value_shape, dtype):
    trees, X = forest_and_rows(n_trees, n_trees, 300, n_columns, value_shape, dtype)
    predictor, means = predictor_on(device, trees), means_of(trees, X)
    assert_array_equal(predictor.apply(table_of(X)), leaves_of(trees, X), strict=True)
    assert_array_equal(predictor.mean_value(table_of(X)), means, strict=True)
    assert predictor.mean_value(table_of(X)).tobytes() == means.tobytes()
    assert_array_equal(predictor.best_class(table_of(X)), means.argmax(axis=2), strict=True)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_blocks_and_threads_change_nothing(device, small_blocks, layout):
    trees, X = forest_and_rows(0, 5)
    predictor, table = predictor_on(device, trees), table_of(LAYOUTS[layout](X))
    assert_array_equal(predictor.apply(table, n_threads=3), leaves_of(trees, X))
    assert_array_equal(predictor.mean_value(table, n_threads=3), means_of(trees, X))


def test_out_of_bag_means_count_only_the_marked_trees(device, small_blocks):
    trees, X = forest_and_rows(1, 19)
    used = np.random.default_rng(0).random((19, len(X))) < 0.3
    used[:, 77] = False
    predictor = predictor_on(device, trees)
    means = predictor.mean_value(table_of(X), 2, lambda tree: predictor.backend.asarray(used[tree]))
    assert_array_equal(means, means_of(trees, X, used))
    assert np.isnan(means[77]).all()


@pytest.mark.parametrize("dtype", VALUE_DTYPES, ids=str)
def test_every_cell_type_is_compared_as_float64(device, dtype):
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    column = np.array([limits.min, 0, 1, 2, limits.max], dtype)
    assert leaves_for(device, stump(1.0), column) == [1, 1, 1, 2, 2]
    assert leaves_for(device, stump(np.nextafter(1, 0)), column) == [1, 1, 2, 2, 2]
    assert leaves_for(device, stump({0: False, 1: True, 2: False}), column) == [2, 2, 1, 2, 2]


def test_no_precision_is_dropped(device):
    assert leaves_for(device, stump(1.5), [1.5, 1.5 + 1e-10]) == [1, 2]
    assert leaves_for(device, stump(1_800_000_001.5), [1_800_000_001, 1_800_000_002]) == [1, 2]
    assert leaves_for(device, stump(2e-45), np.float32([-3e-45, -0.0, 1e-45, 3e-45])) == [1, 1, 1, 2]


@pytest.mark.parametrize(("missing_left", "leaf"), [(True, 1), (False, 2)])
@pytest.mark.parametrize("table_bytes", [0, 10_000])
def test_missing_values_and_unseen_levels_take_the_missing_side(
    device, monkeypatch, table_bytes, missing_left, leaf
):
    monkeypatch.setattr("gpu_dtree.backends.cpu.predict.TABLE_BYTES", table_bytes)
    assert leaves_for(device, stump(0.0, missing_left), [np.nan, -1, 1]) == [leaf, 1, 2]
    levels = stump({0: True, 2: False, 63: True, 64: False, 5000: True, 5001: False}, missing_left)
    assert leaves_for(device, levels, [0, 2, 63, 64, 5000, 5001]) == [1, 2] * 3
    assert leaves_for(device, levels, [np.nan, 1, 66, 128, 4999, 9999]) == [leaf] * 6


def test_missing_against_the_rest(device):
    assert leaves_for(device, stump(np.inf), [1e308, np.nan]) == [1, 2]


def test_a_lone_leaf_and_a_deep_chain(device):
    assert leaves_for(device, build([None], 1), [np.nan, 3.0]) == [0, 0]
    assert leaves_for(device, chain(1500), [0.0, 700.0, 1499.0, 1500.0]) == [1, 1401, 2999, 3000]


def test_tied_classes_go_to_the_first(device):
    tree = build([None], 1, [[[0.2, 0.4, 0.4]]])
    assert predictor_on(device, [tree]).best_class(table_of(np.zeros((2, 1)))).tolist() == [[1], [1]]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_is_refused_even_in_a_column_that_no_tree_reads(device, small_blocks, dtype, infinity):
    X = np.full((100, 40), np.nan, dtype)
    X[93, [35, 38]] = infinity
    predictor = predictor_on(device, [build([None], 40)])
    with pytest.raises(ValueError, match="infinity in column 'x35'"):
        predictor.mean_value(table_of(X), n_threads=2)
    assert predictor.apply(table_of(X[:3])).tolist() == [[0]] * 3


def test_mismatched_tables_and_trees_are_refused(device):
    with pytest.raises(ValueError, match=r"2 columns.*fitted on 1"):
        predictor_on(device, [stump(0.0)]).apply(table_of(np.zeros((1, 2))))
    with pytest.raises(ValueError, match="same columns, outputs and classes"):
        predictor_on(device, [stump(0.0), build([None], 1, [[[0.5, 0.5]]])])


def test_threads_can_share_a_predictor(device):
    trees, X = forest_and_rows(2, 3, n_rows=40)
    predictor = predictor_on(device, trees)
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(lambda part: predictor.apply(table_of(part)), np.split(X, 8)))
    assert_array_equal(np.concatenate(parts), leaves_of(trees, X))


@pytest.mark.parametrize("layout", [lambda X: X, lambda X: X.T.copy().T, lambda X: X[::-2]])
def test_device_input_gives_device_output(cuda, device, small_blocks, layout):
    trees, X = forest_and_rows(3, 5)
    predictor, table = predictor_on(device, trees), table_of(layout(cuda.asarray(X)))
    results = predictor.apply(table), predictor.mean_value(table), predictor.best_class(table)
    assert all(map(on_device, results))
    assert_array_equal(to_host(results[0]), leaves_of(trees, layout(X)))
    assert_array_equal(to_host(results[1]), means_of(trees, layout(X)))


def test_trees_on_the_device_stay_there_and_may_leave_later(cuda):
    trees, X = forest_and_rows(4, 3)
    moved = [Tree({k: cuda.asarray(a) for k, a in tree.arrays.items()}, 5, (3,)) for tree in trees[:2]]
    assert not on_device(moved[1].threshold)
    predictor = predictor_on("cuda", [*moved, trees[2]])
    assert all(map(on_device, moved[0].arrays.values()))
    for tree in moved:
        tree.host_arrays()
    assert_array_equal(predictor.mean_value(table_of(X)), means_of(trees, X))


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_COLUMNS"])
def test_sizes_past_the_packed_indices_are_refused(cuda, monkeypatch, limit):
    predictor_on("cuda", [stump(0.0)])
    monkeypatch.setattr(sys.modules["gpu_dtree.backends.cuda.predict"], limit, 2)
    with pytest.raises(ValueError, match="at most"):
        predictor_on("cuda", [build([(0, 0.0, False), None, None], 3)])
