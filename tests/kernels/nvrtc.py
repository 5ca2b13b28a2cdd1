"""NVRTC from NVIDIA's wheels, which needs no GPU and no driver.

    python nvrtc.py MAJOR ARCHITECTURE [OPTION ...] < source.cu

It runs as a process of its own, because CuPy would use whichever release it found loaded.
"""

import ctypes
import sys
from importlib import metadata

WHEELS = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}


def load(major):
    files = {file.name: file.locate() for file in metadata.files(WHEELS[major])}
    for name, path in files.items():
        if "builtins.so" in name:  # NVRTC opens these by name alone, which works once they are loaded
            ctypes.CDLL(path)
    return ctypes.CDLL(files[f"libnvrtc.so.{major}"])


def newest_architecture(nvrtc):
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(numbers)
    return max(numbers)


def errors(nvrtc, source, options):
    """The compiler's log if it fails, else None."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    return f"status {status}: {log.value.decode()}" if status else None


if __name__ == "__main__":
    major, architecture, *options = sys.argv[1:]
    nvrtc = load(int(major))
    number = newest_architecture(nvrtc) if architecture == "newest" else architecture
    sys.exit(errors(nvrtc, sys.stdin.buffer.read(), [f"-arch=sm_{number}", *options]))
