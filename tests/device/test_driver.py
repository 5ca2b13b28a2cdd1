"""The driver check, against a stand-in libcuda that only knows its version."""

import os
import shutil
import subprocess
import sys

import pytest

from gpu_dtree.device import driver


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
@pytest.mark.parametrize(
    ("version", "status", "printed"),
    [(12040, 0, "cuda12"), (13000, 0, "cuda13"), (14010, 0, "cuda13"), (11080, 0, ""), (13000, 34, "")],
)
def test_the_script_prints_the_extra_with_nothing_installed(tmp_path, version, status, printed):
    code = f'extern "C" int cuDriverGetVersion(int* version) {{ *version = {version}; return {status}; }}'
    build = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / driver.LIBRARY]
    subprocess.run(build, input=code, text=True, check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-S", driver.__file__], env=environment, text=True)
    assert output.strip() == printed


def test_a_missing_library_means_no_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "LIBRARY", str(tmp_path / "absent.so"))
    assert driver.driver_version.__wrapped__() is None
