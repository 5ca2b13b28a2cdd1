"""Runs the examples of the README and docs/, each page from top to bottom in a folder of its own."""

import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpu_dtree.cli.arguments import build_parser
from gpu_dtree.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
OPTIONAL = "matplotlib", "duckdb", "dask", "onnxruntime", "sqlglot", "polars", "shap", "treelite"
BLOCK = re.compile(r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """("python", code object) and, for the command line's page, ("command", arguments)."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        code = re.sub(f"(?m)^{block['indent']}", "", block["code"])
        if block["language"] == "python":
            lines_above = text.count("\n", 0, block.start("code"))  # so that a traceback points at the page
            yield "python", compile("\n" * lines_above + code, str(page), "exec")
        elif block["language"] == "sh" and page.name == "cli.md":
            for arguments in re.findall(r"(?m)^gpu-dtree (.*)", code):
                yield "command", shlex.split(arguments, comments=True)


def made_up_adult(name, version, return_X_y, as_frame):
    """Stands in for `fetch_openml`: the names and types of Adult's columns, with random values."""
    assert (name, version, return_X_y, as_frame) == ("adult", 2, True, True)
    rng, n_rows = np.random.default_rng(0), 800
    numbers = "age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"
    words = "workclass", "education", "marital-status", "occupation", "relationship", "race", "sex"
    X = pd.DataFrame({name: rng.integers(100, size=n_rows) for name in numbers})
    for name in *words, "native-country":
        X[name] = pd.Categorical.from_codes(rng.integers(-1, 3, n_rows), ["A", "B", "C"])
    is_high = (X["relationship"] == "A") & (X["education-num"] > 40) | (X["capital-gain"] > 90)
    return X, pd.Series(np.where(is_high ^ (rng.random(n_rows) < 0.1), ">50K", "<=50K"), dtype="category")


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if absent := [name for name in OPTIONAL if not find_spec(name)]:
        pytest.skip(f"the examples need {', '.join(absent)}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("sklearn.datasets.fetch_openml", made_up_adult)
    namespace = {"__name__": "__main__"}
    try:
        for kind, example in examples(page):
            if kind == "python":
                exec(example, namespace)
            else:
                assert main(example) == 0, example
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")


def test_every_command_has_an_example():
    commands = {example[0] for kind, example in examples(ROOT / "docs/cli.md") if kind == "command"}
    listed = re.findall(r"(?m)^    (\w+)  ", build_parser().format_help())
    assert commands == set(listed) - {"check"}  # which needs a GPU


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    def prose(path):
        return BLOCK.sub("", path.read_text(encoding="utf-8"))

    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#([^)\s]+)", prose(page)):
        headings = re.findall(r"(?m)^#+ (.*)", prose(page.parent / file if file else page))
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
