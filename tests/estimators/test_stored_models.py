"""Files that earlier releases wrote must open whole. Never edit or replace the ones in stored/.

The test only loads and predicts, so a change to how trees grow cannot disturb it.
For a new format version, `python -m tests.estimators.test_stored_models` adds its folder.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import gpu_dtree
from gpu_dtree.model.file import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
KINDS = ["DecisionTreeClassifier", "DecisionTreeRegressor", "RandomForestClassifier", "RandomForestRegressor"]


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


def observe(model):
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
    return seen


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_opens_whole(version, kind):
    folder = STORED / f"version{version}"
    model = gpu_dtree.load(folder / f"{kind}.gdt")
    assert type(model) is getattr(gpu_dtree, kind)
    assert observe(model) == json.loads((folder / f"{kind}.json").read_text())


def store_models():
    X, row = table(40, ["Oslo", "Ås", "Bodø", "Vik", None]), np.arange(40)
    score = X["x"].fillna(20).to_numpy() + 6 * (row % 5 == 1) + 3 * (row // 2 % 3) + row * 13 % 60 / 10
    band = np.digitize(score, [10, 16])
    forest = {"n_estimators": 3, "max_depth": 3, "max_features": 2, "oob_score": True}
    fits = [
        (
            {"max_depth": 4, "class_weight": {"low": 2, "mid": 1, "top": 1}},
            np.array(["low", "mid", "top"])[band],
        ),
        ({"max_depth": 4}, np.column_stack([score, row % 4 == 1])),
        (forest | {"random_state": np.random.RandomState(0)}, (band - 1).astype(np.int8)),
        (forest | {"random_state": 0, "max_samples": 30}, score),
    ]
    folder = STORED / f"version{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for kind, (parameters, y) in zip(KINDS, fits, strict=True):
        model = getattr(gpu_dtree, kind)(**parameters).fit(X, y, sample_weight=1 + row % 2)
        model.save(folder / f"{kind}.gdt")
        (folder / f"{kind}.json").write_text(json.dumps(observe(model)) + "\n")


if __name__ == "__main__":
    store_models()
