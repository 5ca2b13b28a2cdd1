import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dtree.arrays import to_host
from gpu_dtree.data import distinct
from gpu_dtree.data.precision import as_float64

POOLS = {
    "f4": [0.0, -0.0, 1e-45, -1e-45, np.nan, -np.nan, np.inf, 0.1, -3],
    "f8": [0.0, -0.0, 5e-324, np.nan, -np.inf, 0.1, 7],
    "i8": [-(2**63), 2**63 - 1, 2**63 - 2, -1, 0, *range(5, 90)],
    "u1": [0, 127, 128, 255],
}


@pytest.mark.parametrize("n_rows", [1, 5, 64, 301])
@pytest.mark.parametrize("dtype", POOLS)
def test_values_that_first_appear_late_are_found(dtype, n_rows, place, monkeypatch):
    monkeypatch.setattr(distinct, "_FIRST_ROWS", 4)
    pool = np.array(POOLS[dtype], dtype)
    values = np.full(n_rows, pool[0])
    values[::-1][: len(pool)] = np.random.default_rng(0).permutation(pool)[:n_rows]
    present = values == values
    expected, codes = np.unique(values[present], return_inverse=True)
    found = distinct.factorize(place(values))
    assert_array_equal(found.distinct, expected, strict=True)
    assert_array_equal(to_host(found.codes)[present], codes)
    assert (to_host(found.codes)[~present] == -1).all()
    assert found.any_missing == (not present.all())


@pytest.mark.parametrize("value", [0.0, 1e-45, -1e-45, 1.1754942e-38, 1.1754944e-38, np.nan])
def test_subnormal_float32_values_are_widened_exactly(value, place):
    values = np.float32([value, 1.5])
    assert_array_equal(to_host(as_float64(place(values))), values.astype(float), strict=True)


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_a_gpu_needs_two_kinds_of_kernel_two_waits_and_only_its_first_rows(
    simulator, cuda, dtype, monkeypatch
):
    monkeypatch.setattr(distinct, "_FIRST_ROWS", 50)
    values = cuda.asarray((np.arange(1000) % 7 * 3).astype(dtype))
    simulator.reset_counters()
    assert distinct.factorize(values).distinct.tolist() == list(range(0, 21, 3))
    assert simulator.calls("cupy ") == {"cupy_searchsorted_kernel": 1, "cupy_take": 1}
    assert simulator.waits <= 2
    assert simulator.bytes_to_host <= 50 * 8 + 4
