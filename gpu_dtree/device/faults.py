"""Why a GPU cannot be used, and what to do about it. docs/install.md lists these messages."""

import os
from typing import NamedTuple

from gpu_dtree.device import driver


class Fault(NamedTuple):
    reason: str
    """A sentence that says what is wrong."""
    hint: str
    """A sentence that says what to do."""


_NO_FORK = "Start worker processes with spawn or forkserver, not fork."
_SEE_OTHERS = "Wait for the other process to end; nvidia-smi lists it."
_NO_DEVICE = 100

FORKED = Fault("This process was forked after CUDA had started, and CUDA does not survive a fork.", _NO_FORK)

_BY_CUDA_STATUS = {  # the runtime and the driver number these alike
    2: Fault("The GPU has too little free memory to start CUDA.", _SEE_OTHERS),
    3: Fault("CUDA cannot be initialised, as in a process that was forked after CUDA had started.", _NO_FORK),
    46: Fault("The GPU is busy: its compute mode admits no further process.", _SEE_OTHERS),
    _NO_DEVICE: Fault("The driver sees no GPU.", "Check nvidia-smi, and give a container access to the GPU."),
    802: Fault("The GPU system is not ready.", "On a machine with NVSwitch, start nvidia-fabricmanager."),
    803: Fault(
        "The driver's library and its kernel module have different versions.",
        "Reboot if the driver was updated; in a container, use the host's libcuda.",
    ),
    804: Fault(
        "CUDA's forward compatibility package does not support this GPU.",
        "Remove cuda-compat from the library path, or update the driver.",
    ),
}


def of_cuda_status(status: int) -> Fault | None:
    """The fault that a CUDA error code stands for, if the code alone tells."""
    if status == _NO_DEVICE and "CUDA_VISIBLE_DEVICES" in os.environ:
        return Fault("CUDA_VISIBLE_DEVICES leaves no GPU visible.", "Unset it, or list a GPU that exists.")
    return _BY_CUDA_STATUS.get(status)


def of_driver() -> Fault | None:
    """The fault of a driver that is absent, or too old for any supported CuPy."""
    version, oldest = driver.driver_version(), min(driver.CUDA_MAJORS)
    if version is None:
        return Fault(
            "No NVIDIA driver was found.",
            "If this machine has an NVIDIA GPU, install its driver, or give the container access to it.",
        )
    if version[0] < oldest:
        return Fault(
            "The NVIDIA driver supports only CUDA {}.{}.".format(*version),
            f"Update the driver to one for CUDA {oldest} or later.",
        )
    return None


def of_packages(reason: str) -> Fault:
    """CuPy, or something that it needs, is missing or does not suit the driver."""
    extra = driver.suitable_extra() or f"cuda{max(driver.CUDA_MAJORS)}"
    return Fault(
        reason, f'Remove any other CuPy build, then run pip install ".[{extra}]" in the gpu_dtree checkout.'
    )


def one_line(error: Exception) -> str:
    """CuPy's messages run to many lines; keep the start, without its ruled lines."""
    return " ".join(str(error).replace("==", "").split())[:300]
