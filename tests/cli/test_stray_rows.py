"""Second headers and totals are refused by their place, and rows that only resemble them are not."""

import numpy as np
import pytest

ROWS = [f"{'ns'[i % 2]},{100 + 7 * i},{1000 + 130 * i}\n" for i in range(12)]
HEADER, BODY = "region,area,y\n", "".join(ROWS)


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (HEADER + BODY * 100 + "region,area,y,z\n" + "n,1,2,7\n" * 300, "Line 1202"),
        (HEADER + BODY + "area,y\n1,2\n", "Line 14"),
        (HEADER + BODY + "\ufeff" + HEADER + BODY, "Row 13"),
        ("x,y\nu,a\nY, X\nb,v\n", "Row 2"),
        ("region,area\nn,1\ns,2\n" + HEADER + BODY, "Line 4"),
        ("p,q\n1,2\n\n" + HEADER + BODY, "Line 4"),
        ("p,q,r\nu,v,w\n\n" + HEADER + BODY, "Line 4"),
        (BODY + HEADER + BODY, "Line 13"),
        ("x,answer\n1,y\n2,n\n", "Line 2"),
    ],
    ids=[
        "wider",
        "narrower",
        "joined files",
        "reordered",
        "target below",
        "another table",
        "a table of text",
        "header too low",
        "y is a value",
    ],
)
def test_a_second_header(shell, content, place):
    message = shell.fit_error(content)
    assert place in message and "one header" in message


def test_skipped_lines_that_may_be_a_table_are_named(shell):
    shell.fit("town,kind\nu,v\n\n" + HEADER + BODY)
    assert "Line 4 is taken for the header" in shell.err


def test_predict_drops_no_rows_above_a_fuller_header(shell):
    shell.fit("p,q,y\n1,2,a\n3,4,b\n")
    assert "Line 4" in shell.error("predict", "model", shell.write("p\n1\n2\np,q\n1,2\n"), "-o", "out.csv")


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (BODY + "Total,1662,20580\n", 13),
        (BODY + "Yhteensä,1662,20580\n", 13),
        (BODY + ",,20580\n,,\n", 13),
        (BODY + "Average,138.5,1715\n", 13),
        (BODY + "TOTAL:,5,7\n", 13),
        ("Everywhere,1662,20580\n" + BODY, 1),
        ("".join(ROWS[:2]) + "North subtotal,207,2130\n" + "".join(ROWS[2:]), 3),
        ("n Total,207,2130\n" + "".join(ROWS[:2]) + "s Total,235,2650\n" + "".join(ROWS[2:4]), 4),
    ],
    ids=["last", "other word", "no word", "average", "stale", "first", "subtotal", "above its rows"],
)
def test_a_total(shell, content, row):
    assert f"Row {row} (" in shell.fit_error(HEADER + content)
    assert "fitted on" in shell.fit(HEADER + content, "--allow-totals")


def test_ordinary_rows_are_no_totals(shell):
    generator = np.random.default_rng(0)
    counts, sizes = generator.poisson(0.3, (200, 20)), generator.lognormal(0, 3, 200)
    lines = [",".join(["n", "brand", "grade", *(f"c{i}" for i in range(20)), "y"])]
    for i in range(200):
        words = ["Total", "Shell"][i % 2], ["Good", "Poor", "Average"][i % 3]
        lines.append(",".join(map(str, [i + 1, *words, *counts[i], sizes[i]])))
    assert "fitted on 200 rows" in shell.fit("\n".join(lines), "--max-depth", 1)
