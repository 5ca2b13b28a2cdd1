"""NVRTC compiles as CuPy asks, but the simulated GPU gets the PTX in place of the machine code."""

import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.simulator import build
from tests.simulator.controls import simulator

KERNEL_CACHE = "SIMULATED_GPU_KERNELS"
"""A variable that names another folder for compiled kernels. An empty folder gives a first fit."""


def use_own_cache() -> None:
    """These files hold PTX where CuPy expects machine code, so they must stay out of its usual cache."""
    default = build.CACHE / f"kernels-{build.digest(Path(__file__).read_text())}"
    os.environ["CUPY_CACHE_DIR"] = os.environ.get(KERNEL_CACHE, str(default))


def compile_to_ptx(nvrtc: Any) -> None:
    create, compile_, sources = nvrtc.createProgram, nvrtc.compileProgram, {}
    headers = tempfile.TemporaryDirectory()  # precompiled, they halve the time for each of CuPy's kernels

    def create_program(source: str, *rest: Any) -> int:
        program = create(source, *rest)
        sources[program] = source if _is_ours(source) else None
        return program

    def compile_program(program: int, options: Any) -> None:
        if not simulator.machine_code:
            options = [option.replace("-arch=sm_", "-arch=compute_") for option in options]
            options += (
                ["--generate-line-info"] if sources[program] else ["--pch", f"--pch-dir={headers.name}"]
            )
        start = time.thread_time()
        compile_(program, options)
        seconds = time.thread_time() - start
        if kernels := re.findall(r"\.entry (\w+)", nvrtc.getPTX(program).decode()):
            simulator.compiles.append((" ".join(kernels), seconds))

    def get_ptx(program: int) -> bytes:
        ptx, source = nvrtc.getPTX(program), sources[program]
        return _with_source_lines(ptx.decode(), source).encode() if source else ptx

    nvrtc.createProgram, nvrtc.compileProgram, nvrtc.getCUBIN = create_program, compile_program, get_ptx


def _is_ours(source: str) -> bool:
    """CuPy's kernels, and those that it generates from an expression, include its headers."""
    return not re.search(r"#include <cupy/|\bcupy_", source)


def _with_source_lines(ptx: str, source: str) -> str:
    """`//@` marks the module as ours, and gives each instruction its line for the message of a fault."""
    lines = source.split("\n")
    own_file = re.findall(r'\.file\s+(\d+) "[^"]*\.cu"', ptx)

    def quote(location: re.Match[str]) -> str:
        file, line = location.groups()
        return (
            f"//@ {lines[int(line) - 1].strip()}" if file in own_file and 0 < int(line) <= len(lines) else ""
        )

    return "\n//@ \n" + re.sub(r"\.loc\s+(\d+) (\d+) .*", quote, ptx)
