"""Files that earlier releases wrote must open whole. Never edit or replace the ones in stored/.

The test only loads and predicts, so a change to how trees grow cannot disturb it.
`python -m tests.estimators.test_stored_models` writes the folder of the current format version, with a
file for every estimator. Run it until that version is released, and never after.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

import gpu_dtree
from gpu_dtree.storage.container import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
KINDS = [name for name in gpu_dtree.__all__ if name.endswith(("Classifier", "Regressor"))]


def table(n_rows, towns):
    """Every kind of column, by arithmetic, so that no library's random numbers are relied on."""
    row = np.arange(n_rows)
    return pd.DataFrame(
        {
            "x": np.where(row % 7 == 0, np.nan, row * 37 % 101 / 10),
            "town": np.array(towns, object)[row % len(towns)],
            "size": pd.Categorical.from_codes(row // 2 % 3, ["S", "M", "L"], ordered=True),
            "when": pd.to_datetime(row * 13 % 60, unit="D", origin="2024-01-01", utc=True),
            "wait": pd.to_timedelta(row * 5 % 11, "h"),
            "flag": row % 4 == 1,
        }
    )


def observe(model, version):
    """What a user can see of a model, as JSON values."""
    X = table(12, ["Oslo", "Ås", "unseen", None, "Bodø"])
    seen = {
        "predict": model.predict(X).tolist(),
        "apply": model.apply(X).tolist(),
        "feature_names": model.feature_names_in_.tolist(),
        "levels": [list(column.levels) for column in model.schema_],
        "max_depth": model.max_depth,
    }
    if is_classifier(model):
        seen |= {
            "predict_proba": model.predict_proba(X).tolist(),
            "classes": [model.classes_.dtype.str, model.classes_.tolist()],
            "class_weight": repr(model.class_weight),
        }
    if hasattr(model, "estimators_"):
        seen |= {"oob_score": model.oob_score_, "bags": [rows.tolist() for rows in model.estimators_samples_]}
    if version > 1:
        seen |= {"target_names": list(model.target_names_), "read_options": model.read_options_}
        seen["cv_results"] = {key: row.tolist() for key, row in getattr(model, "cv_results_", {}).items()}
    return seen


@pytest.mark.filterwarnings("ignore::gpu_dtree.UnseenCategoryWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.gdt")), ids=lambda path: "/".join(path.parts[-2:]))
def test_a_stored_model_opens_whole(path, tmp_path):
    version = int(path.parent.name.removeprefix("version"))
    model, expected = gpu_dtree.load(path), json.loads(path.with_suffix(".json").read_text())
    assert type(model) is getattr(gpu_dtree, path.stem)
    assert observe(model, version) == expected
    model.save(tmp_path / "again")
    assert observe(gpu_dtree.load(tmp_path / "again"), version) | {"levels": 0} == expected | {"levels": 0}


def test_every_version_has_its_files():
    assert all(len(list(STORED.glob(f"version{each + 1}/*.gdt"))) >= 4 for each in range(FORMAT_VERSION))
    assert {path.stem for path in STORED.glob(f"version{FORMAT_VERSION}/*.gdt")} == set(KINDS)


def test_version_1_gains_what_it_lacked():
    forest = gpu_dtree.load(STORED / "version1/RandomForestRegressor.gdt")
    assert {each.min_samples_category for each in [forest, forest.estimator_, *forest]} == {1}
    assert forest.target_names_ == (None,)
    assert (forest[0].tree_.saw_missing == (forest[0].tree_.feature >= 0)).all()
    assert not forest[0].tree_.continues_split.any()


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_a_forest_of_version_1_grows_on_with_its_out_of_bag_score():
    X, score, weights = training_rows()
    forest = gpu_dtree.load(STORED / "version1/RandomForestRegressor.gdt")
    forest.set_params(warm_start=True, n_estimators=5).fit(X, score, weights)
    assert len(forest.estimators_samples_) == 5
    assert forest.oob_score_ == pytest.approx(r2_score(score, forest.oob_prediction_))


def training_rows():
    X, row = table(40, ["Oslo", "Ås", "Bodø", "Vik", None]), np.arange(40)
    score = X["x"].fillna(20).to_numpy() + 6 * (row % 5 == 1) + 3 * (row // 2 % 3) + row * 13 % 60 / 10
    return X, score, 1 + row % 2


def store_models():
    X, score, weights = training_rows()
    bands = pd.Series(np.array(["low", "mid", "top"])[np.digitize(score, [10, 16])], name="band")
    tree = {"max_depth": 4, "random_state": 0}
    forest = {"n_estimators": 3, "max_depth": 3, "max_features": 2, "oob_score": True, "random_state": 0}
    special = {
        "DecisionTreeClassifier": ({"class_weight": {"low": 2, "mid": 1, "top": 1}}, bands),
        "DecisionTreeRegressor": ({"ccp_alpha": "cv"}, pd.DataFrame({"score": score, "flag": X["flag"]})),
        "RandomForestClassifier": ({"random_state": np.random.RandomState(0)}, (score > 13).astype(np.int8)),
        "RandomForestRegressor": ({"max_samples": 30}, score),
    }
    folder = STORED / f"version{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        model = getattr(gpu_dtree, kind)()
        parameters, y = special.get(kind, ({}, bands if is_classifier(model) else score))
        usual = forest | {"bootstrap": True} if hasattr(model, "n_estimators") else tree
        model.set_params(**usual | parameters).fit(X, y, weights)
        model.read_options_ = {"decimal": "comma", "missing": ["-999"]}
        model.save(folder / f"{kind}.gdt")
        seen = observe(model._shareable(), FORMAT_VERSION)
        (folder / f"{kind}.json").write_text(json.dumps(seen) + "\n")


if __name__ == "__main__":
    store_models()
