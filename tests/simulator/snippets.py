"""Running a few lines of CUDA C++ as a kernel."""

import numpy as np

BLOCK = 256
_SOURCE = """
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;
constexpr u32 ALL_LANES = ~0u;
extern "C" __global__ void snippet({parameters}) {{
  const i64 t = blockIdx.x * blockDim.x + threadIdx.x;
  const int lane = threadIdx.x % 32;
  {body}
}}
"""


def kernel(cp, body, parameters="i64* out"):
    """In `body`, `t` is the thread's index in the grid and `lane` its index in the warp."""
    return cp.RawModule(code=_SOURCE.format(parameters=parameters, body=body)).get_function("snippet")


def run(cp, body, blocks=1):
    """The array `out`, which starts as one zero a thread."""
    out = cp.zeros(blocks * BLOCK, np.int64)
    kernel(cp, body)((blocks,), (BLOCK,), (out,))
    return out.get()
