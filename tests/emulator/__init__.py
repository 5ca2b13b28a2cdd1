"""A GPU for machines that have none: the real kernels run under g++, and `cupy` is a stand-in.

It aims to refuse whatever would fail on a GPU. Kernels are checked for argument sizes, narrowing
conversions, stray or misaligned accesses, divergent collectives and hangs. It cannot show races
between blocks, or float32 subnormals being flushed inside a kernel.
"""

from tests.emulator.controls import DeviceFault
from tests.emulator.install import installed

__all__ = ["DeviceFault", "installed"]
