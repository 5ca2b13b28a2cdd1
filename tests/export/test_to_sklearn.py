import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble
from sklearn import tree as reference
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.pipeline import Pipeline
from sklearn.utils.fixes import parse_version

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)
from tests.export.frames import ESTIMATORS, small

HAS_CATEGORIES = parse_version(sklearn.__version__).release >= (1, 10)
with_categories = pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10")
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore::gpu_dtree.data.unseen.UnseenCategoryWarning"
)

every_kind = pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeRegressor(min_samples_leaf=2),
        RandomForestClassifier(5, random_state=0),
        RandomForestRegressor(5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)


def fit(model, X, outputs=1, seed=0):
    y = np.random.default_rng(seed).integers(0, 3, (len(X), outputs)).squeeze()
    return clone(model).fit(X, np.array(["a", "b", "c"])[y] if is_classifier(model) else y)


def holey(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    X[:, 2] = 1  # only "missing against the rest" can split it
    X[rng.random(X.shape) < [0, 0.2, 0.4]] = np.nan
    return X


def assert_same(ours, theirs, X):
    if isinstance(theirs, Pipeline):
        leaves = theirs[-1].apply(theirs[0].transform(X) if len(theirs) > 1 else X)
    else:
        leaves = theirs.apply(X)
    np.testing.assert_array_equal(leaves, ours.apply(X))
    if is_classifier(ours):
        np.testing.assert_array_equal(theirs.predict(X), ours.predict(X))
        np.testing.assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), rtol=1e-14)
    else:
        np.testing.assert_allclose(theirs.predict(X), ours.predict(X), rtol=1e-14)


@every_kind
@pytest.mark.parametrize("outputs", [1, 2])
def test_the_export_is_scikit_learns_own_and_predicts_the_same(model, outputs):
    ours = fit(model, pd.DataFrame(holey(0), columns=list("pqr")), outputs)
    stored = pickle.dumps(ours.to_sklearn())
    assert b"gpu_dtree" not in stored
    theirs = pickle.loads(stored)
    name = type(model).__name__
    assert type(theirs) is getattr(ensemble if "Forest" in name else reference, name)
    assert theirs.min_samples_leaf == model.min_samples_leaf

    X = pd.DataFrame(
        np.vstack([holey(0), holey(1), np.full((1, 3), np.nan, np.float32)]), columns=list("pqr")
    )
    assert_same(ours, theirs, X)
    np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_)
    with pytest.raises(ValueError, match="same order"):
        theirs.predict(X[list("rqp")])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_has_a_counterpart_that_can_be_refitted(name):
    ours = fit(small(name), holey(0))
    theirs = ours.to_sklearn()
    assert type(theirs).__name__ == name.replace("Multiway", "Decision")
    assert_same(ours, theirs, holey(1))
    assert fit(theirs, np.nan_to_num(holey(1))).n_features_in_ == 3


def test_the_export_is_an_independent_copy_that_can_be_refitted():
    X, y = load_iris(return_X_y=True)
    ours = DecisionTreeClassifier(max_depth=3, class_weight={0: 2, 1: 1, 2: 1}).fit(X, y)
    theirs = ours.to_sklearn()
    assert (theirs.get_depth(), theirs.get_n_leaves()) == (3, ours.get_n_leaves())
    assert (theirs.decision_path(X) != ours.decision_path(X)).nnz == 0
    theirs.tree_.threshold[0] = theirs.classes_[0] = theirs.class_weight[0] = 99
    assert 99 not in (ours.tree_.threshold[0], ours.classes_[0], ours.class_weight[0])
    assert theirs.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("scale", [1e-42, 1e-3, 1, 3e7, 1e36])
def test_a_float32_model_routes_every_float32_the_same(scale):
    X = (np.random.default_rng(0).normal(size=(200, 1)) * scale).astype(np.float32)
    X = np.vstack([X, np.nextafter(X[:50], np.inf)])
    ours = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    near = ours.tree_.threshold[ours.tree_.feature == 0].astype(np.float32).reshape(-1, 1)
    assert_same(
        ours, ours.to_sklearn(), np.vstack([X, near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])
    )


@pytest.mark.parametrize("places", [1, 2, 5])
def test_decimals_that_lie_on_a_threshold_go_the_same_way(places):
    grid = np.arange(-400, 400).reshape(-1, 1) / 10**places
    ours = DecisionTreeRegressor().fit(grid[::2], np.arange(400))
    assert_same(ours, ours.to_sklearn(), grid)


def test_a_forest_agrees_on_rows_outside_each_bag():
    X, y = load_iris(return_X_y=True)
    ours = RandomForestClassifier(40, random_state=0, oob_score=True).fit(X, y)
    theirs = ours.to_sklearn()
    assert_same(ours, theirs, X)
    assert theirs.oob_score_ == ours.oob_score_
    assert not hasattr(theirs, "estimators_samples_")  # scikit-learn would draw other rows


