"""Sending CuPy's calls of CUDA's runtime to native/. Only this process's memory is changed."""

import ctypes
import json
import mmap
import re
from ctypes import c_uint64, c_void_p
from pathlib import Path
from typing import Any

from tests.simulator import build
from tests.simulator.controls import native


def redirect_bindings(module: Any) -> None:
    """CuPy itself calls the runtime through the table of functions that cuda.bindings exports."""
    for name, capsule in module.__pyx_capi__.items():
        if name.startswith("cuda"):
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), c_void_p(_replacement(name)))


def redirect_static_copy(library: Path) -> None:
    """Thrust and CUB have the runtime linked in, so each of its functions gets a jump at its start."""
    offsets, ptx = _index(library)
    entry = next(name for name in offsets if name.startswith("PyInit_"))
    base = _address(ctypes.CDLL(str(library))[entry]) - offsets.pop(entry)
    for name, offset in offsets.items():
        if name.startswith("_Z"):
            native().simulator_add_kernel(c_void_p(base + offset), name.encode(), bytes(ptx))
        elif name.startswith("cuda") or hasattr(native(), f"simulated_{name}"):
            _write_jump(base + offset, _replacement(name))


def scan_on_host(cub: Any) -> None:
    """CUB's scan kernel needs hardware that is not simulated. Its launches and scratch still count."""
    from cupy.cuda.stream import get_current_stream

    real_scan = cub.cub_scan

    def scan(array: Any, operation: int) -> Any:
        if array.dtype.char in "eFD":
            return None  # CuPy then uses a kernel of its own
        native().simulator_mute(True)
        try:
            result = real_scan(array, operation)
        finally:
            native().simulator_mute(False)
        if result is not None:
            items = (
                c_void_p(result.data.ptr),
                c_uint64(result.size),
                result.itemsize,
                result.dtype.kind == "f",
            )
            native().simulator_scan(
                *items, operation == cub.CUPY_CUB_CUMPROD, c_void_p(get_current_stream().ptr)
            )
        return result

    cub.cub_scan = scan


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value


def _replacement(name: str) -> int:
    return _address(
        getattr(native(), f"simulated_{name.removesuffix('_v2')}", native().simulated_unsupported)
    )


def _write_jump(address: int, target: int) -> None:
    jump = b"\x49\xbb" + target.to_bytes(8, "little") + b"\x41\xff\xe3"  # mov r11, target; jmp r11
    anything = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    if ctypes.CDLL(None).mprotect(c_void_p(address & -mmap.PAGESIZE), 2 * mmap.PAGESIZE, anything):
        raise OSError("this system does not let the simulator redirect CUDA's runtime")
    ctypes.memmove(address, jump, len(jump))


def _index(library: Path) -> tuple[dict[str, int], Path]:
    """The offsets of a library's CUDA functions and kernels, and a file with the kernels' PTX."""
    index = build.CACHE / f"{build.digest(library.name, library.stat().st_size)}.json"
    ptx = index.with_suffix(".ptx")
    if not index.exists():
        with build.locked():
            if not index.exists():
                text = build.output_of(build.toolkit() / "bin/cuobjdump", "-ptx", library, check=False)
                ptx.write_text(text)
                draft = index.with_suffix(".draft")
                draft.write_text(json.dumps(_offsets(library, text)))
                draft.replace(index)
    return json.loads(index.read_text()), ptx


def _offsets(library: Path, ptx: str) -> dict[str, int]:
    # A kernel's function on the host has the kernel's name, but for an L that marks it as static.
    kernels = {name.replace("L", ""): name for name in re.findall(r"\.entry (\w+)", ptx)}
    return {
        kernels.get(name.replace("L", ""), name): int(offset, 16)
        for offset, name in re.findall(r"(?m)^(\w+) [tTW] (\w+)$", build.output_of("nm", library))
        if name.replace("L", "") in kernels or re.match("(__)?cuda[A-Z]|PyInit_", name)
    }
