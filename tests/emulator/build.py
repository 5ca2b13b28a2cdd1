"""Compiling CUDA C++ for the CPU with g++, and calling the result."""

import ctypes
import hashlib
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.emulator.controls import DeviceFault, controls

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"
ORDERS = ("forward", "reversed", "shuffled")

LIBRARY = "-std=c++17 -shared -fPIC -pipe -fno-exceptions -fcf-protection=none"
# "kernel-address" makes g++ call the scheduler before each access, with no sanitizer library to preload.
KERNEL = """
    -O1 -g1 -nostdinc -nostdlib -fvisibility=hidden -fno-builtin -fno-threadsafe-statics -fno-plt
    -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-stack-protector
    -Werror=conversion -Werror=float-conversion -Werror=overflow -Werror=narrowing -Werror=return-type
    -Werror=uninitialized -Werror=vla -Werror=shift-count-overflow -Wno-psabi -fmax-errors=5
    -fsanitize=kernel-address,alignment,bounds-strict,shift-exponent,integer-divide-by-zero,float-cast-overflow
    --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 --param=asan-globals=0
"""


class CompileError(Exception):
    """g++ refused the source."""


class _Kernel(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("run", "image", "shared", "end")),
        ("n_arguments", ctypes.c_long),
        ("sizes", ctypes.c_long * 64),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "arguments", "memory")),
        *((name, ctypes.c_long) for name in ("n_ranges", "blocks", "threads", "block_order", "lane_order")),
        *((name, ctypes.c_long) for name in ("seed", "withhold_prefixes", "poison", "patience")),
        ("fault_at", ctypes.c_ulonglong),
        ("fault", ctypes.c_char * 256),
    )


def _gxx(*arguments, source=None):
    if not shutil.which("g++"):
        raise RuntimeError("The CUDA emulator needs g++ 11 or later. Install it, as by `apt install g++`.")
    done = subprocess.run(["g++", *map(str, arguments)], input=source, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr)
    return done.stdout


@cache
def _toolchain():
    files = (HERE / name for name in ("cuda.h", "scheduler.h", "scheduler.cpp"))
    return [str(CACHE), LIBRARY, KERNEL, _gxx("--version"), *(file.read_text() for file in files)]


def _cached(build, *key):
    """The library that `build(path)` writes. It appears whole, so processes may share the cache."""
    path = CACHE / f"{hashlib.sha256(repr((_toolchain(), key)).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            build(Path(folder, "new.so"))
            Path(folder, "new.so").replace(path)
    return path


@cache
def scheduler():
    """Calls to it hold the GIL, so launches from several threads take turns."""
    path = _cached(lambda path: _gxx(*LIBRARY.split(), "-O2", HERE / "scheduler.cpp", "-o", path))
    return ctypes.PyDLL(str(path))


@cache
def compiled(source, defines):
    """The library for a source and a tuple of -D options."""
    flags = [*LIBRARY.split(), *KERNEL.split(), *defines, "-include", HERE / "cuda.h", "-xc++", "-"]

    def build(path):
        expanded = _gxx("-E", "-P", *flags, source=source)
        names = re.findall(r'extern "C"\s+__attribute__\(\(used\)\)\s+void\s+(\w+)', expanded)
        exports = "".join(f"\nEXPORT_KERNEL({name})" for name in names)
        libraries = ("-xnone", scheduler()._name, "-lm", "-lc", "-lgcc")
        try:
            _gxx(*flags, *libraries, "-o", path, source=source + exports)
        except CompileError as error:
            raise CompileError(f"{error}\n{_quote(source, str(error))}\nwith {defines}") from None

    return ctypes.CDLL(str(_cached(build, source, defines)))


def _quote(source, report):
    """The lines of `source` that a report from g++ or addr2line names."""
    lines = dict(enumerate(source.splitlines(), 1))
    numbers = dict.fromkeys(map(int, re.findall(r"<stdin>:(\d+)", report)))
    return "\n".join(f"  line {number}: {lines.get(number, '').strip()}" for number in numbers)


class Kernel:
    def __init__(self, source, defines, name):
        self._source, self._name, self._library = source, name, compiled(source, defines)
        self._entry = _Kernel.in_dll(self._library, f"kernel_{name}")
        self._sizes = self._entry.sizes[: self._entry.n_arguments]

    def run(self, blocks, threads, arguments, memory):
        """`arguments` are byte strings; `memory` lists the (first, stop) addresses that it may touch."""
        if (sizes := list(map(len, arguments))) != self._sizes:
            raise DeviceFault(f"{self._name} takes arguments of {self._sizes} bytes, and was given {sizes}")
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        ranges = np.array(sorted(memory), np.uint64)
        launch = _Launch(
            *(ctypes.addressof(self._entry), ctypes.addressof(pointers), ranges.ctypes.data, len(ranges)),
            *(blocks, threads, ORDERS.index(controls.block_order), ORDERS.index(controls.lane_order)),
            *(controls.seed + controls.launches, controls.withhold_prefixes),
            *(controls.poison, controls.patience),
        )
        scheduler().launch(ctypes.byref(launch))
        if launch.fault:
            command = ["addr2line", "--inlines", "-e", self._library._name, hex(launch.fault_at)]
            where = subprocess.run(command, capture_output=True, text=True).stdout
            raise DeviceFault(f"{self._name}: {launch.fault.decode()}\n{_quote(self._source, where)}")
