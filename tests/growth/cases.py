"""Seeded training sets that mix every kind of column, target, weight, container and parameter."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

import gpu_dtree
from gpu_dtree.model.tree import FIELDS
from tests.oracle import check_model

CRITERIA = ("gini", "entropy", "squared_error", "poisson")
DTYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?")
LAYOUTS = ("C", "F", "strided", "reversed", "csr", "csc")
WEIGHTS = ("none", "whole", "whole with zeros", "equal", "real", "real with zeros", "wild", "tiny", "huge")
STRUCTURE = ("children_left", "children_right", "feature", "threshold", "missing_go_to_left")
STRUCTURE += ("category_node", "category_code", "category_goes_left")


@dataclass(frozen=True)
class Case:
    matrix: np.ndarray
    """X as the oracle reads it."""
    y: np.ndarray
    weights: np.ndarray | None = None
    params: dict = field(default_factory=dict)
    kinds: list | None = None
    dtype: str = "f8"
    layout: str = "C"

    @property
    def X(self):
        if self.layout == "frame":
            return pd.DataFrame(
                {f"c{i}": _series(self.matrix[:, i], kind) for i, kind in enumerate(self.kinds)}
            )
        matrix = self.matrix.astype(self.dtype)
        if self.layout in ("csr", "csc"):
            return sparse.csr_array(matrix).asformat(self.layout)
        if self.layout == "strided":
            return matrix.repeat(2, axis=0).repeat(3, axis=1)[::2, 1::3]
        if self.layout == "reversed":
            return matrix[::-1, ::-1].copy()[::-1, ::-1]
        return np.asarray(matrix, order=self.layout)

    def model(self, device):
        family = "RandomForest" if "n_estimators" in self.params else "DecisionTree"
        task = "Classifier" if self.params["criterion"] in ("gini", "entropy") else "Regressor"
        model = getattr(gpu_dtree, family + task)(device=device, **self.params)
        if self.layout != "frame" and self.kinds and "nominal" in self.kinds:
            model.set_params(categorical_features=[kind == "nominal" for kind in self.kinds])
        return model

    def fit(self, device="cpu"):
        model = self.model(device).fit(self.X, self.y, self.weights)
        assert model.device_.startswith(device)
        return model

    def check(self, model):
        """Hold the model against the oracle, and `apply` against the oracle's routes."""
        leaves = check_model(model, self.matrix, self.y, self.weights, self.kinds)
        applied = model.apply(self.X).reshape(leaves.shape)
        np.testing.assert_array_equal(applied[leaves >= 0], leaves[leaves >= 0])

    def with_params(self, **params):
        return replace(self, params=self.params | params)

    def take(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, matrix=self.matrix[rows], y=self.y[rows], weights=weights)


def _series(values, kind):
    if kind == "nominal":
        return pd.Series([None if np.isnan(value) else str(int(value)) for value in values], dtype="string")
    if kind == "ordinal":  # names that sort in another order than the categories
        codes = np.nan_to_num(values, nan=-1).astype(int)
        names = [f"{position * 7 % 10}-{position}" for position in range(codes.max() + 2)]
        return pd.Categorical.from_codes(codes, names, ordered=True)
    return values


def trees_of(model):
    return [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]


