"""The two backends, and the choice between them. Importing this package does not import CuPy."""

from gpu_dtree.backends.foreign import adopt
from gpu_dtree.backends.profiling import profile
from gpu_dtree.backends.selection import select_backend
from gpu_dtree.backends.status import GpuStatus, gpu_status

__all__ = ["GpuStatus", "adopt", "gpu_status", "profile", "select_backend"]
