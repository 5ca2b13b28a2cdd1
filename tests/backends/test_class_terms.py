"""The squares of fractionally weighted classes, against Python's own integers."""

import numpy as np
import pytest
from gpu_dtree.backends.task import Kind, Task, Weighting

from gpu_dtree.backends import criteria


@pytest.mark.parametrize("n_classes", [(3,), (1000,), (2, 2), (3, 4, 5, 6, 7)])
def test_the_two_limbs_are_the_leading_bits_of_the_square(n_classes):
    task = Task(False, np.zeros((1, len(n_classes)), np.int32), n_classes, Weighting.REAL, 0)
    assert task.kind is Kind.CLASSES
    rng = np.random.default_rng(0)
    mass = np.r_[rng.integers(2**60, 2**61, 300) >> rng.integers(31, size=300), 2**61 - 1, 2**60 - 1, 2**60]
    amount = np.r_[rng.integers(mass[:-3]) >> rng.integers(60, size=300), mass[-3:]]
    terms = criteria.class_term(task, amount, criteria.mass_unit(task, mass))
    scale, low_scale = int(criteria.term_scale(task)), int(criteria.low_limb_scale(task))
    expected = [
        divmod(a * a * scale * low_scale >> 2 * m.bit_length(), low_scale)
        for a, m in zip(amount.tolist(), mass.tolist(), strict=True)
    ]
    assert list(zip(*terms.tolist(), strict=True)) == expected
