"""Typed and pasted input in dialogs."""

from pathlib import Path

import pytest
from textual import events

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.setting_groups import MAIN_GROUP, SETTING_FIELDS, SETTING_GROUPS
from stocktui.engine.data.watchlists import save_watchlist
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.source_catalog import build_source_catalog, split_sources
from stocktui.ui.widgets.item_bar import Notice
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import build_finished_run


@pytest.mark.parametrize(
    ("input_text", "expected_sources"),
    [
        ("601318 000001", ("601318", "000001")),
        ("a b.csv, demo", ("a b.csv", "demo")),
        ("'sp ace/a b.csv' demo", ("sp ace/a b.csv", "demo")),
        (r"sp\ ace/a.csv", ("sp ace/a.csv",)),
        ("o'clock.csv", ("o'clock.csv",)),
        ("@my list", ("@my list",)),
    ],
)
def test_split_sources_handles_separators_quotes_and_watchlists(input_text, expected_sources):
    save_watchlist("my list", ["demo"])
    assert split_sources(input_text) == expected_sources


async def paste_text(driver, text):
    driver.app.post_message(events.Paste(text))
    await driver.wait_for_workers()


async def test_all_pasted_assignments_apply_and_only_they_change_the_base_config():
    async with start_app(build_finished_run(end="2018-12-31", refit="never")) as driver:
        await driver.press("s")
        await paste_text(driver, "window=20\nseed=3\n")
        await driver.press("enter", "enter")
        assert (driver.app.state.draft_config.window, driver.app.state.draft_config.refit) == (20, "never")
        assert driver.app.state.base_config == RunConfig.from_settings(window=20, seed=3)


async def test_paste_replaces_the_suggested_source_of_a_paper():
    async with start_app() as driver:
        await driver.press("p", "enter")
        await paste_text(driver, "mine.csv")
        assert driver.app.screen.search_input.value == "mine.csv"


async def test_invalid_input_keeps_the_displayed_run_and_records_no_trial(home):
    async with start_app(build_finished_run()) as driver:
        await driver.press("o")
        await driver.submit_line("nosuch.csv")
        await driver.wait_for_notification("nosuch.csv")
        await driver.press("w")
        await driver.submit_line("trade_model=nosuch")
        await driver.press("enter")
        await driver.wait_for_notification("'nosuch'")
        assert driver.app.state.results.summary["tries"] == 1
        assert not list(Path(home, "tries").glob("*.json"))


async def test_tab_completes_the_common_prefix_and_then_the_selected_row():
    for name in ("601318.SH.2007.csv", "601318.SH.csv"):
        Path(name).touch()
    async with start_app() as driver:
        await driver.press("o", "6", "tab")
        assert driver.app.screen.search_input.value == "601318.SH."
        await driver.press("down", "tab")
        assert driver.app.screen.search_input.value == "601318.SH.csv"


@pytest.mark.parametrize("dialog_key", ["s", "w", "ctrl+p"])
async def test_arrow_keys_move_the_cursor_in_list_dialogs(dialog_key):
    async with start_app(build_finished_run()) as driver:
        await driver.press(dialog_key)
        await driver.send_key_burst("down", "down", "pagedown", "up")
        assert driver.app.screen.table.cursor == 11
        await driver.press("pageup")
        assert driver.app.screen.table.cursor == 1


async def test_duplicate_run_name_is_rejected():
    build_finished_run().update_metadata(name="taken")
    async with start_app(run := build_finished_run()) as driver:
        await driver.press("9", "N")
        await driver.submit_line("taken")
        assert isinstance(driver.app.screen, InputDialog)
        assert "taken" in driver.app.screen.query_one(Notice).to_plain_text()
    assert run.metadata["name"] == ""


async def test_short_description_has_no_ellipsis_beside_a_long_file_name():
    file_name = f"{'a' * 40}.csv"
    Path(file_name).touch()
    async with start_app() as driver:
        await driver.press("o")
        (line,) = (line for line in driver.app.screen.table.build_lines() if file_name in line.text)
        assert line.text.split() == [file_name, "File"]


def test_files_of_the_working_directory_are_listed_within_the_first_rows():
    Path("prices.csv").touch()
    assert build_source_catalog().keys[:4] == ["demo", "demo:universe", "universe:csi300", "prices.csv"]


async def test_settings_list_the_main_group_and_the_changes_until_a_group_is_expanded():
    async with start_app() as driver:
        await driver.press("s")
        await driver.submit_line("window=7")
        form = driver.app.screen
        groups = [group for group in SETTING_GROUPS if group != MAIN_GROUP]
        assert form.table.content.keys[1:] == [*SETTING_GROUPS[MAIN_GROUP], "window", *groups]
        assert f"window 7 was {RunConfig.from_settings().window}" in driver.normalized_text
        for group in groups:
            form.select_row(group)
        assert sorted(form.table.content.keys[1:]) == sorted([*SETTING_FIELDS, *groups])
        await driver.submit_line("models=lstmm")
        assert "lstmm" in form.query_one(Notice).to_plain_text()
