"""Forecasts from saved models."""

import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.features.daily_series import DailySeries
from stocktui.engine.training.stage_runner import StageRunner
from stocktui.engine.workflows.predict import _append_hypothetical_bar
from tests.engine.helpers import (
    FORECAST_COLUMNS,
    PRICE_COLUMNS,
    SMALL_MODEL_SETTINGS,
    assert_same_forecasts,
    parse_strict_json,
    simulate_market,
)

# The networks compute in single precision, and ONNX Runtime rounds differently from TensorFlow.
FLOAT32_TOLERANCE = 1e-6


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(
        StageRunner, "_fit_model", lambda self, name, *_, **__: pytest.fail(f"{name} was trained")
    )


def index_by_model(table):
    return table.set_index("model")[FORECAST_COLUMNS].sort_index()


def test_a_new_process_forecasts_without_the_training_libraries(full_run):
    files = set(full_run.path.rglob("*"))
    code = f"""
import sys, stocktui
from stocktui.engine.training.inference import predict_from_saved_models
run = stocktui.open_run({str(full_run.path)!r})
# A support vector regression has no exported form.
run.config = run.config.model_copy(update={{"models": tuple(set(run.config.models) - {{"svr", "blend"}})}})
forecasts = predict_from_saved_models(run, {{symbol: run.bars(symbol) for symbol in run.symbols}})
assert not {{"tensorflow", "sklearn", "skops", "scipy.special", "arch"}} & sys.modules.keys()
print(forecasts.to_json(orient="records", date_format="iso", double_precision=15))
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert process.stderr == ""
    actual = index_by_model(pd.DataFrame(parse_strict_json(process.stdout))).astype(float)
    expected = index_by_model(full_run.next()).drop(["svr", "blend"])
    assert_same_forecasts(actual, expected, FLOAT32_TOLERANCE)
    assert set(full_run.path.rglob("*")) == files


def test_unchanged_bars_give_exactly_the_stored_forecast(full_run):
    pd.testing.assert_frame_equal(stocktui.predict(full_run), full_run.next(), check_exact=True)
    corrected = simulate_market().iloc[:-20].copy()
    corrected.loc[corrected.index[-1], "vol"] *= 3
    assert not stocktui.predict(full_run, corrected).equals(full_run.next())


def test_newer_bars_give_the_forecasts_of_a_longer_run(full_run, monkeypatch):
    settings = {name: value for name, value in full_run.config if name != "sources"}
    longer = stocktui.run(simulate_market(), **settings).next()
    monkeypatch.setattr(StageRunner, "_fit_model", None)
    assert_same_forecasts(stocktui.predict(full_run, simulate_market()), longer, FLOAT32_TOLERANCE)
    # Only the latest rows, after a new price adjustment by the vendor.
    recent = simulate_market().tail(30)
    recent[PRICE_COLUMNS] *= 0.5
    difference = index_by_model(stocktui.predict(full_run, recent)) - index_by_model(longer)
    assert difference.loc[["no-change", "frequency", "har", "garch", "lstm"]].abs().max().max() < 1e-3


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (simulate_market(seed=2), "not the prices"),
        (simulate_market().tail(5), "days between"),
        (simulate_market().head(300), "newer bars"),
        (simulate_market()[["ts_code", "trade_date", "close"]], "lacks columns"),
        (simulate_market(symbol="SIM009").tail(5), "no model of SIM009"),
    ],
)
def test_incompatible_bars_are_rejected(full_run, no_training, frame, message):
    with pytest.raises(stocktui.InputError, match=message):
        stocktui.predict(full_run, frame)


@pytest.mark.parametrize("pattern", ["*.skops", "network-*.zip"])
def test_unloadable_checkpoints_are_written_again(full_run, tmp_path, pattern):
    copy = shutil.copytree(full_run.path, tmp_path / "copy")
    paths = list(copy.glob(f"folds/*/1/{pattern}"))
    for path in paths:
        path.write_bytes(b"from another version")
    actual, expected = (stocktui.scenario(run, 0.01) for run in (copy, full_run))
    assert_same_forecasts(actual, expected, FLOAT32_TOLERANCE)
    assert {zipfile.is_zipfile(path) for path in paths} == {True}


def test_a_deleted_source_falls_back_to_the_stored_bars(stock):
    run = stocktui.run(stock, **SMALL_MODEL_SETTINGS, models="linear")
    stock.unlink()
    with pytest.warns(UserWarning, match="the bars that the run stored"):
        assert_same_forecasts(stocktui.predict(run), run.next())


def test_a_scenario_starts_from_the_hypothetical_bar(full_run, no_training):
    stored_forecasts = full_run.next().set_index("model")
    flat, crash = (
        stocktui.scenario(full_run, *arguments).set_index("model") for arguments in ((0, 1), (-0.08, 3))
    )
    assert crash.loc["blend", "origin_date"] == stored_forecasts.loc["blend", "date"]
    assert crash.loc["no-change", "pred_close"] == pytest.approx(
        0.92 * stored_forecasts.loc["no-change", "pred_close"]
    )
    assert crash.loc["blend", "sigma"] > 1.05 * flat.loc["blend", "sigma"]
    with pytest.raises(stocktui.InputError, match="-100%"):
        stocktui.scenario(full_run, "-300%")


def test_volume_units_and_symbol_spelling_do_not_change_forecasts():
    stock = simulate_market(symbol="600001.SH").assign(extra=np.random.default_rng(0).normal(size=700))
    run = stocktui.run(stock[:-3], **SMALL_MODEL_SETTINGS, models="linear")
    recent = stock.tail(6).assign(ts_code="600001")
    in_shares = recent.assign(
        vol=recent["vol"] * 100, amount=recent["amount"] * 1000, extra=recent["extra"] * 100
    )
    with pytest.warns(UserWarning, match="no model of SIM001"):
        assert_same_forecasts(
            stocktui.predict(run, [simulate_market(), in_shares]), stocktui.predict(run, stock), 1e-6
        )
    with pytest.raises(stocktui.InputError, match="another unit"):
        stocktui.predict(run, in_shares.tail(3))


def test_a_scenario_defaults_to_the_first_trained_symbol():
    with pytest.warns(UserWarning, match="SIM007 is excluded"):
        run = stocktui.run(
            [simulate_market(60, symbol="SIM007"), simulate_market()], **SMALL_MODEL_SETTINGS, models="linear"
        )
    assert set(stocktui.scenario(run, -0.03)["symbol"]) == {"SIM001"}


def test_predicting_with_a_leakage_option_warns():
    run = stocktui.run(simulate_market()[:-9], **SMALL_MODEL_SETTINGS, models="linear", fit_on_all_rows=True)
    for rows in (695, 700):
        with pytest.warns(UserWarning, match="fit_on_all_rows"):
            stocktui.predict(run, simulate_market()[:rows])


def test_only_a_complete_pool_is_ranked(cli, tmp_path):
    files = [tmp_path / f"{seed}.csv" for seed in range(1, 6)]
    for seed, path in enumerate(files, 1):
        simulate_market(seed=seed, symbol=f"SIM00{seed}").to_csv(path, index=False)
    run = stocktui.run(files, **SMALL_MODEL_SETTINGS, models="linear", pooled=True)

    def get_ranks(*arguments):
        return [row["rank"] for row in parse_strict_json(cli(*arguments, "--json")[1])["next"]]

    assert get_ranks("predict", run.id) == [1, 2, 3, 4, 5]
    assert get_ranks("predict", run.id, *files[:2]) == [None, None]
    assert get_ranks("scenario", run.id, "--change", "-3%") == [None]
    assert "Rank " not in cli("scenario", run.id, "--change", "-3%")[1]


@pytest.mark.parametrize("change", [-0.09, 0.09])
def test_a_hypothetical_bar_trades_at_its_own_typical_price(change):
    (bars,) = stocktui.load(simulate_market(events=False))
    # With this trend, last month's mean price is within the hypothetical bar's range.
    frame, columns = bars.frame, ["open", "high", "low", "close", "pre_close", "amount"]
    month_factor = frame["close"].iloc[-1] * (1 + 0.8 * change) / frame["close"].iloc[-22:-1].mean()
    frame.loc[frame.index[-22:-1], columns] *= month_factor
    extended = _append_hypothetical_bar(bars, change, volume_factor=2)
    bar = extended.frame.iloc[-1]
    expected = np.log(bar["close"] / bar[["open", "high", "low", "close"]].mean())
    assert DailySeries(extended).close_over_vwap.iloc[-1] == pytest.approx(expected, abs=1e-5)
    assert bar["volume"] == pytest.approx(2 * frame["volume"].tail(22).mean())
