"""The benchmark at tiny sizes. No test depends on how long anything takes."""

import re
import sys

import numpy as np
import pytest

import gpu_dtree
from bench import report, suites
from bench.__main__ import main
from bench.goals import Accuracy, AtMost, Case, Faster, Memory, Scales, Within
from bench.ours import Ours, peak_bytes
from bench.peers import Shap
from bench.runner import Limits, Runner
from bench.worker import measure
from bench.workload import CUML, OURS, SKLEARN, XGBOOST, Outcome, Setup, Workload
from gpu_dtree.datasets import make_data

TINY = Workload(200, columns=10, depth=3)


@pytest.fixture(autouse=True)
def one_timed_run(monkeypatch):
    monkeypatch.setattr("bench.worker._MOST_RUNS", 1)


def measured(workload, on_gpu=False):
    return measure(Ours(Setup(on_gpu)), workload, lambda phase: None)


def test_a_whole_run_prints_a_table(capsys):
    only = "^100k x 28, 7 classes|^Covertype, 581"
    assert main(["--device", "cpu", "--max-rows", "200", "--only", only, "--stages"]) == 0
    text = capsys.readouterr().out
    assert "| workload | gpu_dtree | scikit-learn | speed-up |\n" in text
    assert re.search(r"\| 200 x 28, 7 classes, full depth( \| [\d.]+ m?s){2} \| \**[\d.]+x", text)
    assert "| Covertype, 200 x 54, 7 classes, full depth | skipped | skipped |" in text
    assert "the rest" in text.partition("## Time by stage")[2]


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
        {"action": "command", "container": "Arrow"},
        {"action": "shap_values", "trees": 2},
        {"action": "rules"},
        {"action": "to_sql"},
        {"action": "to_onnx", "trees": 2},
    ],
    ids=str,
)
def test_each_kind_of_work_passes_its_check(change):
    outcome = measured(TINY.but(**change))
    if outcome.note.endswith("is not installed"):
        pytest.skip(outcome.note)
    assert (outcome.status, outcome.note) == ("timed", "")


def test_shap_explains_our_tree():
    pytest.importorskip("shap")
    outcome = measure(Shap(Setup(False)), TINY.but(action="shap_values"), lambda phase: None)
    assert (outcome.status, outcome.note) == ("timed", "")


def test_a_missing_package_is_a_skip_and_a_missing_feature_a_failure(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert measured(TINY.but(container="PyTorch")) == Outcome("skipped", note="torch is not installed")
    assert measured(TINY.but(family="Oblique")).status == "failed"


@pytest.mark.parametrize("change", [{}, {"container": "NumPy"}, {"action": "splitter"}], ids=str)
def test_our_gpu_path(cuda, on_real_gpu, monkeypatch, change):
    if not on_real_gpu:  # seeding CuPy's generator takes the simulated GPU most of a minute
        monkeypatch.setattr("bench.data.make_data", lambda *shape, xp: map(xp.asarray, make_data(*shape)))
    outcome = measured(TINY.but(**change), on_gpu=True)
    assert (outcome.status, outcome.note) == ("timed", "")
    assert outcome.peak_bytes >= 4 * TINY.rows * TINY.columns, "every value has a sorted index"


def test_peak_memory_is_the_most_held_at_once_beyond_the_input(cuda):
    given = [cuda.empty(8 << 20, np.uint8) for _ in range(2)]

    def run():
        given.pop()
        held = [cuda.empty(size << 20, np.uint8) for size in (1, 2)]
        held.pop()
        held.append(cuda.empty(4 << 20, np.uint8))
        held.clear()
        cuda.empty(3 << 20, np.uint8)

    assert peak_bytes(run) == 5 << 20


def test_a_wrong_tree_is_not_timed(monkeypatch):
    fit = gpu_dtree.DecisionTreeClassifier.fit
    monkeypatch.setattr(gpu_dtree.DecisionTreeClassifier, "fit", lambda self, X, y, w: fit(self, X, y[::-1]))
    outcome = measured(TINY)
    assert (outcome.status, outcome.seconds) == ("failed", 0) and "root split" in outcome.note


def test_a_peer_comes_from_its_folder_and_times_out_if_it_never_ends(tmp_path):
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
    assert runner.versions[CUML] == "endless" and outcomes[CUML] == Outcome("timed out", 0.1)


def test_goals_are_judged_and_the_worst_comes_first():
    base = TINY.but(rows=20)
    outcomes = {
        (TINY, OURS): Outcome("timed", 0.5, accuracy=0.8, peak_bytes=80_000),
        (TINY, SKLEARN): Outcome("timed", 4.0, accuracy=0.806),
        (TINY, CUML): Outcome("timed out", 2.0),
        (TINY, XGBOOST): Outcome("skipped"),
        (base, OURS): Outcome("timed", 0.125),
    }
    margins = [
        (Within(250), 0.5),
        (Within(500, (base,), "the base"), 1.25),
        (AtMost(3, (base,), "the base"), 0.75),
        (AtMost(3, (base.but(rows=1),), "the untimed"), None),
        (Scales(2, (base,), "the base"), 0.125),
        (Faster(4, (SKLEARN,)), 2),
        (Faster(2, (SKLEARN, CUML, XGBOOST)), 2),
        (Faster(5, (CUML,)), None),
        (Faster(1, (XGBOOST,)), None),
        (Memory(10, 0), 0.25),
        (Accuracy(0.2), 1 / 3),
    ]
    goals, expected = zip(*margins, strict=True)
    assert [goal.judge(TINY, outcomes).margin for goal in goals] == pytest.approx(expected)
    text = report.markdown({}, {"made up": [Case(TINY, goals)]}, outcomes)
    assert [text.count(f"| {word} |") for word in ("met", "MISSED", "not measured")] == [3, 5, 3]
    assert "| 500 ms | over 2.00 s | skipped | 4.00 s | over 4.00x |" in text
    assert text.index("10 bytes a value") < text.index("accuracy within") < text.index("250 ms")
