"""Targets and weights on a GPU give the tree that they give on the host."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeRegressor
from gpu_dtree.datasets import make_data
from tests.estimators.comparing import assert_same_tree


def fit(*data):
    return DecisionTreeRegressor(max_depth=3, device="cpu" if type(data[1]) is np.ndarray else "cuda").fit(
        *data
    )


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_columns_of_one_matrix(cuda, whole, step):
    X, y = make_data(200, 3, 0)
    weights = np.random.default_rng(0).uniform(1, 9, len(y))
    host = np.column_stack([X, y, weights.round() if whole else weights])
    assert_same_tree(*(fit(m[::step, :3], m[::step, 3], m[::step, 4]) for m in (cuda.asarray(host), host)))


def test_subnormal_float32_values(cuda):
    X, y = make_data(200, 3, 0)
    weights = np.random.default_rng(0).uniform(1, 9, len(y))
    tiny = [(values * 1e-41).astype(np.float32) for values in (y, weights)]
    tiny[0][:4] = 0, -0.0, 2e-38, -2e-38
    assert_same_tree(fit(X, *map(cuda.asarray, tiny)), fit(X, *tiny))


def test_subnormal_float32_categories(cuda):
    X = (np.arange(40)[:, None] % 4 * 1e-41).astype(np.float32)
    y = np.arange(40) % 2
    model = DecisionTreeRegressor(categorical_features=[0]).fit(cuda.asarray(X), y)
    assert model.predict(cuda.asarray(X)).tolist() == y.tolist()


def test_float64_values_that_share_half_of_their_bits(cuda):
    rng = np.random.default_rng(0)
    high, low = rng.integers(5, size=(2, 300, 5), dtype=np.uint64)
    X = (np.float64(1).view(np.uint64) + (high << 32) + (low << 29)).view(np.float64) * [1, -1, 1, -1, 1]
    X[::9, 2], y = np.nan, rng.random(300)
    assert_same_tree(fit(X, cuda.asarray(y)), fit(X, y))
