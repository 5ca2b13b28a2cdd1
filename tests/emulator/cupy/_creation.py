"""Making device arrays, and moving arrays between the host and the device."""

import numpy as np

from tests.emulator.controls import DeviceFault as _DeviceFault

from . import _array
from ._array import ndarray
from .cuda import device as _device
from .cuda import memory as _memory


def _from_interface(interface):
    dtype = np.dtype(interface["typestr"])
    if 0 in interface["shape"]:
        return ndarray(interface["shape"], dtype)
    pointer = _memory.MemoryPointer(_memory.UnownedMemory(interface["data"][0], 0, None), 0)
    return ndarray(interface["shape"], dtype, pointer, interface.get("strides"))


def _holds_device_arrays(items):
    return isinstance(items, list | tuple) and any(
        isinstance(item, ndarray) or _holds_device_arrays(item) for item in items
    )


def _nested(items):
    return list(map(_nested, items)) if isinstance(items, list | tuple) else _array.on_current_device(items)


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _from_interface(obj.__cuda_array_interface__)
    if isinstance(obj, ndarray):
        local = obj if obj.device.id == _device.get_device_id() else obj.copy("K")
        new = local.astype(obj.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    elif _holds_device_arrays(obj):
        _array.count_operation()
        new = _array.stored(np.array(_nested(obj), dtype))
    else:
        host = np.asarray(obj, dtype)
        new = _array.upload(host, _array.layout_of(host, order))
    if copy is False and new is not obj:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return new[(None,) * (ndmin - new.ndim)] if ndmin > new.ndim else new


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order)


def asanyarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order)


def ascontiguousarray(a, dtype=None):
    return array(_on_device(a), dtype, None, "C", ndmin=1)


def asfortranarray(a, dtype=None):
    return array(_on_device(a), dtype, None, "F", ndmin=1)


def _on_device(a):
    _array.on_current_device(a)
    return a


def astype(x, dtype, /, *, copy=True):
    return _on_device(x).astype(dtype, copy=copy)


def copy(a, order="K"):
    return _on_device(a).copy(order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        a = a if isinstance(a, ndarray) else _from_interface(a.__cuda_array_interface__)
        return a.get(stream, order, out, blocking)
    return np.asarray(a, order=order)


def from_dlpack(array, *, device=None, copy=None):
    kind, device_id = array.__dlpack_device__()
    if kind != _array.DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    with _device.Device(device_id):
        capsule = array.__dlpack__(stream=_array.stream.get_current_stream().ptr or 1, max_version=(1, 0))
        if not isinstance(capsule, _array.Capsule):
            raise _DeviceFault("the emulator can take only its own arrays by DLPack")
        shared = _array.view_of(capsule.host)
        return shared.copy() if copy else shared


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def full(shape, fill_value, dtype=None, order="C"):
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, ndarray) else np.array(fill_value).dtype
    new = empty(shape, dtype, order)
    copyto(new, fill_value, "unsafe")
    return new


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, np.dtype(dtype), order)


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, np.dtype(dtype), order)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    layout = _array.layout_of(prototype._host if isinstance(prototype, ndarray) else prototype, order)
    return empty(
        prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype, layout
    )


def full_like(a, fill_value, dtype=None, order="K", subok=None, shape=None):
    new = empty_like(a, dtype, order, subok, shape)
    copyto(new, fill_value, "unsafe")
    return new


def zeros_like(a, dtype=None, order="K", subok=None, shape=None):
    return full_like(a, 0, dtype, order, subok, shape)


def ones_like(a, dtype=None, order="K", subok=None, shape=None):
    return full_like(a, 1, dtype, order, subok, shape)


def copyto(dst, src, casting="same_kind", where=None):
    if isinstance(src, np.ndarray):
        if src.size != 1:
            raise ValueError("non-scalar numpy.ndarray cannot be used for copyto")
        src = src.ravel()[0]
    _array.count_operation()
    values = _array.operand(src)
    if isinstance(values, np.ndarray) and np.can_cast(values.dtype, dst.dtype, casting):
        values = _array.converted(values, dst.dtype)
    chosen = True if where is None else _array.operand(where)
    with np.errstate(all="ignore"):
        np.copyto(_array.on_current_device(dst, writing=True), values, casting, chosen)


@_array.operation
def arange(start, stop=None, step=1, dtype=None):
    if any(isinstance(bound, ndarray) for bound in (start, stop, step)):
        raise TypeError("arange takes numbers, not device arrays")
    if dtype is None:
        dtype = float if any(isinstance(bound, float | np.floating) for bound in (start, stop, step)) else int
    return np.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype)


@_array.operation
def linspace(start, stop, num=50, endpoint=True, *, dtype=None):
    return np.linspace(_array.operand(start), _array.operand(stop), num, endpoint, dtype=dtype)


@_array.operation
def eye(N, M=None, k=0, dtype=float):
    return np.eye(N, M, k, dtype)
