from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

from gpu_dtree import DecisionTreeRegressor
from gpu_dtree.cli import check
from gpu_dtree.device.status import GpuStatus

OPTIONS = Namespace(device="auto", rows=40)


@pytest.fixture
def one_case(cuda, monkeypatch):
    monkeypatch.setattr(check, "CASES", {"regression": check.CASES["regression"]})
    monkeypatch.setattr(check, "COMPARED_DEPTH", 2)
    monkeypatch.setattr(check, "TIMED_DEPTH", 2)


def test_every_kind_of_model_is_the_same_on_both(cuda, capsys, monkeypatch):
    monkeypatch.setattr(check, "COMPARED_DEPTH", 3)
    monkeypatch.setattr(check, "TIMED_DEPTH", 2)
    check.run(OPTIONS)
    report = capsys.readouterr().out
    assert report.count("  same\n") == len(check.CASES)
    assert "Device:    cuda:0" in report and "ms for 40 x 28" in report and "Result:    passed" in report


def test_one_wrong_bit_fails_the_check(one_case, capsys, monkeypatch):
    predict = DecisionTreeRegressor.predict

    def predict_wrongly_on_the_gpu(model, X):
        return predict(model, X) if model.device == "cpu" else np.nextafter(predict(model, X), np.inf)

    monkeypatch.setattr(DecisionTreeRegressor, "predict", predict_wrongly_on_the_gpu)
    with pytest.raises(RuntimeError, match="1 of 2 checks failed"):
        check.run(OPTIONS)
    assert "regression  DIFFERENT: predictions\n" in capsys.readouterr().out


def test_another_tree_fails_the_check(one_case, monkeypatch):
    fit = DecisionTreeRegressor.fit
    monkeypatch.setattr(
        DecisionTreeRegressor,
        "fit",
        lambda model, X, y, weights: fit(model, X if model.device == "cpu" else 2 * X, y, weights),
    )
    assert check.differences(check.CASES["regression"], "cuda", 40) == ["predictions", "threshold"]


def test_an_error_is_reported_without_its_path_and_the_rest_goes_on(one_case, capsys, monkeypatch):
    def fail(*arguments):
        raise OSError(f"cannot open '{Path.home() / 'project' / 'kernel.cubin'}'")

    monkeypatch.setattr(DecisionTreeRegressor, "fit", fail)
    with pytest.raises(RuntimeError, match="1 of 2 checks failed"):
        check.run(OPTIONS)
    report = capsys.readouterr().out
    assert "FAILED: OSError: cannot open '.../kernel.cubin'" in report and "ms for 40 x 28" in report


def test_short_memory_means_fewer_rows(one_case, capsys, monkeypatch):
    monkeypatch.setattr("gpu_dtree.cli.check.TIMED_BYTES_PER_ROW", 10**6)
    backend = type(check.select_backend("cuda", check.read_table(np.zeros((1, 1)))))
    monkeypatch.setattr(backend, "free_bytes", lambda self: 30 * 10**6)
    check.run(OPTIONS)
    assert "ms for 30 x 28" in capsys.readouterr().out


def test_without_a_gpu_the_report_says_why(capsys, monkeypatch):
    status = GpuStatus(usable=False, reason="No /srv/team/lib/libnvrtc.so.", hint="Install it.")
    monkeypatch.setattr(check, "gpu_status", lambda index: status)
    with pytest.raises(RuntimeError, match="no usable GPU"):
        check.run(OPTIONS)
    assert "Why:       No .../libnvrtc.so.\nHint:      Install it.\n" in capsys.readouterr().out


def test_the_cpu_is_not_compared_with_itself():
    with pytest.raises(ValueError, match="must name a GPU"):
        check.run(Namespace(device="cpu", rows=None))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /home/a b/env/x.h(3): error", "in .../x.h(3): error"),
        ("in /home/a b/x.h", "in .../x.h"),
        (r"no C:\Users\someone\cuda\nvrtc.dll", "no .../nvrtc.dll"),
        ("busy and/or hidden, 1/2", "busy and/or hidden, 1/2"),
    ],
)
def test_paths_lose_their_folders(monkeypatch, text, expected):
    monkeypatch.setattr(Path, "home", lambda: Path("/home/a b"))
    assert check.without_paths(text) == expected
