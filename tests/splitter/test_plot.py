import io

import numpy as np
import pandas as pd
import pytest

from gpu_dtree import split_curve

plt = pytest.importorskip("matplotlib.pyplot")
dates = pytest.importorskip("matplotlib.dates")


def drawn(curve):
    """The panels of a figure that has been rendered."""
    figure = curve.plot(plt.Figure())
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def test_the_panels_show_the_curve(device):
    curve = split_curve([1, 2, 2, 4, 5, np.nan], list("aabbbb"), device=device)
    figure = curve.plot()
    plt.close(figure)
    counts, shares, impurities, gains = figure.axes
    assert counts.get_title("left") == "Best split: x <= 3, gain 0.2133\n5 rows, 1 missing or of no weight"
    assert [list(bars.get_data().values) for bars in counts.patches] == [[1, 1, 0, 0, 0], [1, 2, 0, 1, 1]]
    assert list(shares.lines[1].get_ydata()) == list(curve.value_right[:, 1])
    assert list(impurities.lines[0].get_ydata()) == list(curve.impurity_left)
    assert gains.lines[0].get_xydata().tolist() == np.column_stack([curve.threshold, curve.gain]).tolist()


def test_a_long_column_with_an_outlier_and_many_classes_stays_small_and_keeps_its_peak():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=50_000), 1e9)
    curve = split_curve(x, rng.integers(100, size=len(x)) + 100 * (x > 1))
    counts, shares, _, gains = drawn(curve)
    assert len(gains.lines[0].get_ydata()) <= 1500 and gains.lines[0].get_ydata().max() == curve.gain.max()
    assert gains.get_xlim()[1] < 5 and "off the axis" in counts.get_title("left")
    assert counts.get_legend().get_texts()[-1].get_text() == "194 more" and len(shares.lines) <= 13


@pytest.mark.parametrize("pair", [(0, 1), (0.25, 1000.5), ("man", "woman"), (False, True)])
def test_a_column_of_two_values_gets_a_labelled_bar_for_each(pair):
    curve = split_curve(pd.Series([pair[0]] * 4 + [pair[1]] * 2), [0, 0, 0, 1, 1, 1])
    counts, shares, impurities, gains = drawn(curve)
    assert list(counts.patches[-1].get_data().values) == [4, 2]
    assert [text.get_text() for text in shares.texts] == ["25.0%", "100.0%"]
    assert [bar.get_height() for bar in impurities.patches] == [0.375, 0]
    assert [bar.get_height() for bar in gains.patches] == [0.25]
    assert [label.get_text() for label in gains.get_xticklabels()] == [str(each) for each in pair]
    assert sum(bar.get_width() for bar in shares.patches) > np.ptp(shares.get_xlim()) / 2


def test_dates_are_dates():
    days = pd.Series(pd.date_range("2024-03-01", periods=10, freq="2D"), name="day")
    counts, *_, gains = drawn(split_curve(days, np.arange(10) > 4))
    assert counts.get_title("left").startswith("Best split: day <= 2024-03-10,")
    assert str(dates.num2date(gains.lines[1].get_xdata()[0])) == "2024-03-10 00:00:00+00:00"


def test_names_stay_text():
    x = pd.Series(["$\\oak$", "_ash", "$\\oak$"], name="$\\wood$")
    counts, *_, gains = drawn(split_curve(x, ["$\\a$", "_b", "$\\a$"]))
    assert [label.get_text() for label in gains.get_xticklabels()] == ["$\\oak$", "_ash"]
    assert [text.get_text() for text in counts.get_legend().get_texts()] == ["$\\a$", "_b"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "title"),
    [
        ([2.5] * 3, "x has no split"),
        ([False, True, True], "x is False"),
        ([-1.7e308, 0, 1.7e308], "x <= -8.5e+307"),
        ([1, 1 + 2**-52, 1 + 2**-52], "x <= 1,"),
        ([2e-300, 4e-300, 6e-300], "x <= 3e-300"),
        (pd.to_timedelta([1, 3, 9], unit="h").to_series(), "x <= 2:00:00"),
        ([-1.7e308, 1.7e308, 1.7e308], "x <= 0"),
        (np.array(["2024-01-01", "2024-01-03", "2024-01-03"], "M8[D]"), "x <= 2024-01-02"),
        (np.array(["20000-01-01", "20000-01-03", "20000-01-04"], "M8[D]"), "microseconds after 1970"),
        (np.array(["2024-01-01"] * 3, "M8[D]"), "x has no split"),
    ],
)
def test_awkward_columns(x, title):
    assert title in drawn(split_curve(x, [0, 1, 1], "squared_error"))[0].get_title("left")
