import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score

from gpu_dtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)
from gpu_dtree.model.bags import Bags
from gpu_dtree.model.tree import Tree
from gpu_dtree.storage.container import ModelFileError, read_file, write_file

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

MODELS = [
    DecisionTreeClassifier(max_depth=4, class_weight="balanced"),
    DecisionTreeRegressor(max_depth=np.int64(4), categorical_features=np.array(["town"]), ccp_alpha=1e-3),
    RandomForestClassifier(3, max_depth=3, oob_score=True, random_state=np.random.RandomState(0)),
    RandomForestRegressor(3, max_depth=3, oob_score=True, max_samples=0.5, random_state=1),
]
every_kind = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def frame(n_rows=80):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "town": rng.choice(["Ås", "a\nb", "", "Zoo"], n_rows),
            "size": pd.Categorical(rng.choice([9, 2.5, -1], n_rows), [9, 2.5, -1, np.inf], ordered=True),
            "when": pd.date_range("2024-01-01", periods=n_rows, tz="Europe/Oslo"),
            "flag": rng.random(n_rows) < 0.5,
        }
    )


def fit(model, outputs=1, copied=True):
    rng = np.random.default_rng(1)
    y = rng.integers(0, [3, 2][:outputs], (80, outputs)).squeeze()
    y = np.array(["a", "bb", "c"])[y] if is_classifier(model) else y
    return (clone(model) if copied else model).fit(frame(), y, sample_weight=rng.integers(1, 4, 80))


