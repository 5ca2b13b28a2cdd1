"""The arithmetic that both backends share, against Python's own."""

import math

import numpy as np

from gpu_dtree.backends.hashing import scramble
from gpu_dtree.exact_math import log, sum_rows


def test_log_is_within_a_few_units_in_the_last_place():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 3000)), 1 + rng.normal(size=3000) * 1e-9, [1, 2, 0.5]])
    np.testing.assert_array_max_ulp(log(x), np.array([math.log(value) for value in x]), 3)


def test_sum_rows_adds_every_column_once():
    for width in range(1, 20):
        assert sum_rows(2.0 ** np.arange(width)[None]).tolist() == [2**width - 1]


def test_scramble_is_splitmix64():
    outputs = scramble(np.zeros(1, np.uint64), np.arange(3, dtype=np.uint64))
    assert outputs.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
