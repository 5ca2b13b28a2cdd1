"""Turning the `device` parameter into a backend."""

import math
import re
import warnings
from functools import cache

from gpu_dtree.backends.cpu.backend import CpuBackend
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.table import Table
from gpu_dtree.device import driver
from gpu_dtree.device.status import GpuStatus, gpu_status

# Rough costs in seconds, good only for telling a tiny job from the rest.
_CPU_CELL, _CPU_LEVEL = 10e-9, 0.2e-3
_GPU_LEVEL, _GPU_FIT = 0.3e-3, 2e-3
_CPU_WALK, _GPU_PREDICT = 150e-9, 1e-3


def select_backend(device: str, table: Table, n_trees: int = 1, predicting: bool = False) -> Backend:
    """The backend that fits `n_trees` trees on `table`, or predicts with them.

    Without an index, the GPU is the one that holds the table, or else CuPy's current one.
    """
    kind, index = _parse(device)
    if kind == "cpu":
        return CpuBackend()
    if table.on_device:
        index = table.values.device.id if index is None else index
    elif kind == "auto" and (_is_tiny(table, n_trees, predicting) or driver.driver_version() is None):
        return CpuBackend()

    status = gpu_status(index)
    if status.usable:
        from gpu_dtree.backends.cuda.backend import CudaBackend

        return CudaBackend(status.index)
    if kind == "cuda":
        raise RuntimeError(
            f'device="{device}" cannot be used. {status.reason} {status.hint} Or set device="cpu".'
        )
    if status.installable:
        _warn_once(status)
    return CpuBackend()


def _parse(device: object) -> tuple[str, int | None]:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,9})?", device):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:<index>", not {device!r}.')
    kind, _, index = device.partition(":")
    return kind, int(index) if index else None


def _is_tiny(table: Table, n_trees: int, predicting: bool) -> bool:
    """Whether the CPU would finish before the GPU had paid its fixed costs."""
    if predicting:
        return table.n_rows * n_trees * _CPU_WALK < _GPU_PREDICT
    levels = math.log2(table.n_rows + 1)
    on_cpu = levels * (table.n_rows * table.n_columns * n_trees * _CPU_CELL + _CPU_LEVEL)
    return on_cpu < levels * _GPU_LEVEL + _GPU_FIT


@cache
def _warn_once(status: GpuStatus) -> None:
    warnings.warn(
        f"gpu_dtree is using the CPU although there is an NVIDIA driver. {status.reason} {status.hint} "
        'Or set device="cpu" to silence this.',
        RuntimeWarning,
        stacklevel=3,
    )
