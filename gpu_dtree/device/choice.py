"""What the `device` parameter means for one job."""

import math
import re
import sys
import traceback
import warnings
from functools import cache

from gpu_dtree.arrays import Array, on_device
from gpu_dtree.device import driver
from gpu_dtree.device.status import GpuStatus, gpu_status

# Rough costs in seconds, good only for telling a tiny job from the rest.
_CPU_VALUE, _CPU_LEVEL = 10e-9, 0.2e-3
_GPU_LEVEL, _GPU_FIT = 0.3e-3, 2e-3
_CPU_WALK, _GPU_PREDICT = 150e-9, 1e-3

_LIBRARIES = ("gpu_dtree", "sklearn", "joblib")
"""A warning points past the frames of these packages, at the line that called them."""


def parse_device(device: object) -> tuple[str, int | None]:
    """The kind ("auto", "cpu" or "cuda"), and the GPU's index if one is given."""
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,9})?", device):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:<index>", not {device!r}.')
    kind, _, index = device.partition(":")
    return kind, int(index) if index else None


def choose_gpu(device: str, X: Array, n_trees: int = 1, predicting: bool = False) -> int | None:
    """The index of the GPU that fits `n_trees` trees on the matrix X, or predicts; None for the CPU.

    Unless `device` has an index, the GPU is the one that holds X, or else CuPy's current one.
    """
    kind, index = parse_device(device)
    if kind == "cpu":
        return None
    if on_device(X):
        index = X.device.id if index is None else index
    elif kind == "auto" and (_is_tiny(X.shape, n_trees, predicting) or driver.driver_version() is None):
        return None

    status = gpu_status(index)
    if status.usable:
        return status.index
    if kind == "cuda":
        raise RuntimeError(
            f'device="{device}" cannot be used. {status.reason} {status.hint} Or set device="cpu".'
        )
    _warn_once(status)
    return None


def _is_tiny(shape: tuple[int, int], n_trees: int, predicting: bool) -> bool:
    """Whether the CPU would finish before the GPU had paid its fixed costs."""
    n_rows, n_columns = shape
    if predicting:
        return n_rows * n_trees * _CPU_WALK < _GPU_PREDICT
    levels = math.log2(n_rows + 1)
    on_cpu = levels * (n_rows * n_columns * n_trees * _CPU_VALUE + _CPU_LEVEL)
    return on_cpu < levels * _GPU_LEVEL + _GPU_FIT


@cache
def _warn_once(status: GpuStatus) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    outside = (depth for depth, name in enumerate(modules, 1) if name.partition(".")[0] not in _LIBRARIES)
    warnings.warn(
        f"gpu_dtree is using the CPU although there is an NVIDIA driver. {status.reason} {status.hint} "
        'Or set device="cpu" to silence this.',
        RuntimeWarning,
        stacklevel=next(outside, 1),
    )