def state(value):
    """`value` as plain data that compares equal only if types and contents do."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, state(value.tolist()) if value.dtype.hasobject else value.tobytes()
    if isinstance(value, np.random.RandomState):
        return state(value.get_state())
    if isinstance(value, Tree):
        return state(value.__reduce__()[1])
    if isinstance(value, Bags):
        return state(vars(value))
    if isinstance(value, BaseEstimator):
        return type(value), state(value.__getstate__())
    if isinstance(value, dict):
        return {key: state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [state(item) for item in value]
    return type(value), value


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gdt"


def reloaded(model, path):
    model.save(path)
    return load(path)


@every_kind
@pytest.mark.parametrize("outputs", [1, 2])
def test_every_attribute_comes_back(model, outputs, path):
    model = fit(model, outputs)
    loaded = reloaded(model, path)
    assert state(loaded) == state(model)
    np.testing.assert_array_equal(loaded.predict(frame()), model.predict(frame()), strict=True)
    assert state(pickle.loads(pickle.dumps(loaded))) == state(model)
    first = path.read_bytes()
    loaded.save(str(path))
    assert path.read_bytes() == first


def test_a_model_fitted_from_device_arrays_is_saved(cuda, path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    on_device = cuda.asarray(X), cuda.asarray(X[:, 0]), cuda.asarray(np.arange(40.0))
    model = RandomForestRegressor(2, max_depth=2, device="cuda").fit(*on_device)
    loaded = reloaded(model, path)
    assert state(loaded) == state(model)
    np.testing.assert_array_equal(loaded.set_params(device="cpu").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "y",
    [
        np.array([True, False]),
        np.int8([-3, 5]),
        np.uint64([1, 2**64 - 1]),
        np.float32([1, 2]),
        np.array(["a", "ü\0x"]),
        np.array(["a\0", "\ud800"], object),
        np.array(["a", "b"], np.dtypes.StringDType()),
        pd.Series(["a", "b"], dtype="category"),
    ],
)
def test_classes_keep_their_type(y, path):
    model = DecisionTreeClassifier().fit([[0], [1]], y)
    assert state(reloaded(model, path).classes_) == state(model.classes_)


@pytest.mark.parametrize(
    "class_weight", [{0: 1, 1: 2.5}, {np.int64(0): np.float32(2), True: 1}, [{0: 1, 1: 2}, {0: 3, 1: 1}]]
)
def test_class_weights_keep_their_keys(class_weight, path):
    y = [[0, 1], [1, 0]] if isinstance(class_weight, list) else [0, 1]
    model = DecisionTreeClassifier(class_weight=class_weight).fit([[0], [1]], y)
    assert repr(reloaded(model, path).class_weight) == repr(class_weight)


@pytest.mark.parametrize("random_state", [None, 3, np.random.RandomState(3)])
def test_a_loaded_forest_knows_its_bags_and_grows_on_as_the_original_does(random_state, path):
    model = fit(RandomForestRegressor(2, warm_start=True, oob_score=True, random_state=random_state))
    loaded = reloaded(model, path)
    np.testing.assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)
    for forest in model, loaded:
        fit(forest.set_params(n_estimators=4, max_depth=2), copied=False)
    assert len(loaded.estimators_) == 4
    assert state(loaded) == state(model) == state(reloaded(loaded, path))


def test_a_forest_warm_started_on_other_rows_is_saved(path):
    model = fit(RandomForestRegressor(2, warm_start=True))
    model.set_params(n_estimators=3).fit(frame()[:40], np.arange(40))
    loaded = reloaded(model, path)
    assert state(loaded.estimators_) == state(model.estimators_)
    assert not hasattr(loaded, "estimators_samples_")


def test_a_tree_of_a_forest_is_saved_on_its_own(path):
    member = fit(MODELS[2]).estimators_[1]
    assert state(reloaded(member, path)) == state(member)


def test_a_long_chain_is_saved(path):
    X = np.arange(1500).reshape(-1, 1)
    assert reloaded(DecisionTreeClassifier().fit(X, X[:, 0] % 2), path).get_depth() == 1499


def test_a_scoring_function_is_not_stored_and_not_silently_replaced(path):
    model = fit(RandomForestClassifier(3, oob_score=balanced_accuracy_score))
    loaded = reloaded(reloaded(model, path), path)
    assert loaded.oob_score_ == model.oob_score_
    with pytest.raises(ValueError, match=r"balanced_accuracy_score.*set_params"):
        fit(loaded)
    assert 0 <= fit(loaded.set_params(oob_score=balanced_accuracy_score)).oob_score_ <= 1


def test_a_refused_save_leaves_the_old_file(path):
    class Subclass(DecisionTreeRegressor):
        pass

    path.write_text("old")
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().save(path)
    with pytest.raises(TypeError, match="Subclass"):
        fit(Subclass()).save(path)
    with pytest.raises(TypeError, match="random_state"):
        fit(MODELS[1]).set_params(random_state=np.random.RandomState(np.random.PCG64(0))).save(path)
    with pytest.raises(ValueError, match=r"not saved.*max_depth"):
        fit(MODELS[1]).set_params(max_depth=-1).save(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_a_cyclic_tree_with_a_valid_checksum_is_refused(path):
    fit(MODELS[0]).save(path)
    _, content, arrays = read_file(path)
    arrays[content["nodes"]["children_left"]["array"]][1] = 0
    write_file(path, content, arrays)
    with pytest.raises(ModelFileError, match=r"model\.gdt.*damaged.*cycle"):
        load(path)


def test_a_small_file_cannot_repeat_one_tree_into_a_huge_forest(path):
    fit(MODELS[3]).save(path)
    _, content, arrays = read_file(path)
    write_file(path, content | {"trees": content["trees"] * 2}, arrays)
    with pytest.raises(ModelFileError, match="used twice"):
        load(path)


ODD_JSON = [None, True, -1, 0, 1, 2**31, 2**70, 0.5, "", "eval", [], [[]], {}, {"array": 0}, {"array": -1}]
ODD_JSON += [
    {"float": "nan"},
    {"tuple": [0]},
    {"dict": [[[], 1]]},
    {"function": "os.system"},
    {"objects": [[]]},
]


def places(document):
    keys = document.keys() if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


def mutate(rng, content, arrays):
    def pick(options):
        return options[rng.integers(len(options))]

    index = rng.integers(len(arrays))
    array, (owner, key) = arrays[index], pick(list(places(content)))
    match rng.integers(6):
        case 0 | 1:
            owner[key] = copy.deepcopy(pick(ODD_JSON))
        case 2:
            del owner[key]
        case 3:
            arrays[index] = pick(
                [array.ravel()[1:], array.ravel()[::-1], np.zeros(array.shape), pick(arrays)]
            )
        case 4 if array.size and array.dtype.kind in "iuf":
            odd = [np.nan, np.inf, -np.inf, 1e300, -1e300] if array.dtype.kind == "f" else [2**62]
            array.flat[rng.integers(array.size)] = np.array(pick([*odd, -2, -1, 0, 1, 3])).astype(array.dtype)
        case _ if array.size:
            array.reshape(-1).view(np.uint8)[rng.integers(array.nbytes)] ^= 1 << rng.integers(8)


def use(model):
    """Follow every index of a loaded model."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        X = frame().set_axis([column.name for column in model.schema_], axis=1)
        assert len(model.feature_importances_) == model.n_features_in_
        assert model.export_text(max_depth=None, tree=len(model._trees()) - 1)
        try:
            assert len(model.predict(X)) == len(X)
        except ValueError as error:  # the file may now describe other columns or another device
            assert "Column" in str(error) or "device" in str(error)


