"""`gpu-dtree info`: which device would be used, and why."""

import platform
from argparse import Namespace
from importlib.metadata import distributions

from gpu_dtree.cli.terminal import print_field
from gpu_dtree.device.driver import driver_version
from gpu_dtree.device.status import gpu_status


def run(options: Namespace) -> None:
    status = gpu_status()
    if status.usable:
        print_field("Device", f"cuda:{status.index}, {status.name}, {status.memory_bytes / 2**30:.1f} GiB")
    else:
        print_field("Device", "cpu")
        print_field("Why", status.reason)
        print_field("Cure", status.hint)
    version = driver_version()
    print_field("Driver", "CUDA {}.{}".format(*version) if version else "none")
    print_field("Python", platform.python_version())
    print_field("Packages", ", ".join(_packages()))


def _packages() -> list[str]:
    """Every CuPy build is listed, because two at once is a common fault."""
    wanted = ("gpu-dtree", "numpy", "scikit-learn", "cupy", "nvidia-cuda-nvrtc")
    found = {f"{package.name} {package.version}" for package in distributions()}
    return sorted(label for label in found if label.replace("_", "-").startswith(wanted))