def assert_same_trees(first, second, fields=tuple(FIELDS)):
    """Bit for bit, except that one NaN is as good as another."""
    for index, pair in enumerate(zip(trees_of(first), trees_of(second), strict=True)):
        for name in fields:
            one, other = (getattr(tree, name) for tree in pair)
            np.testing.assert_array_equal(one, other, err_msg=f"{name} of tree {index}", strict=True)
            assert np.array_equal(np.signbit(one[one == 0]), np.signbit(other[one == 0])), f"-0.0 in {name}"


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_case(seed, n_rows=None, *, forest=False, limits=True, **chosen):
    """`chosen` may fix criterion, n_classes, n_outputs, weights, n_columns, kinds, dtype or layout."""
    rng = np.random.default_rng(seed)
    n_rows = n_rows or int(pick(rng, rng.integers(1, 12), *rng.integers(12, 120, 5)))
    dtype = chosen.get("dtype", pick(rng, pick(rng, *DTYPES), "f4", "f8", "f8"))
    layout = chosen.get("layout", pick(rng, *LAYOUTS, *["frame"] * 3 * ("dtype" not in chosen)))
    if dtype == "f2" and layout in ("csr", "csc"):  # SciPy has no such matrix
        dtype = "f4"
    menu = pick(rng, ["numeric"], ["numeric", "numeric", "nominal"], ["numeric", "nominal"])
    menu = menu + ["ordinal"] * (layout == "frame")
    kinds = chosen.get("kinds") or [
        pick(rng, *menu) for _ in range(chosen.get("n_columns", rng.integers(1, 7)))
    ]
    matrix = random_matrix(rng, n_rows, kinds, np.dtype(dtype))
    criterion = chosen.get("criterion", pick(rng, *CRITERIA))
    n_outputs = chosen.get("n_outputs", pick(rng, 1, 1, 1, 1, 2, 3))
    y = np.column_stack(
        [random_target(rng, matrix, criterion, chosen.get("n_classes")) for _ in range(n_outputs)]
    )
    weights = random_weights(rng, n_rows, chosen.get("weights", pick(rng, *["none"] * 5, *WEIGHTS)))
    if criterion == "poisson":  # its targets may not all be zero
        row = 0 if weights is None else weights.argmax()
        y[row] = np.where(y[row] > 0, y[row], np.where(y.any(axis=0), y.max(axis=0), 1))
    params = {"criterion": criterion}
    if limits:
        params |= random_limits(rng, criterion, y, len(kinds))
    if forest:
        params |= random_forest(rng, criterion, n_rows)
    return Case(matrix, y[:, 0] if n_outputs == 1 else y, weights, params, kinds, dtype, layout)


def random_matrix(rng, n_rows, kinds, dtype):
    matrix = np.empty((n_rows, len(kinds)))
    holes = dtype.kind == "f" and rng.random() < 0.5
    for column, kind in enumerate(kinds):
        if kind == "numeric":
            values = random_numbers(rng, n_rows, dtype)
        else:
            n_categories = pick(rng, 2, 3, 5, 8, 11, 12, 13, 20, 100)
            values = (n_categories * rng.random(n_rows) ** pick(rng, 1, 2)).astype(int).astype(dtype)
        matrix[:, column] = values
        if holes:
            matrix[rng.random(n_rows) < pick(rng, 0, 0, 0.03, 0.2, 0.2, 0.7, 1), column] = np.nan
        if column and kind == kinds[column - 1] and rng.random() < 0.15:  # a tie at every split
            mirror = kind == "numeric" and dtype.kind == "f" and rng.random() < 0.5
            matrix[:, column] = matrix[:, column - 1] * (-1 if mirror else 1)
    return matrix


def random_numbers(rng, n_rows, dtype):
    few = rng.integers(0, pick(rng, 1, 2, 2, 3, 5, 5, 20, 100), n_rows)
    if dtype.kind == "b":
        return few % 2
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        # The greatest 64-bit integers round up to a float64 that their type cannot hold.
        top = min(info.max, info.max - 4096 * (dtype.itemsize == 8))
        anywhere = rng.integers(info.min, top, n_rows, dtype, endpoint=True)
        return pick(
            rng, few, anywhere, dtype.type(top) - few.astype(dtype), dtype.type(info.min) + few.astype(dtype)
        )
    info, normal = np.finfo(dtype), rng.normal(size=n_rows)
    signs = rng.choice([-1.0, 1.0], n_rows)
    extremes = (
        1 + few * float(info.eps),
        signs * few * float(info.smallest_subnormal),
        signs * float(info.max) * (1 - few * float(info.eps)),
        signs * 2.0 ** rng.uniform(info.minexp, info.maxexp - 1, n_rows),
    )
    plain = (normal, normal, np.sort(normal), normal.round(1), few, few, signs * few, normal * (few == 1))
    return pick(rng, *plain, pick(rng, *extremes), pick(rng, *extremes)).astype(dtype)


