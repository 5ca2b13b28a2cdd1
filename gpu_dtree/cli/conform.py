"""Read a column of a new file as the kind that the model stored, whatever its cells look like."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli import cells as read
from gpu_dtree.cli.cells import Cells, Notation
from gpu_dtree.cli.dates import as_moments
from gpu_dtree.cli.terminal import count, listing
from gpu_dtree.data.schema import Category, Column


def conform(column: Column, cells: Cells, notation: Notation) -> Cells:
    if pa.types.is_nested(cells.type):
        raise ValueError(f"Column {column.name!r} is of type {cells.type}, but the model's is {column.kind}.")
    match column.kind:
        case "numeric":
            return read.as_numbers(column.name, cells, notation)
        case "boolean":
            return read.as_booleans(column.name, cells, notation)
        case "datetime":
            return as_moments(column.name, cells, notation, column.time_zone)
        case "duration" if not pa.types.is_duration(cells.type):
            raise ValueError(f"Column {column.name!r} must hold durations, which only Parquet can store.")
        case "duration":
            return cells
    return _known_levels(column, cells, notation)


def _known_levels(column: Column, cells: Cells, notation: Notation) -> Cells:
    """The model's own level for each cell, and null for a cell that has none."""
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())  # the levels of a float32 column are stored widened
    encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
    spellings = encoded.dictionary.to_pylist()
    codes = _codes(column.levels, spellings, by_value=not read.is_text(cells))
    gaps = {"", "nan", *notation.missing}
    unseen = [
        text for text, code in zip(spellings, codes, strict=True) if code is None and text.strip() not in gaps
    ]
    if unseen:
        n_rows = pc.sum(
            pc.is_in(encoded.dictionary, pa.array(unseen, pa.large_string())).take(encoded.indices)
        )
        warnings.warn(
            f"Column {column.name!r} has {count(n_rows.as_py(), 'row')} with a level that the model has not "
            f"seen, which counts as missing: {listing(unseen, 3)}.",
            stacklevel=1,
        )
    indices = pa.array(codes, pa.int32()).take(encoded.indices)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, pa.array(column.levels))])


def _codes(levels: Sequence[Category], spellings: Sequence[str], by_value: bool) -> list[int | None]:
    """Text matches text, so 007 is not 7. Where either side is a number, values are compared."""
    exact = {level: code for code, level in enumerate(levels)}
    key = _value if by_value or not all(isinstance(level, str) for level in levels) else read.tidy
    loose = {key(str(level)): code for code, level in enumerate(levels)}
    return [exact.get(text, loose.get(key(text))) for text in spellings]


def _value(text: str) -> Category:
    text = read.tidy(text)
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return {"true": True, "false": False}.get(text.lower(), text)
