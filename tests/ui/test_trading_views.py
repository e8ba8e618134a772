"""The index, orders and risk in the Backtest pane, the commands and the export."""

import json
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import stocktui
from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.trials import count_trials
from stocktui.engine.workflows.export import export_run
from stocktui.engine.workflows.orders import compute_orders
from stocktui.ui.panes import backtest
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import build_bars, build_finished_run


def write_index(path="index.csv", rows=slice(None)):
    closes = build_bars("000300.SH", seed=9).frame["close"][rows]
    closes.to_csv(path)
    return closes


def get_last_date(run):
    return f"{run.next()['origin_date'].max():%Y-%m-%d}"


def test_a_benchmark_needs_no_training_and_is_one_trial():
    run, closes = build_finished_run(), write_index()
    result = stocktui.backtest(run, benchmark="index.csv")
    closes = closes[result.curves.index]
    assert result.relative["benchmark_return"] == pytest.approx(closes.iloc[-1] / closes.iloc[0] - 1)
    assert stocktui.backtest(run, benchmark=Path("index.csv").resolve()).relative == result.relative
    assert count_trials(run) == 2
    write_index("early.csv", slice(60))
    with pytest.raises(InputError, match=r"early\.csv has no bars from"):
        stocktui.backtest(run, benchmark="early.csv")


def test_the_export_has_the_index_the_orders_and_the_risk():
    run = build_finished_run(threshold=-0.5)
    write_index("<b>.csv")
    orders = compute_orders(run, [], 1e5, signal_date=get_last_date(run))
    config = run.config.with_changes(benchmark="<b>.csv", trade_every=3)
    files = {path.name: path for path in export_run(run, "out", config=config, orders=orders)}
    assert {"relative.csv", "start_days.csv", "turnover.csv", "risk_daily.csv", "orders.csv"} <= files.keys()
    document = json.loads(files["results.json"].read_text())
    assert document["orders"] == orders.to_json() and document["risk"]["var_99"] == orders.risk.var_99
    by_year = pd.read_csv(files["relative_by_year.csv"])
    assert by_year["days"].sum() == document["backtest"]["relative"]["days"]
    page = files["report.html"].read_text()
    assert all(f"<h2>{title}</h2>" in page for title in ("Against &lt;b&gt;", "Orders", "Risk"))


async def test_a_setting_is_stepped_within_the_view_that_shows_its_effect():
    run = build_finished_run()
    write_index()
    async with start_app(
        run,
        (160, 48),
    ) as driver:
        await driver.press("7", "v", ".", "end", "up", "up", "enter")
        await driver.submit_line("index.csv")
        await driver.wait_for_text("index with dividends")
        await driver.press("up", "up", ".", ".", ".")
        assert driver.app.main_screen.pane.current_view == "Excess"
        await driver.wait_for_text("of which dividends +2.5%")
        assert driver.app.state.config.benchmark_yield == 0.025


async def test_orders_are_planned_for_the_entered_account_and_saved():
    run = build_finished_run(threshold=0.5)
    Path("held.csv").write_text(f"symbol,shares\n{run.symbols[0]},300\n")
    async with start_app(run) as driver:
        await driver.press("7", "O")
        await driver.submit_line("missing.csv")
        await driver.wait_for_text("There is no file missing.csv")
        await driver.press("ctrl+u")
        for line in ("held.csv", "5,000", get_last_date(run)):
            await driver.submit_line(line)
        await driver.wait_for_text("1 sale of 6,417")
        await driver.press("E")
        await driver.submit_line("held.csv")
        await driver.wait_for_text("would overwrite the holdings file")
        await driver.press("ctrl+u")
        await driver.submit_line("orders.json")
        await driver.wait_for_notification("Wrote")
    document = json.loads(Path("orders.json").read_text())
    assert (document["cash"], document["orders"][0]["shares"]) == (5000, 300)


def test_the_trade_log_sums_the_final_dividend_taxes(monkeypatch):
    trades = pd.DataFrame(
        [
            ("A", "dividend tax", -1, ""),
            ("B", "buy", 500, ""),
            *((name, "dividend tax", -2.5, "owed") for name in "ABC"),
        ],
        columns=["symbol", "action", "value", "reason"],
    ).assign(date=pd.Timestamp("2020-07-31"), shares=100)
    trades = trades.reindex(columns=trades.columns.union(backtest.CURRENCY_COLUMNS))
    monkeypatch.setattr(backtest, "get_backtest", lambda state: SimpleNamespace(trades=trades))
    rows = backtest.build_trade_log_table(None).rows
    assert [(row[1], row[5]) for row in rows] == [("3 symbols", -7.5), ("B", 500), ("A", -1)]
