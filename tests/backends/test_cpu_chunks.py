"""The NumPy backend gives the same trees however it divides a level into chunks, blocks and runs."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, arrays
from gpu_dtree.backends.cpu import best_split, counting, presort, runs
from gpu_dtree.datasets import make_data
from tests.estimators.comparing import assert_same_tree
from tests.growth.cases import assert_same_trees, random_case

NEVER_COUNTED = (counting, "_LEAST_CANDIDATES", 10**6)
WAYS = {
    "tiny blocks": [(arrays, "CPU_VALUES_PER_PASS", 64), (best_split, "_LEAST_CHUNK_ROWS", 16)],
    "always counted": [
        (counting, "pays", lambda chunk: np.full(chunk.n_candidates, not chunk.columns.is_grouped))
    ],
    "every other candidate counted": [
        (counting, "pays", lambda chunk: np.arange(chunk.n_candidates) % 2 == 1)
    ],
    "always by run": [NEVER_COUNTED, (runs, "_RUN_COST", -1000)],
    "never by run": [NEVER_COUNTED, (runs, "_RUN_COST", 10**6)],
    "constant columns searched too": [(presort, "_PACKED_BITS", 0)],
    "constant columns always skipped": [(best_split, "_MOST_VARYING", 2)],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("entropy", 2), ("gini", 5), ("entropy", 5), ("poisson", 0)]
)
@pytest.mark.parametrize("options", [{}, {"random_state": 1}, {"random_state": 1, "max_features": 3}])
def test_the_tree_is_the_same(monkeypatch, way, criterion, n_classes, options):
    X, y = make_data(400, 8, n_classes)
    X[:, :3], X[:, 3:6], X[::9, 4] = X[:, :3] > 1, np.round(X[:, 3:6] * 2), np.nan
    data = X, abs(y), np.random.default_rng(0).random(len(X)) if options else None
    estimator = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    parameters = options | {"criterion": criterion, "categorical_features": [5], "device": "cpu"}
    expected = estimator(**parameters).fit(*data)
    for change in WAYS[way]:
        monkeypatch.setattr(*change)
    assert_same_tree(estimator(**parameters).fit(*data), expected)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The number of unique classes")
@pytest.mark.parametrize("seed", range(80))
def test_counting_gives_any_tree_that_sorting_gives(monkeypatch, seed):
    case = random_case(seed, forest=seed % 4 == 0)
    monkeypatch.setattr(*NEVER_COUNTED)
    expected = case.fit("cpu")
    monkeypatch.setattr(*WAYS["always counted"][0])
    assert_same_trees(case.fit("cpu"), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
@pytest.mark.parametrize(
    "values", [[-2, -0.5, 0, 3], [1, 1 + 1e-12], [-1e300, -1e-300, 0, 1e-300, 1e299, 1e300]]
)
def test_wide_floats_keep_every_value_apart(dtype, values):
    X, y = np.array([np.nan, *values[::-1]], dtype)[:, None], np.arange(1 + len(values))
    assert DecisionTreeRegressor(device="cpu").fit(X, y).predict(X).tolist() == y.tolist()
