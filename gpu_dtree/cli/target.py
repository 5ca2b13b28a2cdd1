"""Read the column to predict, and choose between classification and regression."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.features import FEW_CATEGORIES, guess_kind
from gpu_dtree.cli.terminal import listing
from gpu_dtree.cli.values import NUMBER, RawColumn, Values, is_number, is_present, is_text, matches
from gpu_dtree.data.schema import ColumnKind

MOST_UNASKED_CLASSES = 1_000


def read_target(column: RawColumn, task: str | None, kind: ColumnKind | None) -> tuple[Values, bool]:
    """Each row's target or null, and whether they are classes. `task` and `kind` are the user's, if any."""
    name, values = column.name, column.values
    if pa.types.is_nested(values.type):
        raise ValueError(f"The target {name!r} is of type {values.type}. It must hold labels or numbers.")
    if task == "regression":
        return column.numbers(), False
    if pa.types.is_boolean(values.type):
        return values, True
    # A few words among numbers are a fault, unless the user has said that these are classes.
    has_words = task and not kind and is_text(values) and not pc.all(matches(column.text(), NUMBER)).as_py()
    if (kind or guess_kind(column)) == "numeric" and not has_words:
        y = column.numbers()
        present = y.filter(is_present(y))
        numbers = pc.unique(present).to_numpy()
        whole = np.all(numbers == np.trunc(numbers))
        if not task and not (whole and len(numbers) <= min(FEW_CATEGORIES, max(2, len(present) // 2))):
            return y, False
        if pa.types.is_integer(values.type):
            return y, True
        # Labels stay as written, since 1.1 is not 1.10. But 1.0 is 1, spelled as it was first.
        labels = pc.if_else(is_present(y), column.text(), None)
        if whole and np.all(np.abs(numbers) < 2**53):
            labels = labels.take(pc.index_in(y, y.combine_chunks()))
    else:
        labels = column.categories().cast(pa.string())
        distinct, n_rows = pc.unique(labels).drop_null(), len(labels) - labels.null_count
        if not task and len(distinct) > min(MOST_UNASKED_CLASSES, max(FEW_CATEGORIES, n_rows / 2)):
            raise ValueError(
                f"The target {name!r} has {len(distinct):,} different values that are not numbers, such as "
                f"{listing(distinct[:4].to_pylist(), 3)}. Pass --task classification if each is a class."
            )
    integers = matches(pc.unique(labels), r"0|-?[1-9]\d{0,17}")
    if (is_text(values) or is_number(values)) and pc.all(integers).as_py():
        return labels.cast(pa.int64()), True
    return labels.dictionary_encode(), True
