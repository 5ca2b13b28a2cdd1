"""Trying a GPU through CuPy, at the cost of one small compile."""

from typing import NamedTuple

import cupy as cp
from numpy.lib import NumpyVersion

from gpu_dtree.device import driver, faults, fork
from gpu_dtree.device.faults import Fault, one_line

OLDEST_CUPY = "14.2.0"
OLDEST_CAPABILITY = (7, 5)
_NO_BINARY_FOR_GPU = 209


class Gpu(NamedTuple):
    name: str
    ordinal: int
    memory_bytes: int


_working: dict[int, Gpu] = {}
_cannot_compile: dict[int, Fault] = {}
"""The only faults that are remembered. A GPU that was busy may be free next time."""


def probe(index: int | None) -> Gpu | Fault:
    """GPU `index`, or the current one, if it runs a kernel."""
    if NumpyVersion(cp.__version__) < OLDEST_CUPY:
        return faults.of_driver() or faults.of_packages(f"CuPy {cp.__version__} is older than {OLDEST_CUPY}.")
    try:
        index = cp.cuda.runtime.getDevice() if index is None else index
        return _working.get(index) or _cannot_compile.get(index) or _try_gpu(index)
    except (RuntimeError, ImportError) as error:
        return faults.of_driver() or _start_fault(error)


def _try_gpu(index: int) -> Gpu | Fault:
    count = cp.cuda.runtime.getDeviceCount()
    fork.note_cuda_started()
    if index >= count:
        return Fault(
            f"There is no GPU {index}: CUDA sees {count}, numbered from 0.",
            "Choose one of those, or check CUDA_VISIBLE_DEVICES.",
        )
    properties = cp.cuda.runtime.getDeviceProperties(index)
    name, capability = properties["name"].decode(), (properties["major"], properties["minor"])
    if capability < OLDEST_CAPABILITY:
        return Fault(
            "The {} has compute capability {}.{}.".format(name, *capability),
            "Use a GPU of capability {}.{} (Turing) or later.".format(*OLDEST_CAPABILITY),
        )
    with cp.cuda.Device(index):
        try:
            cp.arange(2)  # one of CuPy's own kernels, which needs both NVRTC and the CUDA headers
        except MemoryError:
            pass  # a full GPU works; the job will say how much it needs
        except Exception as error:  # CuPy and its loaders have no common class for these
            if (fault := _compiler_fault(error, name)) is None:
                raise
            return _cannot_compile.setdefault(index, fault)
    return _working.setdefault(index, Gpu(name, index, properties["totalGlobalMem"]))


def _compiler_fault(error: Exception, gpu_name: str) -> Fault | None:
    """What is wrong with NVRTC or the headers, or None if the error is the GPU's own."""
    status = _cuda_status(error)
    if faults.of_cuda_status(status):
        return None
    try:
        nvrtc = cp.cuda.nvrtc.getVersion()
    except Exception:
        return faults.of_packages(f"CuPy cannot load NVRTC ({one_line(error)}).")
    if (supported := driver.driver_version()) and nvrtc[0] > supported[0]:
        return Fault(
            "CuPy found NVRTC {}.{}, whose kernels a driver for CUDA {}.{} cannot run.".format(
                *nvrtc, *supported
            ),
            f"PyTorch often brings that NVRTC. Update the driver and use the cuda{nvrtc[0]} extra, or "
            f"uninstall nvidia-cuda-nvrtc and use a PyTorch built for CUDA {supported[0]}.",
        )
    if status == _NO_BINARY_FOR_GPU:
        return faults.of_packages("NVRTC {}.{} is too old for the {}.".format(*nvrtc, gpu_name))
    if status:
        return None
    return faults.of_packages(
        f"CuPy cannot compile: the CUDA headers are missing or do not match NVRTC ({one_line(error)})."
    )


def _start_fault(error: Exception) -> Fault:
    built_for, supported = cp.cuda.driver.get_build_version() // 1000, driver.driver_version()
    if supported and built_for > supported[0]:
        return faults.of_packages(
            f"CuPy is built for CUDA {built_for}, but the driver supports only {supported[0]}."
        )
    if not (status := _cuda_status(error)):
        return faults.of_packages(f"CuPy cannot load the CUDA runtime ({one_line(error)}).")
    return faults.of_cuda_status(status) or Fault(
        f"CUDA cannot start ({one_line(error)}).", "Check that nvidia-smi lists the GPU without an error."
    )


def _cuda_status(error: Exception) -> int:
    """CUDA's error code, or 0 if the error is not CUDA's."""
    from_cuda = isinstance(error, cp.cuda.runtime.CUDARuntimeError | cp.cuda.driver.CUDADriverError)
    return getattr(error, "status", 0) if from_cuda else 0
