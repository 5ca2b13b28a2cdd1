import io
import itertools
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from gpu_dtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from tests.explain.models import tennis, with_splits
from tests.model.trees import from_children, random_children

matplotlib = pytest.importorskip("matplotlib")
plt = pytest.importorskip("matplotlib.pyplot")
FancyBboxPatch = pytest.importorskip("matplotlib.patches").FancyBboxPatch


@pytest.fixture(autouse=True)
def headless():
    matplotlib.use("Agg")
    yield
    plt.close("all")


def words(figure):
    return " ".join(text.get_text() for ax in figure.axes for text in ax.texts)


def assert_legible(ax, least_size=9):
    """Cards lie apart and inside the axes, and each line of text lies inside a card or clear of them."""
    ax.figure.canvas.draw()
    cards = [each.get_window_extent() for each in ax.get_children() if isinstance(each, FancyBboxPatch)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(cards, 2))

    def inside(inner, outer):
        return outer.contains(*inner.min) and outer.contains(*inner.max)

    assert all(inside(card, ax.bbox) for card in cards)
    for text in ax.texts:
        extent = text.get_window_extent()
        assert inside(extent, ax.bbox), text
        assert all(inside(extent, card) or not extent.overlaps(card) for card in cards), text
        assert text.get_size() >= least_size - 0.1
    assert max(ax.figure.get_size_inches()) < 70


def chain():
    return DecisionTreeClassifier().fit(np.arange(100).reshape(-1, 1), np.arange(100) % 2)


def million_nodes():
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    left = random_children(np.random.default_rng(0), 19, 1.0)
    model.tree_ = from_children(left, np.ones(len(left)))
    return model


def long_names_and_many_categories():
    X = pd.DataFrame({"W" * 500: [f"{'long category ' * 20}{k}" for k in range(3000)]})
    return DecisionTreeRegressor(max_depth=2).fit(X, np.arange(3000))


def many_classes():
    return DecisionTreeClassifier(max_depth=4).fit(np.arange(2000).reshape(-1, 1), np.arange(2000) // 2)


def many_outputs():
    rng = np.random.default_rng(0)
    return DecisionTreeRegressor(max_depth=2).fit(rng.normal(size=(50, 2)), rng.normal(size=(50, 30)))


def one_leaf():
    return DecisionTreeClassifier().fit([[0], [1]], ["only", "only"])


@pytest.mark.parametrize(
    "fitted", [chain, million_nodes, long_names_and_many_categories, many_classes, many_outputs, one_leaf]
)
def test_awkward_trees_stay_legible_at_any_depth(fitted):
    assert_legible(fitted().plot(max_depth=None).axes[0])


def test_the_picture_says_what_the_text_says():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-03", None])})
    shown = words(DecisionTreeClassifier().fit(X, ["dry", "wet", "dry"]).plot())
    assert "day <= 2024-03-02 or missing → dry (0% are wet) 2 rows day > 2024-03-02 → wet (100% are" in shown
    assert "Note: unless a branch names them" in shown
    assert "192 nodes below node 6" in words(chain().plot())


def test_a_multiway_split_is_one_card_with_a_band_to_each_category():
    ax = tennis().plot(counts=True, impurity=True).axes[0]
    assert_legible(ax)
    bold = [text for text in ax.texts if text.get_weight() == "bold"]
    columns = pd.Series([text.get_text() for text in bold]).groupby([t.get_position()[0] for t in bold])
    assert columns.agg(list).tolist() == [
        ["Target: Play"],
        ["all rows"],
        ["Outlook = Overcast", "Outlook = Rain", "Outlook = Sunny"],
        ["Wind = Strong", "Wind = Weak", "Humidity = High", "Humidity = Normal"],
    ]


def test_a_split_with_too_many_branches_shows_the_largest(monkeypatch):
    monkeypatch.setattr("gpu_dtree.explain.tree_plot._MAX_ENDS", 2)
    X, y = pd.DataFrame({"c": list("abbcddd")}), pd.Series([0, 1, 1, 0, 1, 0, 1])
    splits = {0: ("c", ["a", "b"], False), 1: ("c", ["a"], True), 2: ("c", ["c"], True)}
    shown = words(with_splits(X, y, splits).plot())
    assert [name for name in "abcd" if f"c = {name}" in shown] == ["b", "d"]
    assert "2 smaller branches are not shown" in shown


def test_users_text_stays_text():
    X = pd.DataFrame({"$\\oops{$\n<b>&\x1b": [0, 1]})
    figure = DecisionTreeClassifier().fit(X, ["$1_$", "$2^$"]).plot()
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    drawn = "".join(ElementTree.fromstring(svg.getvalue()).itertext())
    assert r"$\oops{$\n<b>&\x1b <= 0.5" in drawn
    assert "$1_$ (0% are $2^$)" in drawn


def test_a_forests_tree_is_scaled_into_given_axes():
    X = np.arange(40).reshape(-1, 1)
    forest = RandomForestRegressor(2, random_state=0).fit(X, X[:, 0])
    figure, axes = plt.subplots(1, 2, figsize=(11, 4), dpi=200)
    assert forest.plot(tree=1, max_depth=2, ax=axes[1]) is figure
    assert words(figure).startswith("Tree 1 of a forest of 2")
    assert not axes[0].texts
    assert_legible(axes[1], least_size=5)


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        one_leaf().plot()
