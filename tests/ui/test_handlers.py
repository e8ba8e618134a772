"""The action handlers, driven by keys. Tests that train use a model that does not import TensorFlow."""

import gc
import shlex
import threading
import tomllib
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import Cancelled
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.data.vendors.tushare_token import locate_token
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.storage.backups import get_backup_path
from stocktui.engine.storage.run_index import list_runs
from stocktui.engine.storage.trials import count_trials
from stocktui.engine.workflows.backtest import run_backtest
from stocktui.engine.workflows.reevaluation import read_summary
from stocktui.ui.actions import PANES
from stocktui.ui.app import StockApp
from stocktui.ui.state.app_state import StartupConfig
from stocktui.ui.state.run_results import RunResults, StoredRun
from stocktui.ui.worker_process import server as worker_server
from tests.engine.data.vendors.fake_tushare_server import TOKEN, FakeTushareServer
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market
from tests.ui.app_driver import AppDriver, start_app
from tests.ui.scripted_runs import build_finished_run

FAST_SETTINGS = {"preset": "quick", "models": "linear", "selection_trees": 4}


@pytest.fixture
def prices_path():
    simulate_bars(600, 1).to_csv("my prices.csv", index=False)
    return "my prices.csv"


async def test_one_key_trains_the_first_sample_on_first_start():
    async with start_app(**FAST_SETTINGS, start="2014-01-01") as driver:
        await driver.press("enter")
        await driver.wait_for_text("Forecast against actual · SP500")
        await driver.wait_for_text("Next 2019-01-02")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no file"), ("", "empty"), ("date,close\n2018-01-02,10\n2018-01-03,10.1\n", "days")],
)
async def test_a_bad_file_is_explained_in_the_app(content, cause):
    if content is not None:
        Path("bad.csv").write_text(content)
    async with start_app(**FAST_SETTINGS, sources="bad.csv") as driver:
        await driver.wait_for_text("Error")
        await driver.wait_until_idle()
        assert cause in driver.app.state.error
        assert "".join(driver.app.state.error.split()) in driver.normalized_text.replace(" ", "")
        assert "r run" in driver.normalized_text
        is_unreadable = cause != "days"
        assert ("Sources" in driver.normalized_text) == is_unreadable
        assert len(list_runs()) == (0 if is_unreadable else 1)


async def test_every_view_is_displayed_before_the_config_is_imported(monkeypatch):
    monkeypatch.setattr(StockApp, "_run_startup", AsyncMock())
    async with StockApp(StartupConfig(("demo",))).run_test() as pilot:
        driver = AppDriver(pilot)
        async for _ in driver.iterate_views():
            assert "AttributeError" not in driver.text
        assert isinstance(driver.app.state.config, StartupConfig)


async def test_opening_completes_a_path_and_previews_the_source(prices_path):
    async with start_app(size=(120, 36)) as driver:
        await driver.press("o", "m", "y", "tab", "enter")
        await driver.wait_for_text("Parsing and cleaning notes")
        assert "Simulated data" in driver.normalized_text
        assert driver.app.state.draft_config.sources == (prices_path,)
        assert not list_runs()


async def test_a_new_source_does_not_inherit_leakage_options_and_invalid_files_are_listed(prices_path):
    async with start_app(
        build_finished_run(fill_calendar=True, end="2018-12-31"), (120, 36), seed=3
    ) as driver:
        await driver.press("o")
        await driver.submit_line(f"{prices_path},absent.csv")
        await driver.wait_for_text("• absent.csv")
        assert len(driver.app.state.load_warnings) == 1
        assert driver.app.state.draft_config == RunConfig.from_settings(
            sources=(prices_path, "absent.csv"), seed=3
        )


