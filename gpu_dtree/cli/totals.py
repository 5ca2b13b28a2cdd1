"""Refuse a spreadsheet's total or subtotal, which would otherwise be taken for a row of data."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.values import Values

_TOTAL = r"\b((grand.|sub.?)?tota+l[aeis]*|sum+[ae]?|somm?[ae]|\w*summe|gesamt\w*|итого|[合总總小][计計])\b"
_SUMMARY = rf"\W*({_TOTAL}|all|overall|average|avg|mean|median)\W*"
MANY = 8
"""A sum of this many different numbers is taken for no accident."""


def refuse_totals(text: pa.Table, numbers: Sequence[Values], used: np.ndarray) -> None:
    """A total has sums in half its columns, or a sum and a word such as Total, or ends with that word."""
    n_sums, n_terms, n_numbers = np.zeros((3, text.num_rows), int)
    for column in numbers:
        size = np.abs(column.to_numpy(), dtype=float)
        size[~np.isfinite(size)] = 0
        n_numbers += size > 0
        above, below = size.cumsum() - size, size[::-1].cumsum()[::-1] - size
        matches = [np.abs(size - others) < 1e-4 * size for others in (above, below, above + below)]
        for row in np.flatnonzero(matches[0] | matches[1] | matches[2]):
            terms = size if matches[2][row] else size[:row] if matches[0][row] else size[row:]
            different = len(np.setdiff1d(terms, [0, size[row]]))
            n_sums[row] += different > 1 and size[row] != 3  # in any count of rows, 3 follows 1 and 2
            n_terms[row] += different * (different > 2)
    for row in filter(used.item, np.union1d(np.flatnonzero(n_sums), text.num_rows - 1)):
        fields = [(column, column[row].as_py() or "") for column in text.columns]
        labelled = n_sums[row] and any(re.search(_TOTAL, field.lower()) for _, field in fields)
        words = [pc.equal(column, field) for column, field in fields if re.fullmatch(_SUMMARY, field.lower())]
        alone = text.num_rows > MANY and any(pc.sum(rows).as_py() == 1 for rows in words)
        if labelled or alone or (2 * n_sums[row] >= n_numbers[row] and n_terms[row] >= MANY):
            place = f"Row {row + 1} ({', '.join(field[:20] for _, field in fields[:4])})"
            raise ValueError(f"{place} looks like a total. Remove it, or pass --allow-totals.")
