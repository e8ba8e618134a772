"""SVG snapshots of key screens. Regenerate them with `pytest tests/ui --snapshot-update`."""

import re
import time

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from stocktui.engine.config.run_config import RunConfig
from stocktui.ui.app import StockApp
from stocktui.ui.widgets import status_bar
from tests.ui.app_driver import AppDriver
from tests.ui.scripted_runs import ScriptedRun, build_finished_run


@pytest.fixture(autouse=True)
def fixed_clock_and_progress(monkeypatch):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    monkeypatch.setattr(status_bar, "EVENT_AGE_WARNING_SECONDS", float("inf"))
    monkeypatch.setattr("stocktui.engine.reporting.progress.ProgressTracker.fraction", 0.4)
    monkeypatch.setattr("stocktui.engine.reporting.progress.ProgressTracker.remaining_seconds", 75)


class SvgExtension(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def svg_snapshot(snapshot):
    return snapshot.use_extension(SvgExtension)


async def capture_screen(run, expected_text, *keys, size=(80, 24)):
    app = StockApp(RunConfig.from_settings(), run)
    async with app.run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_for_text(expected_text)
        await driver.press(*keys)
        app.clear_notifications()
        await driver.wait_for_workers()
        await driver.wait_for_workers()
        # Rich prefixes every CSS class with a hash of the content.
        return re.sub(r"\bterminal-\d+-", "terminal-", app.export_screenshot())


async def test_first_start(svg_snapshot):
    assert await capture_screen(None, "Welcome") == svg_snapshot


async def test_training_on_a_small_terminal(svg_snapshot):
    with ScriptedRun().start_run() as script:
        script.load_bars()
        script.eliminate_features()
        script.train_network()
        assert await capture_screen(script.run_directory, "validation loss") == svg_snapshot


async def test_charts_with_the_crosshair(svg_snapshot):
    assert (
        await capture_screen(build_finished_run(), "90% interval", "left", "left", size=(120, 36))
        == svg_snapshot
    )


async def test_the_leaderboard_in_the_light_theme(svg_snapshot):
    assert await capture_screen(build_finished_run(), "no-change", "t", "5") == svg_snapshot
