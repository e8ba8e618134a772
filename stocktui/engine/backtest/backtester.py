"""Backtest stored forecasts. A signal at one close is filled at the next open or the next close."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.backtest.caveats import find_data_caveats, find_stale_positions, find_unknown_returns
from stocktui.engine.backtest.history import TradingHistory
from stocktui.engine.backtest.ledger import Ledger, build_trade_log
from stocktui.engine.backtest.market_data import Execution, SymbolMarketData
from stocktui.engine.backtest.market_index import MarketIndex
from stocktui.engine.backtest.outcome import BacktestOutcome, SymbolOutcome
from stocktui.engine.backtest.performance import LedgerPair, average_ledger_pairs
from stocktui.engine.backtest.planning import OrderPlanner
from stocktui.engine.backtest.relative import RelativeAnalyzer, RelativeOutcome
from stocktui.engine.backtest.signals import SIGNAL_COLUMNS, SymbolSignals, align_signals
from stocktui.engine.backtest.simulation import (
    BENCHMARK_SETTINGS,
    Simulation,
    compute_start_day_returns,
    simulate_benchmark,
    simulate_strategy,
)
from stocktui.engine.backtest.trading_data import TradingData
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.symbols import is_index
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.pivoted_predictions import get_date_mask
from stocktui.engine.evaluation.validity import Validity, get_invalid_reason
from stocktui.engine.portfolio.groups import GroupSpells
from stocktui.engine.portfolio.selection import (
    PORTFOLIO_STRATEGIES,
    REQUIRED_SIGNALS,
    compute_default_top_k,
    select_strategy_name,
)
from stocktui.engine.portfolio.strategies import find_tied_days

_ACTUAL_COLUMNS = ["date", "symbol", "model", "actual_return", "actual_close"]
# The columns of the predictions table that a backtest reads.
BACKTEST_COLUMNS = ["origin_date", *_ACTUAL_COLUMNS, *SIGNAL_COLUMNS]

# The predictions table, or a function that reads the `BACKTEST_COLUMNS` of one model's rows.
type PredictionSource = pd.DataFrame | Callable[[str], pd.DataFrame]


class _ModelData(NamedTuple):
    signals: dict[str, SymbolSignals]
    actuals: pd.DataFrame
    # The number of symbols on the first test date, which later data cannot change.
    initial_member_count: int


class Backtester:
    """Holds forecasts and bars in memory, so that they can be backtested repeatedly under other settings.

    `next_forecasts` are each symbol's forecasts from its last bar, whose target date has no bar yet.
    `execution` is the run's setting, and `has_dated_universe` is as in `BacktestOutcome`. `index` is the
    `benchmark` setting's.
    """

    def __init__(
        self,
        predictions: PredictionSource,
        bars: Iterable[Bars],
        next_forecasts: pd.DataFrame | None = None,
        *,
        execution: Execution = "open",
        has_dated_universe: bool = False,
        index: MarketIndex | None = None,
    ) -> None:
        self._symbol_data = {
            symbol_bars.symbol: SymbolMarketData(symbol_bars, execution) for symbol_bars in bars
        }
        self._has_dated_universe = has_dated_universe
        indices = [symbol for symbol in self._symbol_data if is_index(symbol)]
        self._excluded_indices = indices if len(indices) < len(self._symbol_data) else []
        for symbol in self._excluded_indices:
            del self._symbol_data[symbol]
        self._predictions = predictions if callable(predictions) else predictions[BACKTEST_COLUMNS]
        self._next_forecasts = next_forecasts
        self._data_by_model: dict[str, _ModelData] = {}
        self._cached_actuals: tuple[object, AlignedPredictions, Validity] | None = None
        self._trading_data: dict[tuple[str, str | None], TradingData] = {}
        self._cached_benchmarks: dict[TradingData, tuple[object, Ledger]] = {}
        self._index = index
        self._relative_analyzers: dict[TradingData, RelativeAnalyzer] = {}

    def build_planners(self, config: RunConfig, symbol: str | None = None) -> list[OrderPlanner]:
        """Return each account's planner: one for a portfolio, and otherwise one per symbol."""
        model, symbols = config.trade_model or config.primary_model, self._select_symbols(symbol)
        model_data = self._get_model_data(model, config.horizon)
        if symbol is not None and config.strategy in PORTFOLIO_STRATEGIES:
            config = config.model_copy(update={"strategy": "auto"})
        available_signals = [
            column
            for column in SIGNAL_COLUMNS
            if any(not np.isnan(model_data.signals[name].values[column]).all() for name in symbols)
        ]
        name = select_strategy_name(config, model, available_signals, len(symbols))
        top_k = config.top_k or compute_default_top_k(model_data.initial_member_count)
        groups = None
        if name == "optimized" and config.groups:
            # Imported here because it loads the file readers and the vendors.
            from stocktui.engine.data.groups import load_groups

            groups = GroupSpells(load_groups(config), symbols)
        accounts = [symbol] if name in PORTFOLIO_STRATEGIES else list(symbols)
        return [
            OrderPlanner(self.get_trading_data(config, account), config, name, top_k, groups)
            for account in accounts
        ]

    def get_trading_data(self, config: RunConfig, symbol: str | None = None) -> TradingData:
        """Return the data of all symbols, or only of `symbol`, with the signals of the traded model."""
        model = config.trade_model or config.primary_model
        if (model, symbol) not in self._trading_data:
            symbol_data = [self._symbol_data[name] for name in self._select_symbols(symbol)]
            signals = self._get_model_data(model, config.horizon).signals
            self._trading_data[model, symbol] = TradingData(symbol_data, signals, config.horizon)
        return self._trading_data[model, symbol]

    def run_strategy(
        self, config: RunConfig, symbol: str | None = None, *, should_shift_schedule: bool = True
    ) -> BacktestOutcome:
        """Backtest all symbols, or only `symbol`. The outcome counts one trial of the settings.

        Without `should_shift_schedule`, the outcome has no `start_day_returns`.
        """
        model, symbols = config.trade_model or config.primary_model, self._select_symbols(symbol)
        planners = self.build_planners(config, symbol)
        planner, accounts = planners[0], self._find_trading_days(planners, config)
        tied_day_count = _count_tied_days(*accounts[0], model)
        simulations = [simulate_strategy(account, config, days) for account, days in accounts]
        pairs = {
            simulation.data.symbols[0]: self._pair_with_benchmark(account, simulation, config)
            for (account, _), simulation in zip(accounts, simulations, strict=True)
        }

        # Picking the best of several symbols inflates a result as much as picking the best of as many trials.
        symbol_trial_count = len(self._symbol_data)
        mean_pair = average_ledger_pairs(list(pairs.values()))
        statistics = mean_pair.compute_strategy_statistics(1 if symbol is None else symbol_trial_count)
        actuals, validity = self._get_scored_actuals(model, symbols, config)
        symbol_data = [self._symbol_data[name] for name in symbols]
        first_date, last_date = mean_pair.dates[0], mean_pair.dates[-1]
        trades = build_trade_log(mean_pair.log_entries)
        validity = _void_distorted_purchases(validity, trades)
        stale_positions = find_stale_positions(simulations)
        stale_return = sum(position.value for position in stale_positions) / (config.capital * len(pairs))
        return BacktestOutcome(
            model=model,
            strategy=planner.strategy_name,
            top_k=planner.top_k,
            symbols=symbols,
            statistics=statistics,
            benchmark_statistics=mean_pair.compute_benchmark_statistics(),
            benchmark_test=mean_pair.run_benchmark_test(
                has_fills=statistics.fill_count > 0,
                is_valid=not validity.invalid_reason,
                stale_return=stale_return,
            ),
            by_symbol=_build_symbol_outcomes(pairs, actuals, config, symbol_trial_count),
            curves=mean_pair.build_curves(),
            trades=trades,
            validity=validity,
            data_caveats=find_data_caveats(
                symbol_data, first_date, last_date, config, has_liquidity_limits=planner.liquidity.is_active
            ),
            unknown_returns=find_unknown_returns(symbol_data, first_date, last_date),
            stale_positions=stale_positions,
            stale_return=stale_return,
            has_dated_universe=self._has_dated_universe,
            tied_day_count=tied_day_count,
            excluded_indices=self._excluded_indices if symbol is None else [],
            history=TradingHistory.from_simulations(simulations),
            drop_count=config.drop_count if planner.strategy_name == "top-k" else None,
            start_day_returns=compute_start_day_returns(accounts, config, statistics.total_return)
            if should_shift_schedule
            else {},
            ungrouped_symbols=planner.groups.ungrouped_symbols if planner.groups else [],
        )

    def compare_with_index(self, outcome: BacktestOutcome, config: RunConfig) -> RelativeOutcome:
        """Compare `outcome`, which `run_strategy` returned for `config`, with the index."""
        data = self.get_trading_data(config)
        if data not in self._relative_analyzers:
            self._relative_analyzers[data] = RelativeAnalyzer(self._index, data)
        return self._relative_analyzers[data].compare_outcome(outcome, config.benchmark_yield)

    def _select_symbols(self, symbol: str | None) -> list[str]:
        if symbol is None:
            return list(self._symbol_data)
        if symbol in self._symbol_data:
            return [symbol]
        problem = f"The run has no symbol {symbol!r}"
        if symbol in self._excluded_indices:
            problem = f"{symbol} is an index, so it is not traded among stocks"
        raise InputError(f"{problem}. Choose one of {format_list(self._symbol_data, 8)}.")

    def _get_model_data(self, model: str, horizon: int) -> _ModelData:
        if model not in self._data_by_model:
            predictions = self._predictions
            forecasts = (
                predictions(model) if callable(predictions) else predictions[predictions["model"] == model]
            )
            if forecasts.empty:
                table = self._next_forecasts if callable(predictions) else predictions
                models = ", ".join([] if table is None else table["model"].unique())
                raise InputError(f"trade_model: the run has no forecasts by {model!r}. It has {models}.")
            actuals = forecasts[_ACTUAL_COLUMNS]
            # Without its last forecast, a stock would be sold just before a halt that was not foreseeable.
            if self._next_forecasts is not None:
                last_forecasts = self._next_forecasts[self._next_forecasts["model"] == model]
                forecasts = pd.concat([forecasts, last_forecasts[BACKTEST_COLUMNS].drop(columns="date")])
            signals = align_signals(forecasts, self._symbol_data.values(), horizon)
            self._data_by_model[model] = _ModelData(
                signals, actuals, int((actuals["date"] == actuals["date"].min()).sum())
            )
        return self._data_by_model[model]

    def _get_scored_actuals(
        self, model: str, symbols: list[str], config: RunConfig
    ) -> tuple[AlignedPredictions, Validity]:
        """Return the actual returns and their validity. Trading settings do not affect them."""
        key = (model, symbols, config.score_start, config.score_end, config.universe, config.leakage_options)
        cached = self._cached_actuals
        if cached is None or cached[0] != key:
            actuals = self._data_by_model[model].actuals
            distorted = [symbol for symbol in symbols if self._symbol_data[symbol].is_distorted]
            aligned = AlignedPredictions.from_table(
                actuals[actuals["symbol"].isin(symbols)], config, distorted
            )
            cached = self._cached_actuals = (key, aligned, Validity.from_aligned(aligned, config))
        return cached[1:]

    def _find_trading_days(
        self, planners: list[OrderPlanner], config: RunConfig
    ) -> list[tuple[OrderPlanner, range]]:
        """Return each of `planners` that has a test day in the scored period, with that period's rows."""
        accounts = []
        for planner in planners:
            dates = planner.data.test_dates
            if len(dates := dates[get_date_mask(dates, config.score_start, config.score_end)]):
                all_dates = planner.data.market.dates
                days = range(
                    np.searchsorted(all_dates, dates[0]), np.searchsorted(all_dates, dates[-1], "right")
                )
                accounts.append((planner, days))
        if not accounts:
            test_dates = self._data_by_model[config.trade_model or config.primary_model].actuals["date"]
            raise InputError(
                "There is no day to trade between score_start and score_end. "
                f"The test days run from {test_dates.min():%Y-%m-%d} to {test_dates.max():%Y-%m-%d}."
            )
        return accounts

    def _pair_with_benchmark(
        self, planner: OrderPlanner, simulation: Simulation, config: RunConfig
    ) -> LedgerPair:
        data, days = simulation.data, simulation.days
        key = (days, REQUIRED_SIGNALS[planner.strategy_name], config.model_dump(include=BENCHMARK_SETTINGS))
        cached = self._cached_benchmarks.get(data)
        if cached is None or cached[0] != key:
            cached = self._cached_benchmarks[data] = (
                key,
                simulate_benchmark(data, planner.has_signal, config, days),
            )
        return LedgerPair(
            capital=config.capital,
            previous_date=data.market.dates[days.start - 1],
            dates=data.market.dates[days.start : days.stop],
            strategy=simulation.ledger,
            benchmark=cached[1],
            log_entries=simulation.account.log_entries,
        )


