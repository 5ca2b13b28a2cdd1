"""NVRTC from NVIDIA's wheels, through ctypes. It needs no GPU and no driver."""

import ctypes
from importlib import metadata

WHEELS = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}


class Nvrtc:
    def __init__(self, major):
        """Raises PackageNotFoundError if the wheel is not installed."""
        files = {file.name: file.locate() for file in metadata.files(WHEELS[major])}
        # NVRTC opens its built-ins by name alone, which works once they are loaded.
        self._builtins = [ctypes.CDLL(path) for name, path in files.items() if "builtins.so" in name]
        self._library = ctypes.CDLL(files[f"libnvrtc.so.{major}"])
        self.version = metadata.version(WHEELS[major])

    def architectures(self):
        count = ctypes.c_int()
        self._library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        numbers = (ctypes.c_int * count.value)()
        self._library.nvrtcGetSupportedArchs(numbers)
        return list(numbers)

    def errors(self, source, options):
        """The compiler's log if it fails, else nothing."""
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        self._library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
        words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        status = self._library.nvrtcCompileProgram(program, len(options), words)
        self._library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value)
        self._library.nvrtcGetProgramLog(program, log)
        self._library.nvrtcDestroyProgram(ctypes.byref(program))
        return f"status {status}: {log.value.decode()}" if status else ""
