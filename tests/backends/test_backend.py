from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dtree.arrays import to_host
from gpu_dtree.backends import profile, select_backend
from gpu_dtree.backends.profiling import timed
from gpu_dtree.model.tree import Tree
from tests.backends.made_up_trees import means_of, random_tree, stump, table_of

MB = 1 << 20


def backend_for(device):
    return select_backend(device, table_of(np.zeros((1, 1))))


def test_asarray_takes_either_kind(cuda, device):
    backend = backend_for(device)
    for array in (np.arange(5), cuda.arange(5)):
        moved = backend.asarray(array)
        assert isinstance(moved, backend.xp.ndarray)
        assert to_host(moved).tolist() == [0, 1, 2, 3, 4]
        assert backend.asarray(moved) is moved


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_kept_traceback_holds_no_device_memory(cuda, pool, failure):
    backend, before = backend_for("cuda"), pool.used_bytes()

    def inner():
        array = cuda.zeros(MB, np.uint8)
        raise failure(array.size)

    def outer():
        array = cuda.zeros(MB, np.uint8)
        with backend.session():
            inner()
        return array

    with pytest.raises(failure) as kept, backend.session():
        outer()
    assert kept.value.__traceback__ is not None
    assert pool.used_bytes() <= before
    assert pool.free_bytes() < MB


def test_out_of_memory_says_how_much_and_the_next_call_works(cuda, pool):
    backend = backend_for("cuda")
    pool.set_limit(size=pool.used_bytes() + 2 * MB)
    with pytest.raises(MemoryError) as caught, backend.session(), backend.session():
        cuda.zeros(64 * MB, np.uint8)
    assert type(caught.value) is MemoryError
    assert f"{backend.free_bytes():,} bytes free" in str(caught.value)
    assert f"{64 * MB:,} bytes" in str(caught.value)
    assert backend.predictor([stump(0.5)]).apply(table_of(np.ones((1, 1)))).tolist() == [[2]]


def test_free_bytes_honours_the_pools_limit_and_counts_its_idle_blocks(cuda, pool):
    backend = backend_for("cuda")
    pool.set_limit(size=pool.used_bytes() + 8 * MB)
    array = cuda.empty(3 * MB, np.uint8)
    assert backend.free_bytes() == 5 * MB
    del array
    assert backend.free_bytes() == 8 * MB


def test_work_on_another_stream(cuda):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))
    trees = [random_tree(rng, X)]
    predictor = backend_for("cuda").predictor(trees)
    with cuda.cuda.Stream(non_blocking=True):
        assert_array_equal(to_host(predictor.mean_value(table_of(cuda.asarray(X)))), means_of(trees, X))


def test_a_profile_adds_up_only_the_stages_inside_it(device, monkeypatch):
    backend, ticks = backend_for(device), iter(range(100))
    monkeypatch.setattr("gpu_dtree.backends.profiling.perf_counter", lambda: next(ticks))
    with profile() as seconds_by_stage:
        for stage in ("sort", "score", "score"):
            with timed(stage, backend.xp):
                pass
    with timed("later", backend.xp):
        pass
    assert seconds_by_stage == {"sort": 1, "score": 2}
    assert next(ticks) == 6


@pytest.mark.parametrize("device_name", ["auto", "cuda", "cuda:0", "cpu"])
def test_input_on_a_second_gpu_gets_its_answer_there(simulator, cuda, device_name):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 6))
    trees = [random_tree(rng, X[:, ::2])]
    with cuda.cuda.Device(1):
        table = table_of(cuda.asarray(X)[:, ::2])
    backend = select_backend(device_name, table)
    means = backend.predictor(trees).mean_value(table)
    assert backend.name == {"auto": "cuda:1", "cuda": "cuda:1"}.get(device_name, device_name)
    assert (means.device.id, cuda.cuda.runtime.getDevice()) == (1, 0)
    assert_array_equal(to_host(means), means_of(trees, X[:, ::2]))


@pytest.mark.parametrize("place", ["host", "device"])
def test_prediction_survives_a_failure_of_each_allocation(simulator, cuda, pool, monkeypatch, place):
    monkeypatch.setattr("gpu_dtree.backends.cuda.transfer.CHUNK_BYTES", 400)
    monkeypatch.setattr("gpu_dtree.backends.cuda.transfer.PIECE_BYTES", 200)
    X = np.linspace(0, 1, 120)[:, None]
    backend, table = backend_for("cuda"), table_of(X if place == "host" else cuda.asarray(X))
    predictor = backend.predictor([stump(0.5)])

    def predict():
        return to_host(predictor.mean_value(table, use=lambda tree: cuda.ones(120, bool))).ravel().tolist()

    def allocate_before(failing, size):
        simulator.fail_allocation = max(failing, simulator.allocations + 1)
        return pool.malloc(size)

    before = pool.used_bytes()
    simulator.reset_counters()
    predict()
    for failing in range(1, simulator.allocations + 1):
        simulator.reset_counters()
        with (
            cuda.cuda.using_allocator(partial(allocate_before, failing)),
            pytest.raises(MemoryError, match="Too little memory on cuda:0") as kept,
        ):
            predict()
        assert pool.used_bytes() == before, kept.traceback
    simulator.fail_allocation = None
    assert predict() == [1] * 60 + [2] * 60


def test_a_forest_on_the_device_is_packed_in_one_launch_without_a_download(simulator, cuda):
    arrays = {name: cuda.asarray(array) for name, array in stump({0: True, 1: False}).arrays.items()}
    backend = backend_for("cuda")
    simulator.reset_counters()
    backend.predictor([Tree(arrays, 1, (1,)) for _ in range(50)])
    assert (simulator.launches, simulator.operations, simulator.bytes_to_host) == (1, 0, 0)
