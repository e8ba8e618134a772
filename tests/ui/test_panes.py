"""The layout and content of the panes, for different runs and terminal sizes."""

import re

import pytest
from rich.cells import cell_len

from stocktui.engine import events
from stocktui.engine.data.bars import Bars
from stocktui.engine.reporting.metric_definitions import METRICS
from stocktui.engine.workflows.reevaluation import read_summary
from stocktui.ui.actions import ACTIONS
from stocktui.ui.widgets.chart import Chart
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import FEATURES, ScriptedRun, build_bars, build_finished_run

UNSAFE_TEXT = "[red]=a\x1b]0;x\x07<script>[/]"
EXCEPTION_NAME_PATTERN = re.compile(r"\w+Error\b")


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (160, 48)])
async def test_every_view_fits_the_terminal_and_shows_the_verdict(size):
    run = build_finished_run(build_bars())
    populated_panels = set()
    async with start_app(run, size) as driver:
        async for pane_id, view in driver.iterate_views():
            lines = driver.text.splitlines()
            assert [cell_len(line) for line in lines] == [size[0]] * size[1], (pane_id, view)
            assert "浦发银行" in lines[0]
            assert "Experiments" in lines[1]
            assert "Verdict close:" in driver.normalized_text
            assert "big move" in lines[-2]
            assert all(hint in lines[-1] for hint in ("r run", "? help", "q quit"))
            assert not EXCEPTION_NAME_PATTERN.search(driver.normalized_text.replace(" Error ", " ")), (
                driver.text
            )
            assert "…" not in driver.text or pane_id in ("data", "history"), driver.text
            pane = driver.app.main_screen.pane
            populated_panels |= {
                (pane.name, name) for name, panel in pane.panels.items() if panel.display and panel.content
            }
    assert len(populated_panels) >= 34


async def test_every_view_and_action_works_without_a_run_on_a_tiny_terminal():
    async with start_app(size=(30, 8)) as driver:
        async for _ in driver.iterate_views():
            assert not EXCEPTION_NAME_PATTERN.search(driver.normalized_text.replace(" Error ", " "))
        for name in ACTIONS.keys() - {"run", "quit", "leave", "choose"}:
            if driver.app.check_action("do", (name,)):
                await driver.app.action_do(name)
                await driver.press("escape")
        assert driver.app.screen is driver.app.main_screen
        assert driver.app.is_running


async def test_markup_and_escape_sequences_in_names_are_displayed_as_text():
    frame = build_bars().frame.assign(**{UNSAFE_TEXT: 1.0})
    with ScriptedRun(
        Bars(UNSAFE_TEXT, frame, UNSAFE_TEXT, notes=(UNSAFE_TEXT,)), sources=(UNSAFE_TEXT,)
    ).start_run() as script:
        script.load_bars()
        script.eliminate_features([UNSAFE_TEXT, *FEATURES[1:]])
        script.emit_events(events.UnitFailed(f"{UNSAFE_TEXT}.csv", UNSAFE_TEXT), events.Note(UNSAFE_TEXT))
        script.finish_run()
    script.run_directory.update_metadata(name=UNSAFE_TEXT)
    async with start_app(script.run_directory, (160, 48)) as driver:
        async for pane_id, view in driver.iterate_views():
            assert not set(driver.text) & set("\x1b\x07"), (pane_id, view)
            assert "[red]=a\ufffd]0;x<script>[/]" in driver.text.splitlines()[0]
        for keys in (["c"], ["w"], ["9", "D"], ["N"], ["8", "end", "enter"]):
            await driver.press(*keys)
            assert not set(driver.text) & set("\x1b\x07"), keys
            await driver.press("escape")
        await driver.wait_for_text("[red]=a")


async def test_a_copied_table_escapes_spreadsheet_formulas():
    async with start_app(build_finished_run(build_bars("=1+1"), build_bars("@cmd", seed=1))) as driver:
        await driver.press("y")
        assert [line.split("\t")[0] for line in driver.app.clipboard.splitlines()] == [
            "Symbol",
            "'=1+1",
            "'@cmd",
        ]


async def test_leakage_options_and_simulated_data_are_marked_wherever_the_run_appears():
    build_finished_run()
    async with start_app(build_finished_run(build_bars(simulated=True), fit_on_all_rows=True)) as driver:
        assert "SIMULATED LEAKAGE" in driver.normalized_text
        assert "Verdict none, as leakage options bias this run: fit_on_all_rows" in driver.normalized_text
        await driver.press("9")
        assert driver.panel.to_plain_text().count("LEAKAGE") == 1
        await driver.press("space", "down", "C")
        assert "Warning\tLEAKAGE" in driver.panel.to_plain_text()


