"""Whether a GPU can be used and, if not, why not and what to do about it."""

from dataclasses import dataclass

from gpu_dtree.device import driver


@dataclass(frozen=True)
class GpuStatus:
    usable: bool
    name: str = ""
    """The GPU's model, if it got far enough to ask."""
    reason: str = ""
    """A sentence that says what is wrong; empty if the GPU is usable."""
    hint: str = ""
    """A sentence that says how to mend it."""
    index: int = 0
    memory_bytes: int = 0
    installable: bool = False
    """Whether installing Python packages is the whole hint."""


def gpu_status(index: int | None = None) -> GpuStatus:
    """Try GPU `index`, or CuPy's current one. This imports CuPy and starts CUDA if it can."""
    try:
        from gpu_dtree.device.probe import probe
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return driver_fault() or package_fault(
            "CuPy is not installed." if absent else f"CuPy cannot be imported ({one_line(error)})."
        )
    return probe(index)


def driver_fault() -> GpuStatus | None:
    """The status to report if the driver is absent or too old for any CuPy that we support."""
    version, oldest = driver.driver_version(), min(driver.CUDA_MAJORS)
    if version is None:
        return GpuStatus(
            usable=False,
            reason="No NVIDIA driver was found.",
            hint="If this machine has an NVIDIA GPU, install its driver, or give the container access to it.",
        )
    if version[0] < oldest:
        return GpuStatus(
            usable=False,
            reason=f"The NVIDIA driver supports only CUDA {version[0]}.{version[1]}.",
            hint=f"Update the driver to one for CUDA {oldest} or later.",
        )
    return None


def package_fault(reason: str, name: str = "") -> GpuStatus:
    """The status to report if CuPy, or something that it needs, is missing or does not suit."""
    extra = driver.suitable_extra() or f"cuda{max(driver.CUDA_MAJORS)}"
    hint = f'Remove any other CuPy build, then run pip install ".[{extra}]" in the gpu_dtree checkout.'
    return GpuStatus(usable=False, name=name, reason=reason, hint=hint, installable=True)


def one_line(error: Exception) -> str:
    """CuPy's messages run to many lines; keep the start, without its ruled lines."""
    return " ".join(str(error).replace("==", "").split())[:300]
