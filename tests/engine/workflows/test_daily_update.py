from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.calendars import get_next_trading_day
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.events import UnitFailed
from stocktui.engine.reporting.progress import get_warning_text
from stocktui.engine.storage.forward_outcomes import get_forecast_deadline
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.daily_update import run_daily_update
from stocktui.engine.workflows.export import export_run
from stocktui.engine.workflows.predict import predict_next
from stocktui.engine.workflows.train import train_run
from tests.engine.backtest.builders import build_bars, build_forecasts
from tests.engine.helpers import score_forward_test
from tests.engine.storage.builders import run_command

ROWS = [
    ("2024-02-07", 10, 10),
    ("2024-02-08", 10, 10),
    ("2024-02-19", 9.5, 9.69, 9.5),
    ("2024-02-20", 9.7, 9.8),
]
MARKETS = {"600000.SH": "cn"}


def parse_time(text):
    return datetime.fromisoformat(text)


def get_beijing_time(date, hour):
    return (pd.Timestamp(date) + pd.Timedelta(hours=hour)).tz_localize("Asia/Shanghai")


def build_forecast(row, pred_return=0.01):
    bars = build_bars("600000.SH", ROWS)
    table = build_forecasts(
        bars, pred_return, pred_close=bars.frame["close"].to_numpy()[:-1] * (1 + pred_return)
    )
    return table[row : row + 1].assign(actual_return=float("nan"), actual_close=float("nan"))


@pytest.mark.parametrize(
    ("market", "origin", "expected"),
    [
        ("cn", "2024-02-08", "2024-02-19T00:00Z"),
        ("us", "2024-07-03", "2024-07-05T12:00Z"),
        ("crypto", "2024-07-05", "2024-07-06T01:00Z"),
    ],
)
def test_the_deadline_is_before_the_next_open(market, origin, expected):
    assert get_forecast_deadline(market, pd.Timestamp(origin)) == parse_time(expected)


def test_only_the_first_forecast_is_stored_and_a_late_one_is_not_scored():
    run = RunDirectory.create(RunConfig.from_settings())
    log = ForwardTestLog(run)
    assert log.record_forecasts(build_forecast(1), MARKETS, parse_time("2024-02-18T23:00+08:00")) == {
        "600000.SH"
    }
    assert log.record_forecasts(build_forecast(1, 0.02), MARKETS, parse_time("2024-02-19T16:00+08:00")) == {
        "600000.SH"
    }
    assert log.record_forecasts(build_forecast(2), MARKETS, parse_time("2024-02-20T10:00+08:00")) == set()
    assert score_forward_test(run) == {"kept": 2, "late": 1, "waiting": 1, "scored": 0, "summary": None}
    log.record_outcomes([build_bars("600000.SH", ROWS)])
    log.record_outcomes([build_bars("600000.SH", ROWS[2:])])
    assert log.read_table()["pred_return"].tolist() == [0.01, 0.01]
    result = score_forward_test(run)
    # The dividend does not row_count as forecast error: 9.50 x 1.01 against 9.69.
    assert (result["scored"], result["summary"]["leaderboard"][0]["rmse"]) == (1, pytest.approx(0.095))


def test_daily_updates_extend_the_forward_test_from_a_growing_file(tmp_path, capsys, monkeypatch):
    table, path = simulate_bars(700, 1, events=False).sort_values("trade_date"), tmp_path / "prices.csv"
    dates = pd.to_datetime(table["trade_date"].astype(str)).tolist()
    table[:697].to_csv(path, index=False)
    run = train_run(
        RunConfig.from_settings(sources=str(path), models="linear", preset="quick", end=dates[696].date())
    )
    for row_count in (697, 698, 699):
        table[:row_count].to_csv(path, index=False)
        result = run_daily_update(
            run, now=(dates[row_count - 1] + pd.Timedelta(hours=18)).tz_localize("Asia/Shanghai")
        )
        assert [(row["date"], row["live"]) for row in result["next"]] == [
            (f"{dates[row_count]:%Y-%m-%d}", True)
        ]
    forecast_files = {file: file.read_bytes() for file in run.path.glob("record/forecasts-*")}

    table.to_csv(path, index=False)
    message = run_command(capsys, "evening", run.id, "--out", tmp_path / "next.csv", status=3)
    assert f"{dates[-1]:%Y-%m-%d}" in message and not (tmp_path / "next.csv").exists()
    assert set(run.path.glob("record/forecasts-*")) == set(forecast_files)

    during_next_session = get_beijing_time(get_next_trading_day("cn", dates[-1]), 10)
    monkeypatch.setattr(
        "stocktui.engine.workflows.daily_update.run_daily_update",
        partial(run_daily_update, now=during_next_session),
    )
    run_command(capsys, "evening", run.id, "--out", tmp_path / "next.csv")
    scores = score_forward_test(run)
    assert (scores["scored"], scores["waiting"], scores["late"]) == (3, 0, 1)
    assert pd.read_csv(tmp_path / "next.csv")["live"].tolist() == [False]
    assert len(forecast_files) == 3 and all(
        file.read_bytes() == content for file, content in forecast_files.items()
    )
    export_run(run, tmp_path / "out", ["csv"])
    live_rows = pd.read_csv(tmp_path / "out" / "record.csv").query("live and model == 'linear'")
    assert (100 * live_rows["actual_return"]).tolist() == pytest.approx(
        table["pct_chg"][697:].tolist(), abs=1e-3
    )
    path.unlink()
    assert "prices.csv" in run_command(capsys, "evening", run.id, status=2)


