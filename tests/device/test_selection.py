import multiprocessing
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from gpu_dtree import DecisionTreeRegressor
from gpu_dtree.backends import select_backend
from gpu_dtree.data.features import read_table
from gpu_dtree.device import choice, driver
from gpu_dtree.device.status import gpu_status

ROOT = Path(__file__).parents[2]
TINY = read_table(np.zeros((150, 4)))
LARGE = read_table(np.broadcast_to(0.0, (1_000_000, 28)))


@pytest.fixture
def set_driver(monkeypatch):
    choice._warn_once.cache_clear()
    return lambda version: monkeypatch.setattr(driver, "driver_version", lambda: version)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "gpu_dtree.device.probe", raising=False)


@pytest.fixture
def untried_gpu(cuda, set_driver, monkeypatch):
    set_driver((13, 0))
    monkeypatch.setattr("gpu_dtree.device.probe._working", {})
    monkeypatch.setattr("gpu_dtree.device.probe._cannot_compile", {})
    return cuda


def raiser(error):
    def fail(*arguments):
        raise error

    return fail


def assert_refused(message, warns=True):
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
        ((11, 8), r"only CUDA 11\.8.*Update the driver", True),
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
    assert_refused(r"cannot be imported \(libcudart.so.12 is absent\)")


def test_an_old_cupy(untried_gpu, monkeypatch):
    monkeypatch.setattr(untried_gpu, "__version__", "13.6.0")
    assert_refused(r"CuPy 13\.6\.0 is older than 14\.2")


def test_a_cupy_for_a_newer_driver(untried_gpu, set_driver, monkeypatch):
    set_driver((12, 8))
    runtime = untried_gpu.cuda.runtime
    monkeypatch.setattr(runtime, "getDeviceCount", raiser(runtime.CUDARuntimeError(35)))
    monkeypatch.setattr(untried_gpu.cuda.driver, "get_build_version", lambda: 13000)
    assert_refused(r"built for CUDA 13.*\[cuda12\]")


def test_no_compiler(untried_gpu, monkeypatch):
    fail = raiser(RuntimeError("no libnvrtc.so.13"))
    monkeypatch.setattr(untried_gpu, "arange", fail)
    monkeypatch.setattr(untried_gpu.cuda.nvrtc, "getVersion", fail)
    assert_refused(r"cannot load NVRTC \(no libnvrtc.so.13\).*\[cuda13\]")


def test_no_headers(untried_gpu, monkeypatch):
    monkeypatch.setattr(untried_gpu, "arange", raiser(Exception("no cuda_fp16.h")))
    assert_refused(r"CUDA headers are missing.*no cuda_fp16.h.*\[cuda13\]")


@pytest.mark.parametrize(
    ("nvrtc", "status", "message"),
    [
        ((13, 0), 200, r"NVRTC 13\.0, whose kernels a driver for CUDA 12\.8 cannot run.*PyTorch"),
        ((13, 0), 46, "The GPU is busy"),
        ((12, 4), 209, r"NVRTC 12\.4 is too old"),
        ((12, 8), 999, "CUDA cannot start"),
    ],
)
def test_kernels_that_the_driver_does_not_load(untried_gpu, set_driver, monkeypatch, nvrtc, status, message):
    set_driver((12, 8))
    cuda = untried_gpu.cuda
    monkeypatch.setattr(cuda.driver, "get_build_version", lambda: 12090)
    monkeypatch.setattr(cuda.nvrtc, "getVersion", lambda: nvrtc)
    monkeypatch.setattr(untried_gpu, "arange", raiser(cuda.driver.CUDADriverError(status)))
    assert_refused(message)


@pytest.mark.parametrize(
    ("status", "visible", "message"),
    [
        (100, "", "CUDA_VISIBLE_DEVICES leaves no GPU visible"),
        (100, None, "The driver sees no GPU"),
        (2, "0", "too little free memory"),
        (3, None, "forked"),
        (803, None, "different versions"),
    ],
)
def test_cuda_does_not_start(untried_gpu, monkeypatch, status, visible, message):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    runtime = untried_gpu.cuda.runtime
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "getDevice", raiser(runtime.CUDARuntimeError(status)))
        assert_refused(message)


@pytest.mark.parametrize("compiles", [True, False])
def test_the_probe_compiles_once(untried_gpu, monkeypatch, compiles):
    arange = Mock(side_effect=None if compiles else Exception("no headers"))
    monkeypatch.setattr(untried_gpu, "arange", arange)
    assert [gpu_status().usable for _ in range(3)] == [compiles] * 3
    assert arange.call_count == 1


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "in a pipeline"])
def test_the_warning_points_at_the_users_line(no_cupy, set_driver, wrap):
    set_driver((13, 0))
    X = np.random.default_rng(0).random((5000, 28))
    with pytest.warns(RuntimeWarning, match="CuPy is not installed") as seen:
        wrap(DecisionTreeRegressor(max_depth=1)).fit(X, X[:, 0])
    assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_use_the_gpu_and_its_parent_still_can(untried_gpu):
    assert gpu_status().usable
    child = multiprocessing.get_context("fork").Process(target=assert_refused, args=["was forked after CUDA"])
    child.start()
    child.join()
    assert child.exitcode == 0
    assert select_backend("auto", LARGE).name == "cuda:0"


def test_a_gpu_before_turing(untried_gpu, monkeypatch):
    properties = {"name": b"Tesla V100", "major": 7, "minor": 0}
    monkeypatch.setattr(untried_gpu.cuda.runtime, "getDeviceProperties", lambda index: properties)
    assert_refused(r"Tesla V100 has compute capability 7\.0")


def test_a_gpu_that_was_busy_is_tried_again(untried_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(untried_gpu, "arange", raiser(untried_gpu.cuda.runtime.CUDARuntimeError(46)))
        assert_refused("The GPU is busy")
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
    on_gpu = read_table(cuda.zeros((2, 2)))
    assert select_backend("auto", on_gpu).name == "cuda:0"
    assert select_backend("cpu", on_gpu).name == select_backend("cpu", LARGE).name == "cpu"
    assert select_backend("cuda", TINY).name == select_backend("cuda:0", TINY).name == "cuda:0"


def test_a_tiny_job_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('CuPy was imported')")
    script = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
from gpu_dtree.backends import select_backend
from gpu_dtree.device import driver
import numpy as np
from gpu_dtree.data.features import read_table
driver.driver_version = lambda: (13, 0)
print(select_backend("auto", read_table(np.zeros((150, 4)))).name)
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


@pytest.mark.parametrize(
    ("switch", "status", "message"),
    [
        ("load_error", 200, "whose kernels a driver for CUDA 12.8 cannot run"),
        ("start_error", 35, "built for CUDA 13, but the driver supports only 12"),
    ],
)
def test_a_new_process_with_cuda_13_packages_on_an_older_driver(simulator, switch, status, message):
    simulator.driver_version = 12080
    setattr(simulator, switch, status)
    script = """from gpu_dtree import DecisionTreeClassifier, datasets
print(DecisionTreeClassifier(max_depth=1).fit(*datasets.make_data(5000)).device_)"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "cpu\n", done.stderr
    assert "<string>:2: RuntimeWarning" in done.stderr and message in done.stderr
