"""Elementwise functions, with only the keywords and methods that CuPy's have."""

import numpy as np

from tests.emulator import cupy
from tests.emulator.controls import DeviceFault

from ._array import (
    count_operation,
    flushed,
    gather,
    ndarray,
    on_current_device,
    operand,
    operation,
    result,
    scatter,
)

NAMES = """
    abs absolute add arctan arctan2 bitwise_and bitwise_count bitwise_not bitwise_or bitwise_xor cbrt ceil
    copysign cos divide divmod equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp
    gcd greater greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less
    less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
    mod modf multiply negative nextafter not_equal positive power reciprocal remainder right_shift rint sign
    signbit sin sqrt square subtract tan tanh true_divide trunc
"""

_WORDS = ("int32", "int64", "uint32", "uint64")
_ATOMIC_DTYPES = {
    "add": (*_WORDS, "float16", "float32", "float64"),
    "subtract": ("int32", "uint32"),
    **dict.fromkeys(("maximum", "minimum"), (*_WORDS, "float32", "float64")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _WORDS),
}


class ufunc:
    def __init__(self, twin):
        self._twin, self.__name__, self.nin, self.nout = twin, twin.__name__, twin.nin, twin.nout

    def __call__(self, *arguments, out=None, dtype=None, casting="same_kind"):
        if len(arguments) == self.nin + 1 and out is None:
            *arguments, out = arguments
        if len(arguments) != self.nin:
            raise TypeError(f"Wrong number of arguments for {self.__name__!r}")
        count_operation()
        options = {} if out is None else {"out": np.empty_like(on_current_device(out, writing=True))}
        with np.errstate(all="ignore"):
            inputs = (flushed(operand(value)) for value in arguments)
            return result(flushed(self._twin(*inputs, dtype=dtype, casting=casting, **options)), out)

    def _only(self, method, choices):
        if self.__name__ not in choices:
            raise NotImplementedError(f"`cupy_{self.__name__}.{method}` is not supported yet")
        return choices[self.__name__]

    def at(self, a, indices, b=None):
        dtypes = self._only("at", _ATOMIC_DTYPES)
        if on_current_device(a).dtype.name not in dtypes:
            raise TypeError(f"cupy.{self.__name__}.at only supports {', '.join(dtypes)} as data type")
        if a.dtype == np.float64 and self.__name__ in ("maximum", "minimum"):
            raise DeviceFault(f"cupy.{self.__name__}.at rounds float64 values to float32")
        with np.errstate(all="ignore"):
            scatter(a, indices, b, self._twin.at)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        function = self._only("reduce", {"add": cupy.sum, "multiply": cupy.prod})
        return function(array, axis, dtype, out=out, keepdims=keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        function = self._only("accumulate", {"add": cupy.cumsum, "multiply": cupy.cumprod})
        return function(array, axis, dtype, out=out)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        return self._only("reduceat", {"add": _add_reduceat})(array, indices, axis, dtype, out=out)

    def outer(self, A, B, **kwargs):
        return self(A.reshape(A.shape + (1,) * B.ndim), B, **kwargs)


@operation
def _add_reduceat(array, indices, axis, dtype, out=None):
    """CuPy takes differences of one running sum, which loses digits of floats."""
    starts = on_current_device(indices) if isinstance(indices, ndarray) else np.asarray(indices, np.intp)
    sums = cupy.cumsum(array, axis, dtype)
    values, running = np.moveaxis(on_current_device(array), axis, 0), np.moveaxis(sums._host, axis, 0)
    firsts, stops = gather(values, starts), np.append(starts[1:].astype(np.intp), len(values))[: len(starts)]
    totals = running[stops - 1] - running[starts] + firsts.astype(running.dtype)
    totals[stops <= starts] = firsts[stops <= starts]
    return np.moveaxis(totals, 0, axis)


UFUNCS = {name: ufunc(getattr(np, name)) for name in NAMES.split()}
