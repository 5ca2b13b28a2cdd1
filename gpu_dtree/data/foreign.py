"""Taking other libraries' tensors without a copy."""

from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from gpu_dtree.arrays import on_device, to_host
from gpu_dtree.device.status import gpu_status

# DLPack's device types.
_HOST = (1, 3)  # pageable and pinned
_CUDA = (2, 13)  # plain and managed


def adopt(x: Any) -> Any:
    """A foreign GPU array as a CuPy array, a foreign host tensor as a NumPy array, all else as it is."""
    if isinstance(x, np.ndarray) or on_device(x):
        return x
    if libraries.is_cudf_series(x):  # no array can hold its nulls, text or categories
        return x.values if x.dtype.kind in "biuf" and not x.null_count else x
    # An Arrow array speaks DLPack too, but has nulls and types that DLPack cannot express.
    if hasattr(type(x), "__dlpack_device__") and not hasattr(type(x), "__arrow_c_array__"):
        place = x.__dlpack_device__()[0]
        if place in _HOST:
            return np.from_dlpack(_exportable(x))
        if place in _CUDA:
            return _to_cupy(_exportable(x), by_dlpack=True)
    elif hasattr(x, "__cuda_array_interface__"):
        return _to_cupy(x, by_dlpack=False)
    return x


def on_host(x: Any) -> Any:
    """Any input in a form that scikit-learn reads: a GPU array as NumPy's, and cuDF data as pandas'."""
    x = adopt(x)
    if libraries.is_cudf_series(x) or libraries.is_cudf_dataframe(x):
        return x.to_pandas()
    return to_host(x) if on_device(x) else x


def _exportable(tensor: Any) -> Any:
    """`tensor` without its gradient, and widened if NumPy lacks its type."""
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if str(getattr(tensor, "dtype", "")).removeprefix("torch.").startswith(("bfloat16", "float8")):
        return tensor.float() if hasattr(tensor, "float") else tensor.astype("float32")
    return tensor


def _to_cupy(array: Any, by_dlpack: bool) -> Any:
    try:
        import cupy as cp
    except ImportError as error:
        status = gpu_status()
        raise RuntimeError(
            f"The input is on a GPU, and reading it needs CuPy. {status.reason} {status.hint} "
            "Or move the input to the host first."
        ) from error
    if by_dlpack:
        return cp.from_dlpack(array)
    address = array.__cuda_array_interface__["data"][0]
    # `asarray` would copy it to the current GPU. An empty array has no address.
    with cp.cuda.Device(cp.cuda.runtime.pointerGetAttributes(address).device if address else None):
        return cp.asarray(array)