@pytest.mark.parametrize("centre", [4.9, -0.3, 2.0, -2.0])
def test_close_training_values_are_routed_rightly_or_refused(centre):
    outcomes = set()
    for gap in np.spacing(np.float32(abs(centre))) * np.arange(1, 40) / 16:
        X = np.array([[centre - gap], [centre + gap]])
        try:
            theirs = DecisionTreeClassifier().fit(X, [0, 1]).to_sklearn()
        except ValueError as error:
            assert "column 'x0'" in str(error)
            outcomes.add("refused")
        else:
            assert theirs.predict(X).tolist() == [0, 1]
            outcomes.add("exported")
    assert outcomes == {"refused", "exported"}


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (1_800_000_000 + np.arange(4), "float32"),
        (2**60 + np.arange(4), "float32"),
        (np.arange(1, 5) * 1e300, "float32"),
        (np.arange(1, 5) * 1e-60, "float32"),
        (pd.date_range("2024-01-01", periods=4), "datetime"),
        (pd.to_timedelta(np.arange(4), "D"), "duration"),
        (pd.cut(np.arange(4), 4), "ordinal columns|intervals"),
        (np.array(["a", "b", 1, 2], object), "nominal columns|mix text and numbers"),
    ],
)
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_what_scikit_learn_cannot_express_is_refused_by_name(kind, column, reason):
    ours = kind(random_state=0).fit(pd.DataFrame({"plain": 0, "odd": column}), [0, 0, 1, 1])
    with pytest.raises(ValueError, match=f"column 'odd'.*({reason})"):
        ours.to_sklearn()


@pytest.mark.skipif(HAS_CATEGORIES, reason="scikit-learn 1.10 has categories")
@pytest.mark.parametrize("column", [["a", "b"], pd.Categorical([1, 2]), pd.Categorical([1, 2], ordered=True)])
def test_categories_need_a_later_scikit_learn(column):
    with pytest.raises(ValueError, match=r"column 'odd'.*scikit-learn 1\.10"):
        DecisionTreeClassifier().fit(pd.DataFrame({"odd": column}), [0, 1]).to_sklearn()


def test_numeric_categories_that_no_split_uses_are_no_obstacle():
    X = pd.DataFrame({"x": [0, 1, 2, 3], "unused": pd.Categorical([7, 8, 7, 8])})
    ours = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert_same(ours, ours.to_sklearn(), X)


@every_kind
@pytest.mark.parametrize(
    "unused",
    ["text", pd.Timestamp("2024-01-01", tz="UTC"), pd.Timedelta(1, "D"), pd.cut([1] * 150, 2)],
    ids=["text", "datetime", "duration", "intervals"],
)
def test_columns_that_no_split_uses_are_dropped(model, unused, tmp_path):
    X = pd.DataFrame(holey(0), columns=list("pqr"))
    X.insert(1, "unused", unused)
    ours = fit(model, X)
    ours.save(tmp_path / "model")
    for each in ours, load(tmp_path / "model"):
        stored = pickle.dumps(each.to_sklearn())
        assert b"gpu_dtree" not in stored
        theirs = pickle.loads(stored)
        assert_same(ours, theirs, X)
    assert theirs[-1].feature_names_in_.tolist() == list("pqr")
    with pytest.raises(ValueError, match="feature names should match"):
        theirs.predict(X[["q", "unused", "p", "r"]])


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(2, bootstrap=False)])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.int8([0, 1, 1]), [100, 200, 300]),
        (["a", "b", "b"], ["one", "two", "three"]),
        ([0, 1, 1], list("xyz")),
    ],
)
def test_outputs_of_two_types_keep_their_labels(model, first, second):
    X = [[0], [1], [2]]
    theirs = clone(model).fit(X, pd.DataFrame({"a": first, "b": second})).to_sklearn()
    assert theirs.predict(X).T.tolist() == [list(first), second]


def test_parameters_take_values_that_scikit_learn_accepts():
    X, y = pd.DataFrame({"p": [0.0, 1, 2, 3], "unused": "text", "q": [0.0, 0, 1, 0]}), [1, 2, 3, 4]
    ours = DecisionTreeRegressor().fit(X, y)
    ours.set_params(criterion="gamma", ccp_alpha="cv", monotonic_cst={"q": -1}).ccp_alpha_ = 0.25
    theirs = ours.to_sklearn()
    assert (theirs[-1].criterion, theirs[-1].ccp_alpha) == ("squared_error", 0.25)
    assert theirs[-1].monotonic_cst in ([0, -1], None)  # older versions refuse NaN under a constraint
    assert_same(ours, theirs, X.assign(p=[np.nan, 1, 2, 3]))
    assert clone(theirs).fit(X, y).score(X, y) > 0


def mixed_frame(seed, unseen=False):
    rng = np.random.default_rng(seed)

    def draw(categories, extra):
        return rng.choice(np.array([*categories, None, *[extra] * unseen], object), 600)

    sizes = ["small", "medium", "large", "giant"]
    return pd.DataFrame(
        {
            "word": pd.array(draw([f"w{k}" for k in range(70)], "new"), "str"),
            "x": rng.normal(size=600).astype(np.float32),
            "size": pd.Categorical(draw(sizes, "tiny"), sizes + ["tiny"] * unseen, ordered=True),
            "code": pd.Categorical(draw([30, -1, 2], 1)),
            "rank": pd.Categorical(draw([2.5, 0.1, 1], 7), [2.5, 0.1, 1] + [7] * unseen, ordered=True),
            "flag": rng.random(600) < 0.5,
        }
    )


