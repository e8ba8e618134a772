"""The one-day risk of one stock, of given holdings or of a run's own strategy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.holdings import Position
from stocktui.engine.data.loader import Source
from stocktui.engine.data.price_limits import get_board
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.reporting.risk_result import RiskResult, RiskSubject
from stocktui.engine.risk.assessment import assess_risk
from stocktui.engine.risk.return_history import ReturnHistory
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.backtest import RunBacktests
from stocktui.engine.workflows.signal_day import SignalDay, load_signal_day


def compute_risk(
    run: RunDirectory,
    positions: Sequence[Position] | None = None,
    *,
    symbol: str | None = None,
    config: RunConfig | None = None,
    sources: Sequence[Source] = (),
    signal_date: date | str | None = None,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> RiskResult:
    """Return the risk of `positions`, or of `capital` in `symbol`, or else of the strategy's positions.

    A run of one symbol stands for that symbol. `config` may change the run's instant settings.
    """
    config = config or run.config
    config.require_instant_changes(run.config)
    if positions is not None and symbol is not None:
        raise InputError("--holdings and --symbol each name the positions. Give only one of them.")
    has_new_inputs = sources or signal_date or run.config != RunDirectory(run.path).config
    if positions is None and symbol is None and not has_new_inputs:
        return get_backtest_risk(RunBacktests(run), config)
    day = load_signal_day(
        run, sources, signal_date, model=config.trade_model, require_current=False, emit=emit, cancel=cancel
    )
    if positions is not None:
        shares = {position.symbol: position.shares for position in resolve_positions(day, positions, config)}
        return compute_holdings_risk(day, shares, config)
    if symbol is not None or len(day.bars) == 1:
        return compute_stock_risk(day, symbol or next(iter(day.bars)), config)
    if day.date > (last_date := run.next()["origin_date"].max()):
        raise InputError(
            f"The strategy's own positions are known only up to {last_date:%Y-%m-%d}. "
            "With newer bars, add --holdings or --symbol."
        )
    return compute_strategy_risk(day, RunBacktests(run).get_backtest(config).outcome, config)


def get_backtest_risk(backtests: RunBacktests, config: RunConfig) -> RiskResult:
    """As `compute_risk` at the run's last close and without positions, from the result cache if possible."""

    def compute_result() -> RiskResult:
        day = load_signal_day(backtests.run, model=config.trade_model, require_current=False)
        if len(day.bars) == 1:
            return compute_stock_risk(day, next(iter(day.bars)), config)
        return compute_strategy_risk(day, backtests.get_backtest(config).outcome, config)

    return backtests.get_result(config, "risk", compute_result)


def resolve_positions(day: SignalDay, positions: Sequence[Position], config: RunConfig) -> list[Position]:
    """Return `positions` in the run's spelling of their symbols, with one position per symbol."""
    merged: dict[str, Position] = {}
    for symbol, position in zip(day.resolve_symbols(row.symbol for row in positions), positions, strict=True):
        if config.market_rules and symbol in day.bars and get_board(symbol) and position.shares % 1:
            raise InputError(
                f"The holdings have {position.shares:g} shares of {symbol}, but A-shares are whole. "
                "Write the number without a thousands separator."
            )
        previous = merged.get(symbol, Position(symbol, 0, 0))
        sellable_shares = previous.sellable_shares + position.sellable_shares
        merged[symbol] = Position(symbol, previous.shares + position.shares, sellable_shares, position.name)
    return list(merged.values())


def compute_stock_risk(day: SignalDay, symbol: str, config: RunConfig) -> RiskResult:
    """Return the risk of a position in `symbol` that is worth `config.capital`."""
    [symbol] = day.resolve_symbols([symbol])
    if (bar := day.get_last_bar(symbol)) is None:
        raise InputError(
            f"The run has no bar of {symbol} up to {day.date:%Y-%m-%d}. It has {format_list(day.bars, 8)}."
        )
    return compute_holdings_risk(day, {symbol: config.capital / bar["close"]}, config, "stock")


def compute_holdings_risk(
    day: SignalDay, shares: Mapping[str, float], config: RunConfig, subject: RiskSubject = "holdings"
) -> RiskResult:
    """Return the risk of `shares` by symbol. Its record holds their present values on every test day."""
    last_bars = {symbol: day.get_last_bar(symbol) for symbol in shares}
    values = {symbol: shares[symbol] * bar["close"] for symbol, bar in last_bars.items() if bar is not None}
    history = _build_history(day, values, config)
    position_values = np.array([values.get(symbol, 0) for symbol in history.symbols], float)
    excluded_symbols = [symbol for symbol in shares if symbol not in values]
    return _build_result(day, subject, history, position_values, config, excluded_symbols)


def compute_strategy_risk(day: SignalDay, outcome: BacktestOutcome, config: RunConfig) -> RiskResult:
    """Return the risk of the positions that the backtest `outcome` held at each close up to `day`."""
    holdings = outcome.holdings[outcome.holdings["date"] <= day.date]
    day = replace(day, date=min(day.date, outcome.curves.index[-1]))
    history = _build_history(day, holdings["symbol"].unique().tolist(), config)
    values = holdings.pivot_table("value", "date", "symbol", aggfunc="sum", observed=True)
    values = values.reindex(index=pd.DatetimeIndex(history.dates), columns=list(history.symbols))
    return _build_result(day, "strategy", history, values.fillna(0).to_numpy(float), config, [])


def _build_history(day: SignalDay, symbols: Collection[str], config: RunConfig) -> ReturnHistory:
    """Return the history of `symbols` up to `day`. With no symbols, it is that of a symbol of the run."""
    symbols = symbols or [next(symbol for symbol in day.bars if day.get_last_bar(symbol) is not None)]
    model = config.trade_model or config.primary_model
    forecasts = pd.concat(
        table.loc[table["model"] == model, ["symbol", "origin_date", "horizon", "sigma"]]
        for table in (day.predictions, day.next_forecasts)
    )
    all_bars = [replace(day.bars[name], frame=day.bars[name].frame.loc[: day.date]) for name in symbols]
    return ReturnHistory.from_bars(all_bars, forecasts)


def _build_result(
    day: SignalDay,
    subject: RiskSubject,
    history: ReturnHistory,
    values: Floats,
    config: RunConfig,
    excluded_symbols: list[str],
) -> RiskResult:
    first_test_date = max(day.predictions["date"].min(), pd.Timestamp(config.score_start or date.min))
    assessment = assess_risk(history, values, np.datetime64(first_test_date.date()))
    held_bars = [day.bars[position.symbol] for position in assessment.positions]
    notes = []
    if excluded_symbols:
        notes.append(
            f"The risk excludes {format_list(excluded_symbols, 8)}, of which the run has no bars. "
            "The whole account's risk is probably higher."
        )
    if halted_symbols := [bars.symbol for bars in held_bars if day.date not in bars.frame.index]:
        notes.append(
            f"{format_list(halted_symbols)}: no bar on {day.date:%Y-%m-%d}, so the last close and volatility "
            "are used. The move after a long halt can be much larger."
        )
    if distorted_symbols := [bars.symbol for bars in held_bars if bars.distorted]:
        notes.append(
            f"{format_list(distorted_symbols)}: the source's returns are distorted, and so is the risk."
        )
    if len(markets := sorted({bars.market for bars in held_bars})) > 1:
        notes.append(f"The positions are in the markets {', '.join(markets)}, and no currency is converted.")
    if config.leakage_options:
        notes.append("The run's leakage options can make the volatility forecasts and their record too good.")
    return RiskResult(day.date.date(), subject, assessment, excluded_symbols, notes)
