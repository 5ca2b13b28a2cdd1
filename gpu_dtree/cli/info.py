"""`gpu-dtree info`: which device would be used, and why."""

import platform
from argparse import Namespace
from importlib.metadata import distributions

import gpu_dtree
from gpu_dtree.cli.terminal import print_field
from gpu_dtree.device.driver import driver_version
from gpu_dtree.device.status import GpuStatus, gpu_status

_PACKAGES = ("numpy", "scikit-learn", "torch", "rmm", "rmm-cu12", "rmm-cu13")
_PACKAGE_FAMILIES = ("cupy", "nvidia-cuda-nvrtc")
"""Every build of these is listed, because two at once is a common fault."""


def run(options: Namespace) -> None:
    for label, text in describe_machine(gpu_status()).items():
        print_field(label, text)


def describe_machine(status: GpuStatus) -> dict[str, str]:
    if status.usable:
        device = {"Device": f"cuda:{status.index}, {status.name}, {status.memory_bytes / 2**30:.1f} GiB"}
    else:
        device = {"Device": "cpu", "Why": status.reason, "Hint": status.hint}
    version = driver_version()
    return device | {
        "Driver": "CUDA {}.{}".format(*version) if version else "none",
        "Python": f"{platform.python_version()} on {platform.system()}, {platform.machine()}",
        "Packages": ", ".join([f"gpu_dtree {gpu_dtree.__version__}", *_packages()]),
    }


def _packages() -> list[str]:
    found = {(str(each.name).lower().replace("_", "-"), each.version) for each in distributions()}
    return sorted(
        f"{name} {version}"
        for name, version in found
        if name in _PACKAGES or name.startswith(_PACKAGE_FAMILIES)
    )
