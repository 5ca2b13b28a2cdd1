"""The device array, and what turns a NumPy computation into a device operation."""

import operator
from functools import wraps
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.emulator import cupy
from tests.emulator.controls import DeviceFault, controls

from .cuda import device, memory, nvrtc, pinned_memory, stream

SCALARS = (int, float, complex, np.generic)
DLPACK_CUDA = 2


def count_operation():
    """CuPy compiles its own kernels too."""
    nvrtc.getVersion()
    controls.operations += 1


def checked_dtype(dtype):
    dtype = np.dtype(dtype)
    if dtype.char not in "?bhilqBHILQefdFD":
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


def allocate(shape, dtype, order="C"):
    """A poisoned NumPy array in fresh device memory."""
    shape = tuple(map(operator.index, shape)) if isinstance(shape, tuple | list) else (operator.index(shape),)
    dtype = checked_dtype(dtype)
    if min(shape, default=0) < 0:
        raise ValueError("Negative dimensions are not allowed")
    nbytes = dtype.itemsize
    for length in shape:
        nbytes *= length
    return np.asarray(memory._Allocation(nbytes)).view(dtype).reshape(shape, order=order)


def allocation_of(host):
    while isinstance(host, np.ndarray):
        host = host.base
    return host if isinstance(host, memory._Allocation) else None


def view_of(host):
    array = object.__new__(ndarray)
    array._host, array._allocation = host, allocation_of(host)
    return array


def stored(values, order="C"):
    """A new device array that holds `values`."""
    values = np.asarray(values)
    array = view_of(allocate(values.shape, values.dtype, order))
    array._host[...] = values
    queue_work(writes=[array])
    return array


def layout_of(host, order):
    """Resolves the orders that depend on the source."""
    order = (order or "K").upper()
    if order in "CF":
        return order
    return "F" if host.flags.f_contiguous and not host.flags.c_contiguous else "C"


def queue_work(reads=(), writes=(), on=None):
    spans = (
        [(array._allocation, *byte_bounds(array._host)) for array in arrays if array.size]
        for arrays in (reads, writes)
    )
    queue = stream._queue_of(on)
    queue.use(*spans)
    return queue


def on_current_device(array, writing=False):
    """The NumPy view of an array that a kernel is about to read or write."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    if array._allocation.device_id != device._thread.device:
        raise ValueError(
            f"The device where the array resides ({array._allocation.device_id}) is different from the "
            f"current device ({device._thread.device})."
        )
    queue_work(**{"writes" if writing else "reads": [array]})
    return array._host


def operand(value):
    """CuPy's kernels take device arrays and scalars: no NumPy array, even of one item, and no list."""
    return value if isinstance(value, SCALARS) else on_current_device(value)


def flushed(values):
    """CuPy's kernels treat subnormal float32 values as zero."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), values), values)


def converted(host, dtype):
    dtype = checked_dtype(dtype)
    with np.errstate(all="ignore"):
        return host if host.dtype == dtype else flushed(flushed(host).astype(dtype))


def wait():
    """Stands for a call that has to read a size back from the device."""
    stream.get_current_stream().synchronize()


def result(values, out=None):
    """What NumPy computed, as CuPy returns it: in C order, and 0-d in place of a scalar."""
    if isinstance(values, tuple | list):
        return type(values)(map(result, values))
    if out is None:
        return view_of(values) if allocation_of(values) else stored(values)
    if np.shape(values) != on_current_device(out, writing=True).shape:
        raise ValueError("Out shape is mismatched")
    out._host[...] = converted(np.asarray(values), out.dtype)
    return out


def operation(function):
    """Makes a function that computes with NumPy a device operation. `out` goes by keyword."""
    takes_out = "out" in function.__code__.co_varnames[: function.__code__.co_argcount]

    @wraps(function)
    def run(*arguments, **options):
        out = options.pop("out", None) if takes_out else None
        count_operation()
        with np.errstate(all="ignore"):
            return result(function(*arguments, **options), out)

    return run


def upload(values, order="C"):
    values = np.asarray(values)
    array = stored(values.astype(values.dtype.newbyteorder("="), copy=False), order)
    controls.bytes_to_device += array.nbytes
    return array


def _index(key):
    """`key` for NumPy, and whether it holds arrays. Host arrays and lists are allowed here."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):
            part = upload(part if np.size(part) else np.asarray(part, np.intp))
        parts.append(on_current_device(part) if isinstance(part, ndarray) else part)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if masks := sum(array.dtype == bool for array in arrays):
        wait()
    if masks > 1:
        raise DeviceFault("CuPy does not support an index with several boolean arrays")
    if not any(part is Ellipsis for part in parts):
        parts.append(Ellipsis)
    return tuple(parts), bool(arrays)


