"""Dask imports CuPy, which must wait for the simulated GPU. So this file imports Dask late."""

from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("distributed") else ["test_*.py"]


@pytest.fixture(scope="package")
def shared_client():
    from tests.dask.clusters import local_cluster

    with local_cluster(3) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Three worker processes. A test must leave nothing on them."""
    from tests.dask.clusters import wait_until_clean

    shared_client.wait_for_workers(3)
    yield shared_client
    wait_until_clean(shared_client)
