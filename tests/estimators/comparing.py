"""Whether two fitted models are the same, bit for bit."""

import numpy as np


def assert_same_tree(first, second):
    theirs = second.tree_.host_arrays()
    for name, array in first.tree_.host_arrays().items():
        np.testing.assert_array_equal(array, theirs[name], err_msg=name)


def assert_same_forest(first, second):
    for one, other in zip(first.estimators_, second.estimators_, strict=True):
        assert one.random_state == other.random_state
        assert_same_tree(one, other)
