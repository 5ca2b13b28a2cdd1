"""The switches and counters do what they say, and only tests that ask for the GPU have it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_dtree.backends import select_backend
from gpu_dtree.data.schema import Column
from gpu_dtree.data.table import Table
from gpu_dtree.device import driver
from tests.conftest import NO_SIMULATOR
from tests.simulator import Settings, build, plugged_in
from tests.simulator.snippets import kernel, run


def test_the_order_of_blocks_and_warps(simulator, cuda):
    def turns(blocks, warps):
        """When each warp of each block ran."""
        simulator.block_order, simulator.warp_order = blocks, warps
        out, ticket = cuda.empty((8, 8), np.int64), cuda.zeros(1, np.uint64)
        body = "if (!lane) out[t / 32] = atomicAdd(ticket, 1ull);"
        kernel(cuda, body, "i64* out, u64* ticket")((8,), (256,), (out, ticket))
        return out.get()

    forward = np.arange(64).reshape(8, 8)
    np.testing.assert_array_equal(turns("forward", "forward"), forward)
    np.testing.assert_array_equal(turns("reversed", "forward"), forward[::-1])
    np.testing.assert_array_equal(turns("forward", "reversed"), forward[:, ::-1])
    shuffled = turns("shuffled", "shuffled")
    np.testing.assert_array_equal(np.sort(shuffled, None), forward.ravel())
    assert all(len(set(np.sign(np.diff(line)))) == 2 for line in (shuffled[0], shuffled[:, 0]))


def test_withheld_prefixes(simulator, cuda):
    body = "atomicExch((u64*)out + t, 1ull); atomicExch((u64*)out + t, 2ull);"
    assert set(run(cuda, body)) == {2}
    simulator.withhold_prefixes = True
    assert set(run(cuda, body)) == {1}


@pytest.mark.parametrize(
    ("switch", "error"),
    [
        ("interrupt_launch", KeyboardInterrupt),
        ("fail_launch", RuntimeError),
        ("fail_allocation", MemoryError),
    ],
)
def test_a_failure_at_a_chosen_step(simulator, cuda, switch, error):
    setattr(simulator, switch, 2)
    run(cuda, "out[t] = 1;")
    with pytest.raises(error):
        run(cuda, "out[t] = 1;")
    assert set(run(cuda, "out[t] = 1;")) == {1}
    assert simulator.kernels == {"snippet": 2}


def test_the_counters(simulator, cuda, pool):
    simulator.count_sectors, before = True, pool.used_bytes()
    array = cuda.asarray(np.arange(64))
    kernel(cuda, "atomicAdd((u64*)out, (u64)out[32 + t]);")((1,), (32,), (array,))
    assert int((array + 1)[0]) == sum(range(32, 64)) + 1
    assert (simulator.launches, simulator.operations, simulator.waits, simulator.allocations) == (1, 1, 1, 2)
    assert (simulator.bytes_to_device, simulator.bytes_to_host) == (512, 8)
    assert simulator.peak_bytes >= before + 1024
    counts = simulator.counters()["ours snippet"]
    assert (counts.threads, counts.sectors_read, counts.sectors_written) == (32, 8, 1)
    assert counts.thread_instructions > counts.warp_instructions > 0


def test_a_replay_gives_the_same_downloads_and_runs_nothing(simulator, cuda):
    with simulator.tape(replay=False):
        assert run(cuda, "out[t] = t;")[9] == 9
    with simulator.tape(replay=True):
        assert run(cuda, "__trap();")[9] == 9


def test_a_device_runs_out_of_memory_with_or_without_a_pool(simulator, cuda, pool):
    free, total = cuda.cuda.runtime.memGetInfo()
    simulator.capacity = total - free + 4096
    with pytest.raises(cuda.cuda.memory.OutOfMemoryError):
        cuda.empty(4097, np.uint8)
    simulator.reset_counters()
    with cuda.cuda.using_allocator(None):
        assert [int(cuda.ones(4096, np.uint8)[-1]) for _ in range(3)] == [1] * 3
    assert simulator.counters()["cudaMalloc"].calls == 3


def test_other_machines(simulator, cuda):
    simulator.integrated, simulator.n_devices = True, 1
    assert cuda.cuda.runtime.getDeviceProperties(0)["integrated"] == cuda.cuda.runtime.getDeviceCount() == 1
    simulator.load_error = 200
    with pytest.raises(cuda.cuda.driver.CUDADriverError, match="image is invalid"):
        run(cuda, "out[t] = 200;")
    with plugged_in(Settings(driver_version=12080, start_error=35)):
        assert driver.driver_version() == (12, 8)
        with pytest.raises(cuda.cuda.runtime.CUDARuntimeError, match="insufficient"):
            cuda.zeros(1)


def test_launches_from_several_threads(simulator, cuda):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: run(cuda, "__syncthreads(); out[t] = t;", 4), range(16)))
    np.testing.assert_array_equal(results, np.tile(np.arange(1024), (16, 1)))
    assert simulator.allocations == 16


def test_an_array_may_be_freed_in_any_thread_after_the_gpu_has_gone(simulator, cuda, pool):
    before, arrays = pool.used_bytes(), [cuda.zeros(3)]
    with plugged_in(Settings(present=False)), ThreadPoolExecutor(1) as thread:
        thread.submit(arrays.clear).result()
    assert pool.used_bytes() == before


def test_a_child_process_gets_the_gpu_with_its_settings(simulator, tmp_path):
    simulator.capability = 75
    script = """
import cupy as cp, os
print(cp.cuda.Device().compute_capability, cp.arange(5)[4], flush=True)
if os.fork() == 0:
    try:
        cp.zeros(1)
    except cp.cuda.runtime.CUDARuntimeError as error:
        print(error.status, flush=True)
    os._exit(0)
os.wait()
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["75", "4", "3"]


def test_outside_the_fixtures_auto_takes_the_cpu(pytestconfig):
    if reason := pytestconfig.stash[NO_SIMULATOR]:
        pytest.skip(reason)
    large = Table(np.broadcast_to(0.0, (10_000_000, 1)), (Column("x"),))
    with plugged_in():
        assert select_backend("auto", large).name == "cuda:0"
    assert driver.driver_version() is None
    assert select_backend("auto", large).name == "cpu"


def test_where_it_cannot_run_the_reason_is_given(monkeypatch):
    monkeypatch.setattr(build.platform, "machine", lambda: "aarch64")
    assert "x86-64 Linux" in build.obstacle.__wrapped__()