def gather(host, key):
    try:
        return host[key]
    except IndexError as error:
        if "out of bounds" in str(error):
            raise DeviceFault(f"CuPy would silently wrap this index round: {error}") from None
        raise


def scatter(array, key, values, update):
    """`update(host, index, values)`, last item first: a GPU keeps no order among repeated indices."""
    count_operation()
    host = on_current_device(array, writing=True)
    places = gather(np.arange(host.size).reshape(host.shape), _index(key)[0])
    if not isinstance(values, ndarray):
        values = np.array(values, host.dtype) if isinstance(values, SCALARS) else upload(values)
    values = converted(on_current_device(values) if isinstance(values, ndarray) else values, host.dtype)
    values = np.broadcast_to(values, places.shape).flatten()[::-1].copy()
    if places.size:
        host = np.atleast_1d(host)
        update(host, np.unravel_index(places.ravel()[::-1], host.shape), values)


def _unchanged(source, snapshot, buffer):
    """`buffer` is here to be kept alive."""
    if source.tobytes() != snapshot:
        raise DeviceFault("pinned memory was overwritten before anything waited for the copy from it")


def _delegated(name):
    return property(lambda self: getattr(self._host, name))


def _viewed(name):
    return lambda self, *arguments, **options: view_of(getattr(self._host, name)(*arguments, **options))


def _routine(name):
    return lambda self, *arguments, **options: getattr(cupy, name)(self, *arguments, **options)


