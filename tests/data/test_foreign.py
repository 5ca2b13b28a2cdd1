import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.data.foreign import adopt


class ByDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class ByInterface:
    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


@pytest.mark.parametrize("x", [None, [[1, 2]], np.ma.masked_all(2), np.array(["a"]), sparse.eye_array(2)])
def test_other_input_is_unchanged(x):
    assert adopt(x) is x


def test_arrow_arrays_keep_their_nulls_and_strings():
    column = pytest.importorskip("pyarrow").array(["a", None])
    assert adopt(column) is column


def test_a_host_tensor_becomes_numpy_without_a_copy():
    array = np.arange(12.0).reshape(3, 4)[:, ::2]
    assert np.shares_memory(adopt(ByDlpack(array)), array)
    assert_array_equal(adopt(ByDlpack(array)), array, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors_with_gradients(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([1.5, -2.0], dtype=getattr(torch, dtype), requires_grad=True)
    assert_array_equal(adopt(tensor), np.float32([1.5, -2]), strict=True)


@pytest.mark.parametrize("wrap", [ByDlpack, ByInterface])
def test_a_device_tensor_becomes_cupy_without_a_copy(cuda, wrap):
    array = cuda.arange(12.0).reshape(3, 4)[:, 1::2]
    adopted = adopt(wrap(array))
    assert adopt(array) is array
    assert on_device(adopted)
    assert adopted.data.ptr == array.data.ptr
    assert_array_equal(to_host(adopted), to_host(array))


def test_a_device_tensor_without_cupy_says_what_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("gpu_dtree.device.driver.driver_version", lambda: (12, 6))
    with pytest.raises(RuntimeError, match=r"on a GPU.*needs CuPy.*cuda12"):
        adopt(type("Tensor", (), {"__dlpack_device__": lambda self: (2, 0)})())


@pytest.mark.parametrize("wrap", [ByDlpack, ByInterface])
def test_a_tensor_on_a_second_gpu_stays_there(simulator, cuda, wrap):
    with cuda.cuda.Device(1):
        array = cuda.arange(4)
    adopted = adopt(wrap(array))
    assert (adopted.device.id, adopted.data.ptr) == (1, array.data.ptr)
