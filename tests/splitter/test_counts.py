"""What a call asks of the simulated GPU."""

import numpy as np
import pytest

from bench.counts import Phase
from gpu_dtree import Splitter
from gpu_dtree.datasets import make_data


@pytest.mark.parametrize(
    ("n_nodes", "per_feature", "launches", "passes"),
    [(32, False, 36, 1), (1000, False, 40, 2), (32, True, 80, 1)],
)
def test_a_call_with_new_targets_stays_within_its_budget(simulator, n_nodes, per_feature, launches, passes):
    X, y = make_data(2000, n_columns=8, n_classes=0)
    splitter = Splitter(X, y, "squared_error", device="cuda")
    simulator.reset_counters()
    splitter.best_splits(np.arange(2000) % n_nodes, y=-y, per_feature=per_feature)
    call = Phase(simulator.counters(), np.nan)
    assert call.launches <= launches and call.waits <= 6
    assert call.counters["ours group"].calls == passes and "ours partition" not in call.counters
