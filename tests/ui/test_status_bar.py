"""The tab bar and the footer."""

import pytest

from stocktui.ui.actions import PANES
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import build_finished_run


@pytest.mark.parametrize("width", [80, 90, 110, 120, 150])
async def test_tab_bar_shows_every_pane_without_truncation(width):
    async with start_app(size=(width, 24)) as driver:
        tab_bar = driver.app.main_screen.tabs.to_plain_text()
    assert "…" not in tab_bar
    for entry in PANES.values():
        assert (entry.title if width >= 110 else entry.short_title) in tab_bar


async def test_the_footer_suggests_the_next_steps_at_80_columns():
    async with start_app(build_finished_run()) as driver:
        for key, expected_hints in [
            ("4", "5 scores"),
            ("5", "G tune 7 backtest"),
            ("7", "O orders ,. adjust"),
        ]:
            await driver.press(key)
            assert expected_hints in " ".join(driver.app.main_screen.footer.to_plain_text().split())
        assert not {"By symbol", "Start days"} & driver.app.main_screen.pane.views.keys()
