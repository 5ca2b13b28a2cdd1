"""Frames with every kind of column, and with the values that exports tend to get wrong."""

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

import gpu_dtree

ESTIMATORS = [name for name in gpu_dtree.__all__ if name.endswith(("Classifier", "Regressor"))]

AWKWARD = [
    *("it's", 'say "no"', "back\\slash", "ends\\", "\\'", "`tick`", "[a]", "'); DROP TABLE t; --", "/* c"),
    *(
        "",
        " ",
        "a",
        "A",
        "a ",
        "two\nlines",
        "tab\t",
        "cr\r",
        "%s ? :x $1 {0}",
        "é",
        "日本",
        "🌲",
        "NULL",
        "007",
    ),
]


def columns(seed, n_rows=120, unseen=False):
    """One column of each kind, all with gaps."""
    rng = np.random.default_rng(seed)

    def draw(values, *extra):
        return rng.choice(np.array([*values, None, *extra * unseen], object), n_rows)

    def times(dtype, start, step):
        ticks = (np.array(start, dtype).view(np.int64) + rng.integers(-40, 40, n_rows) * step).view(dtype)
        ticks[rng.random(n_rows) < 0.1] = "NaT"
        return pd.Series(ticks)

    sizes = ["small", "medium", "large", "giant"]
    return {
        "float64": draw(np.arange(-40, 40) / 10).astype(float),
        "float32": draw(np.arange(-40, 40) / 10).astype(np.float32),
        "adjacent": draw(0.1 + np.arange(30) * np.spacing(0.1)).astype(float),
        "extreme": draw([-1.7e308, -1e-300, -5e-324, 0, 5e-324, 1e-323, 1e-310, 1e22, 1e308]).astype(float),
        "integer": pd.array(draw(range(-20, 20)), "Int64"),
        "big integer": pd.array(draw(range(2**60, 2**60 + 30), 1 - 2**63, 2**63 - 1, 0), "Int64"),
        "boolean": pd.array(draw([True, False]), "boolean"),
        "text": pd.array(draw(AWKWARD, "new", "IT'S"), "string"),
        "many categories": pd.array(draw([f"k{k}" for k in range(80)], "new"), "string"),
        "ordinal": pd.Categorical(draw(sizes, "tiny"), sizes + ["tiny"] * unseen, ordered=True),
        "ordinal numbers": pd.Categorical(draw([2.5, 0.1, 1], 7), [2.5, 0.1, 1] + [7] * unseen, ordered=True),
        "codes": pd.Categorical(draw([30, -1, 0, 1, 2], 5)),
        "big codes": pd.Categorical(draw(range(2**60, 2**60 + 5), 2**60 + 9)),
        "boolean categories": pd.Categorical(draw([True, False])),
        "seconds": times("M8[s]", "1970-01-01", 1),
        "milliseconds": times("M8[ms]", "1931-01-01", 1),
        "microseconds": times("M8[us]", "2024-03-01", 1),
        "nanoseconds": times("M8[ns]", "2024-03-01", 30),
        "days": times("M8[s]", "9000-01-01", 86400),
        "zoned": times("M8[us]", "2024-10-27T01", 10**9).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        "duration": times("m8[us]", 0, 1),
        "long duration": times("m8[us]", 0, 86400 * 10**6),
    }


def awkward_frame(seed, n_rows=120, unseen=False):
    """Those columns under names that need quoting, or that an export might want for itself."""
    names = [
        "score0_0",
        "node0",
        "prediction",
        "select",
        *(name for name in AWKWARD if name not in ("", "A")),
    ]
    return pd.DataFrame(dict(zip(names, columns(seed, n_rows, unseen).values(), strict=False)))


def small(name):
    """One of `ESTIMATORS`, seeded and with few trees."""
    model = getattr(gpu_dtree, name)()
    wanted = {"n_estimators": 3, "random_state": 0}
    return model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})


def fit_noise(model, X, n_classes=3, outputs=1):
    rng = np.random.default_rng(0)
    shape = (len(X), outputs) if outputs > 1 else len(X)
    y = rng.choice(AWKWARD[:n_classes], shape) if is_classifier(model) else rng.normal(size=shape)
    return clone(model).fit(X, y)
