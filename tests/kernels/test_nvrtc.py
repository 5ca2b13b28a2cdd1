"""Every variant of every kernel compiles to machine code with the real compiler."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import PackageNotFoundError

import pytest

from gpu_dtree.backends.cuda.sources import KERNELS, OPTIONS, source
from gpu_dtree.backends.cuda.variants import all_variants
from tests.kernels.nvrtc import WHEELS, Nvrtc
from tests.simulator.build import CACHE

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
STAGES = sorted(path.stem for path in KERNELS.glob("*.cu"))
PASSED = CACHE.with_name("nvrtc")
"""An empty file for each compile that passed, named by all that went into it."""


@pytest.fixture(scope="module", params=WHEELS, ids="nvrtc{}".format)
def nvrtc(request):
    try:
        return Nvrtc(request.param)
    except PackageNotFoundError:
        pytest.skip(f"{WHEELS[request.param]} is not installed")


def errors(nvrtc, code, defines, architecture):
    flags = (f"-D{key}={int(value) if isinstance(value, bool) else value}" for key, value in defines.items())
    options = (*OPTIONS, *ADDED_BY_CUPY, f"-arch=sm_{architecture}", *flags)
    passed = PASSED / hashlib.sha256(repr((nvrtc.version, code, options)).encode()).hexdigest()
    if not passed.exists():
        if log := nvrtc.errors(code, options):
            return f"{options}\n{log}"
        PASSED.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return ""


def test_every_stage_has_variants():
    assert sorted({stage for stage, _ in all_variants()}) == STAGES


@pytest.mark.parametrize("newest", [False, True], ids=["sm_75", "newest"])
@pytest.mark.parametrize("stage", STAGES)
def test_every_variant_compiles(nvrtc, stage, newest):
    architecture = max(nvrtc.architectures()) if newest else 75
    variants = [defines for name, defines in all_variants() if name == stage]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        logs = threads.map(lambda defines: errors(nvrtc, source(stage), defines, architecture), variants)
        log = next(filter(None, logs), "")
    assert not log, log


def test_a_kernel_that_cannot_run_is_reported(nvrtc):
    code = 'extern "C" __global__ void k(int* a) { __shared__ int s[1 << 20]; s[*a] = 1; *a = s[a[1]]; }'
    assert "too much shared data" in errors(nvrtc, code, {}, 75)
