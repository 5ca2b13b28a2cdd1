"""A table that is larger than any worker may become."""

import dask.array as da
import numpy as np
import pytest

import gpu_dtree.dask
from gpu_dtree import DecisionTreeClassifier, RandomForestClassifier
from tests.dask.clusters import fit_both_ways, local_cluster


@pytest.mark.large
def test_a_table_of_1_3_gb_on_eight_workers_of_1_gb():
    X = da.random.default_rng(0).random((1_300_000, 250), np.float32, chunks=(20_000, -1))
    y = X[:, 3] + X[:, 120] * X[:, 249] > 0.8
    whole = X.compute(scheduler="sync"), y.compute(scheduler="sync")
    with local_cluster(8, memory_limit="1 GB") as client:
        workers = set(client.nthreads())
        with pytest.raises(MemoryError, match="too little memory"):
            gpu_dtree.dask.fit(RandomForestClassifier(), X, y, client=client, share="trees")
        tree = fit_both_ways(client, DecisionTreeClassifier(max_depth=3, device="cpu"), whole, (X, y))
        assert set(client.nthreads()) == workers  # none was killed for its memory
    assert set(tree.tree_.feature) == {-2, 3, 120, 249}
