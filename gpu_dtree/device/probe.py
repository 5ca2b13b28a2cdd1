"""Trying a GPU through CuPy."""

import cupy as cp
from numpy.lib import NumpyVersion

from gpu_dtree.device import driver, fork
from gpu_dtree.device.status import GpuStatus, driver_fault, one_line, package_fault

OLDEST_CUPY = "14.2.0"
OLDEST_CAPABILITY = (7, 5)

_working: dict[int, GpuStatus] = {}
"""Only success is remembered: a GPU that was busy may be free next time."""


def probe(index: int | None) -> GpuStatus:
    """The status of GPU `index`, or of the current one."""
    if NumpyVersion(cp.__version__) < OLDEST_CUPY:
        return driver_fault() or package_fault(f"CuPy {cp.__version__} is older than {OLDEST_CUPY}.")
    try:
        index = cp.cuda.runtime.getDevice() if index is None else index
        status = _working.get(index) or _try_gpu(index)
    except RuntimeError as error:
        return driver_fault() or _start_fault(error)
    if status.usable:
        _working[index] = status
    return status


def _try_gpu(index: int) -> GpuStatus:
    count = cp.cuda.runtime.getDeviceCount()
    fork.note_cuda_started()
    if index >= count:
        return GpuStatus(
            usable=False,
            reason=f"There is no GPU {index}: CUDA sees {count}, numbered from 0.",
            hint="Choose one of those, or check CUDA_VISIBLE_DEVICES.",
        )
    properties = cp.cuda.runtime.getDeviceProperties(index)
    name, capability = properties["name"].decode(), (properties["major"], properties["minor"])
    if capability < OLDEST_CAPABILITY:
        return GpuStatus(
            usable=False,
            name=name,
            reason="The {} has compute capability {}.{}.".format(name, *capability),
            hint="Use a GPU of capability {}.{} (Turing) or later.".format(*OLDEST_CAPABILITY),
        )
    return _compiler_fault(index, name) or GpuStatus(
        usable=True, name=name, index=index, memory_bytes=properties["totalGlobalMem"]
    )


def _compiler_fault(index: int, name: str) -> GpuStatus | None:
    """Run one of CuPy's own kernels, which needs both NVRTC and the CUDA headers."""
    with cp.cuda.Device(index):
        try:
            cp.arange(2)
        except (cp.cuda.runtime.CUDARuntimeError, cp.cuda.driver.CUDADriverError):
            raise
        except MemoryError:
            return None  # a full GPU works; the job will say how much it needs
        except Exception as error:  # CuPy and its loaders have no common class for these
            reason = f"CuPy cannot compile: NVRTC or the CUDA headers are missing ({one_line(error)})."
            return package_fault(reason, name)
    return None


def _start_fault(error: RuntimeError) -> GpuStatus:
    built_for, version = cp.cuda.driver.get_build_version() // 1000, driver.driver_version()
    if version and built_for > version[0]:
        return package_fault(
            f"CuPy is built for CUDA {built_for}, but the driver supports only {version[0]}."
        )
    return GpuStatus(
        usable=False,
        reason=f"CUDA cannot start ({one_line(error)}).",
        hint="Check nvidia-smi and CUDA_VISIBLE_DEVICES, and start worker processes by spawn, not fork.",
    )