def _void_distorted_purchases(validity: Validity, trades: pd.DataFrame) -> Validity:
    """Return the validity of a backtest. Buying a distorted symbol exaggerates its profit and voids it."""
    purchased_symbols = trades.loc[trades["action"] == "buy", "symbol"]
    if not validity.invalid_reason and purchased_symbols.isin(validity.distorted_symbols).any():
        return replace(validity, invalid_reason="distorted", requires_confirmation=False)
    return validity


def _count_tied_days(planner: OrderPlanner, days: range, model: str) -> int:
    """Return the number of days on which all scores are tied. Raise `InputError` if that is every day."""
    if planner.strategy_name not in PORTFOLIO_STRATEGIES:
        return 0
    is_tied = find_tied_days(planner.data.signals.score[days.start : days.stop])
    if is_tied and all(is_tied):
        raise InputError(
            f"{planner.strategy_name} cannot rank the symbols: {model} gives them all the same score "
            f"on each of the {len(is_tied):,} days. Train on features that differ between symbols, "
            "or set another trade_model or strategy."
        )
    return sum(is_tied)


def _build_symbol_outcomes(
    pairs: dict[str, LedgerPair], actuals: AlignedPredictions, config: RunConfig, trial_count: int
) -> list[SymbolOutcome]:
    if len(pairs) == 1:
        return []
    actuals_by_symbol = actuals.split_by_symbol()
    return [
        SymbolOutcome(
            symbol=symbol,
            statistics=pair.compute_strategy_statistics(trial_count),
            benchmark_return=pair.compute_total_return(pair.benchmark),
            invalid_reason=get_invalid_reason(actuals_by_symbol[symbol], config),
        )
        for symbol, pair in pairs.items()
    ]
