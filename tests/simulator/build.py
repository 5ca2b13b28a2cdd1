"""Compiling native/ into a library that takes the place of the NVIDIA driver."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpu_dtree" / "simulator"
"""Every file here is named by what went into it, so checkouts may share the folder."""

_SOURCES = Path(__file__).with_name("native")
_PACKAGES = (
    "cupy-cuda13x",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-runtime",
    "nvidia-cuda-crt",
    "nvidia-cuda-cuobjdump",
)
_OLDEST_COMPILER = 12
_FLAGS = (
    *("-std=c++20", "-O2", "-march=native", "-fvect-cost-model=dynamic", "-fPIC", "-fvisibility=hidden"),
    *("-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"),
)


@cache
def obstacle() -> str | None:
    """Why the simulator cannot run on this machine, or None if it can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the simulated GPU needs x86-64 Linux"
    for package in _PACKAGES:
        if not any(metadata.distributions(name=package)):
            return f'the simulated GPU needs {package}: pip install ".[test-simulator]"'
    has_tools = shutil.which("g++") and shutil.which("nm")
    if not has_tools or int(output_of("g++", "-dumpversion").split(".")[0]) < _OLDEST_COMPILER:
        return f"the simulated GPU needs g++ {_OLDEST_COMPILER} or later, and nm"
    return None


def toolkit() -> Path:
    """Where NVIDIA's wheels put their headers and tools."""
    return Path(str(metadata.distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13")))


@cache
def library() -> Path:
    """The built library. The first call on a machine compiles it."""
    cpu = re.findall(r"(?m)^flags.*", Path("/proc/cpuinfo").read_text())[:1]
    headers = [path.read_text() for path in sorted(_SOURCES.glob("*.h"))]
    common = digest(cpu, _FLAGS, headers, metadata.version("nvidia-cuda-runtime"))
    objects = {source: CACHE / f"{digest(common, source.read_text())}.o" for source in _SOURCES.glob("*.cpp")}
    path = CACHE / digest(sorted(objects.values())) / "libcuda.so.1"
    if not path.exists():
        with locked(), ThreadPoolExecutor(os.cpu_count()) as threads:
            flags = *_FLAGS, f"-I{toolkit() / 'include'}", "-c"
            list(threads.map(lambda source: _make(objects[source], *flags, source), sorted(objects)))
            _make(path, "-shared", f"-Wl,-soname,{path.name}", *objects.values())
    return path


def _make(target: Path, *arguments: object) -> None:
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        draft = target.with_suffix(".draft")
        subprocess.run(["g++", *map(str, arguments), "-o", draft], check=True)
        draft.replace(target)


@contextmanager
def locked() -> Iterator[None]:
    """Keep other processes from building the same file."""
    import fcntl  # not on Windows

    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def output_of(*command: str | Path, check: bool = True) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=check).stdout
