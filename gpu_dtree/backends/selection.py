"""Turning the `device` parameter into a backend."""

from gpu_dtree.backends.cpu.backend import CpuBackend
from gpu_dtree.backends.protocol import Backend
from gpu_dtree.data.table import Table
from gpu_dtree.device.choice import choose_gpu


def select_backend(device: str, table: Table, n_trees: int = 1, predicting: bool = False) -> Backend:
    """The backend that fits `n_trees` trees on `table`, or predicts with them."""
    index = choose_gpu(device, table.values, n_trees, predicting)
    if index is None:
        return CpuBackend()
    from gpu_dtree.backends.cuda.backend import CudaBackend  # imports CuPy

    return CudaBackend(index)
