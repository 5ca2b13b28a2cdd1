"""How much device memory a fit takes, and what happens when there is too little."""

import importlib
import re

import numpy as np
import pytest
from gpu_dtree.backends.task import Plan, Task, Weighting

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpu_dtree.backends import select_backend
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table
from gpu_dtree.datasets import make_data
from tests.estimators.comparing import assert_same_forest, assert_same_tree

N_ROWS = 6000


def with_missing(X):
    X[::7] = np.nan
    return X


def with_levels(X):
    X[:, :2] = np.round(X[:, :2] * 8)
    return X


# Estimator, its parameters, classes, columns, a change to X, and whether rows have weights.
FITS = {
    "plain": (DecisionTreeClassifier, {}, 2, 28, None, False),
    "narrow": (DecisionTreeClassifier, {}, 2, 2, None, False),
    "wide": (DecisionTreeClassifier, {"max_depth": 3}, 2, 130, None, False),
    "float64": (DecisionTreeClassifier, {"max_depth": 5}, 2, 12, np.float64, False),
    "classes": (DecisionTreeClassifier, {"max_depth": 6}, 150, 8, None, True),
    "regression": (DecisionTreeRegressor, {}, 0, 8, None, True),
    "missing": (DecisionTreeClassifier, {"max_depth": 5}, 2, 20, with_missing, False),
    "nominal": (DecisionTreeClassifier, {"categorical_features": [0, 1]}, 4, 4, with_levels, False),
    "forest": (RandomForestClassifier, {"n_estimators": 3, "random_state": 0}, 2, 12, None, False),
    "means": (RandomForestRegressor, {"n_estimators": 3, "random_state": 0}, 0, 4, None, False),
}


def refusal(model, *data):
    """The bytes that a refused fit says it needs, and those it says are free."""
    with pytest.raises(MemoryError, match="This fit needs") as caught:
        model.fit(*data)
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]{2,}", str(caught.value))]


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_refused_early_or_fits_in_what_it_asked_for(simulator, pool, name):
    estimator, parameters, n_classes, n_columns, change, weighted = FITS[name]
    X, y = make_data(N_ROWS, n_columns, n_classes)
    weights = np.random.default_rng(0).random(N_ROWS) if weighted else None
    data = X if change is None else change(X), y, weights
    model, limit = estimator(device="cuda", **parameters), 50 * N_ROWS
    for _ in range(1 + (name == "missing")):  # how many lists there are shows only once X is read
        pool.set_limit(size=limit)
        needed, free = refusal(model, *data)
        limit += needed - free
    assert set(simulator.kernels) <= {"make_keys"}
    pool.set_limit(size=limit)
    same = assert_same_forest if "n_estimators" in parameters else assert_same_tree
    same(model.fit(*data), estimator(device="cpu", **parameters).fit(*data))


@pytest.mark.parametrize(("n_columns", "depth"), [(4, None), (28, None), (200, 3)])
def test_two_classes_from_the_host_take_6_bytes_a_cell_and_100_a_row(simulator, n_columns, depth):
    X, y = make_data(N_ROWS, n_columns)
    transfer = importlib.import_module("gpu_dtree.backends.cuda.transfer")
    transfer.CHUNK_BYTES, transfer.PIECE_BYTES = 1 << 15, 1 << 13  # as small beside X as on a large table
    DecisionTreeClassifier(device="cuda", max_depth=depth).fit(X, y)
    assert 4 * X.size < simulator.peak_bytes <= 6 * X.size + 100 * N_ROWS


@pytest.mark.parametrize("n_classes", [0, 2, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_tree_takes_10_bytes_a_cell_and_100_a_row_beyond_input_and_result(
    simulator, cuda, pool, n_classes, dtype
):
    X, y = make_data(N_ROWS // 2, 28, n_classes)
    X, y = cuda.asarray(X.astype(dtype)), cuda.asarray(y)
    model = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)().fit(X, y)
    assert model.device_ == "cuda:0"
    assert simulator.peak_bytes - pool.used_bytes() <= 10 * X.size + 100 * len(X)


def test_100_fits_leave_memory_flat(cuda, pool, sized):
    X, y = map(cuda.asarray, make_data(sized(60, gpu=200_000), 3))
    model, used = DecisionTreeClassifier(max_depth=4), []
    for _ in range(100):
        model.fit(X, y).predict(X)
        used.append((pool.used_bytes(), pool.total_bytes()))
    (early_used, early_total), (late_used, late_total) = used[9], used[-1]
    assert late_used == early_used
    assert late_total <= 1.5 * early_total  # a pool that splits its blocks takes a while to settle


def test_a_tiny_pool_limit_gives_a_memory_error_and_the_next_fit_works(cuda, pool):
    X, y = make_data(2000, 5)
    model, before = DecisionTreeClassifier(device="cuda", max_depth=3), pool.used_bytes()
    pool.set_limit(size=before + 50_000)
    with pytest.raises(MemoryError, match="free"):
        model.fit(X, y)
    assert pool.used_bytes() == before
    pool.set_limit(size=0)
    assert_same_tree(model.fit(X, y), DecisionTreeClassifier(device="cpu", max_depth=3).fit(X, y))


def test_the_worked_example_of_the_docs(cuda, pool):
    """A broadcast view stands in for 500 million rows, which the refusal never reads."""
    backend = select_backend("cuda", Table(np.zeros((1, 1)), (Column("x"),)))
    n_rows, columns = 500_000_000, tuple(Column(f"x{index}") for index in range(28))
    task = Task(False, np.broadcast_to(np.int32(0), (n_rows, 1)), (2,), Weighting.NONE, n_rows)
    table = Table(np.broadcast_to(np.float32(0), (n_rows, 28)), columns)
    pool.set_limit(size=pool.used_bytes() + 2**20)
    with pytest.raises(MemoryError, match=f"needs {160 * n_rows + 2**29 + 2**16:,} bytes"):
        backend.sort(table, Plan(task, max_depth=16))
