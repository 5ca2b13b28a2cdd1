"""Read the values of one column as dates, in whichever convention the file follows."""

from argparse import Namespace

import pyarrow as pa
import pyarrow.compute as pc

from gpu_dtree.cli.database import connect
from gpu_dtree.cli.values import RawColumn, Values

_YEAR_FIRST = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY_AND_MONTH = rf"\d\d?/\d\d?/|\d\d?-\d\d?-|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, "
_DOTTED = r"\d\d?\.\d\d?\.\d{4}|[0-3]\d\.[01]\d\.\d\d"
DATE = rf"({_YEAR_FIRST}|({_DAY_AND_MONTH})(\d\d){{1,2}}|{_DOTTED})([ T]\d\d?:\d\d.*)?"
# DuckDB's cast would take any word after the time, such as PM, for a zone.
_ISO = _YEAR_FIRST + r"([ T][\d:.]+ ?(Z|UTC|GMT|[+-][\d:]+|\w+/[\w/]+)?)?"
_CLOCKS = [" %I:%M", " %I:%M:%S", " %I:%M:%S.%f"]
_TIMES = ["", " %H:%M", " %H:%M:%S", *(clock + half for clock in _CLOCKS for half in (" %p", "%p"))]
_DAYS = ["%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m-%d", "%Y/%m/%d"]
_ORDERS = ["%d/%m/%Y", "%d-%m-%Y"], ["%m/%d/%Y", "%m-%d-%Y"]


def as_datetimes(column: RawColumn, zone: str | None = None) -> Values:
    """A time that states no zone is in `zone`. `options.day_first` gains any order that the dates settle."""
    name, values, options = column.name, column.values, column.options
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        if zone and not getattr(values.type, "tz", None):
            return pc.assume_timezone(values.cast(pa.timestamp("us"), safe=False), zone, ambiguous="earliest")
        return values
    rows = pc.index_in(column.text(), distinct := pc.unique(column.text()).drop_null())
    readings = read_dates(distinct, options, zone)
    orders = (0, -1) if options.day_first.get(name, True) else (-1, 0)
    best, other = sorted((readings[i] for i in orders), key=lambda reading: reading["time"].null_count)
    hint = "Mend it, pass --missing if it marks a gap, or state a --date-format such as %d/%m/%Y."
    column.require(best["time"].is_valid().take(rows), "a date like the others", hint)
    if options.first_year is None:
        hint = "Two digits are ambiguous: pass --first-year, such as 1930 for the years 1930 to 2029."
        column.require(pc.invert(best["short"]).take(rows), "a date with its century", hint)
    if other["time"].null_count:
        options.day_first.setdefault(name, best is readings[0])
    elif name not in options.day_first:
        hint = "Pass --date-format, such as %d/%m/%Y or %m/%d/%Y."
        column.require(pc.equal(best["time"], other["time"]).take(rows), "clearly day or month first", hint)
    times = best["time"].cast(pa.timestamp("us", zone))
    if pc.any(best["nanoseconds"].cast(pa.bool_())).as_py():
        times = pc.add(times, best["nanoseconds"].cast(pa.duration("ns")))
    return times.take(rows)


def read_dates(text: pa.Array, options: Namespace, zone: str | None = None) -> list[pa.Table]:
    """`text` in the stated format, or else day first and month first. `short` marks two-digit years."""
    stated = options.date_format
    guesses = [[day + time for day in days + _DAYS for time in _TIMES] for days in _ORDERS]
    iso = "if(regexp_full_match(v, $iso), try_cast(v AS TIMESTAMPTZ), NULL)"
    formatted = "try_strptime(v, $formats)"
    query = r"""
        SELECT year(t) < 100 OR ($two_digits AND NOT regexp_matches(v, '^\d{{4}}[-/]')) AS short,
            t + to_years(if(short, 100 * ceil(($first_year - year(t)) / 100), 0)::INT) AS time,
            rpad(regexp_extract(v, ':\d\d\.\d{{6}}(\d{{1,3}})', 1), 3, '0')::BIGINT AS nanoseconds
        FROM (SELECT v, coalesce({}::TIMESTAMPTZ, {}::TIMESTAMPTZ) AS t FROM texts)
    """.format(*((formatted, iso) if stated else (iso, formatted)))  # ISO is quicker than many formats
    common = {"iso": _ISO, "two_digits": "%y" in (stated or ""), "first_year": options.first_year or 1970}
    text = pc.replace_substring_regex(text, r"\p{Z}", " ")
    with connect() as database:
        database.execute("SET TimeZone = ?", [zone or "UTC"]).register("texts", pa.table({"v": text}))
        return [
            database.sql(query, params={**common, "formats": formats}).to_arrow_table()
            for formats in ([[stated]] if stated else guesses)
        ]
