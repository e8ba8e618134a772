"""Orders and risk of whole runs, through the API and the commands."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import stocktui
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.holdings import Position
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.risk.simulation import HistoricalSimulation
from stocktui.engine.training import fold_state, inference
from stocktui.engine.workflows.daily_update import run_daily_update
from stocktui.engine.workflows.order_files import write_orders
from stocktui.engine.workflows.order_prices import compute_order_limit
from stocktui.engine.workflows.orders import compute_orders, plan_signal_day
from stocktui.engine.workflows.risk import compute_risk
from stocktui.engine.workflows.signal_day import load_signal_day
from tests.engine.helpers import parse_strict_json

SIMULATION = simulate_universe(symbol_count=24, member_count=14, session_count=620, seed=1)
SESSIONS = pd.DatetimeIndex(SIMULATION.index["trade_date"])
LAST_STORED_DATE = SESSIONS[600]
SETTINGS = {
    "models": ["linear"],
    "preset": "quick",
    "test_start": SESSIONS[440].date(),
    "end": LAST_STORED_DATE.date(),
}
ORDER_COLUMNS = ["symbol", "side", "shares", "reference_price", "target_weight"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("orders")
    SIMULATION.bars.to_parquet(directory / "bars.parquet")
    SIMULATION.members.to_csv(directory / "members.csv", index=False)
    return directory


def train_run(directory, source, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return stocktui.run(source, **SETTINGS, **settings)


@pytest.fixture(scope="module")
def universe_run(directory):
    return train_run(directory, directory / "bars.parquet", universe=directory / "members.csv")


@pytest.fixture(scope="module")
def watchlist_run(directory):
    bars = SIMULATION.bars
    symbols = bars["ts_code"].value_counts().index[:2]
    renamed = bars["ts_code"].map(dict(zip(symbols, ["000001.SZ", "688001.SH"], strict=True)))
    bars.assign(ts_code=renamed).dropna(subset="ts_code").to_parquet(directory / "pair.parquet")
    return train_run(directory, directory / "pair.parquet")


@pytest.fixture(scope="module")
def pooled_run(directory):
    """Five stocks that trade in whole shares, at the close."""
    bars = SIMULATION.bars
    symbols = bars["ts_code"].value_counts().index[:5]
    renamed = bars["ts_code"].map(dict(zip(symbols, ["AA", "BB", "CC", "DD", "EE"], strict=True)))
    bars.assign(ts_code=renamed).dropna(subset="ts_code").to_parquet(directory / "pool.parquet")
    return train_run(directory, directory / "pool.parquet", pooled=True, execution="close", market="cn")


@pytest.fixture(scope="module")
def single_run(directory):
    """The stock with the longest halts among those that trade to the end."""
    bars = SIMULATION.bars
    symbols = bars.loc[bars["trade_date"] == bars["trade_date"].max(), "ts_code"]
    counts = bars["ts_code"].value_counts()[symbols]
    bars[bars["ts_code"] == counts[counts > 560].idxmin()].to_parquet(directory / "single.parquet")
    return train_run(directory, directory / "single.parquet", execution="close", horizon=3)


@pytest.mark.parametrize(
    ("run_name", "symbol", "settings"),
    [
        ("universe_run", None, {"strategy": "optimized"}),
        ("universe_run", None, {"top_k": 4, "trade_every": 3}),
        ("pooled_run", None, {"top_k": 2}),
        ("pooled_run", None, {"top_k": 2, "drop_count": 1}),
        ("pooled_run", None, {"strategy": "optimized"}),
        ("watchlist_run", "688001.SH", {}),
        ("single_run", None, {"trade_every": 2}),
        ("single_run", None, {"strategy": "volatility", "rebalance_band": 0.02}),
    ],
)
def test_orders_on_a_past_day_are_the_backtests(request, run_name, symbol, settings):
    run = request.getfixturevalue(run_name)
    outcome = stocktui.backtest(run, symbol=symbol, **settings).outcome
    config = run.config.with_changes(**settings)
    planned, holdings = outcome.planned_orders, outcome.holdings
    stored = load_signal_day(run, require_current=False)
    origin_dates = stored.predictions["origin_date"]
    rng = np.random.default_rng(0)
    dates = [
        *rng.choice(planned["signal_date"].unique(), 4),
        *rng.choice(origin_dates[origin_dates.isin(outcome.cash.index[:-1])], 2),
    ]
    for date in map(pd.Timestamp, dates):
        held = holdings[holdings["date"] == date]
        positions = [Position(row.symbol, row.shares, row.shares) for row in held.itertuples()]
        day = replace(stored, date=date)
        result = plan_signal_day(run, day, positions, outcome.cash[date], config, symbol)
        expected = planned[planned["signal_date"] == date]
        assert result.to_frame()[ORDER_COLUMNS].values.tolist() == expected[ORDER_COLUMNS].values.tolist()
        assert all(expected["date"].dt.date == result.execution_date)
        assert all(isinstance(order.shares, int) for order in result.orders)
        purchases = [order for order in result.orders if order.side == "buy"]
        premiums = [order.shares * (order.limit_price - order.reference_price) for order in purchases]
        if config.execution == "open":
            assert 0 <= sum(premiums) <= result.cash_after + 0.01
        else:
            for index, premium in enumerate(premiums):
                assert (
                    premium <= result.cash_after + sum(later.value for later in purchases[index + 1 :]) + 0.01
                )
            assert all(
                order.limit_price < 0.96 * order.reference_price
                for order in result.orders
                if order.side == "sell"
            )
        assert all(order.limit_price > 1.02 * order.reference_price - 0.0101 for order in purchases)


def test_notes_report_an_unaffordable_lot_and_limits_that_miss_fills(single_run):
    def get_notes(cash, **arguments):
        result = stocktui.orders(single_run, {}, cash, date=LAST_STORED_DATE, threshold=-0.5, **arguments)
        return " ".join(result.notes)

    assert "less than one lot" in get_notes(10)
    assert "closes were beyond such limits" in get_notes(1e7, limit_offset="0.1%")
    assert "cash_buffer=0.04" in get_notes(1e7, limit_offset="4%")
    assert "limit" not in get_notes(1e7, limit_offset="20%", cash_buffer=0.2)


def test_former_member_is_sold_and_an_outside_holding_is_left_alone(universe_run, cli, write, tmp_path):
    last_bars = {symbol: universe_run.bars(symbol).frame.iloc[-1] for symbol in universe_run.symbols}
    former = next(
        symbol for symbol, bar in last_bars.items() if bar.name == LAST_STORED_DATE and not bar["is_member"]
    )
    rows = f"证券代码\t证券名称\t证券数量\t可卖数量\n{former}\t@SUM(A1)\t250\t250\n651\t格力电器\t100\t100\n"
    arguments = (
        *("orders", universe_run.path, "--holdings", write(rows, "a.xls", "gbk"), "--cash", 500_000),
        *("--date", LAST_STORED_DATE.date(), "--json", "--out", tmp_path / "orders.csv"),
    )
    cli(*arguments)
    modification_time = (tmp_path / "orders.csv").stat().st_mtime_ns
    status, output, _ = cli(*arguments)
    assert (tmp_path / "orders.csv").stat().st_mtime_ns == modification_time
    document = parse_strict_json(output)
    assert status == 0
    assert document["execution_date"] == f"{SESSIONS[601]:%Y-%m-%d}"
    assert [document["orders"][0][key] for key in ("symbol", "side", "shares")] == [former, "sell", 250]
    assert all(order["shares"] % 100 == 0 for order in document["orders"][1:])
    assert (
        [position["symbol"] for position in document["unmanaged"]]
        == document["risk"]["excluded"]
        == ["000651"]
    )
    assert document["verdict"]["result"] == universe_run.summary()["ranking"]["result"]
    assert pd.read_csv(tmp_path / "orders.csv")["name"][0] == "'@SUM(A1)"


def test_stale_bars_are_an_error_that_names_the_date_option(universe_run, cli):
    status, output, error = cli("orders", universe_run.path, "--cash", 1000)
    assert (status, output) == (2, "")
    assert f"add --date {SESSIONS[-1]:%Y-%m-%d}" in error
    assert f"own last day is --date {LAST_STORED_DATE:%Y-%m-%d}" in error


def test_a_sample_is_never_stale():
    result = stocktui.orders(stocktui.run("demo", models=["linear"], preset="quick"), None, 1e5)
    assert str(result.signal_date) == "2018-12-31"
    assert any("prices are a sample" in note for note in result.notes)


def test_newer_bars_are_forecast_as_predict_does(universe_run, directory):
    now = SESSIONS[-1].tz_localize("UTC") + pd.Timedelta(hours=24)
    config = universe_run.config.with_changes(strategy="top-k", top_k=3)
    result = compute_orders(universe_run, [], 1e6, config=config, now=now)
    forecasts = stocktui.predict(universe_run, directory / "bars.parquet")
    best = forecasts[forecasts["model"] == result.model].nlargest(3, "score")
    assert result.signal_date == SESSIONS[-1].date()
    assert {order.symbol for order in result.orders} == set(best["symbol"])


@pytest.mark.parametrize(("run_name", "filename"), [("universe_run", "bars"), ("single_run", "single")])
def test_a_corrected_earlier_bar_changes_the_forecast(request, run_name, filename, directory, tmp_path):
    run = request.getfixturevalue(run_name)
    bars = pd.read_parquet(directory / f"{filename}.parquet")
    bars = bars[bars["trade_date"] <= LAST_STORED_DATE]
    is_corrected = bars["trade_date"].isin(SESSIONS[596:600])
    bars.assign(high=bars["high"].mask(is_corrected, 1.04 * bars["high"])).to_parquet(
        tmp_path / "bars.parquet"
    )

    def get_sigmas(forecasts):
        is_selected = (forecasts["model"] == "linear") & (forecasts["origin_date"] == LAST_STORED_DATE)
        return forecasts[is_selected].set_index("symbol")["sigma"].to_dict()

    day = load_signal_day(run, [tmp_path / "bars.parquet"], require_current=False)
    expected = get_sigmas(stocktui.predict(run, tmp_path / "bars.parquet"))
    assert get_sigmas(day.next_forecasts) == pytest.approx(expected)
    assert get_sigmas(run.next()) != pytest.approx(expected)


def test_a_recorded_forecast_is_not_computed_again(universe_run, tmp_path, monkeypatch):
    run = stocktui.open_run(shutil.copytree(universe_run.path, tmp_path / "run"))
    now = SESSIONS[-1].tz_localize("UTC") + pd.Timedelta(hours=14)
    expected = compute_orders(run, [], 1e6, now=now).orders
    run_daily_update(run, now=now)
    monkeypatch.setattr(inference, "predict_from_saved_models", None)
    assert compute_orders(run, [], 1e6, now=now).orders == expected != []


def test_each_newer_session_is_forecast(universe_run, watchlist_run):
    for run in (universe_run, watchlist_run):
        day = load_signal_day(run, signal_date=SESSIONS[605].date(), require_current=True)
        assert sorted(day.next_forecasts["origin_date"].unique()) == SESSIONS[600:606].tolist()


def test_orders_planned_during_the_session_say_that_the_open_has_passed(watchlist_run, tmp_path):
    path, has_note, contents = tmp_path / "orders.json", {}, set()
    for local_time in ("09:29", "09:31", "14:59"):
        now = pd.Timestamp(f"{SESSIONS[601]:%F} {local_time}", tz="Asia/Shanghai")
        result = compute_orders(watchlist_run, [], 1e6, signal_date=LAST_STORED_DATE, now=now)
        has_note[local_time] = any("has passed" in note for note in result.notes)
        write_orders(watchlist_run, result, path)
        contents.add(path.read_bytes())
    assert has_note == {"09:29": False, "09:31": True, "14:59": True}
    assert len(contents) == 1


def test_an_upgrade_keeps_the_fold_state_only_if_it_reproduces_the_forecast(
    universe_run, tmp_path, monkeypatch
):
    run = stocktui.open_run(shutil.copytree(universe_run.path, tmp_path / "run"))
    expected = stocktui.scenario(run, 0.01)
    monkeypatch.setattr(fold_state, "compute_engine_digest", lambda: "upgraded")
    monkeypatch.setattr(inference, "build_feature_table", lambda *_: pytest.fail("built the full table"))
    pd.testing.assert_frame_equal(stocktui.scenario(run, 0.01), expected)
    assert len(list(run.path.glob("folds/*/*/fold.*"))) == 4
    monkeypatch.setattr(fold_state, "compute_engine_digest", lambda: "upgraded again")
    run.next().assign(sigma=1.0).to_parquet(run.path / "next.parquet")
    with pytest.raises(pytest.fail.Exception, match="full table"):
        stocktui.scenario(run.path, 0.01)


def test_watchlist_shares_the_cash_and_respects_lots_and_sellable_shares(watchlist_run):
    date = LAST_STORED_DATE.date()
    bought = stocktui.orders(watchlist_run, {}, 1e6, date=date, threshold=-0.5)
    assert [order.value for order in bought.orders] == pytest.approx([5e5, 5e5], rel=0.03)
    assert bought.orders[0].shares % 100 == 0
    assert bought.cash_after >= 0
    holdings = pd.DataFrame({"symbol": [1, 688001], "shares": [1050, 199], "sellable": [500, 199]})
    sold = stocktui.orders(watchlist_run, holdings, 0, date=date, threshold=0.5)
    assert [(order.side, order.shares) for order in sold.orders] == [("sell", 500), ("sell", 199)]
    assert sold.risk.positions["value"].tolist() == pytest.approx([550 * sold.orders[0].reference_price])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cash": float("nan")}, "--cash must be"),
        ({"date": "yesterday"}, "--date must be a date"),
        ({"date": "2001-01-05"}, "no forecast from 2001-01-05"),
        ({"limit_offset": "50%"}, "--limit-offset must be"),
        ({"holdings": {"000001": 1.2}}, "A-shares are whole"),
    ],
)
def test_invalid_argument_is_rejected(watchlist_run, arguments, message):
    with pytest.raises(InputError, match=message):
        stocktui.orders(watchlist_run, **{"holdings": {}, "cash": 1, "date": LAST_STORED_DATE} | arguments)


@pytest.mark.parametrize(
    ("symbol", "close", "change", "is_st", "expected"),
    [
        ("600000.SH", 10.37, 0.02, 0, 10.57),
        ("600000.SH", 10.37, -0.02, 0, 10.17),
        ("600000.SH", 10.37, 0.3, 0, 11.41),
        ("600000.SH", 10.37, -0.3, np.nan, 9.85),
        ("920001.BJ", 84.63, 0.3, 0, 110.01),
        ("510300.SH", 3.456, 0.02, 0, 3.525),
    ],
)
def test_limit_price_is_on_a_tick_within_the_price_limits(symbol, close, change, is_st, expected):
    assert compute_order_limit(symbol, close, change, is_st, pd.Timestamp("2024-02-08")) == expected


def test_risk_uses_one_blas_thread(watchlist_run, monkeypatch):
    thread_counts, estimate_measures = set(), HistoricalSimulation.estimate_measures

    def record_thread_counts(*arguments):
        if not thread_counts:
            thread_counts.update(row["num_threads"] for row in threadpool_info() if row["user_api"] == "blas")
        return estimate_measures(*arguments)

    monkeypatch.setattr(HistoricalSimulation, "estimate_measures", record_thread_counts)
    with threadpool_limits(2, "blas"):
        compute_risk(watchlist_run, symbol="000001.SZ")
    assert thread_counts == {1}


def test_strategy_risk_is_of_the_backtests_positions(universe_run, cli):
    document = parse_strict_json(cli("risk", universe_run.path, "--json", "--set", "strategy=top-k")[1])
    holdings = stocktui.backtest(universe_run, strategy="top-k").outcome.holdings
    assert document["value"] == pytest.approx(
        holdings.loc[holdings["date"] == LAST_STORED_DATE, "value"].sum()
    )
    assert sum(position["var_99"] for position in document["positions"]) == pytest.approx(document["var_99"])
    breach_count = sum(row["loss"] > row["var_95"] for row in document["daily"])
    assert document["record"]["var_95"]["breaches"] == breach_count > 0


def test_stored_forecasts_need_no_model_library(watchlist_run):
    code = (
        f"import sys, stocktui; stocktui.orders({str(watchlist_run.path)!r}, None, 1e5, "
        f"date='{LAST_STORED_DATE.date()}');"
        "print({'tensorflow', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
