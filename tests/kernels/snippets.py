"""Running a few lines of CUDA C++ as a kernel."""

import numpy as np

from gpu_dtree.backends.cuda.sources import KERNELS, OPTIONS

COMMON = (KERNELS / "common.cuh").read_text(encoding="utf-8").replace("#pragma once\n", "")


def kernel(cp, body, parameters="i64* out"):
    """In `body`, `t` is the thread's index in the grid and `lane` its index in the warp."""
    prologue = "const i64 t = thread_index(); const int lane = lane_index();"
    code = f"{COMMON}\nKERNEL snippet({parameters}) {{\n{prologue}\n{body}\n}}"
    return cp.RawModule(code=code, options=OPTIONS).get_function("snippet")


def run(cp, body, blocks=1):
    """The array `out`, which starts as one zero a thread."""
    out = cp.zeros(blocks * 256, np.int64)
    kernel(cp, body)((blocks,), (256,), (out,))
    return out.get()
