"""Read the column to predict, and choose between classification and regression."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli import values as read
from gpu_dtree.cli.features import FEW_CATEGORIES, convert, guess_kind
from gpu_dtree.cli.terminal import listing
from gpu_dtree.cli.values import Notation, Values
from gpu_dtree.data.schema import ColumnKind

MOST_UNASKED_CLASSES = 1_000


def read_target(
    name: str, values: Values, notation: Notation, task: str | None, kind: ColumnKind | None
) -> tuple[Values, bool]:
    """Each row's target or null, and whether they are classes. `task` and `kind` are the user's, if any."""
    if pa.types.is_nested(values.type):
        raise ValueError(f"The target {name!r} is of type {values.type}. It must hold labels or numbers.")
    if task == "regression":
        return read.as_numbers(name, values, notation), False
    from_text = read.is_text(values)
    if from_text and kind is None:
        # A few words among numbers are a fault, unless the user has said that these are classes.
        text = read.as_text(values, notation.missing)
        has_words = task and not pc.all(read.matches(text, read.NUMBER)).as_py()
        if has_words or guess_kind(text, notation) != "numeric":
            kind = "nominal"
    y = convert(name, values, notation, kind)
    y = y.cast(y.type.value_type) if pa.types.is_dictionary(y.type) else y
    y = pc.if_else(y.is_null(nan_is_null=True), None, y)
    distinct, n_rows = pc.unique(y).drop_null(), len(y) - y.null_count
    if read.is_number(y) and kind != "nominal":
        numbers = distinct.to_numpy()
        whole = np.all(numbers == np.trunc(numbers))
        if task is None and not (whole and len(numbers) <= min(FEW_CATEGORIES, max(2, n_rows // 2))):
            return y, False
        if from_text or pa.types.is_decimal(values.type):
            # Labels stay as written, since 1.1 is not 1.10. But 1.0 is 1, spelled as it was first.
            written = pc.if_else(y.is_valid(), read.as_text(values), None)
            first_rows = pc.index_in(y, y.combine_chunks())
            y = written.take(first_rows) if whole and np.all(np.abs(numbers) < 2**53) else written
    elif task is None and len(distinct) > min(MOST_UNASKED_CLASSES, max(FEW_CATEGORIES, n_rows / 2)):
        raise ValueError(
            f"The target {name!r} has {len(distinct):,} different values that are not numbers, such as "
            f"{listing(distinct[:4].to_pylist(), 3)}. Pass --task classification if each is a class."
        )
    if pa.types.is_integer(y.type) or pa.types.is_boolean(y.type):
        return y, True
    text = y.cast(pa.string())
    integers = (from_text or read.is_number(values)) and read.matches(pc.unique(text), r"0|-?[1-9]\d{0,17}")
    return text.cast(pa.int64()) if integers and pc.all(integers).as_py() else text.dictionary_encode(), True
