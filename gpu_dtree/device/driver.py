"""Which NVIDIA driver is installed.

Run as a script, this prints the extra that suits the driver, or nothing. That happens before
anything is installed, so only the standard library may be imported here.
"""

from __future__ import annotations

import ctypes
import sys
from functools import cache

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_MAJORS = (12, 13)
"""The CUDA releases that have an extra."""


@cache
def driver_version() -> tuple[int, int] | None:
    """The newest CUDA release that the driver runs, or None without a driver.

    This does not initialise CUDA, so the process may still fork.
    """
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError:
        return None
    version = ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(version)) != 0 or version.value == 0:
        return None
    return version.value // 1000, version.value % 1000 // 10


def suitable_extra() -> str | None:
    """`cuda12` or `cuda13`; None if the driver is absent or too old for both."""
    version = driver_version()
    majors = [major for major in CUDA_MAJORS if version and major <= version[0]]
    return f"cuda{max(majors)}" if majors else None


if __name__ == "__main__" and (extra := suitable_extra()):
    print(extra)
