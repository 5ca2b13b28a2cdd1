"""The NumPy backend gives the same trees however it sorts, and cuts a level into chunks, blocks and runs."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, arrays
from gpu_dtree.backends.cpu import columns, counting, frontier, radix, runs, search
from gpu_dtree.datasets import make_data
from tests.estimators.comparing import assert_same_tree
from tests.growth.cases import assert_same_trees, random_case

NEVER_COUNTED = (counting, "_LEAST_SLOTS", 10**6)
WAYS = {
    "tiny blocks": [(arrays, "CPU_VALUES_PER_PASS", 64), (search, "_LEAST_CHUNK_ROWS", 16)],
    "always counted": [(counting, "pays", lambda chunk: np.full(chunk.n_slots, not chunk.ranks.grouped))],
    "every other slot counted": [(counting, "pays", lambda chunk: np.arange(chunk.n_slots) % 2 == 1)],
    "always by run": [NEVER_COUNTED, (runs, "_RUN_COST", -1000)],
    "never by run": [NEVER_COUNTED, (runs, "_RUN_COST", 10**6)],
    "constant lists searched too": [(columns, "_PACKED_BITS", 0)],
    "constant lists always skipped": [(frontier, "_MOST_VARYING", 2)],
    "always by radix": [(radix, "pays", lambda n_keys: True)],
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
def test_counting_and_radix_sorts_give_any_tree_that_a_quicksort_gives(monkeypatch, seed):
    case = random_case(seed, forest=seed % 4 == 0)
    monkeypatch.setattr(*NEVER_COUNTED)
    expected = case.fit("cpu")
    for way in "always by radix", "always counted":
        monkeypatch.setattr(*WAYS[way][0])
        assert_same_trees(case.fit("cpu"), expected)


@pytest.mark.parametrize("by_radix", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
@pytest.mark.parametrize(
    "values", [[-2, -0.5, 0, 3], [1, 1 + 1e-12], [-1e300, -1e-300, 0, 1e-300, 1e299, 1e300]]
)
def test_wide_floats_keep_every_value_apart(monkeypatch, by_radix, dtype, values):
    monkeypatch.setattr(radix, "pays", lambda n_keys: by_radix)
    X, y = np.array([np.nan, *values[::-1]], dtype)[:, None], np.arange(1 + len(values))
    assert DecisionTreeRegressor(device="cpu").fit(X, y).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("options", [{}, {"max_bins": 50}, {"random_state": 0, "max_features": 2}])
def test_both_sorts_give_one_tree_when_ranks_take_two_digits(monkeypatch, options):
    X, y = make_data(90_000, 4)
    X = X.astype(np.float64)
    X[:, 3] /= 3
    X[::50, 1], X[::7, 2], X[1::7, 2], X[2::7, 2] = np.nan, 0.0, -0.0, -(2.0**-149)
    trees = []
    for slow in False, True:
        monkeypatch.setattr(radix, "_quicksort_is_slow", lambda slow=slow: slow)
        trees.append(DecisionTreeClassifier(max_depth=12, device="cpu", **options).fit(X, y))
    assert_same_tree(*trees)


@pytest.mark.parametrize("bits", [0, 1, 16, 17, 32, 33, 45])
def test_the_radix_sort_is_a_stable_sort(bits):
    rng = np.random.default_rng(bits)
    keys = rng.choice(rng.integers(1 << bits, size=200), size=(3, 500))
    order, ordered = radix.stable_order(keys, bits)
    assert order.tolist() == [sorted(range(500), key=row.__getitem__) for row in keys.tolist()]
    assert ordered.tolist() == [sorted(row) for row in keys.tolist()]
