"""Letting scikit-learn's splitters and metrics read CuPy labels and predictions.

They call `numpy.asarray`, which CuPy refuses, and `cross_val_score` does so before it fits anything.
So the permission has to be CuPy's own. Every other caller is refused as before.
"""

import sys
from types import FrameType
from typing import Any

import numpy as np

from gpu_dtree.arrays import to_host

_SCORING = ("sklearn.metrics.", "sklearn.model_selection.")
_HELPERS = ("numpy.", "sklearn.base", "sklearn.externals.", "sklearn.preprocessing._label", "sklearn.utils.")


def allow_cupy_in_scoring() -> None:
    """Does nothing if CuPy has not been imported, or if this has been done."""
    array_type = getattr(sys.modules.get("cupy"), "ndarray", None)
    if array_type is None or getattr(array_type.__array__, "__module__", None) == __name__:
        return
    refuse = array_type.__array__

    def convert(array: Any, dtype: Any = None, **options: Any) -> np.ndarray:
        if _is_scoring(sys._getframe(1)):
            return np.asarray(to_host(array), dtype)
        return refuse(array, dtype, **options)

    array_type.__array__ = convert


def _is_scoring(frame: FrameType) -> bool:
    """Whether the nearest caller that is no mere helper splits or scores."""
    while (module := frame.f_globals.get("__name__", "")).startswith(_HELPERS) and frame.f_back:
        frame = frame.f_back
    return module.startswith(_SCORING)
