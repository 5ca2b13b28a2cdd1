"""Whether a GPU can be used and, if not, why not and what to do about it."""

from dataclasses import dataclass

from gpu_dtree.device import faults, fork


@dataclass(frozen=True)
class GpuStatus:
    """A usable GPU has a model `name`, an `index` and `memory_bytes`; any other a `reason` and a `hint`."""

    usable: bool
    name: str = ""
    reason: str = ""
    hint: str = ""
    index: int = 0
    memory_bytes: int = 0


def gpu_status(index: int | None = None) -> GpuStatus:
    """Try GPU `index`, or CuPy's current one. This imports CuPy and starts CUDA if it can."""
    if fork.forked_after_cuda():
        return _unusable(faults.FORKED)
    try:
        from gpu_dtree.device.probe import probe
    except Exception as error:  # a CuPy that does not suit its libraries fails in many ways
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        reason = (
            "CuPy is not installed." if absent else f"CuPy cannot be imported ({faults.one_line(error)})."
        )
        return _unusable(faults.of_driver() or faults.of_packages(reason))
    found = probe(index)
    if isinstance(found, faults.Fault):
        return _unusable(found)
    return GpuStatus(usable=True, name=found.name, index=found.ordinal, memory_bytes=found.memory_bytes)


def _unusable(fault: faults.Fault) -> GpuStatus:
    return GpuStatus(usable=False, reason=fault.reason, hint=fault.hint)
