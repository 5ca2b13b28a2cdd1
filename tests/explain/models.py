"""Tables and models that the tests of the explanations share."""

import io

import numpy as np
import pandas as pd

from gpu_dtree import DecisionTreeClassifier
from gpu_dtree.model.tree import FIELDS, LEAF, UNDEFINED, Tree

TENNIS = pd.read_csv(
    io.StringIO(
        """Outlook,Temperature,Humidity,Wind,Play
Sunny,Hot,High,Weak,No
Sunny,Hot,High,Strong,No
Overcast,Hot,High,Weak,Yes
Rain,Mild,High,Weak,Yes
Rain,Cool,Normal,Weak,Yes
Rain,Cool,Normal,Strong,No
Overcast,Cool,Normal,Strong,Yes
Sunny,Mild,High,Weak,No
Sunny,Cool,Normal,Weak,Yes
Rain,Mild,Normal,Weak,Yes
Sunny,Mild,Normal,Strong,Yes
Overcast,Mild,High,Strong,Yes
Overcast,Hot,Normal,Weak,Yes
Rain,Mild,High,Strong,No"""
    )
)
"""The weather table of Quinlan, "Induction of Decision Trees" (1986)."""


def with_splits(X, y, splits):
    """A classifier with given splits, in the order of their nodes.

    Each is `node: (column, categories that go left, continues_split)`. With no categories, missing
    values go right and all others left.
    """
    model = DecisionTreeClassifier(max_depth=1).fit(X, y)
    arrays, rows_of = {name: [] for name in FIELDS}, [X.index]
    for node, rows in enumerate(rows_of):
        shares = [np.mean(y[rows] == label) for label in model.classes_]
        facts = dict.fromkeys([name for name in FIELDS if not name.startswith("category_")], 0)
        facts |= {"value": [shares], "n_node_samples": len(rows), "weighted_n_node_samples": len(rows)}
        facts |= {"children_left": LEAF, "children_right": LEAF, "feature": UNDEFINED, "threshold": UNDEFINED}
        if node in splits:
            name, left, continues = splits[node]
            feature, values = X.columns.get_loc(name), X.loc[rows, name]
            goes_left = values.isin(left) if left else values.notna()
            facts |= {"children_left": len(rows_of), "children_right": len(rows_of) + 1, "feature": feature}
            facts |= {"threshold": np.nan if left else np.inf, "continues_split": continues}
            facts["saw_missing"] = values.isna().any()
            facts["missing_go_to_left"] = not facts["saw_missing"] and goes_left.mean() > 0.5
            rows_of += [rows[goes_left], rows[~goes_left]]
            for category in sorted(values.dropna().unique()) if left else []:
                arrays["category_node"].append(node)
                arrays["category_code"].append(model.schema_[feature].levels.index(category))
                arrays["category_goes_left"].append(category in left)
        for name, fact in facts.items():
            arrays[name].append(fact)
    arrays = {name: np.array(arrays[name], dtype) for name, dtype in FIELDS.items()}
    model.tree_ = Tree(arrays, X.shape[1], (len(model.classes_),))
    return model


def tennis():
    splits = {
        0: ("Outlook", ["Sunny"], False),
        1: ("Humidity", ["High"], False),
        2: ("Outlook", ["Overcast"], True),
        6: ("Wind", ["Strong"], False),
    }
    return with_splits(TENNIS.drop(columns="Play"), TENNIS["Play"], splits)


def mixed_table(n_rows, seed=0):
    """A column of each kind, most with gaps, and a number that depends on them all."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "km": rng.normal(size=n_rows),
            "town": rng.choice(list("abcdef"), n_rows),
            "size": pd.Categorical.from_codes(rng.integers(-1, 4, n_rows), ["S", "M", "L", "XL"], True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(30, size=n_rows), "D"),
            "paid": rng.random(n_rows) < 0.4,
        }
    )
    y = X["km"] * X["paid"] + X["town"].isin(["a", "d"]) + X["size"].cat.codes % 2 + (X["day"].dt.day > 12)
    for name in "km", "town", "day":
        X[name] = X[name].mask(rng.random(n_rows) < 0.15)
    return X, y.to_numpy() + 0.2 * rng.normal(size=n_rows)
