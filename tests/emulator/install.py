"""Putting the stand-in where `import cupy` finds it, and taking it away again."""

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
    _forget_probes()


def _forget_probes():
    """Clear what backend selection has cached about the machine."""
    for name, module in list(sys.modules.items()):
        if name.startswith("gpu_dtree.backends") and not name.startswith("gpu_dtree.backends.cuda"):
            for value in list(getattr(module, "__dict__", {}).values()):
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


@contextmanager
def installed():
    """Within this, `import cupy` gives the stand-in. Yields the `Controls`, at their defaults."""
    if sys.modules.get("cupy") is cupy:
        yield controls
        return
    build.scheduler()
    controls.__init__()
    cupy.cuda.device._reset()
    cupy.get_default_memory_pool()._reset()
    _swap_modules()
    try:
        yield controls
    finally:
        _swap_modules()
