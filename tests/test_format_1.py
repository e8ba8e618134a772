"""Runs, cache and config that were stored in format 1 load completely."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import stocktui
from stocktui.engine.data.watchlists import list_watchlists
from stocktui.engine.models.registry import MODELS
from stocktui.engine.models.tabular import Linear
from stocktui.engine.storage.run_index import list_runs
from stocktui.engine.storage.trials import count_trials
from stocktui.engine.training.inference import predict_from_saved_models
from stocktui.engine.training.stage_runner import StageRunner
from stocktui.engine.workflows.export import export_run
from stocktui.ui.state.preferences import Preferences


@pytest.fixture(autouse=True)
def format_1_home(home):
    shutil.copytree(Path(__file__).parent / "format_1/home", home)


def assert_equals_stored_forecast(forecasts, run):
    expected = pd.read_parquet(run.path / "next.parquet")
    pd.testing.assert_frame_equal(forecasts[expected.columns], expected, rtol=1e-4, atol=1e-6)


def predict_from_stored_bars(run, **options):
    return predict_from_saved_models(run, {symbol: run.bars(symbol) for symbol in run.symbols}, **options)


def test_the_run_opens_backtests_and_exports(tmp_path):
    (run,) = list_runs()
    assert (run.metadata["name"], run.status, run.config.features) == (
        "first",
        "done",
        ("gap", "rsi_6", "return_1"),
    )
    assert len(run.open_journal().read()) == len(run.journal_path.read_text().splitlines())
    table = pd.read_csv(run.path / "predictions.csv")
    assert list(run.predictions()["pred_close"].dropna()) == pytest.approx(list(table["pred_close"].dropna()))
    assert stocktui.open_run(run).summary()["days"] == table["date"].nunique()
    assert len(stocktui.backtest(run).curves) >= table["date"].nunique()
    assert {"report.html", "record.csv"} <= {path.name for path in export_run(run, tmp_path / "out")}


def test_the_run_forecasts_from_its_saved_models(monkeypatch):
    monkeypatch.setattr(
        StageRunner, "_fit_model", lambda self, name, *_, **__: pytest.fail(f"{name} was trained")
    )
    run = stocktui.open_run("first")
    assert_equals_stored_forecast(stocktui.predict(run), run)
    for _ in range(2):
        assert_equals_stored_forecast(predict_from_stored_bars(run), run)


def test_every_model_forecasts_from_its_format_1_file(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "format_1_all_models.tar.xz") as archive:
        archive.extractall(tmp_path / "run")
    stage_names = {path.name.rpartition("-")[0] for path in (tmp_path / "run").rglob("*.skops")}
    assert len(stage_names & MODELS.keys()) == 16
    monkeypatch.setattr(
        StageRunner, "_fit_model", lambda self, name, *_, **__: pytest.fail(f"{name} was refitted")
    )
    run = stocktui.open_run(tmp_path / "run")
    # The first forecast exports the models, and the second uses the exported ones.
    for _ in range(2):
        assert_equals_stored_forecast(predict_from_stored_bars(run), run)


def test_the_stored_trial_is_not_counted_twice():
    run = stocktui.open_run("first")
    assert count_trials(run) == 1


def test_saved_models_that_no_longer_reproduce_the_forecast_are_refitted_with_a_warning(monkeypatch):
    fit = Linear.fit

    def fit_with_halved_weights(self, fold):
        fit(self, fold)
        self.weights = self.weights / 2

    outputs = Linear.outputs
    monkeypatch.setattr(Linear, "fit", fit_with_halved_weights)
    monkeypatch.setattr(
        Linear, "outputs", lambda self, *arguments: 2 * outputs(self, *arguments) - self.intercepts
    )
    run, events = stocktui.open_run("first"), []
    expected = run.next().set_index("model")
    actual = predict_from_stored_bars(run, emit=events.append).set_index("model")
    assert actual.loc["linear", "sigma"] == pytest.approx(expected.loc["linear", "sigma"], rel=1e-4)
    assert any("fitted again" in event.text for event in events if getattr(event, "warning", False))


def test_the_cache_and_the_config_open():
    (bars,) = stocktui.load("600999.SH", offline=True)
    pd.testing.assert_frame_equal(bars.frame, stocktui.open_run("first").bars("600999.SH").frame)
    assert list_watchlists() == {"mine": ["600999.SH", "demo"]}
    assert Preferences.load() == Preferences("light", "red", "blocks", {"run": "f5"})
