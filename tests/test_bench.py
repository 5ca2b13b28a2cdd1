"""The benchmark at tiny sizes. No test depends on how long anything takes."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import gpu_dtree
from bench import chart, report, suites
from bench.__main__ import main
from bench.goals import Accuracy, AtMost, Case, Faster, Memory, Within
from bench.ours import Ours
from bench.runner import Limits, Runner
from bench.worker import measure
from bench.workload import CUML, OURS, SKLEARN, XGBOOST, Outcome, Setup, Workload

TINY = Workload(200, columns=10, depth=3)


def measured(workload, on_gpu=False):
    return measure(Ours(Setup(on_gpu)), workload, lambda phase: None)


def test_a_whole_run_gives_a_report_json_and_a_chart(tmp_path, capsys):
    stored, picture = tmp_path / "results.json", tmp_path / "chart.png"
    options = ["--device", "cpu", "--max-rows", "200", "--only", "Covertype|7 classes", "--json", str(stored)]
    assert main(["headline", *options]) == 0
    results = json.loads(stored.read_text())
    statuses = [{name: each["status"] for name, each in row["outcomes"].items()} for row in results["rows"]]
    assert statuses == [{OURS: "timed", SKLEARN: "timed"}, {OURS: "skipped", SKLEARN: "skipped"}]
    assert "sort" in results["rows"][0]["outcomes"][OURS]["stages"]
    assert capsys.readouterr().out == report.markdown(results) + "\n"
    chart.main([str(stored), str(picture)])
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("gpu", [False, True])
def test_labels_tell_workloads_apart(gpu):
    cases = [case for suite in suites.SUITES.values() for case in suite(gpu)]
    workloads = {each for case in cases for each in (case.workload, *case.bases)}
    assert len({each.label for each in workloads}) == len(workloads)


@pytest.mark.parametrize(
    "change",
    [
        {"twist": "nominal", "trees": 2},
        {"twist": "weights", "classes": 0, "criterion": "poisson"},
        {"twist": "10% NaN", "container": "pandas"},
        {"action": "predict", "trees": 2},
        {"action": "splitter"},
        {"action": "command", "container": "Arrow", "depth": None},
    ],
    ids=str,
)
def test_each_kind_of_work_passes_its_check(change):
    outcome = measured(TINY.but(**change))
    assert (outcome.status, outcome.note) == ("timed", "")


@pytest.mark.parametrize("change", [{}, {"container": "NumPy"}, {"action": "splitter"}], ids=str)
def test_our_gpu_path(cuda, on_real_gpu, monkeypatch, change):
    monkeypatch.setattr("bench.worker._MOST_RUNS", 1)
    if not on_real_gpu:  # the emulator has neither random numbers nor allocators

        def default_rng(seed):
            draw = np.random.default_rng(seed).standard_normal
            return SimpleNamespace(standard_normal=lambda *shape, dtype: cuda.asarray(draw(*shape, dtype)))

        @contextmanager
        def using_allocator(allocate):
            yield allocate(4096)

        monkeypatch.setattr(cuda, "random", SimpleNamespace(default_rng=default_rng), raising=False)
        monkeypatch.setattr(cuda.cuda, "using_allocator", using_allocator, raising=False)
        monkeypatch.setattr(cuda.get_default_memory_pool(), "malloc", cuda.cuda.alloc, raising=False)
    outcome = measured(TINY.but(**change), on_gpu=True)
    assert (outcome.status, outcome.note) == ("timed", "")
    assert outcome.peak_bytes > 0 and "score" in outcome.stages


def test_a_wrong_tree_is_not_timed(monkeypatch):
    fit = gpu_dtree.DecisionTreeClassifier.fit
    monkeypatch.setattr(gpu_dtree.DecisionTreeClassifier, "fit", lambda self, X, y, w: fit(self, X, y[::-1]))
    outcome = measured(TINY)
    assert (outcome.status, outcome.seconds) == ("failed", 0) and "root cut" in outcome.note


def test_a_peer_comes_from_its_folder_and_is_cut_off_if_it_never_ends(tmp_path):
    modules = {
        "cupy.py": "from numpy import *\nfrom unittest.mock import Mock\n"
        "cuda = get_default_memory_pool = Mock()",
        "rmm/__init__.py": "reinitialize = dict",
        "rmm/allocators/cupy.py": "rmm_cupy_allocator = None",
        "cuml/__init__.py": "__version__ = 'endless'",
        "cuml/ensemble.py": "import threading\nclass RandomForestClassifier(dict):\n"
        "    def fit(self, X, y): len(X) == 200 and threading.Event().wait()",
    }
    for name, text in modules.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    runner = Runner(Setup(False, peer_paths=((CUML, str(tmp_path)),)), Limits(0.1, np.inf))
    outcomes = {name: outcome for _, name, outcome in runner.run([Case(TINY)], [CUML])}
    assert runner.versions[CUML] == "endless" and outcomes[CUML] == Outcome("cut off", 0.1)


def test_goals_are_judged_and_the_worst_comes_first():
    base = TINY.but(rows=20)
    outcomes = {
        (TINY, OURS): Outcome("timed", 0.5, accuracy=0.8, peak_bytes=80_000),
        (TINY, SKLEARN): Outcome("timed", 4.0, accuracy=0.806),
        (TINY, CUML): Outcome("cut off", 2.0),
        (TINY, XGBOOST): Outcome("skipped"),
        (base, OURS): Outcome("timed", 0.125),
    }
    margins = [
        (Within(250), 0.5),
        (Within(500, (base,), "the base"), 1.25),
        (AtMost(3, (base,), "the base"), 0.75),
        (AtMost(3, (base.but(rows=1),), "the untimed"), None),
        (Faster(4, (SKLEARN,)), 2),
        (Faster(2, (SKLEARN, CUML, XGBOOST)), 2),
        (Faster(5, (CUML,)), None),
        (Faster(1, (XGBOOST,)), None),
        (Memory(10, 0), 0.25),
        (Accuracy(0.2), 1 / 3),
    ]
    goals, expected = zip(*margins, strict=True)
    rows = report.rows_of({"made up": [Case(TINY, goals)]}, outcomes)
    assert [goal["margin"] for goal in rows[0]["goals"]] == pytest.approx(expected)
    text = report.markdown({"command": "", "machine": {}, "versions": {}, "rows": rows})
    assert "3 met, 4 missed, 3 not measured" in text and "over 2.00 s" in text
    assert text.index("10 bytes a cell") < text.index("accuracy within") < text.index("250 ms")
