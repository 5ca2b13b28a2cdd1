"""The switches that a test can set on the emulator, and the counters that it can read."""

from collections import Counter
from dataclasses import dataclass, field


class DeviceFault(AssertionError):
    """Something that would crash, hang or silently go wrong on a GPU."""


@dataclass(slots=True)
class Controls:
    block_order: str = "forward"
    """Or "reversed", or "shuffled"."""
    lane_order: str = "forward"
    """Likewise, for the warps of a block and the lanes of a warp."""
    seed: int = 0
    withhold_prefixes: bool = False
    """Drop a 64-bit `atomicExch` onto a word that is not zero, so that a look-back goes all the way."""
    defines: dict = field(default_factory=dict)
    """Macros for every kernel. They replace the product's of the same name."""
    poison: int = 0x7B
    """The byte that fills fresh memory and `__shared__` arrays, and that an absent lane shuffles."""
    patience: int = 2**28
    """Memory accesses after which a block counts as hung."""
    capacity: int = 8 * 2**30
    """Bytes of memory on each device."""
    n_devices: int = 2
    has_nvrtc: bool = True
    fail_allocation: int | None = None
    """Raise OutOfMemoryError when `allocations` reaches this."""
    interrupt_launch: int | None = None
    """Raise KeyboardInterrupt when `launches` reaches this."""

    launches: int = 0
    """Of the project's own kernels; `kernels` counts them by name."""
    kernels: Counter = field(default_factory=Counter)
    operations: int = 0
    """CuPy calls that would launch a kernel of CuPy's."""
    allocations: int = 0
    syncs: int = 0
    """How often the host waited for the device."""
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    peak_bytes: int = 0
    """The most that a device's pool has had in use."""

    def reset_counters(self):
        self.launches = self.operations = self.allocations = self.syncs = 0
        self.bytes_to_device = self.bytes_to_host = self.peak_bytes = 0
        self.kernels.clear()


controls = Controls()
