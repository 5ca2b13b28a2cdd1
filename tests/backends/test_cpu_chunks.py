"""The NumPy backend gives the same trees however it cuts a level into chunks, blocks and runs."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, arrays
from gpu_dtree.backends.cpu import columns, runs, search
from gpu_dtree.datasets import make_data
from tests.estimators.comparing import assert_same_tree

WAYS = {
    "tiny blocks": [(arrays, "CPU_CELLS_PER_PASS", 64), (search, "_LEAST_CHUNK_ROWS", 16)],
    "always by run": [(runs, "_RUN_COST", -1000)],
    "never by run": [(runs, "_RUN_COST", 10**6)],
    "constant lists searched too": [(columns, "_PACKED_BITS", 0)],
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
