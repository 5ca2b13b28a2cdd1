"""The CUDA C++ sources as NVRTC gets them. Reading them needs no CuPy."""

import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# A wheel carries kernels/ inside the package; a checkout keeps it beside the package.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

OPTIONS = ("-std=c++17", "--fmad=false")
"""Without fused multiply-add, a gain rounds on the GPU as it does in NumPy."""


@cache
def source(stage: str) -> str:
    """`kernels/<stage>.cu` with its headers pasted in, because CuPy's cache does not look at headers."""
    seen: set[str] = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (KERNELS / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'^#include "(.+)"$', lambda match: paste(match[1]), text, flags=re.MULTILINE)

    return paste(f"{stage}.cu")
