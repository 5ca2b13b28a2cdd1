"""The two backends, and the choice between them. Importing this package does not import CuPy."""

from gpu_dtree.backends.profiling import profile
from gpu_dtree.backends.selection import select_backend

__all__ = ["profile", "select_backend"]
