"""Invariants of portfolio backtests on a simulated universe with halts, dividends and delistings."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from stocktui import load
from stocktui.engine.backtest import planning
from stocktui.engine.backtest.backtester import Backtester
from stocktui.engine.backtest.capacity import compute_capacity_curve
from stocktui.engine.backtest.simulation import simulate_strategy
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.portfolio.optimizer import SolverError
from stocktui.engine.portfolio.orders import Holdings
from stocktui.engine.workflows.backtest import compute_backtest
from tests.engine.backtest.builders import (
    build_random_backtester,
    build_random_forecasts,
    load_simulated_bars,
)

TEST_START = "2010-05-04"
STRATEGIES = [{}, {"top_k": 6}, {"top_k": 6, "drop_count": 2}]


@cache
def load_universe():
    universe = simulate_universe(symbol_count=30, member_count=22, session_count=200)
    stocks = []
    for bars in load(universe.bars):
        dates, is_member = bars.frame.index, np.zeros(len(bars.frame))
        for _, start_date, end_date in universe.members[
            universe.members.iloc[:, 0] == bars.symbol
        ].to_numpy():
            is_member[(dates >= pd.Timestamp(start_date)) & ~(dates > pd.Timestamp(end_date))] = 1
        stocks.append(replace(bars, frame=bars.frame.assign(is_member=is_member)))
    return stocks


@cache
def build_backtester(execution="open", last_date="2030", seed=0, foresight=0.3):
    """The scores are noise plus `foresight` times the standardised return of two bars later."""
    stocks, tables = [], []
    for index, bars in enumerate(load_universe()):
        table = build_random_forecasts(bars, [seed, index])
        table["score"] += foresight * table["actual_return"].shift(-1).fillna(0) / 0.02
        table = table[(bars.frame["is_member"].to_numpy()[:-1] == 1) & (table["origin_date"] >= TEST_START)]
        if len(frame := bars.frame[:last_date]):
            stocks.append(replace(bars, frame=frame))
            is_ended = table["date"] <= frame.index[-1]
            tables.append((table[is_ended], table[table["origin_date"] == frame.index[-1]]))
    predictions, next_forecasts = map(pd.concat, zip(*tables, strict=True))
    return Backtester(predictions, stocks, next_forecasts, execution=execution)


def build_config(**settings):
    return RunConfig.from_settings(**{"universe": "members.csv", "capital": 1e7, **settings})


@pytest.mark.parametrize("settings", STRATEGIES)
@pytest.mark.parametrize(("execution", "capital"), [("open", 3e4), ("close", 1e7), ("open", 1e10)])
def test_cash_and_shares_are_conserved_within_the_limits(settings, execution, capital):
    result = compute_backtest(build_backtester(execution), build_config(capital=capital, **settings))
    outcome, trades = result.outcome, result.trades
    assert outcome.statistics.fill_count and not outcome.history.solver_failures
    cash_flows = trades["value"].where(trades["action"] != "buy", -trades["value"])
    fees = trades[["commission", "stamp_duty", "transfer_fee"]].sum(axis=1)
    np.testing.assert_allclose(capital + (cash_flows - fees).cumsum(), trades["cash"], rtol=1e-12, atol=0.004)
    assert (trades["cash"][trades["action"] == "buy"] >= 0).all()
    changes = trades["shares"] * trades["action"].map({"buy": 1, "sell": -1, "adjustment": 1}).fillna(0)
    np.testing.assert_array_equal(changes.groupby(trades["symbol"]).cumsum(), trades["position"])
    final_values = outcome.holdings.groupby("date")["value"].sum().iloc[-1] + trades["cash"].iloc[-1]
    assert final_values == pytest.approx(outcome.statistics.final_equity, abs=0.01)

    fills = trades[trades["action"].isin(["buy", "sell"])]
    assert not fills.duplicated(["date", "symbol"]).any()
    bars = pd.concat({stock.symbol: stock.frame for stock in load_universe()}, names=["symbol"])
    fills = fills.join(bars, ["symbol", "date"])
    assert (fills["shares"] * fills[execution] <= 0.05 * 1000 * fills["amount"] + 0.01).all()
    purchases = fills[fills["action"] == "buy"]
    assert (purchases["shares"] % 100 == 0).all() and (purchases["is_member"] == 1).all()
    assert (trades["reason"] == "owed on shares held at the end").sum() <= 1
    json.dumps(result.to_json(), allow_nan=False)


def compute_planned_weights(outcome):
    """Return the date x symbol weights after each close's orders, at that close's prices."""
    orders = outcome.planned_orders
    signs = orders["side"].map({"buy": 1, "sell": -1})
    trades = orders.assign(
        date=orders["signal_date"], value=signs * orders["shares"] * orders["reference_price"]
    )
    values = pd.concat([outcome.holdings, trades]).pivot_table("value", "date", "symbol", "sum")
    return values.div(outcome.curves["equity"], axis=0).iloc[:-1]


def test_max_weight_binds_positions_of_few_lots():
    outcome = build_backtester().run_strategy(
        build_config(capital=2e4, max_weight=0.08, risk_aversion=1, delisting_loss=0)
    )
    is_tradable = pd.DataFrame({stock.symbol: stock.frame["close"] for stock in load_universe()}).notna()
    assert 0.079 < compute_planned_weights(outcome).where(is_tradable).max().max() <= 0.08 + 1e-9


def test_the_optimizer_keeps_its_position_turnover_and_group_limits(tmp_path):
    groups = pd.Series({stock.symbol: f"G{index % 4}" for index, stock in enumerate(load_universe())})
    groups[1:].to_csv(tmp_path / "groups.csv", header=False)
    limits = {"max_weight": 0.08, "max_turnover": 0.15, "max_group_weight": 0.27, "risk_aversion": 1}
    limits["delisting_loss"] = 0
    outcome = build_backtester().run_strategy(build_config(groups=tmp_path / "groups.csv", **limits))
    assert outcome.ungrouped_symbols == [groups.index[0]]
    orders = outcome.planned_orders
    assert orders["target_weight"].max() == pytest.approx(0.08)
    weights = compute_planned_weights(outcome)
    assert weights.T.groupby(groups[1:]).sum().max().max() == pytest.approx(0.27, abs=1e-3)
    sales = orders[orders["side"] == "sell"]
    sold_values = (sales["shares"] * sales["reference_price"]).groupby(sales["signal_date"]).sum()
    assert 0.14 < (sold_values / outcome.curves["equity"]).max() <= 0.15 + 1e-3


def test_dated_industries_limit_a_group_only_from_their_start_date(monkeypatch):
    symbols = [stock.symbol for stock in load_universe()][::2]
    start_date = pd.Timestamp("2010-06-01")
    spells = pd.DataFrame({"symbol": symbols, "group": "Banks", "start_date": start_date, "end_date": pd.NaT})
    monkeypatch.setattr("stocktui.engine.data.groups.load_industries", lambda *_: spells)
    config = build_config(groups="industry", max_group_weight=0.2, score_end="2010-06-10")
    outcome = build_backtester().run_strategy(config)
    holdings = outcome.holdings[outcome.holdings["symbol"].isin(symbols)]
    weights = holdings.groupby("date")["value"].sum() / outcome.curves["equity"]
    assert weights[start_date] > 0.3 and weights.iloc[-1] < 0.21


@pytest.mark.parametrize("settings", STRATEGIES)
@pytest.mark.parametrize("last_date", ["2010-06-30", "2010-09-01"])
def test_data_that_end_on_the_signal_date_give_the_same_orders(settings, last_date):
    config = build_config(**settings)
    outcome, truncated = build_backtester().run_strategy(config), build_backtester(last_date=last_date)
    orders = outcome.planned_orders
    pd.testing.assert_frame_equal(
        truncated.run_strategy(config).planned_orders, orders[orders["date"] <= last_date], atol=1e-5
    )

    (planner,) = truncated.build_planners(config)
    symbols, positions = planner.data.symbols, outcome.holdings[outcome.holdings["date"] == last_date]
    shares = dict(zip(map(symbols.index, positions["symbol"]), positions["shares"], strict=True))
    plan = planner.plan_orders(planner.data.find_day(), Holdings(outcome.cash[last_date], shares))
    expected = (
        orders.loc[orders["signal_date"] == last_date, ["symbol", "side", "shares"]].to_numpy().tolist()
    )
    assert (
        expected and [[symbols[order.index], order.side, order.shares] for order in plan.orders] == expected
    )


@pytest.mark.parametrize("settings", STRATEGIES)
def test_a_plan_sells_only_sellable_shares_and_spends_only_its_cash(settings):
    (planner,) = build_backtester().build_planners(build_config(**settings))
    generator = np.random.default_rng(0)
    for day in generator.integers(
        len(planner.data.market.dates) - 100, len(planner.data.market.dates) - 1, 20
    ):
        shares = {index: float(generator.integers(1, 5000)) for index in generator.choice(30, 8).tolist()}
        sellable = {index: float(generator.choice([0, count // 2, count])) for index, count in shares.items()}
        cash = generator.choice([0, 1e3, 1e5])
        for order in planner.plan_orders(day, Holdings(cash, shares, sellable)).orders:
            value = order.shares * order.reference_price
            cash += (value if order.side == "sell" else -value) - order.estimated_cost
            assert order.side == "buy" or order.shares <= sellable[order.index]
            assert order.side == "sell" or cash >= -1e-6
            assert order.shares % 100 == 0 or order.shares == shares[order.index]


@pytest.mark.parametrize("execution", ["open", "close"])
@pytest.mark.parametrize(
    ("symbol_count", "settings"),
    [(1, {}), (3, {"strategy": "volatility"}), (4, {"top_k": 2}), (4, {"top_k": 2, "drop_count": 1})],
)
def test_outside_a_universe_every_fill_was_planned_from_the_previous_close(symbol_count, settings, execution):
    stocks = [load_simulated_bars(seed, 120) for seed in range(symbol_count)]
    forecasts = pd.concat(build_random_forecasts(bars, seed) for seed, bars in enumerate(stocks))
    config = RunConfig.from_settings(**settings)
    backtester = Backtester(forecasts, stocks, execution=execution)
    outcome = backtester.run_strategy(config)
    simulations = []
    for planner in backtester.build_planners(config):
        first_day, last_day = planner.data.market.dates.searchsorted(planner.data.test_dates[[0, -1]])
        simulations.append(simulate_strategy(planner, config, range(first_day, last_day + 1)))
    planned = outcome.planned_orders.rename(columns={"side": "action"})
    fills = outcome.trades[outcome.trades["action"].isin(["buy", "sell"])]
    fills = fills.merge(planned, "left", ["date", "symbol", "action"], suffixes=("", "_planned"))
    moves = (fills["price"] / fills["reference_price"] - 1).abs().groupby(fills["date"]).transform("max")
    is_within_buffer = moves < config.cash_buffer / 2
    assert is_within_buffer.sum() > 5 and fills["shares_planned"].notna().all()
    assert (fills["shares"] == fills["shares_planned"])[is_within_buffer].all()

    for date in planned["signal_date"].sample(3, random_state=0):
        truncated = [replace(bars, frame=bars.frame[:date]) for bars in stocks]
        tables = forecasts[forecasts["date"] <= date], forecasts[forecasts["origin_date"] == date]
        planners = Backtester(tables[0], truncated, tables[1], execution=execution).build_planners(config)
        orders = []
        for planner, simulation in zip(planners, simulations, strict=True):
            row = outcome.curves.index.get_loc(date) - 1
            cash = round(simulation.ledger.equity[row] - simulation.ledger.invested[row], 2)
            plan = planner.plan_orders(planner.data.find_day(), Holdings(cash, simulation.positions[row]))
            orders += [[planner.data.symbols[order.index], order.side, order.shares] for order in plan.orders]
        expected = planned.loc[planned["signal_date"] == date, ["symbol", "action", "shares"]]
        assert orders == expected.to_numpy().tolist()


def test_a_strategy_that_is_always_long_equals_buy_and_hold():
    backtester = build_random_backtester(1)
    for cash_buffer in (0.02, 0.1):
        curves = backtester.run_strategy(
            RunConfig.from_settings(threshold=-0.5, cash_buffer=cash_buffer)
        ).curves
        assert curves["equity"].tolist() == curves["hold"].tolist()
        assert curves["exposure"].iloc[3:].min() > 0.95


def test_random_scores_earn_no_significant_excess_and_cause_little_trading():
    outcomes = [build_backtester(seed=seed, foresight=0).run_strategy(build_config()) for seed in range(3)]
    informed = build_backtester(foresight=1).run_strategy(build_config())
    assert informed.benchmark_test.conclusion == "better"
    assert "better" not in [outcome.benchmark_test.conclusion for outcome in outcomes]
    assert np.median([outcome.statistics.turnover for outcome in outcomes]) < informed.statistics.turnover / 3


def test_a_failed_solve_is_reported_and_holds_the_portfolio(monkeypatch):
    optimize_weights = planning.optimize_weights

    def fail_once_invested(problem):
        if problem.weights.any():
            raise SolverError("max iter reached")
        return optimize_weights(problem)

    monkeypatch.setattr(planning, "optimize_weights", fail_once_invested)
    result = compute_backtest(build_backtester(), build_config(score_end="2010-05-20"))
    assert result.planned_orders["date"].nunique() == 1
    assert len(result.to_json()["solver_failures"]) == len(result.curves) - 2
    assert any("max iter reached" in note for note in result.notes)


def test_a_shifted_schedule_rebalances_on_other_days():
    outcome = build_backtester().run_strategy(build_config(top_k=6, trade_every=10))
    returns = outcome.start_day_returns
    assert list(returns) == [0, 2, 4, 6, 8] and len(set(returns.values())) == 5
    assert returns[0] == outcome.statistics.total_return


def test_the_return_falls_as_capital_meets_the_volume():
    curve = compute_capacity_curve(build_backtester(), build_config(top_k=6, drop_count=2))
    assert curve[1].annual_cost < curve[2].annual_cost and curve[1].annual_return > curve[2].annual_return
    assert not curve[0].capped_order_count and curve[-1].capped_order_count


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("symbol,group\nSIM1,a\nSIM1,b\n", "line 3"),
        ("AAPL,a\n", "none of its symbols"),
        ("a\nb\n", "symbol,group"),
    ],
)
def test_an_unusable_groups_file_is_rejected(tmp_path, content, expected_text):
    (tmp_path / "groups.csv").write_text(content)
    with pytest.raises(InputError, match=expected_text):
        build_backtester().run_strategy(build_config(groups=tmp_path / "groups.csv"))