def random_target(rng, matrix, criterion, n_classes=None):
    """Noise, plus an effect of some columns' ranks."""
    n_rows = len(matrix)
    signal = rng.normal(size=n_rows) * pick(rng, 0.01, 0.5, 3)
    for values in matrix.T:
        ranks = np.unique(values, return_inverse=True)[1]
        signal += pick(rng, 0, 1) * np.sin(ranks / (ranks.max() + 1) * pick(rng, 2, 9, 200))
    quantile = (signal.argsort().argsort() + 0.5) / n_rows
    if criterion in ("gini", "entropy"):
        n_classes = n_classes or pick(rng, pick(rng, 1, 300), 2, 2, 2, 2, 3, 3, 4, 7, 20)
        return (quantile ** pick(rng, 1, 1, 3) * n_classes).astype(int)
    whole = np.floor(quantile * pick(rng, 2, 3, 10))
    scale = pick(rng, 1, 1, 1, 1e-100, 1e-10, 0.1, 1e10, 1e100)
    if criterion == "poisson":
        offset = pick(rng, 0, 0, 0, 1, 1e6, 1e12)
        return (pick(rng, whole, whole, np.exp(signal), whole * quantile) + offset) * scale
    wild = signal * 10.0 ** rng.integers(-6, 7, n_rows)
    return (pick(rng, signal, signal, whole, whole, wild) + pick(rng, 0, 0, 0, -7, 1e6, 1e12)) * scale


def random_weights(rng, n_rows, kind):
    if kind == "none":
        return None
    real = rng.lognormal(size=n_rows)
    weights = {
        "whole": rng.integers(1, pick(rng, 3, 6, 1000), n_rows).astype(float),
        "equal": np.full(n_rows, pick(rng, 0.1, 3.0, 7e-5)),
        "real": real,
        "wild": 10.0 ** (rng.uniform(-1, 1, n_rows) * pick(rng, 4, 12, 30)),
        "tiny": real * 1e-200,
        "huge": real * 1e200,
    }[kind.removesuffix(" with zeros")]
    if kind.endswith("zeros"):
        weights[rng.permutation(n_rows)[: n_rows // 3]] = 0
    return weights


def random_limits(rng, criterion, y, n_columns):
    scale = {"squared_error": y.var(axis=0).mean(), "poisson": y.mean() / 4}.get(criterion, 0.5)
    options = {
        "max_depth": pick(rng, 1, 2, 3, 6),
        "min_samples_split": pick(rng, 3, 5, 12, 0.2),
        "min_samples_leaf": pick(rng, 2, 3, 7, 0.08),
        "min_weight_fraction_leaf": pick(rng, 0.01, 1 / 16, 0.1, 0.25, 0.5),
        "min_impurity_decrease": float(scale * pick(rng, 1e-4, 3e-3, 0.03)),
        "max_leaf_nodes": pick(rng, 2, 3, 6, 11, 30),
        "max_bins": pick(rng, 2, 3, 5, 10, 32),
        "max_features": pick(rng, 1, int(rng.integers(1, n_columns + 1)), 0.5, "sqrt", "log2"),
        "random_state": int(rng.integers(2**32)),
    }
    if criterion in ("gini", "entropy"):
        listed = [{label: pick(rng, 1, 2, 0.3) for label in set(labels.tolist())} for labels in y.T]
        options["class_weight"] = pick(rng, "balanced", listed if len(listed) > 1 else listed[0])
    chosen = {name for name in options if rng.random() < 0.15}
    if "max_features" in chosen:
        chosen.add("random_state")
    return {name: value for name, value in options.items() if name in chosen}


def random_forest(rng, criterion, n_rows):
    params = {
        "n_estimators": pick(rng, 1, 2, 3, 5),
        "random_state": int(rng.integers(2**32)),
        "max_features": pick(rng, None, None, "sqrt", 1, 0.7),
        "bootstrap": pick(rng, True, True, True, False),
        "n_jobs": pick(rng, None, 2),
    }
    if params["bootstrap"]:
        params["max_samples"] = pick(rng, None, None, 1 + n_rows // 3, 3 * n_rows)
    if criterion in ("gini", "entropy") and rng.random() < 0.3:
        params["class_weight"] = "balanced_subsample"
    return params