@pytest.mark.parametrize("is_finished", [False, True])
async def test_importance_bars_are_sorted_in_descending_order(is_finished):
    importances = {"gap": 0.2, "cci_14": 0.1, "rsi_6": 0.4, "range_5": 0.3}
    expected_order = ["rsi_6", "range_5", "gap", "cci_14"]
    with ScriptedRun().start_run() as script:
        script.load_bars()
        unit = script.training_units[0]
        script.emit_events(events.EliminationRound(unit, 0, "selection", 1, 2, 0.01, importances, ["cci_14"]))
        if is_finished:
            script.emit_events(events.Selected(unit, 0, "selection", expected_order[:3], expected_order))
        async with start_app(script.run_directory) as driver:
            await driver.wait_for_text("40.0%")
            _, *bar_lines = driver.panel.to_plain_text().splitlines()
            assert [line.split()[0] for line in bar_lines] == expected_order


async def test_backtest_statistics_show_the_benchmark_column_at_80_columns():
    async with start_app(build_finished_run()) as driver:
        await driver.press("7", "v")
        assert "Strategy Buy-and-hold" in driver.normalized_text


async def test_the_leaderboard_sorts_and_explains_its_columns():
    run = build_finished_run()
    by_rmse = sorted(
        (row for row in read_summary(run)["leaderboard"] if row["rmse"]), key=lambda row: row["rmse"]
    )
    async with start_app(run) as driver:
        await driver.press("5", "right")
        assert f"RMSE: {METRICS['rmse'].description[:20]}" in driver.normalized_text
        await driver.press("S")
        assert driver.panel.selected_key == by_rmse[-1]["model"]
        await driver.press("S")
        assert driver.panel.selected_key == by_rmse[0]["model"]
        await driver.press("m")
        assert "RMSE▲" in driver.normalized_text
        await driver.press(*["right"] * 16)
        assert re.search(r"Model .* Volatility", driver.text)


async def test_the_confusion_matrix_counts_the_selected_model():
    run = build_finished_run()
    rows = run.predictions().query("model == 'lstm-tcn'")
    actual_up, predicted_up = rows["actual_return"] >= 0, rows["p_up"] >= 0.5
    async with start_app(run) as driver:
        await driver.press("m", "5", "v", "v", "v", "v")
        assert "Up or down · lstm-tcn" in driver.normalized_text
        assert (
            f"down {(~actual_up & ~predicted_up).sum()} {(~actual_up & predicted_up).sum()}"
            in driver.normalized_text
        )
        assert (
            f"up {(actual_up & ~predicted_up).sum()} {(actual_up & predicted_up).sum()}"
            in driver.normalized_text
        )


async def test_a_panel_is_maximised_and_a_resize_keeps_the_focus():
    async with start_app(build_finished_run(), (120, 36)) as driver:
        await driver.press("tab", "z")
        assert driver.panel.outer_size.width == 120
        assert "Forecast against actual" not in driver.normalized_text
        await driver.press("z")
        assert driver.panel.outer_size.width == 60
        await driver.pilot.resize_terminal(80, 24)
        await driver.wait_for_workers()
        assert (driver.location, driver.panel.outer_size.width) == (("charts", "error"), 80)


async def test_clicks_select_tabs_views_tables_and_charts():
    async with start_app(build_finished_run(), (120, 36)) as driver:

        async def click_text(text, row_offset=0):
            y, line = next((y, line) for y, line in enumerate(driver.text.splitlines()) if text in line)
            await driver.pilot.click(offset=(cell_len(line[: line.index(text)]), y + row_offset))
            await driver.wait_for_workers()

        await click_text("Relative error", row_offset=4)
        assert isinstance(driver.panel, Chart)
        assert driver.location == ("charts", "error")
        assert driver.panel.crosshair == driver.panel.visible_range[0]
        await click_text("5 Scores")
        await click_text("Model")
        assert driver.panel.selected_key == "blend"
        await click_text("garch")
        assert driver.panel.selected_key == "garch"
        await click_text("Classes")
        assert driver.location == ("scores", "direction")
        await click_text("? help")
        await click_text("escape close")
        await driver.wait_until(lambda: driver.app.screen is driver.app.main_screen)


async def test_help_follows_the_focus_and_the_palette_has_every_action():
    async with start_app(build_finished_run(), (120, 36)) as driver:
        await driver.press("?")
        assert "Zoom in" in driver.normalized_text
        await driver.press("escape", "5", "?")
        assert "Zoom in" not in driver.normalized_text
        assert METRICS["rmse"].description[:20] in driver.normalized_text
        await driver.press("escape", "ctrl+p")
        assert set(driver.app.screen.table.content.keys) == ACTIONS.keys() - {"palette"}
        await driver.submit_line("go backtest")
        await driver.wait_until(lambda: driver.location[0] == "backtest")