class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_host")
    __module__ = "cupy"
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        if memptr is None:
            self._host = allocate(shape, dtype, order)
        else:
            whole = memory._allocation_at(memptr.ptr)
            offset = memptr.ptr - whole.ptr
            self._host = np.ndarray(shape, checked_dtype(dtype), np.asarray(whole), offset, strides, order)
        self._allocation = allocation_of(self._host)

    shape, strides, dtype, ndim = map(_delegated, ("shape", "strides", "dtype", "ndim"))
    size, nbytes, itemsize = map(_delegated, ("size", "nbytes", "itemsize"))
    transpose, swapaxes, squeeze, diagonal = map(_viewed, ("transpose", "swapaxes", "squeeze", "diagonal"))

    @property
    def T(self):
        return view_of(self._host.T)

    @property
    def flags(self):
        return _Flags(c_contiguous=self._host.flags.c_contiguous, f_contiguous=self._host.flags.f_contiguous)

    @property
    def device(self):
        return device.Device(self._allocation.device_id)

    @property
    def data(self):
        first = self._allocation.ptr
        return memory.MemoryPointer(self._allocation, first and self._host.ctypes.data - first)

    def view(self, dtype=None):
        return view_of(self._host.view(self.dtype if dtype is None else checked_dtype(dtype)))

    def reshape(self, *shape, order="C"):
        host = self._host.reshape(*shape, order=order)
        if allocation_of(host):
            return view_of(host)
        count_operation()
        on_current_device(self)
        return stored(host, order)

    def ravel(self, order="C"):
        layout = layout_of(self._host, order)
        return (self if self._host.flags[layout] else self.copy(layout)).reshape(-1, order=layout)

    def flatten(self, order="C"):
        return self.copy(layout_of(self._host, order)).ravel(order)

    def copy(self, order="C"):
        """The copy is on the current device, wherever this array is."""
        count_operation()
        with self.device:
            on_current_device(self)
        return stored(self._host, layout_of(self._host, order))

    def astype(self, dtype, order="K", *, copy=True):
        fits = order not in "CF" or self._host.flags[order]
        if not copy and fits and np.dtype(dtype) == self.dtype:
            return self
        count_operation()
        return stored(converted(on_current_device(self), dtype), layout_of(self._host, order))

    def fill(self, value):
        if np.ndim(value._host if isinstance(value, ndarray) else value):
            raise ValueError(f"non-scalar {type(value).__module__}.ndarray cannot be used for fill")
        count_operation()
        value = on_current_device(value) if isinstance(value, ndarray) else value
        on_current_device(self, writing=True).fill(value)

    def sort(self, axis=-1, kind=None):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        cupy._routines._sort_in_place(on_current_device(self, writing=True), axis, kind)

    def clip(self, min=None, max=None, out=None):
        return cupy.clip(self, min, max, out=out)

    def __getitem__(self, key):
        key, has_arrays = _index(key)
        if not has_arrays:
            return view_of(self._host[key])
        count_operation()
        return stored(gather(on_current_device(self), key))

    def __setitem__(self, key, values):
        if any(
            isinstance(part, ndarray | np.ndarray | list) for part in (key if type(key) is tuple else [key])
        ):
            return scatter(self, key, values, operator.setitem)
        target = self[key]
        if not isinstance(values, ndarray):
            return target.fill(values)
        alike = (target.shape, target.strides, target.dtype) == (values.shape, values.strides, values.dtype)
        if alike and target.flags.c_contiguous and 0 < abs(target.data.ptr - values.data.ptr) < target.nbytes:
            raise DeviceFault("CuPy copies these overlapping ranges with memcpy, whose result is undefined")
        count_operation()
        result(np.broadcast_to(on_current_device(values), target.shape), target)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            out = np.empty(self.shape, self.dtype, layout_of(self._host, order))
        self._check_host_side(out)
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        with self.device:
            source = self if self._host.flags[layout_of(out, "A")] else self.copy(layout_of(out, "A"))
            queue = queue_work(reads=[source], on=stream)
        controls.bytes_to_host += self.nbytes
        values = self._host.copy()
        out.ravel("K").view(np.uint8).fill(controls.poison)
        queue.when_finished(lambda: np.copyto(out, values))
        if blocking or not pinned_memory._holder_of(out):
            cupy.cuda.stream._finish(queue.clock)
        return out

    def set(self, arr, stream=None):
        self._check_host_side(arr)
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        with self.device:
            queue = queue_work(writes=[self], on=stream)
        controls.bytes_to_device += self.nbytes
        self._host[...] = arr
        if (buffer := pinned_memory._holder_of(arr)) and arr.flags[layout_of(self._host, "A")]:
            snapshot = arr.tobytes()
            queue.when_finished(lambda: _unchanged(arr, snapshot, buffer))

    def _check_host_side(self, host):
        if not isinstance(host, np.ndarray):
            raise TypeError("Only numpy.ndarray can be copied to or from cupy.ndarray")
        if host.dtype != self.dtype:
            raise TypeError(f"{host.dtype} array cannot be set to or obtained from {self.dtype} array")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch. Device: {self.shape}, host: {host.shape}")

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return repr(self._host)

    def __str__(self):
        return str(self._host)

    def __reduce__(self):
        return cupy.array, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if not hasattr(cupy, ufunc.__name__):
            return NotImplemented
        if "out" in options:
            (options["out"],) = options["out"]
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):
            # NumPy hands a compared scalar over as a 0-d array.
            inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return getattr(getattr(cupy, ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        twin = getattr(cupy, function.__name__, function)
        if twin is function or function.__module__ != "numpy" or set(types) != {ndarray}:
            return NotImplemented
        return twin(*arguments, **options)

    @property
    def __cuda_array_interface__(self):
        interface = {
            key: self._host.__array_interface__[key] for key in ("shape", "typestr", "descr", "strides")
        }
        handle = stream.get_current_stream().ptr or 1
        return interface | {
            "data": (self.data.ptr if self.size else 0, False),
            "stream": handle,
            "version": 3,
        }

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._allocation.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("GPU memory cannot be exported to CPU without copy.")
        return Capsule(self._host)


class Capsule:
    """What `__dlpack__` gives. Only the stand-in can open it."""

    def __init__(self, host):
        self.host = host


class _Flags(SimpleNamespace):
    @property
    def forc(self):
        return self.c_contiguous or self.f_contiguous

    def __getitem__(self, name):
        return {"C_CONTIGUOUS": self.c_contiguous, "F_CONTIGUOUS": self.f_contiguous}[name]


def _add_operator(symbol, name, reflected=True):
    def forward(self, other):
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return getattr(cupy, name)(self, other)

    setattr(ndarray, f"__{symbol}__", forward)
    if reflected:
        setattr(ndarray, f"__r{symbol}__", lambda self, other: getattr(cupy, name)(other, self))
    if reflected and symbol not in ("divmod", "matmul"):
        setattr(ndarray, f"__i{symbol}__", lambda self, other: getattr(cupy, name)(self, other, out=self))


for _symbol, _name in {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "divmod": "divmod", "pow": "power", "matmul": "matmul"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "left_shift", "rshift": "right_shift"},
}.items():
    _add_operator(_symbol, _name)
for _symbol, _name in {
    **{"eq": "equal", "ne": "not_equal", "lt": "less"},
    **{"le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}.items():
    _add_operator(_symbol, _name, reflected=False)
for _symbol, _name in {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}.items():
    setattr(ndarray, f"__{_symbol}__", _routine(_name))
for _name in (
    *("all", "any", "argmax", "argmin", "argsort", "argpartition", "cumprod", "cumsum", "dot", "max", "mean"),
    *("min", "nonzero", "prod", "put", "repeat", "round", "searchsorted", "std", "sum", "take", "var"),
):
    setattr(ndarray, _name, _routine(_name))
