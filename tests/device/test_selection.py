import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from gpu_dtree import DecisionTreeRegressor
from gpu_dtree.backends import select_backend, selection
from gpu_dtree.device import driver
from gpu_dtree.device.status import gpu_status
from tests.backends.made_up_trees import table_of

ROOT = Path(__file__).parents[2]
TINY = table_of(np.zeros((150, 4)))
LARGE = table_of(np.broadcast_to(0.0, (1_000_000, 28)))


@pytest.fixture
def set_driver(monkeypatch):
    selection._warn_once.cache_clear()
    return lambda version: monkeypatch.setattr(driver, "driver_version", lambda: version)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for name in [name for name in sys.modules if name.startswith("gpu_dtree.backends.cuda.")]:
        monkeypatch.delitem(sys.modules, name)


@pytest.fixture
def untried_gpu(cuda, set_driver, monkeypatch):
    set_driver((13, 0))
    monkeypatch.setattr("gpu_dtree.device.probe._working", {})
    return cuda


def raiser(error):
    def fail(*arguments):
        raise error

    return fail


def assert_refused(message, warns):
    """Asking for the GPU raises, and "auto" takes the CPU with one warning or none."""
    with pytest.raises(RuntimeError, match=message):
        select_backend("cuda", TINY)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert [select_backend("auto", LARGE).name for _ in range(2)] == ["cpu", "cpu"]
    assert [gpu_status().reason in str(warning.message) for warning in seen] == [True] * warns


@pytest.mark.parametrize("device", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:0\n", "cpu:0", "", None, 0])
def test_a_bad_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be"):
        select_backend(device, TINY)


@pytest.mark.parametrize(
    ("version", "message", "warns"),
    [
        (None, "No NVIDIA driver", False),
        ((11, 8), r"only CUDA 11\.8.*Update the driver", False),
        ((12, 4), r"CuPy is not installed.*\[cuda12\]", True),
        ((13, 1), r"CuPy is not installed.*\[cuda13\]", True),
    ],
)
def test_without_cupy(no_cupy, set_driver, version, message, warns):
    set_driver(version)
    assert_refused(message, warns)


def test_a_cupy_that_fails_to_import_keeps_its_reason(no_cupy, set_driver, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text('raise ImportError("\\n======\\nlibcudart.so.12 is absent\\n======")')
    monkeypatch.syspath_prepend(tmp_path)
    del sys.modules["cupy"]
    set_driver((13, 0))
    assert_refused(r"cannot be imported \(libcudart.so.12 is absent\)", warns=True)


def test_an_old_cupy(untried_gpu, monkeypatch):
    monkeypatch.setattr(untried_gpu, "__version__", "13.6.0")
    assert_refused(r"CuPy 13\.6\.0 is older than 14\.2", warns=True)


def test_a_cupy_for_a_newer_driver(untried_gpu, set_driver, monkeypatch):
    set_driver((12, 8))
    runtime = untried_gpu.cuda.runtime
    monkeypatch.setattr(runtime, "getDeviceCount", raiser(runtime.CUDARuntimeError(35)))
    monkeypatch.setattr(untried_gpu.cuda.driver, "get_build_version", lambda: 13000)
    assert_refused(r"built for CUDA 13.*\[cuda12\]", warns=True)


@pytest.mark.parametrize("error", [RuntimeError("no libnvrtc.so.13"), Exception("no cuda_fp16.h")])
def test_no_compiler_or_headers(untried_gpu, monkeypatch, error):
    monkeypatch.setattr(untried_gpu, "arange", raiser(error))
    assert_refused(rf"NVRTC or the CUDA headers.*{error}.*\[cuda13\]", warns=True)


def test_a_gpu_before_turing(untried_gpu, monkeypatch):
    properties = {"name": b"Tesla V100", "major": 7, "minor": 0}
    monkeypatch.setattr(untried_gpu.cuda.runtime, "getDeviceProperties", lambda index: properties)
    assert_refused(r"Tesla V100 has compute capability 7\.0", warns=False)


def test_a_gpu_that_was_busy_is_tried_again(untried_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(untried_gpu, "arange", raiser(untried_gpu.cuda.runtime.CUDARuntimeError(46)))
        assert_refused("CUDA cannot start", warns=False)
    assert gpu_status().usable


def test_an_index_past_the_last_gpu(cuda):
    count = cuda.cuda.runtime.getDeviceCount()
    with pytest.raises(RuntimeError, match=f"no GPU {count}: CUDA sees {count}"):
        select_backend(f"cuda:{count}", TINY)


def test_auto_weighs_the_job(untried_gpu):
    assert select_backend("auto", TINY).name == "cpu"
    assert select_backend("auto", TINY, predicting=True).name == "cpu"
    assert select_backend("auto", TINY, n_trees=500).name == "cuda:0"
    assert select_backend("auto", LARGE).name == "cuda:0"
    assert select_backend("auto", LARGE, predicting=True).name == "cuda:0"


def test_a_named_device_is_obeyed_and_device_input_stays(cuda):
    on_gpu = table_of(cuda.zeros((2, 2)))
    assert select_backend("auto", on_gpu).name == "cuda:0"
    assert select_backend("cpu", on_gpu).name == select_backend("cpu", LARGE).name == "cpu"
    assert select_backend("cuda", TINY).name == select_backend("cuda:0", TINY).name == "cuda:0"


def test_a_tiny_job_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('CuPy was imported')")
    script = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
from gpu_dtree.backends import select_backend
from gpu_dtree.device import driver
from tests.backends.made_up_trees import np, table_of
driver.driver_version = lambda: (13, 0)
print(select_backend("auto", table_of(np.zeros((150, 4)))).name)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.strip() == "cpu"


def test_a_model_that_used_the_gpu_loads_without_cupy(cuda):
    X = cuda.asarray(np.arange(8.0)[:, None])
    model = DecisionTreeRegressor(device="cpu").fit(X, np.arange(8.0)).set_params(device="cuda")
    assert model.predict(X).tolist() == list(range(8))
    script = """
import pickle, sys, pytest
sys.modules["cupy"] = None
model = pickle.load(sys.stdin.buffer)
with pytest.raises(RuntimeError, match='Or set device="cpu"'):
    model.predict([[3.0]])
print(model.set_params(device="auto").predict([[3.0]] * 20_000).mean())
"""
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(model), cwd=ROOT)
    assert float(output) == 3
