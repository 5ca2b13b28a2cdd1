"""Putting the stand-in where `import cupy` finds it, and taking it away again."""

import gc
import sys
from contextlib import contextmanager

from tests.emulator import build, cupy, cupyx
from tests.emulator.controls import controls

_SWAPPED = ("cupy.", "cupyx.", "gpu_dtree.backends.cuda.")

_absent = {"cupyx": cupyx} | {
    name.removeprefix("tests.emulator."): module
    for name, module in sys.modules.items()
    if name.startswith(cupy.__name__)
}
"""The modules of the world that is not in force: CuPy, and what was imported on top of it."""


def _swap_modules():
    present = {name: sys.modules.pop(name) for name in list(sys.modules) if f"{name}.".startswith(_SWAPPED)}
    sys.modules.update(_absent)
    if backends := sys.modules.get("gpu_dtree.backends"):
        vars(backends).pop("cuda", None)
        if "gpu_dtree.backends.cuda" in _absent:
            backends.cuda = _absent["gpu_dtree.backends.cuda"]
    _absent.clear()
    _absent.update(present)


@contextmanager
def installed():
    """Within this, `import cupy` gives the stand-in. Yields the `Controls`, at their defaults."""
    if sys.modules.get("cupy") is cupy:
        yield controls
        return
    build.scheduler()
    if cupy.cuda.memory._live:
        gc.collect()  # or an earlier test's garbage could vanish while this one watches the pool
    controls.__init__()
    cupy.cuda.device._reset()
    cupy.get_default_memory_pool()._reset()
    _swap_modules()
    if probe := sys.modules.get("gpu_dtree.device.probe"):
        probe._working.clear()
    try:
        yield controls
    finally:
        _swap_modules()
