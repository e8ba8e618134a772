import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stocktui.ui.charts.axes import Scale, Viewport
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.charts.figure import Band, Candles, Figure, Series
from stocktui.ui.charts.renderer import render_chart
from stocktui.ui.styles import Styles
from stocktui.ui.themes import load_themes
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import build_finished_run

NUMBERS = st.one_of(st.none(), st.floats(), st.sampled_from([0.0, 1.0, 1e7, -1e-300, 1e99]))
LABELS = st.one_of(st.text(max_size=12), st.just("平安银行"))


def build_styles():
    return Styles(load_themes()[0]["dark"], is_gain_red=False, markers="braille", use_colour=True)


@st.composite
def generate_figures(draw):
    row_count = draw(st.integers(0, 30))
    values = st.one_of(
        st.lists(NUMBERS, min_size=row_count, max_size=row_count),
        NUMBERS.map(lambda value: [value] * row_count),
    )
    plot_types = st.sampled_from(["line", "dots", "columns"])
    return Figure(
        draw(st.lists(LABELS, min_size=row_count, max_size=row_count)),
        draw(st.lists(st.builds(Series, LABELS, values, st.just("primary"), plot_types), max_size=3)),
        draw(st.none() | st.builds(Band, LABELS, values, values)),
        draw(st.none() | st.builds(Candles, values, values, values, values)),
        format=draw(st.sampled_from([",.2f", "+.1%", ".4g"])),
        reference_level=draw(st.sampled_from([None, 0, 1e6])),
    )


@settings(max_examples=200)
@given(
    generate_figures(),
    st.integers(0, 60),
    st.integers(0, 14),
    st.sampled_from(["braille", "blocks", "ascii"]),
    st.booleans(),
)
def test_rendered_chart_fills_the_area_exactly_or_is_none(figure, width, height, markers, use_colour):
    chart = render_chart(figure, 0, len(figure.labels), width, height, markers, use_colour)
    if chart is None:
        assert not figure.labels or height < 3 or width < 25
    else:
        assert [line.cell_len for line in chart.lines[:-1]] == [width] * (height - 1)
        assert chart.lines[-1].cell_len <= width


@given(st.lists(st.builds(Bar, LABELS, NUMBERS), max_size=6), st.integers(0, 60))
def test_bar_chart_never_exceeds_the_width(bars, width):
    lines = build_styles().render_lines(BarChart(bars), width)
    assert len(lines) == len(bars)
    assert all(line.cell_length <= max(width, 1) for line in lines)


def test_bar_lengths_are_proportional_and_start_at_zero():
    lines = [
        line.text
        for line in build_styles().render_lines(BarChart([Bar("a", 3), Bar("b", 1), Bar("c", -1)], ".0f"), 46)
    ]
    assert [line.count("■") for line in lines] == [30, 10, 10]
    assert len({line.index("│") for line in lines}) == 1
    assert lines[2].endswith("■│")


def render_ascii_chart(figure, width=50, height=12):
    """Return the rendered chart, and the text of its plot area line by line."""
    chart = render_chart(figure, 0, len(figure.labels), width, height, "ascii", True)
    return chart, [line.plain[chart.gutter_width :] for line in chart.lines[:-1]]


def test_points_align_with_ticks_and_columns():
    chart, rows = render_ascii_chart(
        Figure(list("abcde"), [Series("", [0, 10, 40, 20, 30], "primary", "dots")])
    )
    for data_row, value in enumerate([0, 10, 40, 20, 30]):
        row = next(
            index for index, line in enumerate(chart.lines) if line.plain.lstrip().startswith(f"{value}┤")
        )
        assert rows[row][chart.viewport.to_column(data_row)] == "*"


def test_missing_values_are_not_interpolated():
    chart, rows = render_ascii_chart(Figure(list("abcde"), [Series("", [1, 2, math.nan, 2, 1], "primary")]))
    assert {row[chart.viewport.to_column(2)] for row in rows} == {" "}


def test_downsampling_preserves_a_single_row_spike():
    values = [0.0] * 5000
    values[2345] = 1
    _, rows = render_ascii_chart(Figure([""] * 5000, [Series("", values, "primary")]))
    assert rows[0].count("*") == 1


def test_non_trading_days_take_no_width():
    dates = ["2024-02-07", "2024-02-08", "2024-02-19", "2024-02-20"]
    chart, rows = render_ascii_chart(Figure(dates, [Series("", [1, 1, 1, 1], "primary", "dots")]), width=87)
    columns = [index for row in rows for index, cell in enumerate(row) if cell == "*"]
    steps = [right - left for left, right in pairwise(columns)]
    assert max(steps) - min(steps) <= 1
    assert chart.lines[-1].plain.split() == dates


def test_candles_in_one_column_are_aggregated():
    opens, closes = [10.0] * 400, [10.0] * 400
    closes[-1] = 5
    chart, _ = render_ascii_chart(Figure([""] * 400, candles=Candles(opens, [11] * 400, [4] * 400, closes)))
    middle_line = chart.lines[5]
    assert [span.style for span in middle_line.spans][-2:] == ["gain", "loss"]
    assert middle_line.plain.endswith("│┃")


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e9), st.integers(5, 50))
def test_scale_has_at_least_two_ticks_within_the_plot(low, span, height):
    ticks = Scale.from_values([low, low + span]).get_ticks(height, ",.2f")
    assert len(ticks) >= 2
    assert all(0 <= row < height for row in ticks)


@pytest.mark.parametrize("width", [20, 77, 300])
def test_get_row_at_column_inverts_to_column(width):
    viewport = Viewport(10, 30, width)
    assert [viewport.get_row_at_column(viewport.to_column(row)) for row in viewport.rows] == list(
        viewport.rows
    )


async def test_crosshair_shows_stored_predictions_and_keys_set_the_visible_range():
    run = build_finished_run()
    prediction = run.predictions().query("model == 'blend'").iloc[-2]
    async with start_app(run) as driver:
        await driver.press("left", "left")
        assert f"{prediction.date:%Y-%m-%d}" in driver.panel.to_plain_text().splitlines()[0]
        assert (
            f"blend {prediction.pred_close:.2f} ━ actual {prediction.actual_close:.2f}"
            in driver.normalized_text
        )
        await driver.press("+")
        start, stop = driver.panel.visible_range
        assert stop - start == 30
        assert start <= driver.panel.crosshair < stop
        await driver.press("home")
        assert driver.panel.visible_range == (0, 30)
        await driver.press("]")
        assert driver.panel.visible_range == (12, 42)
        await driver.press("d")
        await driver.submit_line("1999")
        await driver.wait_for_text("from 1999 to 1999")
        await driver.press("ctrl+u")
        await driver.submit_line("2018-3")
        start, stop = driver.panel.visible_range
        labels = driver.panel.content.labels
        assert (labels[start], labels[stop - 1]) == ("2018-03-01", "2018-03-30")
        await driver.press("d")
        await driver.submit_line("20180205 2018/3/9")
        start, stop = driver.panel.visible_range
        assert (labels[start], labels[stop - 1]) == ("2018-02-05", "2018-03-09")
        await driver.press("escape")
        assert (driver.panel.visible_range, driver.panel.crosshair) == ((80, 140), None)