@with_categories
@every_kind
@pytest.mark.parametrize("outputs", [1, 2])
def test_nominal_and_ordinal_splits_become_category_sets(model, outputs):
    ours = fit(clone(model).set_params(max_features=1, random_state=0), mixed_frame(0), outputs)
    theirs = pickle.loads(pickle.dumps(ours.to_sklearn()))
    assert theirs[-1].is_categorical_.tolist() == [True, False, True, True, True, False]
    assert ours.feature_importances_[theirs[-1].is_categorical_].all()
    assert_same(ours, theirs, mixed_frame(0))
    assert_same(ours, theirs, mixed_frame(1, unseen=True))


@with_categories
def test_categories_from_polars_and_from_an_array():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"word": ["b", "a", None, "c"] * 10, "code": [5, 1, 9, 3, 1] * 8})
    ours = fit(DecisionTreeRegressor(categorical_features=["word", "code"]), frame)
    asked = pl.DataFrame({"word": ["a", "zz", None, "c"], "code": [5, 9, 4, None]})
    assert_same(ours, ours.to_sklearn(), pl.concat([frame, asked]))

    X = np.random.default_rng(0).choice([0.1, 3, 2**40 + 1, 2**40 + 2, np.nan], (60, 2))
    ours = fit(DecisionTreeRegressor(categorical_features=[0, 1]), X)
    assert_same(ours, ours.to_sklearn(), np.vstack([X, [[7, 7]]]))


@with_categories
def test_a_fraction_matches_in_either_float_type():
    X = np.array([[0.1], [0.2], [0.3], [0.7]])
    for fitted, asked in (X, X.astype(np.float32)), (X.astype(np.float32), X):
        theirs = DecisionTreeRegressor(categorical_features=[0]).fit(fitted, [3, 1, 4, 2]).to_sklearn()
        assert theirs.predict(asked).tolist() == [3, 1, 4, 2]


@with_categories
def test_tools_that_would_misread_category_sets_refuse_the_export():
    X = pd.DataFrame({"code": pd.Categorical([0, 1, 2, 3] * 9)})
    theirs = fit(DecisionTreeRegressor(), X).to_sklearn()
    with pytest.raises((ValueError, TypeError), match="Pipeline"):
        reference.export_text(theirs)
    shap = pytest.importorskip("shap")
    with pytest.raises(ValueError, match=r"not yet supported.*Pipeline"):
        shap.TreeExplainer(theirs)


@with_categories
def test_categories_that_float64_would_merge_are_refused():
    X = pd.DataFrame({"id": pd.Categorical(np.array([2**60, 2**60 + 1, None], object))})
    with pytest.raises(ValueError, match=r"column 'id'.*float64"):
        DecisionTreeRegressor().fit(X, [1, 2, 3]).to_sklearn()


def test_an_extra_tree_with_the_best_splitter_takes_missing_values():
    ours = fit(ExtraTreeRegressor(splitter="best"), holey(0))
    assert_same(ours, ours.to_sklearn(), holey(1))


@with_categories
def test_the_limit_on_categories():
    X = pd.DataFrame({"id": [f"k{k}" for k in range(256)]})
    ours = fit(DecisionTreeRegressor(), X[:255])
    assert_same(ours, ours.to_sklearn(), X)
    with pytest.raises(ValueError, match=r"column 'id'.*255 categories"):
        fit(DecisionTreeRegressor(), X).to_sklearn()


@every_kind
def test_shap_values_add_up_to_our_prediction(model):
    shap = pytest.importorskip("shap")
    ours, X = fit(model, holey(0)), holey(1, 30)
    explainer = shap.TreeExplainer(ours.to_sklearn())
    expected = ours.predict_proba(X) if is_classifier(ours) else ours.predict(X)
    np.testing.assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, expected, atol=1e-9
    )


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_treelite_predicts_the_same(kind):
    treelite = pytest.importorskip("treelite")
    ours, X = fit(kind(5, random_state=0), holey(0)), holey(1)
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(ours.to_sklearn()), X.astype(np.float64))
    expected = ours.predict_proba(X) if is_classifier(ours) else ours.predict(X)
    np.testing.assert_allclose(predicted.squeeze(), expected, atol=1e-12)


def test_scikit_learn_draws_it():
    pytest.importorskip("matplotlib")
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    theirs = DecisionTreeClassifier(max_depth=2).fit(*load_iris(return_X_y=True)).to_sklearn()
    boxes = reference.plot_tree(theirs, filled=True, ax=FigureCanvasAgg(Figure()).figure.subplots())
    assert boxes[0].get_text().startswith("x[2] <= 2.45\ngini = 0.667\nsamples = 150\nvalue = [50, 50, 50]")
