"""Read the cells of one column as dates, in whichever convention the file follows."""

import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.cells import Cells, Notation, as_text, is_moment, refuse_cell
from gpu_dtree.cli.database import connect

_TIME = r"([ T]\d\d?:\d\d.*)?"
YEAR_FIRST_DATE = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?" + _TIME
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY_AND_MONTH = rf"\d\d?/\d\d?/|\d\d?-\d\d?-|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, "
DATE = rf"{YEAR_FIRST_DATE}|(({_DAY_AND_MONTH})(\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}){_TIME}"

_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y", "%d.%m.%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
_MONTH_NAMED = ("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def as_moments(name: str, cells: Cells, notation: Notation, time_zone: str | None = None) -> Cells:
    """Timestamps. A time that states no zone is taken to be in `time_zone`."""
    if is_moment(cells):
        if time_zone and not getattr(cells.type, "tz", None):
            return pc.assume_timezone(
                cells.cast(pa.timestamp("us"), safe=False), time_zone, ambiguous="earliest"
            )
        return cells
    text = as_text(cells, notation.missing)
    distinct = pc.unique(text).drop_null()
    readings = _date_readings(distinct, notation.date_format, time_zone)
    positions = pc.index_in(text, distinct)
    best = min(readings, key=lambda reading: reading.null_count)
    if best.null_count:
        hint = "Mend it, pass --missing if it marks a gap, or state a --date-format such as %d/%m/%Y."
        refuse_cell(name, text, best.is_valid().take(positions), "a date like the others", hint)
    for other in readings:
        if not other.null_count and not other.equals(best):
            hint = "Pass --date-format, such as %d/%m/%Y or %m/%d/%Y."
            refuse_cell(name, text, pc.equal(best, other).take(positions), "clearly day or month first", hint)
    return best.cast(pa.timestamp("us", time_zone)).take(positions)


def follows_date_format(text: Cells, notation: Notation) -> bool:
    """Whether most of `text` is dates in the format that the user stated."""
    if not notation.date_format:
        return False
    return bool(_date_readings(text, notation.date_format, None)[0].null_count < len(text) / 2)


def _date_readings(text: pa.Array, date_format: str | None, time_zone: str | None) -> list[Cells]:
    """`text` under each convention that the file may follow; null where that one does not apply."""
    conventions = [
        [day + time for day in days + _MONTH_NAMED for time in _TIME_FORMATS]
        for days in (_DAY_FIRST, _MONTH_FIRST)
    ]
    formatted = "try_strptime(cell, $formats)::TIMESTAMPTZ"
    iso = "CASE WHEN regexp_full_match(cell, $year_first) THEN try_cast(cell AS TIMESTAMPTZ) END"
    # A stated format comes first. Otherwise ISO does, which is much quicker than a list of formats.
    query = "SELECT coalesce({}, {}) FROM cells".format(
        *((formatted, iso) if date_format else (iso, formatted))
    )
    with connect() as connection:
        connection.execute("SET TimeZone = ?", [time_zone or "UTC"])
        connection.register("cells", pa.table({"cell": text}))
        return [
            connection.sql(
                query, params={"formats": formats, "year_first": YEAR_FIRST_DATE}
            ).to_arrow_table()[0]
            for formats in ([[date_format]] if date_format else conventions)
        ]