def test_a_forecast_made_after_an_unlisted_session_is_not_live():
    run = RunDirectory.create(RunConfig.from_settings())
    log = ForwardTestLog(run)
    assert log.record_forecasts(build_forecast(1), MARKETS, parse_time("2024-02-18T23:00+08:00")) == {
        "600000.SH"
    }
    rows = [*ROWS[:2], ("2024-02-18", 10, 10.5)]
    log.record_outcomes([replace(build_bars("600000.SH", rows), market="cn")])
    assert score_forward_test(run) == {"kept": 1, "late": 1, "waiting": 0, "scored": 0, "summary": None}


def test_an_incomplete_or_unfinished_bar_is_not_recorded(tmp_path):
    table, path = simulate_bars(700, 1, events=False), tmp_path / "prices.csv"
    table["net_mf_vol"] = np.random.default_rng(0).normal(size=700)
    dates = table["trade_date"].tolist()
    table[:698].to_csv(path, index=False)
    run = train_run(RunConfig.from_settings(sources=str(path), models="linear", preset="quick"))

    table[:699].assign(net_mf_vol=table["net_mf_vol"][:698]).to_csv(path, index=False)
    with pytest.raises(InputError, match="net_mf_vol"):
        run_daily_update(run, now=get_beijing_time(dates[698], 18.5))
    assert ForwardTestLog(run).read_table().empty

    table[:699].to_csv(path, index=False)
    (complete,) = run_daily_update(run, now=get_beijing_time(dates[698], 19.5))["next"]
    assert complete["live"]

    table.to_csv(path, index=False)
    result = run_daily_update(run, now=get_beijing_time(dates[699], 11))
    assert result["next"] == [complete]
    assert (result["record"]["kept"], result["record"]["scored"]) == (1, 0)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_halted_symbol_is_reported_and_the_others_are_recorded(tmp_path, pooled):
    tables = {f"SIM00{seed}": simulate_bars(700, seed, f"SIM00{seed}", events=False) for seed in (1, 2, 3)}
    paths = [str(tmp_path / f"{symbol}.csv") for symbol in tables]
    for path, table in zip(paths, tables.values(), strict=True):
        table[:699].to_csv(path, index=False)
    run = train_run(RunConfig.from_settings(sources=paths, models="linear", preset="quick", pooled=pooled))
    now, events = get_beijing_time(tables["SIM001"]["trade_date"].iloc[-1], 20), []
    with pytest.raises(InputError, match="3 symbols"):
        run_daily_update(run, now=now)

    tables["SIM001"].to_csv(paths[0], index=False)
    tables["SIM003"].to_csv(paths[2], index=False)
    result = run_daily_update(run, emit=events.append, now=now)
    assert {row["symbol"]: row["live"] for row in result["next"]} == {"SIM001": True, "SIM003": True}
    assert [row["rank"] for row in result["next"]] == ([1, 2] if pooled else [None, None])
    assert [failure["source"] for failure in result["failed"]] == ["SIM002"]
    assert [event.unit for event in events if isinstance(event, UnitFailed)] == ["SIM002"]
    assert set(ForwardTestLog(run).read_table()["symbol"]) == {"SIM001", "SIM003"}


def test_a_simulated_sample_is_forecast_and_not_recorded(capsys):
    run = train_run(RunConfig.from_settings(sources="demo:sim1", models="linear", preset="quick"))
    result = run_command(capsys, "evening", run.id, "--json")
    assert ([row["live"] for row in result["next"]], result["record"]["kept"]) == ([False], 0)


@pytest.mark.parametrize("distorted_part", [None, "training bars", "new bars"])
def test_a_forward_test_on_distorted_bars_gives_no_verdict_of_skill(distorted_part):
    table = simulate_bars(300, 1, "600000.SH", events=False).sort_values("trade_date")
    (bars,) = stocktui.load(table)
    run = RunDirectory.create(RunConfig.from_settings())
    if distorted_part == "training bars":
        run.update_metadata(distorted=[bars.symbol])
    closes = bars.frame["close"].to_numpy()
    # Forecasts that know a fraction of each return would beat the baseline on undistorted bars.
    pred_returns = 0.1 * (closes[1:] / closes[:-1] - 1)
    forecasts = pd.concat(
        build_forecasts(bars, returns, pred_close=closes[:-1] * (1 + returns)).assign(model=model)
        for model, returns in ((run.config.primary_model, pred_returns), ("no-change", 0.0))
    )
    log = ForwardTestLog(run)
    log.record_forecasts(forecasts, MARKETS, parse_time("2000-01-01T00:00Z"))
    log.record_outcomes([replace(bars, distorted=distorted_part == "new bars")])
    summary = score_forward_test(run)["summary"]
    assert summary["flaw"] == ("distorted" if distorted_part else "")
    assert (summary["verdicts"]["close"]["result"] == "beats_baseline") == (distorted_part is None)


def test_an_index_that_a_pool_excluded_is_skipped_without_a_warning(tmp_path):
    symbols = ["600001.SH", "600002.SH", "600003.SH", "000300.SH"]
    table = pd.concat(simulate_bars(700, seed, symbol, events=False) for seed, symbol in enumerate(symbols))
    path = tmp_path / "prices.csv"
    table.to_csv(path, index=False)
    run = train_run(RunConfig.from_settings(sources=str(path), models="linear", preset="quick", pooled=True))
    assert run.symbols == symbols[:3]
    events = []
    assert set(predict_next(run, emit=events.append)["symbol"]) == set(run.symbols)
    result = run_daily_update(run, emit=events.append, now=get_beijing_time(table["trade_date"].max(), 20))
    assert (sorted(row["rank"] for row in result["next"]), result["failed"]) == ([1, 2, 3], [])
    assert [event for event in events if get_warning_text(event)] == []
