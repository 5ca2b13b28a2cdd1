import re

import numpy as np
import pytest

from gpu_dtree import DecisionTreeClassifier, RandomForestRegressor, load


def as_csv(X, y):
    header = ",".join(f"c{i}" for i in range(X.shape[1]))
    return f"{header},y\n" + "".join(
        ",".join(map(str, [*row, label])) + "\n" for row, label in zip(X, y, strict=True)
    )


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return generator.normal(size=(500, 3)), generator.integers(2, size=500)


def accuracy(output):
    return float(re.search(r"accuracy ([\d.]+)%", output)[1])


def test_the_report(shell):
    output = shell.fit("age,town,y\n1,Oslo,a\n2,Rome,b\n,Oslo,a\n4,Rome,\n5,Rome,NA\n", "--device", "cpu")
    assert "age   numeric, 1 missing" in output
    assert "town  nominal, 2 categories ('Oslo', 'Rome')" in output
    assert "y; 2 rows had none" in output
    assert "classification into 2: 'a', 'b'" in output
    assert "fitted on 3 rows" in output
    assert re.search(r"Time: +[\d.]+ s on cpu", output)
    assert "no score" in output


def test_the_saved_tree_is_the_librarys_tree_of_all_rows(shell, noise):
    shell.fit(as_csv(*noise), "--max-depth", 5, "--criterion", "entropy", "--min-samples-leaf", 3)
    expected = DecisionTreeClassifier(max_depth=5, criterion="entropy", min_samples_leaf=3).fit(*noise).tree_
    saved = load("model").tree_
    assert saved.n_node_samples[0] == 500
    np.testing.assert_array_equal(saved.threshold, expected.threshold)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(("options", "seed"), [([], 0), (["--seed", 7], 7)])
def test_the_saved_forest_is_the_librarys(shell, noise, options, seed):
    X, _ = noise
    y = X[:, 0] * 2
    output = shell.fit(as_csv(X, y), "--forest", "--trees", 3, "--max-features", 2, *options)
    expected = RandomForestRegressor(3, max_features=2, random_state=seed).fit(X, y)
    np.testing.assert_array_equal(load("model").predict(X), expected.predict(X))
    assert float(re.search(r"R2 ([\d.]+)", output)[1]) > 0.9


def test_the_score_is_on_unseen_rows(shell, noise):
    """A full tree knows its training rows by heart, and can only guess at other noise."""
    X, y = noise
    assert 35 < accuracy(shell.fit(as_csv(X, y))) < 65
    ordered = X[np.argsort(X[:, 0])]
    assert accuracy(shell.fit(as_csv(ordered, ordered[:, 0] > 0.9))) > 97


def test_how_many_rows_the_score_trains_on(shell, noise, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("gpu_dtree.cli.fit"), "QUICK_SCORE_ROWS", 150)
    assert "on 100 rows, by a second model fitted on 150 " in shell.fit(as_csv(*noise))
    assert "fitted on 400 " in shell.fit(as_csv(*noise), "--full-score")
    assert "Held out" not in shell.fit(as_csv(*noise), "--no-score")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--trees", 5], "--forest"),
        (["--criterion", "poisson"], "gini or entropy"),
        (["--task", "regression"], "'a' is not a number"),
        (["--ignore", "z"], "no column 'z'"),
        (["--device", "tpu"], "device must be"),
        (["--ccp-alpha", -1], "ccp_alpha"),
    ],
)
def test_options_that_do_not_apply(shell, options, cause):
    shell.write("an older model", "model")
    assert cause in shell.fit_error("x,y\n1,a\n2,b\n", *options)


def test_infinity_is_refused_by_column(shell):
    assert "'speed'" in shell.fit_error("speed,y\n1,a\ninf,b\n")


def test_a_tree_with_no_size_limit_is_pruned_by_cross_validation(shell, noise):
    X, coin = noise
    text = as_csv(X, (X[:, 0] > 0) ^ ((X[:, 1] > 1) & (coin == 1) & (X[:, 2] > 0)))
    assert "Pruned" in shell.fit(text, "--no-score")
    assert load("model").get_n_leaves() < 10
    for options in (["--ccp-alpha", 0], ["--max-depth", 50]):
        assert "Pruned" not in shell.fit(text, "--no-score", *options)
        assert load("model").get_n_leaves() > 15


def test_weights(shell):
    text = "x,w,y\n1,1,a\n1,1,a\n1,6,b\n1,,\n"
    shell.fit(text, "--weight", "w")
    assert [column.name for column in load("model").schema_] == ["x"]
    shell.predict("x\n1\n", "--probabilities")
    assert shell.rows() == [{"prediction": "b", "probability_a": "0.25", "probability_b": "0.75"}]
    for weight in ("", "-1"):
        assert "'w', row 3" in shell.fit_error(text.replace("6", weight), "--weight", "w")


def test_repeated_rows_do_not_flatter_the_score(shell, noise):
    X, y = noise
    rows = np.r_[np.arange(500), np.tile(np.arange(100), 10)]
    all_rows, new_rows = shell.fit(as_csv(X[rows], y[rows]), "--ccp-alpha", 0).split("New rows")
    assert accuracy(all_rows) > 80 and accuracy(new_rows) < 65


def test_the_model_names_its_target(shell):
    shell.ok("fit", shell.write("x,churned\n1,a\n2,b\n"), "-t", "churned", "-o", "model")
    assert "churned" in load("model").export_text()


def test_monotonic_constraints(shell, noise):
    shell.fit(as_csv(*noise), "--increasing", "c0", "--decreasing", "c2", "--max-depth", "4")
    assert load("model").monotonic_cst == {"c0": 1, "c2": -1}
    assert "both" in shell.fit_error(as_csv(*noise), "--increasing", "c0", "--decreasing", "c0")


def test_a_multiway_tree(shell):
    text = "x,y\n" + "a,p\nb,q\nc,r\n" * 20
    for options, criterion in ((), "entropy"), (("--criterion", "gain_ratio"), "gain_ratio"):
        shell.fit(text, "--multiway", *options)
        model = load("model")
        assert (model.criterion, model.get_depth(), model.get_n_leaves()) == (criterion, 1, 3)
    assert "x = b" in shell.ok("show", "model")
    assert "needs --multiway" in shell.fit_error(text, "--criterion", "gain_ratio")
    assert "single tree" in shell.fit_error(text, "--multiway", "--forest")
    assert "needs classes" in shell.fit_error("x,y\na,0.5\nb,1.5\n", "--multiway")


def test_random_splits(shell):
    text = "x,y\n" + "1,p\n2,q\n" * 20
    shell.fit(text, "--splitter", "random")
    assert load("model").splitter == "random"
    assert load("model").tree_.threshold[0] != 1.5
    shell.fit(text, "--splitter", "random", "--forest", "--trees", "3")
    assert type(load("model")).__name__ == "ExtraTreesClassifier"
    assert "best splits" in shell.fit_error(text, "--splitter", "random", "--multiway")
