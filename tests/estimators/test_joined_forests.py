"""Forests whose `estimators_` come from more than one fit give the right answer, or refuse."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpu_dtree import RandomForestClassifier, RandomForestRegressor, load
from tests.estimators.comparing import assert_same_forest

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dtree.UnseenCategoryWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": np.arange(40), "town": list("bcde") * 10})
y = np.array(["cat", "dog"])[np.arange(40) % 2]
ORDERED = X.assign(town=pd.Categorical(X["town"], ordered=True))


def forest(X=X, y=y, **parameters):
    return RandomForestClassifier(2, max_depth=2, max_features=None, random_state=0, **parameters).fit(X, y)


def test_other_categories_give_the_mean_of_the_trees(device, tmp_path):
    first = forest(device=device)
    second = forest(X.assign(town=list("eadz") * 10), device=device)
    rows = pd.DataFrame({"x": 0, "town": [*"abcdez?", None]})
    expected = (first.predict_proba(rows) + second.predict_proba(rows)) / 2
    first.estimators_ += second.estimators_
    first.save(tmp_path / "model")
    for model in first, load(tmp_path / "model"), pickle.loads(pickle.dumps(first)):
        assert_allclose(model.predict_proba(rows), expected)
    assert first[2] is second[0]
    assert first.export_text(tree=2).splitlines()[1:] == second.export_text(tree=0).splitlines()[1:]


def test_an_export_has_the_categories_of_every_tree():
    pytest.importorskip("sqlglot")
    model = forest()
    model.estimators_ += forest(X.assign(town=list("eadz") * 10)).estimators_
    rows = pd.DataFrame({"x": 0, "town": list("abcdez")})
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("t", database)
        shares = database.execute(f"SELECT {model.to_sql('sqlite', probability_of='dog')} FROM t").fetchall()
    assert_allclose(shares, model.predict_proba(rows)[:, 1:])


def test_equal_categories_that_are_written_differently_are_joined():
    first = forest(X.assign(town=pd.Categorical([1, 2, 3, 4] * 10)))
    first.estimators_ += forest(X.assign(town=list("1234") * 10)).estimators_
    assert_array_equal(first.predict_proba(X.assign(town=[1, 2, 3, 4] * 10))[:, 1], y == "dog")


@pytest.mark.parametrize("use", ["predict", "save", "pickle", "export_text", "to_sklearn", "shap_values"])
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: forest(y=np.where(y == "cat", "dog", "emu")), "other classes"),
        (lambda: RandomForestRegressor(1).fit(X, X["x"]), "other classes"),
        (lambda: forest(y=np.c_[y, y]), "columns or outputs"),
        (lambda: forest(X[["town"]]), "columns or outputs"),
        (lambda: forest(X[["town", "x"]]), "the name"),
        (lambda: forest(ORDERED), "the kind"),
        (lambda: forest(X.assign(x=X["x"] + 2**60)), "the offset"),
        (lambda: [sklearn.tree.DecisionTreeClassifier()], "not one of"),
    ],
)
def test_trees_that_cannot_be_averaged_are_refused(other, cause, use, tmp_path):
    model = forest()
    model.estimators_ += list(other())
    arguments = {"predict": [X], "shap_values": [X], "save": [tmp_path / "model"]}.get(use, [])
    with pytest.raises(ValueError, match=f"do not fit this forest.*{cause}"):
        pickle.dumps(model) if use == "pickle" else getattr(model, use)(*arguments)


def test_another_order_of_categories_is_refused():
    model = forest(ORDERED)
    model.estimators_ += forest(X.assign(town=pd.Categorical(X["town"], list("edcb"), True))).estimators_
    with pytest.raises(ValueError, match="ordered categories"):
        model.predict(ORDERED)


def test_the_bags_of_another_fit_are_unknown(tmp_path):
    model = forest()
    model.estimators_ += forest().estimators_
    assert len(model.estimators_samples_) == 4
    model.estimators_ += forest(X[:20], y[:20]).estimators_
    model.save(tmp_path / "model")
    assert not hasattr(model, "estimators_samples_")
    assert not hasattr(load(tmp_path / "model"), "estimators_samples_")


@pytest.mark.parametrize("kept", [slice(3, None), slice(None, None, 2), slice(3)])
def test_a_warm_start_after_dropping_trees_grows_no_copies(kept, device):
    model = RandomForestClassifier(6, max_depth=1, warm_start=True, random_state=0, device=device).fit(X, y)
    model.estimators_ = model.estimators_[kept]
    assert len({rows.tobytes() for rows in model.fit(X, y).estimators_samples_}) == 6


def test_a_warm_start_learns_new_categories(device):
    model = forest(warm_start=True, device=device)
    later = X.assign(town=list("azbc") * 10)
    before = model.predict_proba(later)
    model.set_params(n_estimators=4).fit(later, y)
    assert_allclose(model.predict_proba(later)[:, 1], (before[:, 1] + (y == "dog")) / 2)


def test_a_warm_start_on_values_that_would_merge_is_refused():
    with pytest.raises(ValueError, match="'x' has the offset"):
        forest(warm_start=True).set_params(n_estimators=3).fit(X.assign(x=X["x"] + 2**60), y)


@pytest.mark.parametrize("table", [X, ORDERED], ids=["nominal", "ordinal"])
def test_a_warm_start_after_a_load_has_the_categories_that_were_not_saved(table, tmp_path):
    target = (X["x"] > 19) * 10 + (y == "dog")
    model = RandomForestRegressor(2, max_depth=1, warm_start=True, random_state=0).fit(table, target)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.schema_[1].levels == ()
    for each in model, loaded:
        each.set_params(n_estimators=3, max_depth=2).fit(table, target)
    assert_same_forest(loaded, model)
    assert loaded.schema_ == model.schema_


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("change", ["shuffle", "shuffle within classes", "other X", "other y"])
def test_no_out_of_bag_score_after_a_warm_start_on_other_rows(change, device, tmp_path):
    noise, flips = rng.normal(size=(60, 2)), np.arange(60) % 2
    order = rng.permutation(60)
    other = {
        "shuffle": (noise[order], flips[order]),
        "shuffle within classes": (np.roll(noise, 2, axis=0), flips),
        "other X": (-noise, flips),
        "other y": (noise, flips[order]),
    }[change]
    model = RandomForestClassifier(3, max_depth=3, warm_start=True, random_state=0, device=device)
    clone(model).fit(noise, flips).save(tmp_path / "model")
    model = load(tmp_path / "model").set_params(n_estimators=4, oob_score=True)
    with pytest.raises(ValueError, match="oob_score needs the rows"):
        model.fit(*other)
    assert 0 < model.fit(noise, flips).oob_score_ < 1
    model.set_params(n_estimators=5, oob_score=False).fit(*other)
    with pytest.raises(ValueError, match="oob_score needs the rows"):
        model.set_params(n_estimators=6, oob_score=True).fit(noise, flips)
