"""The bars on which factors are analysed, with everything that does not depend on the factor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, Floats, Floats32
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import run_in_daemon_thread
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.industry_column import describe_undated_groups
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.universe import load_membership
from stocktui.engine.evaluation.factor_cross_section import CrossSectionAnalyser
from stocktui.engine.evaluation.factor_statistics import FactorAnalyser, FactorInputs, FactorStatistics
from stocktui.engine.evaluation.factor_time_series import TimeSeriesAnalyser
from stocktui.engine.evaluation.factor_verdicts import find_implausible_horizon
from stocktui.engine.evaluation.pivoted_predictions import get_date_mask
from stocktui.engine.evaluation.ranking_inputs import TRADABLE_RETURN_COLUMNS
from stocktui.engine.evaluation.result_types import InvalidReason
from stocktui.engine.evaluation.rounding import has_coarse_tick
from stocktui.engine.evaluation.row_statistics import MIN_SYMBOL_COUNT
from stocktui.engine.events import Emit, Event, Note, UnitFailed, ignore_event
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.fields import get_field_name
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.expressions.price_levels import describe_level_leaks
from stocktui.engine.expressions.syntax import Factor
from stocktui.engine.features.leakage.screening import LeakScreen
from stocktui.engine.features.tradable_returns import SessionPrices
from stocktui.engine.model_selection.pool import POOL_SURVIVORSHIP_WARNING, find_excluded_indices
from stocktui.engine.reporting.factor_sample import EvaluatedFactor, FactorSample
from stocktui.engine.reporting.factor_text import describe_implausible_rank_ic
from stocktui.engine.workflows.factor_trading import compute_blocked_sides, compute_round_trip_costs

KNOWN_FACTORS = {
    "reversal": "1 - $close / Ref($close, 5)",
    "momentum": "Ref($close, 20) / Ref($close, 250)",
    "volatility": "Std($change, 20)",
    "liquidity": "Mean(Coalesce($amount, $volume * $close), 20)",
    "abnormal volume": "Mean($activity, 5) - Mean($activity, 60)",
}
# A single stock is its own market, so it has no beta.
_BETA = "Cov($change, $market_return, 120) / Var($market_return, 120)"
# The first of these extra columns that the source has is the known factor "size".
_SIZE_COLUMNS = ("total_mv", "market_value", "market_cap", "circ_mv")
# Among many symbols, a column seems to leak in a few by chance.
_MIN_LEAKING_FRACTION = 0.1
# The screen of an extra column takes far longer than a factor's analysis, so it reads a sample of symbols.
_SCREENED_SYMBOL_COUNT = 20
# A sample with a larger fraction of flagged rows cannot show skill.
_MAX_FLAGGED_FRACTION = 0.5


class FactorData:
    """Evaluates factors on `symbol_bars`. Constructing it does the work that all factors share.

    `survivorship_warning` is that of the universe, if it has one.
    """

    def __init__(
        self, symbol_bars: Sequence[Bars], config: RunConfig, survivorship_warning: str | None = None
    ) -> None:
        self.config = config
        self.evaluator = FactorEvaluator(symbol_bars, threads=config.threads)
        self._bars = {bars.symbol: bars for bars in symbol_bars}
        self._leaks_by_column: dict[str, str] = {}
        self._is_forward_adjusted = bool(describe_level_leaks(symbol_bars, load_factors(["$close"])))
        panel, self._scored_rows = _select_scored_dates(self.evaluator.panel, config)
        has_cross_section = len(panel.symbols) >= MIN_SYMBOL_COUNT
        known_factors = run_in_daemon_thread(lambda: self._compute_known_factors(has_cross_section))
        returns, is_coarse = self._compute_returns()
        is_distorted = np.array([self._bars[symbol].distorted for symbol in panel.symbols])
        is_distorted, is_coarse = is_distorted[panel.symbol_indices], is_coarse[panel.symbol_indices]
        inputs = FactorInputs(
            panel=panel,
            returns=returns,
            known_factors=known_factors.result(),
            is_flagged=is_distorted | is_coarse,
            blocked_sides=compute_blocked_sides(self.evaluator.panel, self._bars, config)[self._scored_rows],
            round_trip_costs=compute_round_trip_costs(panel, config),
        )
        self._analyser: FactorAnalyser = (
            CrossSectionAnalyser(inputs) if has_cross_section else TimeSeriesAnalyser(inputs)
        )
        invalid_reason: InvalidReason = "shortcuts" if config.leakage_options else ""
        if inputs.is_flagged.mean() > (_MAX_FLAGGED_FRACTION if has_cross_section else 0):
            invalid_reason = "distorted" if is_distorted.sum() >= is_coarse.sum() else "rounding"
        if has_cross_section and not config.universe:
            survivorship_warning = POOL_SURVIVORSHIP_WARNING
        self.sample = FactorSample(
            mode=self._analyser.mode,
            execution=config.execution,
            dates=panel.dates,
            symbols=panel.symbols,
            is_simulated=any(bars.simulated for bars in symbol_bars),
            invalid_reason=invalid_reason,
            warnings=list(filter(None, [survivorship_warning, describe_undated_groups(config)])),
        )

    @classmethod
    def load(
        cls,
        config: RunConfig,
        frames: Sequence[pd.DataFrame] = (),
        emit: Emit = ignore_event,
        cancel: Cancel | None = None,
    ) -> Self:
        """Read `config.sources` and `frames`. An index among stocks is skipped, as in a pooled run."""
        sample_warning = describe_undated_groups(config)

        def emit_load_event(event: Event) -> None:
            if not (isinstance(event, Note) and event.text == sample_warning):
                emit(event)

        all_bars = list(load_bars([*config.sources, *frames], config, emit_load_event, cancel))
        excluded_indices = find_excluded_indices({bars.symbol: bars.name for bars in all_bars})
        for symbol, message in excluded_indices.items():
            emit(UnitFailed(symbol, message))
        raise_if_cancelled(cancel)
        membership = load_membership(config, emit=emit, cancel=cancel)
        symbol_bars = [bars for bars in all_bars if bars.symbol not in excluded_indices]
        return cls(symbol_bars, config, membership.survivorship_warning if membership else None)

    def analyse_values(self, factor: Factor, values: Floats32) -> EvaluatedFactor:
        """Analyse `factor`, whose `values` are on the rows of `evaluator.panel`."""
        statistics = self._analyser.compute_statistics(values[self._scored_rows])
        return EvaluatedFactor(factor.name, factor.text, statistics, self._find_leakage(factor, statistics))

    def list_extra_columns(self, factor: Factor) -> list[str]:
        """Return the names of the sources' extra columns that `factor` reads."""
        field_names = factor.field_names
        return [name for name in self.evaluator.extra_names if get_field_name(name) in field_names]

    def _find_leakage(self, factor: Factor, statistics: FactorStatistics) -> str:
        """Return the evidence that `factor` contains later data as sentences, or "" if there is none."""
        if self._is_forward_adjusted and (leaks := describe_level_leaks(list(self._bars.values()), [factor])):
            return leaks[factor.name]
        extra_names = self.list_extra_columns(factor)
        if horizon := find_implausible_horizon(statistics, bool(extra_names)):
            return describe_implausible_rank_ic(statistics, horizon)
        evidence = next(filter(None, map(self._screen_column, extra_names)), "")
        return evidence and f"The {evidence}. Check that each value was known on its date."

    def _screen_column(self, name: str) -> str:
        """Return the evidence that the extra column `name` holds later data, or "". A run would refuse it."""
        if name not in self._leaks_by_column:
            screen = LeakScreen([name])
            symbol_bars = [
                bars for bars in self._bars.values() if name in bars.frame and bars.frame[name].count()
            ]
            sample = symbol_bars[:: max(math.ceil(len(symbol_bars) / _SCREENED_SYMBOL_COUNT), 1)]
            matches = [match for bars in sample for match in screen.screen_symbol(bars)]
            leaks = [match for match in matches if match.is_leak]
            if len(leaks) < _MIN_LEAKING_FRACTION * len(matches):
                leaks.clear()
            leaks += [match for match in screen.screen_pool() if match.is_leak]
            self._leaks_by_column[name] = leaks[-1].format_description() if leaks else ""
        return self._leaks_by_column[name]

    def _compute_returns(self) -> tuple[dict[int, Floats], BoolArray]:
        """Return the tradable returns of the scored rows by horizon, and which symbols have a coarse tick."""
        panel, horizons = self.evaluator.panel, list(TRADABLE_RETURN_COLUMNS)
        returns = np.empty((len(horizons), len(panel)))
        is_coarse = np.zeros(len(panel.symbols), bool)
        for index, symbol in enumerate(panel.symbols):
            rows = panel.get_symbol_rows(index)
            prices, sessions = SessionPrices(self._bars[symbol], panel.dates), panel.date_indices[rows]
            returns[:, rows] = prices.compute_tradable_returns(sessions, horizons, self.config.execution).T
            bars = prices.find_bars(sessions)
            bars = bars[~np.isnan(prices.returns[bars])]
            is_coarse[index] = has_coarse_tick(prices.prices["close"][bars], prices.returns[bars], 1)
        return dict(zip(horizons, returns[:, self._scored_rows], strict=True)), is_coarse

    def _compute_known_factors(self, has_cross_section: bool) -> dict[str, Floats32]:
        """Return the known factors' values on the scored rows, without the factors that have none."""
        expressions = dict(KNOWN_FACTORS)
        if has_cross_section:
            expressions["beta"] = _BETA
            if size_columns := [name for name in _SIZE_COLUMNS if name in self.evaluator.extra_names]:
                expressions["size"] = f"Last(${size_columns[0]}, 60)"
        matrix = self.evaluator.evaluate_all(load_factors(expressions.values()))
        return {
            name: values[self._scored_rows]
            for name, values in zip(expressions, matrix.T, strict=True)
            if not np.isnan(values).all()
        }


def _select_scored_dates(panel: Panel, config: RunConfig) -> tuple[Panel, BoolArray | slice]:
    """Return the part of `panel` whose signal dates are scored, and its rows in `panel`."""
    first_date = max(filter(None, [config.test_start, config.score_start]), default=None)
    is_scored = get_date_mask(panel.dates, first_date, config.score_end)
    if is_scored.all():
        return panel, slice(None)
    if not is_scored.any():
        raise InputError(
            f"test_start, score_start and score_end select none of the dates from {panel.dates[0]} to "
            f"{panel.dates[-1]}. Change or remove them."
        )
    rows = is_scored[panel.date_indices]
    selection = panel.select_rows(rows)
    date_indices = selection.date_indices - np.argmax(is_scored)
    return replace(selection, dates=panel.dates[is_scored], date_indices=date_indices), rows
