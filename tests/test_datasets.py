import numpy as np
import pytest

from gpu_dtree.datasets import make_data


@pytest.mark.parametrize("n_columns", [1, 2, 3, 5, 6, 13, 28])
def test_any_width_has_a_signal_above_the_noise(n_columns):
    X, y = make_data(20_000, n_columns, n_classes=0)
    assert (X.shape, X.dtype, y.dtype) == ((20_000, n_columns), np.float32, np.float32)
    assert y.var() > 1.8


def test_what_the_signal_leaves_is_unit_noise():
    X, y = make_data(20_000, n_classes=0)
    x = X.T
    noise = y - (x[0] * x[1] + np.sin(2 * x[2]) + abs(x[3]) + 0.7 * x[4] + 0.2 * x[5:13].sum(axis=0))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.parametrize("n_classes", [2, 7, 300])
def test_classes_are_equal_slices_of_the_target(n_classes):
    _, target = make_data(2100, n_classes=0, seed=3)
    _, y = make_data(2100, n_classes=n_classes, seed=3)
    np.testing.assert_array_equal(y[np.argsort(target)], np.repeat(np.arange(n_classes), 2100 // n_classes))


def test_an_empty_table_is_refused():
    with pytest.raises(ValueError, match="n_columns"):
        make_data(10, 0)
