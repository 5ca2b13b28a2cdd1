"""`RawModule` and `RawKernel`, run by the emulator."""

from functools import cache

import numpy as np

from tests.emulator import build
from tests.emulator.controls import DeviceFault, controls

from ._array import ndarray
from .cuda import compiler, device, driver, memory, nvrtc, stream

INVALID_VALUE, NOT_FOUND = 1, 500
MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024
MOST_ARGUMENT_BYTES = 4096


@cache
def _kernel(code, options, injected, name):
    defines = dict(option[2:].partition("=")[::2] for option in options if option.startswith("-D"))
    flags = tuple(f"-D{key}={value or 1}" for key, value in sorted((defines | dict(injected)).items()))
    try:
        return build.Kernel(code, flags, name)
    except build.CompileError as error:
        raise compiler.CompileException(str(error)) from None
    except ValueError:
        raise driver.CUDADriverError(NOT_FOUND) from None


def _bytes(argument):
    if argument is None or isinstance(argument, ndarray):
        return np.uint64(0 if argument is None else argument.data.ptr).tobytes()
    if isinstance(argument, int | float | np.generic | np.ndarray) and np.size(argument) == 1:
        return np.asarray(argument).tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")


def _queue(arguments):
    """Which memory a kernel writes is not known, so it counts as reading all that it is given."""
    words = np.frombuffer(b"".join(raw for raw in arguments if len(raw) % 8 == 0), np.uint64)
    live = memory._live.copy()
    bounds = np.array(list(live), np.uint64).reshape(-1, 3)
    given = ((bounds[:, :1] <= words) & (words < bounds[:, 1:2])).nonzero()
    references = list(live.values())
    spans = [(references[i](), int(words[j]), int(words[j]) + 1) for i, j in zip(*given, strict=True)]
    stream._queue_of().use(reads=[span for span in spans if span[0]])


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.name, self.options = code, name, options
        self._device = None

    def _compiled(self):
        nvrtc.getVersion()
        injected = tuple((key, str(value)) for key, value in controls.defines.items())
        return _kernel(self.code, self.options, injected, self.name)

    def compile(self):
        self._compiled()

    def __call__(self, grid, block, args):
        if not all(isinstance(part, tuple) for part in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples")
        if set(grid[1:] + block[1:]) - {1}:
            raise NotImplementedError("the emulator runs only 1-D grids")
        arguments = list(map(_bytes, args))
        fits = 0 < grid[0] <= MOST_BLOCKS and 0 < block[0] <= MOST_THREADS
        if not fits or sum(map(len, arguments)) > MOST_ARGUMENT_BYTES:
            raise driver.CUDADriverError(INVALID_VALUE)
        if self._device not in (None, device.get_device_id()):
            raise DeviceFault(
                f"{self.name} was loaded on device {self._device}, which is not the current one"
            )
        kernel = self._compiled()
        with stream._lock:
            controls.launches += 1
            if controls.launches == controls.interrupt_launch:
                raise KeyboardInterrupt
            controls.kernels[self.name] += 1
            _queue(arguments)
            kernel.run(int(grid[0]), int(block[0]), arguments, memory._ranges(device.get_device_id()))


class RawModule:
    def __init__(self, *, code, options=()):
        self.code, self.options = code, options

    def get_function(self, name):
        kernel = RawKernel(self.code, name, self.options)
        kernel.compile()
        kernel._device = device.get_device_id()
        return kernel
