"""The kernels compile to machine code, with the oldest and the newest compiler and GPU that we support.

The other tests stop at PTX for one architecture. `--every-variant` widens the sample here to all.
"""

import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest

from gpu_dtree.backends.cuda.variants import all_variants
from gpu_dtree.kernel_source import KERNELS
from tests.kernels import nvrtc
from tests.simulator.build import CACHE, digest

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
PASSED = CACHE.with_name("nvrtc")
"""An empty file for each compile that passed, named by all that went into it."""

VARIANTS = defaultdict(list)
for stage, variant in all_variants():
    VARIANTS[stage].append(variant)


@pytest.fixture(params=[(12, "75"), (13, "newest")], ids=["nvrtc12-sm_75", "nvrtc13-newest"])
def errors(request):
    """`errors(code, options)` is the compiler's log if it fails."""
    major, architecture = request.param
    wheel = next(metadata.distributions(name=nvrtc.WHEELS[major]), None)
    if wheel is None or sys.platform != "linux":
        pytest.skip(f"needs {nvrtc.WHEELS[major]} on Linux")

    def compile_(code, options):
        arguments = str(major), architecture, *options, *ADDED_BY_CUPY
        passed = PASSED / digest(wheel.version, code, arguments)
        if not passed.exists():
            command = sys.executable, nvrtc.__file__, *arguments
            done = subprocess.run(command, input=code, capture_output=True, encoding="utf-8")
            if done.returncode:
                return f"{arguments}\n{done.stderr}"
            PASSED.mkdir(parents=True, exist_ok=True)
            passed.touch()
        return ""

    return compile_


def sample(variants):
    """A few variants, among which each criterion and each value of each define occurs."""
    settings = {variant: {variant.criterion, *variant.defines} for variant in variants}
    wanted = set().union(*settings.values())
    while True:
        best = max(variants, key=lambda variant: len(wanted & settings[variant]))
        yield best
        wanted -= settings[best]
        if not wanted:
            return


def test_every_source_file_has_variants():
    assert set(VARIANTS) == {path.stem for path in KERNELS.glob("*.cu")}


@pytest.mark.parametrize("stage", VARIANTS)
def test_the_variants_compile(errors, stage, pytestconfig):
    variants = VARIANTS[stage] if pytestconfig.getoption("--every-variant") else sample(VARIANTS[stage])
    with ThreadPoolExecutor(2) as threads:
        log = next(
            filter(None, threads.map(lambda variant: errors(*variant.program(f"{stage}.cu")), variants)), ""
        )
    assert not log, log


def test_a_kernel_that_cannot_run_is_reported(errors):
    code = 'extern "C" __global__ void k(int* a) { __shared__ int s[1 << 20]; s[*a] = 1; *a = s[a[1]]; }'
    assert "too much shared data" in errors(code, ())
