"""`show` and `splits`."""

import re
from pathlib import Path

import pytest

from gpu_dtree import load

plt = pytest.importorskip("matplotlib.pyplot")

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


def test_show_a_node_or_the_rules(shell):
    shell.fit("town,size,y\nu,1,a\nv,1,a\nw,1,a\nx,1,b\nx,1,b\nx,9,c\n")
    output = shell.ok("show", "model", "--node", 1, "--max-levels", 1)
    assert output.endswith(load("model").export_text(node=1, max_levels=1))
    header, *rules = (
        line.split(maxsplit=4) for line in shell.ok("show", "model", "--rules").splitlines()[-4:]
    )
    assert header == ["node", "prediction", "probability", "rows", "conditions"]
    assert sorted(rule[1:4] for rule in rules) == [["a", "1", "3"], ["b", "1", "2"], ["c", "1", "1"]]
    assert [rule[4] for rule in rules if rule[1] == "c"] == ["town = x and size > 5"]
    assert "--node" in shell.error("show", "model", "--rules", "--node", 1)


def test_show_one_tree_of_a_forest(shell):
    shell.fit(DATA, "--forest", "--trees", 3)
    assert shell.ok("show", "model", "--tree", 2).endswith(load("model").export_text(tree=2))
    assert "conditions" in shell.ok("show", "model", "--tree", 2, "--rules")
    assert "tree" in shell.error("show", "model", "--tree", 3)


def test_show_refuses_a_damaged_model_and_an_unknown_format(shell):
    shell.fit(DATA)
    assert ".png" in shell.error("show", "model", "--plot", "tree.doc")
    assert "short" in shell.error("show", shell.write(Path("model").read_bytes()[:-20], "short"))


def test_splits_ranks_the_columns(shell):
    table = shell.ok("splits", shell.write(DATA), "--target", "y").split("\n\n")[1]
    header, size, town, flat = (line.split(maxsplit=4) for line in table.splitlines())
    assert header[:3] == ["column", "gini", "gain"]
    assert size[:4] == ["$size$", "0.5", "2", "2"] and size[4].startswith("<= 5")
    assert town[:2] == ["town", "0.1667"]  # 1/2 - 3/4 * 4/9
    assert flat == ["flat", "0", "0", "0", "(no split)"]


@pytest.mark.parametrize(("options", "column"), [([], "$size$"), (["--column", "town"], "town")])
def test_splits_draws_a_column(shell, options, column):
    output = shell.ok("splits", shell.write(DATA), "-t", "y", "--plot", "splits.svg", *options)
    assert output.endswith(f"the splits of {column}\n")
    assert column in Path("splits.svg").read_text(encoding="utf-8")


def test_splits_refuses_an_unknown_column(shell):
    assert "'town'" in shell.error("splits", shell.write(DATA), "-t", "y", "--plot", "c.png", "--column", "z")
