"""A table that the CPU backend cannot hold is refused before it is sorted."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from gpu_dtree import DecisionTreeClassifier, ExtraTreeClassifier, RandomForestClassifier
from gpu_dtree.backends.cpu import memory, presort

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")


def nearly_empty(n_rows, n_columns):
    return sparse.eye_array(n_rows, n_columns, format="csr"), np.arange(n_rows) % 2


def need_of(model, X, y, limit):
    with pytest.raises(MemoryError, match=limit) as caught:
        model.set_params(device="cpu").fit(X, y)
    return int(re.search(r"[\d,]+", str(caught.value))[0].replace(",", ""))


@pytest.fixture
def sorted_features(monkeypatch):
    sizes, sort = [], presort._sort
    monkeypatch.setattr(presort, "_sort", lambda values: sizes.append(len(values)) or sort(values))
    return sizes


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(files)` stands in for /proc/self and the control groups' folder."""
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "groups")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(), ExtraTreeClassifier()])
def test_more_than_the_machine_has(model, sorted_features, machine, monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 1 << 12}.get)
    assert 5 * 3000**2 <= need_of(model, *nearly_empty(3000, 3000), "machine's memory") < 10 * 3000**2
    assert not sorted_features


@pytest.mark.parametrize(
    "files",
    [
        {"cgroup": "0::/a/b", "groups/a/b/memory.max": "max", "groups/a/memory.max": 20_000_000},
        {"cgroup": "5:cpu:/\n4:memory:/host/name", "groups/memory/memory.limit_in_bytes": 20_000_000},
    ],
)
def test_more_than_the_container_has(machine, sorted_features, files):
    machine(files)
    need_of(DecisionTreeClassifier(), *nearly_empty(3000, 3000), "container's limit leaves 20,000,000")
    assert not sorted_features


def test_a_dense_table_is_refused_at_the_first_feature_that_shows_its_need(machine, sorted_features):
    machine({"cgroup": "0::/", "groups/memory.max": 22_000_000})
    X, y = np.random.default_rng(0).random((2000, 2000), np.float32), np.arange(2000) % 2
    assert need_of(DecisionTreeClassifier(), X, y, "container") > 6 * X.size
    assert len(sorted_features) == 1
    assert DecisionTreeClassifier(device="cpu", max_depth=1).fit(X > 0.5, y).get_depth() == 1


def test_under_a_limit_on_address_space_a_fit_is_refused_or_finishes():
    script = """
import re, resource
import numpy as np, pytest
from scipy import sparse
from gpu_dtree import DecisionTreeClassifier

def leave(n_bytes):
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + n_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]))

X, y = sparse.eye_array(8000, 1000, format="csr"), np.arange(8000) % 2
model = DecisionTreeClassifier(device="cpu", max_depth=1).fit(X[:50], y[:50])
leave(36_000_000)
with pytest.raises(MemoryError, match="address space") as caught:
    model.fit(X, y)
leave(int(re.search(r"[\\d,]+", str(caught.value))[0].replace(",", "")) + 16_000_000)
model.fit(X, y)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
