"""`show` and `splits`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from gpu_dtree import load

DATA = "flat,town,$size$,y\n0,Oslo,1,a\n0,Oslo,2,a\n0,Oslo,8,b\n0,Rome,9,b\n"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_show(shell):
    shell.fit(DATA)
    output = shell.ok("show", "model", "--plot", "tree.PNG")
    assert "'a', 'b'" in output
    assert re.search(r"by importance\n  \$size\$ +numeric +1.000\n", output)
    assert output.endswith(load("model").export_text())
    assert Path("tree.PNG").read_bytes().startswith(b"\x89PNG")


def test_show_one_tree_of_a_forest(shell):
    shell.fit(DATA, "--forest", "--trees", 3)
    assert shell.ok("show", "model", "--tree", 2).endswith(load("model").export_text(tree=2))
    assert "tree" in shell.error("show", "model", "--tree", 3)


def test_show_refuses_a_damaged_model_and_an_unknown_format(shell):
    shell.fit(DATA)
    assert ".png" in shell.error("show", "model", "--plot", "tree.doc")
    assert "cut" in shell.error("show", shell.write(Path("model").read_bytes()[:-20], "cut"))


def test_splits_ranks_the_columns(shell):
    table = shell.ok("splits", shell.write(DATA), "--target", "y").split("\n\n")[1]
    header, size, town, flat = (line.split(maxsplit=4) for line in table.splitlines())
    assert header[:3] == ["column", "gini", "gain"]
    assert size[:4] == ["$size$", "0.5", "2", "2"] and size[4].startswith("<= 5")
    assert town[:2] == ["town", "0.1667"]  # 1/2 - 3/4 * 4/9
    assert flat == ["flat", "0", "0", "0", "(no cut)"]


@pytest.mark.parametrize(("options", "column"), [([], "$size$"), (["--column", "town"], "town")])
def test_splits_draws_a_column(shell, options, column):
    output = shell.ok("splits", shell.write(DATA), "-t", "y", "--plot", "cuts.svg", *options)
    assert output.endswith(f"the cuts of {column}\n")
    assert column in Path("cuts.svg").read_text(encoding="utf-8")


def test_splits_refuses_an_unknown_column(shell):
    assert "'town'" in shell.error("splits", shell.write(DATA), "-t", "y", "--plot", "c.png", "--column", "z")
