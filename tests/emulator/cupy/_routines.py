"""CuPy's array functions, with its signatures. Where it is laxer than NumPy, they raise.

Floats are added in another order than NumPy's, as on a GPU, so a test that needs the same bits
from both fails here too.
"""

import builtins as _builtins

import numpy as np

from . import _array
from ._array import flushed as _flushed
from ._array import on_current_device as _read
from ._array import operand as _operand
from ._array import operation as _operation

# Reductions and scans


def _backwards(a):
    return np.flip(_flushed(_read(a))).copy()


def _adding(twin):
    def reduce(a, axis=None, dtype=None, out=None, keepdims=False):
        return np.flip(twin(_backwards(a), axis, dtype, keepdims=keepdims))

    return _operation(reduce)


def _spread(twin):
    def reduce(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False):
        return np.flip(twin(_backwards(a), axis, dtype, ddof=ddof, keepdims=keepdims))

    return _operation(reduce)


def _choosing(twin):
    def reduce(a, axis=None, out=None, keepdims=False):
        return twin(_flushed(_read(a)), axis, keepdims=keepdims)

    return _operation(reduce)


def _finding(twin):
    def reduce(a, axis=None, dtype=None, out=None, keepdims=False):
        return twin(_flushed(_read(a)), axis, keepdims=keepdims).astype(dtype or np.intp)

    return _operation(reduce)


sum, prod, mean, nansum, nanmean = map(_adding, (np.sum, np.prod, np.mean, np.nansum, np.nanmean))
var, std = map(_spread, (np.var, np.std))
max, min, all, any, ptp = map(_choosing, (np.max, np.min, np.all, np.any, np.ptp))
amax, amin, nanmax, nanmin = map(_choosing, (np.max, np.min, np.nanmax, np.nanmin))
argmax, argmin, nanargmax, nanargmin = map(_finding, (np.argmax, np.argmin, np.nanargmax, np.nanargmin))


@_operation
def count_nonzero(a, axis=None):
    return np.count_nonzero(_flushed(_read(a)), axis)


@_operation
def cumsum(a, axis=None, dtype=None, out=None):
    sums = np.cumsum(_read(a), axis, dtype)
    if sums.dtype.kind == "f":
        sums[...] = _flushed(a._host).reshape(sums.shape)
        items = np.moveaxis(sums, axis or 0, 0)
        for step in 1 << np.arange(len(items).bit_length()):
            items[step:] = items[step:] + items[:-step]
    return sums


@_operation
def cumprod(a, axis=None, dtype=None, out=None):
    return np.cumprod(_read(a), axis, dtype)


@_operation
def bincount(x, weights=None, minlength=None):
    items = _read(x)
    _array.wait()
    _array.wait()
    weights = _backwards(weights) if weights is not None and items.size else None
    items = items.astype(np.intp) if items.dtype.kind in "ub" else items
    return np.bincount(np.flip(items), weights, int(minlength or 0))


@_operation
def quantile(a, q, axis=None, *, method="linear", keepdims=False):
    q = _read(q) if isinstance(q, _array.ndarray) else q
    sort(a, axis)
    return np.quantile(_flushed(a._host), q, axis, method=method, keepdims=keepdims)


def median(a, axis=None, *, keepdims=False):
    return quantile(a, 0.5, axis, keepdims=keepdims)


@_operation
def matmul(a, b, /):
    return np.matmul(_read(a), _read(b))


@_operation
def dot(a, b, out=None):
    return np.dot(_read(a), _read(b))


@_operation
def outer(a, b, out=None):
    return np.outer(_read(a), _read(b))


# Sorting and searching


def _sorted_order(host, axis, kind, bytes_an_item):
    """Always stable. The sort's scratch memory comes from the pool."""
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    if not host.ndim:
        raise np.exceptions.AxisError("Sorting arrays with the rank of zero is not supported")
    keys = _flushed(host)
    if host.dtype.kind == "f" and np.signbit(host[np.isnan(host)]).any():
        raise _array.DeviceFault("CuPy's sorts misplace a NaN whose sign bit is set")
    segments = 16 if host.ndim > 1 and axis is not None else 0
    try:
        _array.allocate(host.size * (bytes_an_item + segments), np.uint8)
    except MemoryError:
        raise MemoryError("std::bad_alloc") from None  # from Thrust, and so no OutOfMemoryError
    return np.argsort(keys, axis, "stable")


def _sort_in_place(host, axis, kind):
    _array.count_operation()
    host[...] = np.take_along_axis(host, _sorted_order(host, axis, kind, host.itemsize), axis)


def sort(a, axis=-1, kind=None):
    _read(a)
    ordered = a.flatten() if axis is None else a.copy()
    ordered.sort(-1 if axis is None else axis, kind)
    return ordered