@every_kind
def test_a_mutated_file_with_a_valid_checksum_is_refused_or_works(model, path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    fit(model).save(path)
    original = read_file(path)[1:]
    refused = 0
    for seed in range(250):
        content, arrays = copy.deepcopy(original)
        mutate(np.random.default_rng(seed), content, arrays)
        write_file(path, content, arrays)
        try:
            loaded = load(path)
        except ModelFileError:
            refused += 1
        else:
            use(loaded)
    assert 125 < refused < 250


DAYS = pd.date_range("2024-01-01", periods=6, tz="Europe/Oslo")


@pytest.mark.parametrize(
    "y",
    [
        pd.cut(np.arange(6), 3),
        pd.Series(pd.cut(np.arange(6), [-np.inf, 2, 10], right=False)),
        pd.Series(pd.cut(np.arange(6), [-1, 2, 10])),
        pd.Series(pd.cut(DAYS, 2)),
        pd.Series(pd.cut(DAYS - DAYS[0], 2)),
        pd.Categorical(pd.period_range("2024-01", periods=6, freq="M")),
        pd.Categorical(DAYS.date),
        np.array([b"a", b"\xff"] * 3, object),
    ],
)
def test_labels_of_other_types_are_scored_and_saved(y, path, device):
    X = np.arange(6).reshape(-1, 1)
    loaded = reloaded(DecisionTreeClassifier(device=device).fit(X, y), path)
    assert loaded.predict(X).tolist() == list(y)
    assert loaded.score(X, y) == 1
    assert loaded.score(X * 0, y) == list(y).count(y[0]) / 6


def test_labels_of_another_type_are_not_scored_as_wrong():
    y = pd.cut(np.arange(6), 3)
    with pytest.raises(ValueError, match="type that it had at fit"):
        DecisionTreeClassifier().fit(np.eye(6), y).score(np.eye(6), y.astype(str))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stored_by", ["pickle", "save"])
@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), RandomForestRegressor(3, bootstrap=False, max_features=None)], ids=repr
)
def test_only_the_categories_that_a_split_names_are_stored(model, stored_by, path, device):
    row = np.arange(40)
    X = pd.DataFrame(
        {
            "staff": row < 4,
            "email": [f"{'staff' if each < 4 else 'secret'}{each % 7}@" for each in row],
            "note": "secret note",
            "rank": pd.Categorical(["secret rank"] * 40, ordered=True),
        }
    )
    y = np.where(row < 4, 100 + row % 2, 0)
    X.loc[4:5, "email"] = ["staff0@", "staff1@"]  # so that only `staff` parts the first four from the rest
    model = clone(model).set_params(device=device).fit(X, y)
    model.save(path)
    stored = path.read_bytes() if stored_by == "save" else pickle.dumps(model)
    assert b"staff3@" in stored
    assert b"secret" not in stored
    opened = load(path) if stored_by == "save" else pickle.loads(stored)
    np.testing.assert_array_equal(opened.predict(X), y)
    assert "secret6@" in model.schema_[1].levels
    assert copy.deepcopy(model).schema_ == model.schema_
