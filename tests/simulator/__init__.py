"""A simulated GPU under the real CuPy. docs/testing.md says what it checks and what it cannot show.

native/ takes the place of CUDA's driver and runtime, and interprets the PTX that NVRTC makes.
"""

from tests.simulator.attaching import attach, plugged_in
from tests.simulator.build import obstacle
from tests.simulator.controls import Counts, DeviceFault, Settings, simulator

__all__ = ["Counts", "DeviceFault", "Settings", "attach", "obstacle", "plugged_in", "simulator"]
