"""Read the columns of a new file as the kinds that a model stored, whatever their values look like."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.dates import as_datetimes
from gpu_dtree.cli.values import Notation, Values, as_booleans, as_numbers, is_text, tidy
from gpu_dtree.data.schema import Category, Column


def conform(column: Column, values: Values, notation: Notation) -> Values:
    no_duration = column.kind == "duration" and not pa.types.is_duration(values.type)
    if no_duration or pa.types.is_nested(values.type):
        raise ValueError(f"Column {column.name!r} is of type {values.type}; the model's is {column.kind}.")
    if column.kind == "datetime":
        return as_datetimes(column.name, values, notation, column.time_zone)
    if column.kind in ("numeric", "boolean"):
        return (as_numbers if column.kind == "numeric" else as_booleans)(column.name, values, notation)
    return values if column.kind == "duration" else respell(values, column.levels, notation)


def respell(values: Values, known: Sequence[Category], notation: Notation) -> Values:
    """Each value as text, spelled as in `known` if it is there. 007 is the number 7, but not the text 7."""
    key = tidy if is_text(values) and all(isinstance(each, str) for each in known) else _value
    if pa.types.is_floating(values.type):  # the categories of a float32 column are stored widened
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
    encoded = values.cast(pa.large_string()).combine_chunks().dictionary_encode()
    spellings = dict.fromkeys(map(key, ("", *notation.missing))) | {
        key(str(each)): str(each) for each in known
    }
    exact, own = set(known), encoded.dictionary.to_pylist()
    found = [text if text in exact else spellings.get(key(text), tidy(text)) for text in own]
    return pa.chunked_array([pa.array(found, pa.string()).dictionary_encode().take(encoded.indices)])


def _value(text: str) -> Category:
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return {"true": True, "false": False}.get(tidy(text).lower(), tidy(text))
