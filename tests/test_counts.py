"""The counts of a workload add up, repeat, and print."""

import sys

import pytest

from bench.counts import WORKLOADS, count
from bench.counts.__main__ import main


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_phases_of_a_workload_add_up(simulator, name):
    report = count(name, n_rows=100, depth=2)
    assert sum(phase.launches for phase in report.phases) == report.whole.launches > 0
    assert 0 < report.n_modules <= report.whole.launches
    assert len(report.levels) == (WORKLOADS[name].action == "fit")


def test_counts_are_the_same_on_every_run(simulator):
    first, second = (count("binary", n_rows=500, depth=3) for _ in range(2))
    for what in "warp_instructions", "sectors_read":
        assert first.per_value(what) == second.per_value(what) > 0
    assert [level.launches for level in first.levels] == [level.launches for level in second.levels]


def test_the_command(simulator, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "argv", ["counts", "binary", "--rows=200", "--depth=3", "--replays=1", "--cached"]
    )
    main()
    output = capsys.readouterr().out
    assert all(words in output for words in ("== binary: 200 x 28", "modules", "level 1", "mean level"))
    assert "nan" not in output
