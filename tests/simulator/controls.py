"""The switches of the simulated GPU, and its counters."""

import ctypes
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any, NamedTuple, Self

from tests.simulator import build

ORDERS = "forward", "reversed", "shuffled"
VARIABLE = "SIMULATED_GPU"
"""Gives a child process the settings. While it is set, it follows them."""


class DeviceFault(AssertionError):
    """Something that would crash, hang or silently go wrong on a GPU."""


@dataclass
class Settings:
    present: bool = True
    """If not, the machine seems to have no driver."""
    n_devices: int = 2
    """At most 2."""
    capacity: int = 8 << 30
    """Bytes of memory on each device."""
    capability: int = 90
    """CuPy reads this once, so set it for a whole process."""
    integrated: bool = False
    peer_access: bool = False
    driver_version: int = 13050
    """As cuDriverGetVersion gives it. To make an old driver refuse work, set one of the next two."""
    start_error: int = 0
    """The status with which CUDA fails to start: 35 if the runtime is newer than the driver."""
    load_error: int = 0
    """The status with which a module fails to load: 200 if NVRTC is newer than the driver."""

    block_order: str = "shuffled"
    """One of ORDERS, for our kernels."""
    warp_order: str = "shuffled"
    seed: int = 0
    withhold_prefixes: bool = False
    """Drop a 64-bit `atomicExch` onto a word that is not zero, so that a look-back goes all the way."""
    patience: int = 1 << 27
    """Warp instructions after which a block counts as hung."""

    check_bounds: bool = True
    check_unwritten: bool = True
    check_races: bool = True
    check_streams: bool = True
    count_sectors: bool = False
    machine_code: bool = False
    """Compile as far as machine code, as on a GPU, although only the PTX is run."""

    fail_allocation: int | None = None
    """Raise OutOfMemoryError when `allocations` reaches this."""
    interrupt_launch: int | None = None
    """Raise KeyboardInterrupt when `launches` reaches this."""
    fail_launch: int | None = None
    """CUDA refuses the launch at which `launches + operations` reaches this."""

    @classmethod
    def parse(cls, *switches: str) -> Self:
        """From words such as `seed=3` and `check_races=0`."""
        pairs = (switch.split("=") for switch in switches)
        return cls(**{name: value if value in ORDERS else int(value) for name, value in pairs})

    def __str__(self) -> str:
        given = ((name, value) for name, value in asdict(self).items() if value is not None)
        return " ".join(f"{name}={value if value in ORDERS else int(value)}" for name, value in given)


class Counts(NamedTuple):
    calls: int = 0
    bytes: int = 0
    threads: int = 0
    warp_instructions: int = 0
    thread_instructions: int = 0
    sectors_read: int = 0
    sectors_written: int = 0
    atomics: int = 0


@cache
def native() -> ctypes.CDLL:
    """Once this is loaded, whatever opens the NVIDIA driver gets it."""
    library = ctypes.CDLL(str(build.library()))
    library.simulator_counters.restype = library.simulator_take_fault.restype = ctypes.c_char_p
    return library


class Simulator(Settings):
    """Setting a switch takes effect at once. The counters run from `reset_counters`."""

    launches: int = 0
    """Of our own kernels."""
    allocations: int = 0
    """From CuPy's pools."""
    peak_bytes: int = 0
    """The most that CuPy's default pool has had in use on one device."""
    replaying: bool = False
    pool_hook: Any = None

    def __init__(self) -> None:
        self.compiles: list[tuple[str, float]] = []
        """The kernels and the CPU seconds of each NVRTC compile. A cached module is not compiled."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(self, name) and name != "compiles":
            raise AttributeError(f"the simulator has no switch {name!r}")
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__:
            number = ORDERS.index(value) if isinstance(value, str) else value or 0
            native().simulator_set(name.encode(), ctypes.c_int64(number))
            if VARIABLE in os.environ:
                os.environ[VARIABLE] = str(self)

    def apply(self, settings: Settings) -> None:
        for field in fields(settings):
            setattr(self, field.name, getattr(settings, field.name))

    def raise_fault(self) -> None:
        """Finish all work. If it went wrong, raise DeviceFault, and let the devices work again."""
        if fault := native().simulator_take_fault():
            raise DeviceFault(fault.decode())

    def reset_counters(self) -> None:
        native().simulator_reset_counters()
        self.launches = self.allocations = self.peak_bytes = 0

    def counters(self) -> dict[str, Counts]:
        """By name: "ours K", "cupy K" or "cub K" for a kernel K, "module N", "upload", "download",
        "copy", "fill", "wait", "idle wait", and some of CUDA's functions, such as "cudaMalloc".
        """
        n_fields = len(Counts._fields)
        rows = (line.split(" ", n_fields) for line in native().simulator_counters().decode().splitlines())
        return {name: Counts(*map(int, numbers)) for *numbers, name in rows}

    def calls(self, prefix: str) -> Counter[str]:
        """Of the counters whose names start so, by the rest of the name."""
        found = self.counters().items()
        return Counter(
            {name.removeprefix(prefix): each.calls for name, each in found if name.startswith(prefix)}
        )

    @property
    def kernels(self) -> Counter[str]:
        """Our launches, by name."""
        return self.calls("ours ")

    @property
    def operations(self) -> int:
        """Launches of the kernels of CuPy, Thrust and CUB."""
        return self.calls("cupy ").total() + self.calls("cub ").total()

    @property
    def waits(self) -> int:
        """How often the host waited for work on the device."""
        return self.calls("wait").total()

    @property
    def bytes_to_device(self) -> int:
        return self.counters().get("upload", Counts()).bytes

    @property
    def bytes_to_host(self) -> int:
        return self.counters().get("download", Counts()).bytes

    @contextmanager
    def tape(self, replay: bool) -> Iterator[None]:
        """Record what the host downloads, or give it the same again while nothing runs on the device.

        A replay of the same calls is the host's side alone. Its arrays hold nothing of use.
        """
        native().simulator_set_tape(2 if replay else 1)
        self.replaying = replay
        if replay:
            self.pool_hook.__exit__()  # its time is not the host's
        try:
            yield
        finally:
            if replay:
                self.pool_hook.__enter__()
            self.replaying = False
            native().simulator_set_tape(0)


simulator = Simulator()
