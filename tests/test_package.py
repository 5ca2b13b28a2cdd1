"""Builds the distributions, and runs them away from the checkout."""

import os
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

import pytest

from tests.cli.without import without

ROOT = Path(__file__).parents[1]


def build(hook, source, folder):
    """Call one of the build backend's hooks, as pip does."""
    pytest.importorskip("hatchling")
    script = f"import sys, hatchling.build; print(hatchling.build.{hook}(sys.argv[1]))"
    done = subprocess.run([sys.executable, "-c", script, folder], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / done.stdout.split()[-1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel. It is built from the source distribution, which is thereby tested too."""
    folder = tmp_path_factory.mktemp("build")
    with tarfile.open(build("build_sdist", ROOT, folder)) as sdist:
        sdist.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    with zipfile.ZipFile(build("build_wheel", source, folder)) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def run_from(site, script, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=site.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_one_package_with_every_kernel(site):
    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.cu*")}

    assert contents(site / "gpu_dtree/kernels") == contents(ROOT / "kernels") != {}
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["gpu_dtree"]
    assert (site / "gpu_dtree/py.typed").exists()


def test_the_installed_package_reads_its_own_kernels(site):
    script = "from gpu_dtree import kernel_source as k; print(k.KERNELS, k.source('predict.cu'))"
    output = run_from(site, script)
    assert output.startswith(str(site / "gpu_dtree/kernels"))
    assert "__global__" in output


def test_the_installed_command_runs_the_demo_without_any_extra(site):
    (metadata,) = site.glob("*.dist-info")
    entry = Distribution.at(metadata).entry_points["gpu-dtree"]
    script = without("duckdb", "pyarrow", "pandas", "polars", "matplotlib", "dask")
    script += f"from {entry.module} import {entry.attr}; sys.exit({entry.attr}())"
    assert "held-out rows" in run_from(site, script, "demo", "--rows", "2000")


def test_an_editable_install_points_at_the_checkout_and_copies_no_kernel(tmp_path):
    with zipfile.ZipFile(build("build_editable", ROOT, tmp_path)) as wheel:
        (link,) = [name for name in wheel.namelist() if ".dist-info/" not in name]
        assert Path(wheel.read(link).decode().strip()).samefile(ROOT)