def argsort(a, axis=-1, kind=None):
    _array.count_operation()
    host = _read(a)
    order = _array.ndarray(host.size if axis is None else host.shape, np.intp)
    return _array.result(_sorted_order(host, axis, kind, 2 * host.itemsize + 8), order)


def partition(a, kth, axis=-1):
    return sort(a, axis)


def argpartition(a, kth, axis=-1):
    return argsort(a, axis)


@_operation
def lexsort(keys):
    if _read(keys).ndim != 2:
        raise NotImplementedError("lexsort takes one 2-D array of keys")
    _array.allocate(keys.shape[1] * 16, np.uint8)
    return np.lexsort(_flushed(keys._host))


@_operation
def unique(ar, return_index=False, return_inverse=False, return_counts=False, axis=None, *, equal_nan=True):
    if axis is not None:
        raise _array.DeviceFault("with an axis, CuPy's unique compares rows in a Python loop")
    (argsort if return_index or return_inverse else sort)(ar, None)
    _array.wait()
    return np.unique(_flushed(ar._host), return_index, return_inverse, return_counts, equal_nan=equal_nan)


@_operation
def searchsorted(a, v, side="left", sorter=None):
    if not isinstance(a, _array.ndarray) or not isinstance(v, _array.ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported")
    sorter = None if sorter is None else _read(sorter)
    return np.searchsorted(_flushed(_read(a)), _flushed(_operand(v)), side, sorter)


@_operation
def isin(element, test_elements, assume_unique=False, invert=False):
    return np.isin(_flushed(_read(element)), _flushed(_read(test_elements)), invert=invert)


def _sized_by_the_data(twin):
    def find(a):
        _array.wait()
        return twin(_flushed(_read(a)))

    return _operation(find)


nonzero, flatnonzero, argwhere = map(_sized_by_the_data, (np.nonzero, np.flatnonzero, np.argwhere))


def where(condition, x=None, y=None):
    if x is None and y is None:
        return nonzero(condition)
    _array.count_operation()
    choices = _operand(x), _operand(y)
    dtype = np.result_type(*choices)
    return _array.result(np.where(_read(condition), *(np.asarray(choice, dtype) for choice in choices)))


# Indexing


def _indices(indices):
    """Like an index, these may come from the host."""
    on_device = isinstance(indices, _array.ndarray)
    return (_read(indices) if on_device else np.asarray(indices)).astype(np.intp, casting="same_kind")


def take(a, indices, axis=None, out=None):
    _array.count_operation()
    host = _read(a).ravel() if axis is None else _read(a)
    if out is not None and out.dtype != host.dtype:
        raise TypeError("Output dtype mismatch")
    key = (slice(None),) * np.lib.array_utils.normalize_axis_index(axis or 0, host.ndim)
    return _array.result(np.array(_array.gather(host, (*key, _indices(indices)))), out)


def _along(a, indices, axis):
    if _read(indices).ndim != _read(a).ndim:
        raise ValueError("`indices` and `a` must have the same number of dimensions")
    key = [_array.stored(grid) for grid in np.indices(a.shape, sparse=True)]
    key[axis] = indices
    return tuple(key)


def take_along_axis(a, indices, axis):
    return a.ravel()[indices] if axis is None else a[_along(a, indices, axis)]


def put_along_axis(arr, indices, values, axis):
    arr[_along(arr, indices, axis)] = values


def put(a, ind, v):
    _array.scatter(a, np.unravel_index(_indices(ind), a.shape), v, np.ndarray.__setitem__)


def compress(condition, a, axis=None, out=None):
    return take(a, flatnonzero(condition), axis, out)


# Elementwise


@_operation
def clip(a, a_min, a_max, out=None):
    bounds = (bound if bound is None else _operand(bound) for bound in (a_min, a_max))
    return np.clip(_flushed(_read(a)), *bounds)


@_operation
def round(a, decimals=0, out=None):
    return np.array(np.round(_read(a), decimals))


@_operation
def nan_to_num(x, *, nan=0.0, posinf=None, neginf=None):
    return np.nan_to_num(_read(x), nan=nan, posinf=posinf, neginf=neginf)


@_operation
def isposinf(x):
    return np.isposinf(_read(x))


@_operation
def isneginf(x):
    return np.isneginf(_read(x))


@_operation
def isclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    return np.isclose(_operand(a), _operand(b), rtol, atol, equal_nan)


def allclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    return all(isclose(a, b, rtol, atol, equal_nan))


@_operation
def array_equal(a1, a2, equal_nan=False):
    return np.array_equal(_read(a1), _read(a2), equal_nan)


def _either_side(value):
    """For the few arguments that CuPy passes through `asarray`."""
    return _read(value if isinstance(value, _array.ndarray) else _array.upload(value))


@_operation
def diff(a, n=1, axis=-1, prepend=None, append=None):
    ends = {"prepend": prepend, "append": append}
    ends = {name: _either_side(end) for name, end in ends.items() if end is not None}
    return np.diff(_flushed(_either_side(a)), n, axis, **ends)


# Joining and repeating


def _joining(twin):
    def join(tup, axis=0, out=None, *, dtype=None, casting="same_kind"):
        return twin(list(map(_read, tup)), axis, dtype=dtype, casting=casting)

    return _operation(join)


def _stacking(twin):
    return _operation(lambda tup: twin(list(map(_read, tup))))


concatenate, concat, stack = map(_joining, (np.concatenate, np.concatenate, np.stack))
hstack, vstack, column_stack = map(_stacking, (np.hstack, np.vstack, np.column_stack))


@_operation
def append(arr, values, axis=None):
    return np.append(_either_side(arr), _either_side(values), axis)


@_operation
def repeat(a, repeats, axis=None):
    if isinstance(repeats, np.ndarray):
        raise ValueError("`repeats` must be an int, a list, a tuple or a cupy.ndarray")
    if isinstance(repeats, _array.ndarray):
        _array.wait()
        repeats = _read(repeats)
    return np.repeat(_read(a), repeats, axis)


@_operation
def tile(A, reps):
    return np.tile(_read(A), reps)


@_operation
def roll(a, shift, axis=None):
    return np.roll(_read(a), shift, axis)


@_operation
def pad(array, pad_width, mode="constant", **kwargs):
    return np.pad(_read(array), pad_width, mode, **kwargs)


@_operation
def packbits(a, axis=None, bitorder="big"):
    if axis is not None:
        raise NotImplementedError("axis option is not supported yet")
    return np.packbits(_read(a), bitorder=bitorder)


@_operation
def unpackbits(a, axis=None, bitorder="big"):
    if axis is not None:
        raise NotImplementedError("axis option is not supported yet")
    return np.unpackbits(_read(a), bitorder=bitorder)


# Views, which launch nothing and work whichever device is current


def _checked(a):
    if not isinstance(a, _array.ndarray):
        raise TypeError(f"Unsupported type {type(a)}")
    return a


def _view(twin, a, *arguments):
    return _array.result(twin(_checked(a)._host, *arguments))


def reshape(a, /, shape, order="C"):
    return _checked(a).reshape(shape, order=order)


def ravel(a, order="C"):
    return _checked(a).ravel(order)


def transpose(a, axes=None):
    return _view(np.transpose, a, axes)


def swapaxes(a, axis1, axis2):
    return _view(np.swapaxes, a, axis1, axis2)


def moveaxis(a, source, destination):
    return _view(np.moveaxis, a, source, destination)


def squeeze(a, axis=None):
    return _view(np.squeeze, a, axis)


def expand_dims(a, axis):
    return _view(np.expand_dims, a, axis)


def flip(a, axis=None):
    return _view(np.flip, a, axis)


def broadcast_to(array, shape):
    return _view(np.broadcast_to, array, shape)


def broadcast_arrays(*args):
    shape = np.broadcast_shapes(*(array.shape for array in args))
    return [broadcast_to(array, shape) for array in args]


def atleast_1d(a, /):
    return _view(np.atleast_1d, a)


def atleast_2d(a, /):
    return _view(np.atleast_2d, a)


def split(ary, indices_or_sections, axis=0):
    return _view(np.split, ary, indices_or_sections, axis)


def array_split(ary, indices_or_sections, axis=0):
    return _view(np.array_split, ary, indices_or_sections, axis)


# Questions about arrays


def _unwrapped(value):
    return value._host if isinstance(value, _array.ndarray) else value


def shape(a):
    return np.shape(_unwrapped(a))


def ndim(a):
    return np.ndim(_unwrapped(a))


def size(a, axis=None):
    return np.size(_checked(a)._host, axis)


def result_type(*arrays_and_dtypes):
    return np.result_type(*map(_unwrapped, arrays_and_dtypes))


def can_cast(from_, to, casting="safe"):
    return np.can_cast(_unwrapped(from_), to, casting)


def iscomplexobj(x):
    return np.iscomplexobj(_unwrapped(x))


def shares_memory(a, b):
    return np.shares_memory(_checked(a)._host, _checked(b)._host)


def may_share_memory(a, b):
    return np.may_share_memory(_checked(a)._host, _checked(b)._host)


def get_array_module(*args):
    return _array.cupy if _builtins.any(isinstance(value, _array.ndarray) for value in args) else np
