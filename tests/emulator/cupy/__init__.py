"""A stand-in for CuPy, on NumPy. It has only what CuPy has, and keeps host and device arrays apart."""

import numpy as _np

from . import _creation, _routines, _ufuncs, cuda
from ._array import ndarray as ndarray
from ._raw import RawKernel as RawKernel
from ._raw import RawModule as RawModule
from ._ufuncs import ufunc as ufunc
from .cuda import is_available as is_available

__version__ = "14.2.0"

_FROM_NUMPY = """
    bool bool_ broadcast_shapes complex64 complex128 double dtype e finfo float16 float32 float64 floating
    generic iinfo inf int8 int16 int32 int64 int_ integer intp isdtype isscalar issubdtype longlong
    min_scalar_type nan newaxis number pi promote_types s_ signedinteger single uint8 uint16 uint32 uint64
    uintp ulonglong unsignedinteger
"""

globals().update({name: getattr(_np, name) for name in _FROM_NUMPY.split()}, **_ufuncs.UFUNCS)
for _module in (_creation, _routines):
    globals().update(
        {name: value for name, value in vars(_module).items() if name[0] != "_" and name != "np"}
    )


def get_default_memory_pool():
    return cuda.memory._pool


def get_default_pinned_memory_pool():
    return cuda.pinned_memory._pool
