"""`max_leaf_nodes` beyond what the oracle reaches."""

import numpy as np
import pytest

from gpu_dtree import DecisionTreeRegressor


@pytest.mark.parametrize("unit", [1, 1e-170, 1e140])
def test_the_order_of_splits_does_not_depend_on_the_targets_unit(device, unit):
    y = np.array([0, 0.1, 0.2, 0.3, 100, 110, 120, 130]) * unit
    tree = DecisionTreeRegressor(max_leaf_nodes=3, device=device).fit(np.arange(8.0)[:, None], y).tree_
    assert tree.threshold[tree.feature >= 0].tolist() == [3.5, 5.5]