async def test_the_token_prompt_is_masked_and_the_download_is_retried(monkeypatch):
    with FakeTushareServer({"daily": simulate_bars(300, 7, "920001.BJ", "2022-01-04")}) as server:
        monkeypatch.setenv("STOCKTUI_TUSHARE_URL", server.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        async with start_app() as driver:
            await driver.press("o")
            await driver.submit_line("920001")
            await driver.wait_for_text("Paste your Tushare token")
            await driver.press(*TOKEN)
            assert TOKEN[:5] not in driver.text
            assert "•" * len(TOKEN) in driver.text
            await driver.press("enter")
            await driver.wait_for_text("Prices · 920001.BJ")
    assert locate_token()[0] == TOKEN


async def test_the_form_rejects_an_invalid_value():
    async with start_app() as driver:
        await driver.press("s")
        await driver.submit_line("horizon")
        await driver.submit_line("99")
        await driver.wait_for_text("less than or equal to 20")
        await driver.press("backspace", "enter")
        await driver.submit_line("pooled")
        await driver.press("ctrl+s")
        assert driver.app.state.draft_config == RunConfig.from_settings(horizon=9, pooled=True)


async def test_a_new_source_inherits_a_preset_but_not_what_it_implies_for_a_universe():
    async with start_app(build_finished_run(pooled=True, seed=4), seed=3) as driver:
        await driver.press("s")
        await driver.submit_line("preset=quick seed=0")
        await driver.press("ctrl+s")
        assert driver.app.state.base_config == RunConfig.from_settings(preset="quick")


async def test_a_key_burst_is_handled_in_order():
    runs = [build_finished_run(seed=seed) for seed in range(2)]
    async with start_app() as driver:
        await driver.send_key_burst(
            "s", *"junk", "ctrl+u", *"seed=5", "enter", *"horizon=2", "enter", "enter"
        )
        await driver.wait_until(lambda: driver.app.screen is driver.app.main_screen)
        await driver.wait_for_workers()
        assert driver.app.state.draft_config == RunConfig.from_settings(seed=5, horizon=2)
        await driver.press("9")
        await driver.send_key_burst("down", "space")
        assert driver.app.state.marked_runs == (str(runs[0].path),)


async def test_an_instant_what_if_trains_nothing_and_matches_the_backtest():
    run = build_finished_run()
    async with start_app(run, (120, 36)) as driver:
        await driver.press("w")
        await driver.submit_line("slippage=0.004")
        await driver.press("enter")
        await driver.wait_for_text("nothing was trained")
        old, new = (
            run_backtest(run, run.config.with_changes(slippage=slippage)).statistics
            for slippage in (0.0005, 0.004)
        )
        assert (
            f"{METRICS['total_return'].label} {old['total_return']:+.2%} {new['total_return']:+.2%}"
            in driver.normalized_text
        )
        assert "2 trials" in driver.normalized_text
        await driver.press("w")
        await driver.submit_line("score_start=2018-05-01")
        await driver.press("enter", "5")
        assert "22 test days, 2018-05-01 to" in driver.normalized_text
    assert len(list_runs()) == 1


async def test_a_what_if_raises_the_trial_count_of_the_reference_run():
    run = build_finished_run()
    async with start_app(run, size=(120, 36)) as driver:
        await driver.press("7", "w")
        await driver.submit_line("threshold=0.001")
        await driver.press("enter")
        await driver.wait_for_text("Side by side")
        await driver.press("z")
        await driver.wait_for_text(f"{METRICS['tries'].label} 2 2")
        deflated = run_backtest(run, run.config).statistics["deflated_sharpe"]
        assert (
            f"{METRICS['deflated_sharpe'].label} {format_metric('deflated_sharpe', deflated)}"
            in driver.normalized_text
        )


def test_reading_results_records_no_trial():
    run = build_finished_run()
    results = RunResults(StoredRun(run), run.config.with_changes(slippage=0.004))
    assert results.summary["tries"] == results.backtest.outcome.trial_count == 2
    assert count_trials(run) == 1


async def test_resume_repairs_a_damaged_run_from_the_history():
    run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear")
    expected = read_summary(run)
    (run.path / "summary.json").write_bytes(b"{")
    async with start_app() as driver:
        await driver.app.main_screen.open_pane("history")
        await driver.wait_for_text("damaged")
        await driver.press("u")
        await driver.wait_for_notification("Rebuilt")
        await driver.wait_until_idle()
    assert read_summary(run) == expected


async def test_thirty_what_ifs_are_all_counted_and_superseded_results_are_freed():
    run = build_finished_run()
    async with start_app(run) as driver:
        await driver.press("7", ".", *["."] * 30)
        config = driver.app.state.config
        assert config == run.config.with_changes(threshold=0.006)
        assert (
            format_metric("final_equity", run_backtest(run, config).statistics["final_equity"])
            in driver.normalized_text
        )
        assert count_trials(run) == 31
        gc.collect()
        live_results = [item for item in gc.get_objects() if isinstance(item, RunResults)]
        assert sum(results.run_directory is run for results in live_results) <= 4


async def test_closed_dialogs_do_not_leak_style_caches():
    async with start_app(build_finished_run()) as driver:
        # The app otherwise mounts the hidden panes one by one, while the caches are counted.
        for pane_id in PANES:
            await driver.app.main_screen.mount_pane(pane_id)
        counts = []
        for _ in range(8):
            await driver.press("w")
            await driver.pilot.pause()
            await driver.press("escape")
            gc.collect()
            counts.append(sum(type(item).__name__ == "StylesCache" for item in gc.get_objects()))
        assert 0 < min(counts[-2:]) <= max(counts[:2])


async def test_what_if_scenario_sweep_and_audit_show_their_results(prices_path):
    async with start_app(size=(120, 36), **FAST_SETTINGS, sources=(prices_path,)) as driver:
        await driver.wait_for_text("Verdict close:")
        await driver.wait_until_idle()
        await driver.press("w")
        await driver.submit_line("keep=2")
        await driver.press("enter")
        await driver.wait_for_text("shared days")
        new, old = list_runs()
        assert (new.metadata["parent"], new.config.keep) == (old.id, 2)
        await driver.wait_until_idle()

        await driver.press("n", "enter")
        await driver.wait_for_text("after a -3% day at 2 times the average volume")
        forecast = driver.app.state.scenario.predictions.query("model == 'linear'").iloc[0]
        assert forecast.date > new.next().date.max()
        await driver.wait_for_text(format_metric("sigma", forecast.sigma))

        await driver.press("g")
        await driver.submit_line("slippage=0,0.001 threshold=0,0.002")
        await driver.wait_until_idle()
        statistics = run_backtest(new, new.config.with_changes(slippage=0.001, threshold=0.002)).statistics
        heat_maps = driver.app.main_screen.pane.panels["heat_maps"].to_plain_text()
        assert f"{statistics['total_return']:+.2%}" in heat_maps
        assert METRICS["accuracy_gained"].label in heat_maps
        assert METRICS["accuracy"].label not in heat_maps
        assert " 6 trials" in driver.normalized_text

        await driver.press("a")
        await driver.wait_for_text("Checked every feature")
        assert driver.app.state.audit.result["status"] == "passed"


async def test_a_forecast_title_names_the_end_setting(prices_path):
    async with start_app(size=(120, 36), **FAST_SETTINGS, sources=(prices_path,), end="2099-01-01") as driver:
        await driver.wait_for_text("Verdict close:")
        await driver.wait_until_idle()
        await driver.press("f")
        await driver.wait_for_text("from the bars up to 2099-01-01, the run's end")


async def test_a_paper_is_reproduced_from_the_app(monkeypatch):
    calls = []

    def fake_reproduce_paper(paper, sources, ablate, **_):
        calls.append((paper, sources, ablate))
        scores = {"lstm-tcn": {"rmse": 0.81, "mape_pct": 1.1}, "no-change": {"rmse": 0.59, "mape_pct": 0.7}}
        metadata = {"paper": paper, "title": "The next close", "rows": 421, "test_rows": 127, "notes": []}
        results = {"claims": scores, "as_written": scores, "without": {}, "verdicts": {}}
        return {**metadata, **results, "shortcuts": ["fill_calendar"]}

    monkeypatch.setattr("stocktui.engine.workflows.reproduce.reproduce_paper", fake_reproduce_paper)
    async with start_app() as driver:
        await driver.press("p", "enter", "enter")
        await driver.wait_for_text("421 rows, of which 127")
        assert "lstm-tcn 0.8100 0.8100" in driver.normalized_text
        assert "as written: 0.8100, against 0.5900" in driver.normalized_text
        assert "Leakage options are enabled (fill_calendar)" in driver.normalized_text
    assert calls == [("lstm-tcn", ("601318.SH",), False)]


async def test_quitting_mid_run_requires_confirmation_and_a_second_run_is_rejected(monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def fake_train_run(config, cancel, run):
        started.set()
        cancel.wait()
        stopped.set()
        raise Cancelled

    monkeypatch.setattr("stocktui.engine.workflows.train.train_run", fake_train_run)
    async with start_app(sources="demo") as driver:
        await driver.wait_until(started.is_set)
        await driver.press("r")
        await driver.wait_for_text("is still running")
        assert len(list_runs()) == 1
        await driver.press("q", "escape")
        assert driver.app.is_running
        await driver.press("q")
        await driver.wait_for_text("enter stop and quit")
        await driver.press("enter")
        await driver.wait_until(lambda: driver.app.return_code == 0)
    assert stopped.wait(60)


async def test_cancelling_does_not_wait_for_imports():
    with worker_server._import_lock:
        async with start_app(sources="demo") as driver:
            await driver.press("x")
            await driver.wait_for_text("The run was cancelled")
            assert "r run" in driver.normalized_text
    assert list_runs()[0].status == "cancelled"


async def test_runs_are_named_filtered_compared_reopened_and_deleted():
    runs = [build_finished_run(seed=seed) for seed in range(3)]
    async with start_app(size=(120, 36)) as driver:
        await driver.press("9", "N")
        await driver.submit_line("chosen")
        assert runs[2].metadata["name"] == "chosen"
        await driver.press("space", "down", "space", "down", "space", "C")
        await driver.wait_for_text("seed 2 1 0")
        await driver.wait_for_text("run 2 against chosen")
        assert "━ chosen ━ run 2 ━ run 3 ━ actual" in driver.normalized_text
        await driver.press("9", "/")
        await driver.submit_line("seed=1")
        assert driver.panel.content.keys == [str(runs[1].path)]
        await driver.press("enter")
        await driver.wait_for_text("Forecast against actual")
        await driver.press("9", "D", "escape")
        assert runs[1].path.exists()
        await driver.press("D", "enter")
        await driver.wait_for_text("No run matches")
        assert [run.id for run in list_runs()] == [runs[2].id, runs[0].id]
        assert (driver.app.state.run, driver.app.state.compared) == (None, ())


async def test_a_run_with_unreadable_metadata_can_be_deleted():
    run = build_finished_run()
    for path in (run.path / "run.json", get_backup_path(run.path / "run.json")):
        path.write_text("")
    async with start_app() as driver:
        await driver.press("9")
        await driver.wait_for_text("damaged")
        await driver.press("D", "enter")
        await driver.wait_for_text("No runs yet")
    assert not (run.path / "config.toml").exists()


async def test_the_config_is_copied_and_the_run_exported():
    run = build_finished_run(seed=4)
    async with start_app(run) as driver:
        await driver.press("c", "y")
        assert shlex.split(driver.app.clipboard)[-2:] == ["--seed", "4"]
        await driver.press("c", "t")
        assert RunConfig.from_settings(**tomllib.loads(driver.app.clipboard)) == run.config
        await driver.press("e")
        await driver.submit_line("out")
        await driver.wait_for_text("Wrote")
    assert {path.suffix for path in Path("out").iterdir()} >= {".csv", ".json", ".html"}
