"""The part of cuDF 26.10 that reading a frame touches, on CuPy arrays. cuDF itself needs a real GPU.

As there, nothing converts to the host by itself, and only plain numbers have a CUDA array interface.
"""

import cupy as cp
import numpy as np
import pandas as pd
import pyarrow as pa


class _OnDevice:
    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed.")

    def tolist(self):
        raise TypeError("cuDF does not support conversion to host memory via the `tolist()` method.")

    def __len__(self):
        return len(self._host)

    def to_pandas(self):
        return self._host


class Index(_OnDevice):
    def __init__(self, host):
        self._host = host

    def take(self, indices):
        return Index(self._host.take(indices))


class Series(_OnDevice):
    def __init__(self, data):
        self._host = pd.Series(data)
        self.name, self.dtype, self.null_count = self._host.name, self._host.dtype, self._host.isna().sum()

    @property
    def __cuda_array_interface__(self):
        if self.dtype.kind not in "biuf":
            raise TypeError("This type does not support `__cuda_array_interface__`.")
        return self.values.__cuda_array_interface__ | ({"mask": self} if self.null_count else {})

    @property
    def values(self):
        if self.dtype.kind not in "biuf":
            raise TypeError(f"CuPy does not support {self.dtype}")
        if self.null_count and not isinstance(self.dtype, np.dtype):
            raise ValueError("cannot convert to a NumPy array with missing values.")
        return cp.asarray(self._host.to_numpy(getattr(self.dtype, "numpy_dtype", None)))

    @property
    def cat(self):
        return _Categorical(self._host.cat)

    def astype(self, dtype):
        keeps_nulls = self.null_count and np.dtype(dtype).kind == "i"
        return Series(self._host.astype(np.dtype(dtype).name.title() if keeps_nulls else dtype))

    def fillna(self, value):
        return Series(self._host if pd.isna(value) else self._host.fillna(value))

    def isna(self):
        return Series(self._host.isna())

    def factorize(self):
        codes, categories = self._host.factorize()
        return cp.asarray(codes), Index(categories)

    def to_arrow(self):
        return pa.array(self._host)

    def to_pandas(self):
        assert self.dtype.kind not in "biuf", "numbers went through the host"
        return self._host


class _Categorical:
    def __init__(self, host):
        self.categories, self.ordered = Index(host.categories), host.ordered
        self.codes = Series(host.codes.astype("Int32").mask(host.codes < 0))


class DataFrame(_OnDevice):
    def __init__(self, data):
        self._host = pd.DataFrame(data)
        self.columns, self.shape = self._host.columns, self._host.shape

    def items(self):
        return ((name, Series(series)) for name, series in self._host.items())
