"""Fixtures that choose where a test runs. A test that uses none sees the machine as it is."""

import importlib

import pytest

from gpu_dtree.device.status import gpu_status
from tests.emulator import installed

REAL_GPU = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--emulate", action="store_true", help="use the CUDA emulator even if a GPU works")
    parser.addoption(
        "--emulator-order",
        choices=("forward", "reversed", "shuffled"),
        default="forward",
        help="the order in which the emulator runs blocks, warps and lanes",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU")
    config.stash[REAL_GPU] = not config.getoption("--emulate") and gpu_status().usable


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.stash[REAL_GPU]:
        pytest.skip("needs a real GPU")


@pytest.fixture
def emulator(request):
    """The emulator stands in as `cupy`, GPU or not. Gives its switches and counters (controls.py)."""
    with installed() as controls:
        controls.block_order = controls.lane_order = request.config.getoption("--emulator-order")
        yield controls


@pytest.fixture
def on_real_gpu(request):
    """Whether `cuda` and `device` give this test a real GPU."""
    return request.config.stash[REAL_GPU] and "emulator" not in request.fixturenames


@pytest.fixture
def cuda(request, on_real_gpu):
    """The `cupy` module: the real one if a GPU works, else the emulator's."""
    if not on_real_gpu:
        request.getfixturevalue("emulator")
    return importlib.import_module("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each value of an estimator's `device` in turn."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def sized(on_real_gpu):
    """`sized(300, gpu=300_000)` is the first size, unless there is a real GPU to take the second."""
    return lambda emulated, gpu: gpu if on_real_gpu else emulated


@pytest.fixture
def pool(cuda):
    """CuPy's memory pool, emptied of idle blocks. Its limit is put back afterwards."""
    pool = cuda.get_default_memory_pool()
    limit = pool.get_limit()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=limit)
