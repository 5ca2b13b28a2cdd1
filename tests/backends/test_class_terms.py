"""The squares of fractionally weighted classes, against Python's own integers."""

import numpy as np
import pytest

from gpu_dtree.criteria.gini import CRITERION as GINI
from gpu_dtree.params import GrowthParams, Weighting


@pytest.mark.parametrize("n_classes", [(3,), (1000,), (2, 2), (3, 4, 5, 6, 7)])
def test_the_two_limbs_are_the_leading_bits_of_the_square(n_classes):
    params = GrowthParams("gini", n_outputs=len(n_classes), n_classes=n_classes, weighting=Weighting.REAL)
    rng = np.random.default_rng(0)
    node_weight = np.r_[
        rng.integers(2**60, 2**61, 300) >> rng.integers(31, size=300), 2**61 - 1, 2**60 - 1, 2**60
    ]
    weight = np.r_[rng.integers(node_weight[:-3]) >> rng.integers(60, size=300), node_weight[-3:]]
    terms = GINI.class_term(params, weight, node_weight)
    scale, low_scale = int(GINI.term_scale(params)), 2 ** (61 - sum(n_classes).bit_length())
    expected = [
        divmod(a * a * scale * low_scale >> 2 * m.bit_length(), low_scale)
        for a, m in zip(weight.tolist(), node_weight.tolist(), strict=True)
    ]
    assert list(zip(*terms.tolist(), strict=True)) == expected
