"""The features and labels of a universe, with a row for each member with a bar on each session."""

from collections.abc import Iterable, Iterator
from itertools import batched, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import DateArray, Floats, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.concurrency import resolve_thread_count
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import count_days_to_next_session
from stocktui.engine.data.panel import Panel
from stocktui.engine.expressions.blocks import Block, SymbolSpan
from stocktui.engine.expressions.evaluator import FactorEvaluator, NoMemberError
from stocktui.engine.expressions.fields import get_field_name
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.expressions.price_levels import describe_level_leaks
from stocktui.engine.expressions.syntax import Factor, Field
from stocktui.engine.features.candidates import WARM_UP_ROWS
from stocktui.engine.features.factors import METADATA_FACTORS, RANKED_FACTORS, UNRANKED_FACTORS
from stocktui.engine.features.labels import RANGE_WEIGHT, RETURN_WEIGHT, require_target_prices
from stocktui.engine.features.ranks import rank_by_date
from stocktui.engine.features.tradable_returns import SessionPrices
from stocktui.engine.features.user_factors import load_user_factors

#: The horizon, in sessions, of each column of `row_metadata` that holds the rank of a tradable return.
RANK_LABEL_HORIZONS = {"return_rank_1": 1, "return_rank_5": 5}

_BUILT_IN_FACTORS = [*UNRANKED_FACTORS, *RANKED_FACTORS]
# The return over a closure or a halt has a larger variance.
_CALENDAR_COLUMNS = ["coming_closure", "days_since_last_bar"]
_UNRANKED_COLUMNS = [*(factor.name for factor in UNRANKED_FACTORS), *_CALENDAR_COLUMNS]
_BUILT_IN_COLUMNS = [*_UNRANKED_COLUMNS, *(factor.name for factor in RANKED_FACTORS)]
# The memory for the single-precision values of users' factors that are not yet ranked.
_UNRANKED_BYTES = 256 << 20
# The memory of released bars is returned to the system once in this many blocks.
_BLOCKS_PER_RELEASE = 8
_METADATA_TYPES = {
    "close": np.float64,
    "log_return": np.float32,
    "trailing_return": np.float32,
    "actual_return": np.float64,
    "actual_close": np.float64,
    "log_variance": np.float32,
    "usable": np.bool_,
}
# The feature that replaces each raw column name in the `features` setting.
_ALIASES = {
    "open": "rank_gap",
    "high": "rank_upper_shadow",
    "low": "rank_lower_shadow",
    **dict.fromkeys(("close", "change", "pct_chg"), "rank_return"),
    **dict.fromkeys(("vol", "volume", "amount"), "rank_abnormal_turnover"),
}


class UniverseRows(NamedTuple):
    """The fields of a `UniverseTable`."""

    panel: Panel
    row_metadata: pd.DataFrame
    values: NDArray[np.float16]
    columns: list[str]
    candidates: list[str]
    aliases: dict[str, str]


def compute_universe_rows(symbol_bars: Iterable[Bars], config: RunConfig) -> UniverseRows:
    """Compute the features and labels of the member rows. Each of `symbol_bars` is released once used."""
    evaluator = _build_evaluator(symbol_bars, config)
    panel, thread_count = evaluator.panel, resolve_thread_count(config.threads)
    factors = [
        Factor(f"own_{name}" if name in _BUILT_IN_COLUMNS else name, f"${name}", Field(get_field_name(name)))
        for name in evaluator.extra_names
    ]
    factors += load_user_factors(config, {*_BUILT_IN_COLUMNS, *(factor.name for factor in factors)})
    columns = [*_BUILT_IN_COLUMNS, *(factor.name for factor in factors)]
    writer = _RowWriter(panel, config, _rank_factors(evaluator, factors, thread_count))
    evaluator.consume_blocks([*_BUILT_IN_FACTORS, *METADATA_FACTORS], writer.write_block)
    values, metadata, rank_labels = writer.values, writer.metadata, writer.tradable_returns
    del writer
    release_free_memory(len(panel))

    rank_by_date(panel, values[:, len(_UNRANKED_COLUMNS) : len(_BUILT_IN_COLUMNS)], thread_count)
    rank_by_date(panel, rank_labels, thread_count)
    metadata |= zip(RANK_LABEL_HORIZONS, rank_labels.T, strict=True)
    row_metadata = _build_row_metadata(panel, metadata, config)
    return UniverseRows(panel, row_metadata, values, columns, columns[len(_UNRANKED_COLUMNS) :], _ALIASES)


def _build_evaluator(symbol_bars: Iterable[Bars], config: RunConfig) -> FactorEvaluator:
    symbol_bars = list(symbol_bars)
    if level_leaks := describe_level_leaks(symbol_bars, load_factors(config.expressions)):
        raise InputError(next(iter(level_leaks.values())))
    factors = [*_BUILT_IN_FACTORS, *METADATA_FACTORS, *load_factors(config.expressions, config.libraries)]
    lookback = max(factor.lookback for factor in factors)
    try:
        return FactorEvaluator(
            symbol_bars, cache_bytes=0, lookback=lookback, lookahead=config.days_ahead, threads=config.threads
        )
    except NoMemberError:
        raise InputError(
            f"No symbol has a bar on a date on which it is in the universe {config.universe!r}."
        ) from None


def _rank_factors(
    evaluator: FactorEvaluator, factors: list[Factor], thread_count: int
) -> NDArray[np.float16]:
    """Return the ranks of `factors`, which may have any scale and so keep single precision until ranked."""
    evaluator.require_fields(factors)
    ranks = np.empty((len(evaluator.panel), len(factors)), np.float16)
    for indices in batched(range(len(factors)), max(_UNRANKED_BYTES // (4 * len(ranks)), 1), strict=False):
        batch = slice(indices[0], indices[-1] + 1)
        values = evaluator.evaluate_all(factors[batch])
        rank_by_date(evaluator.panel, values, thread_count)
        ranks[:, batch] = values
        del values
    return ranks


def _build_row_metadata(panel: Panel, columns: dict[str, Any], config: RunConfig) -> pd.DataFrame:
    # The extra element is the target date of the rows whose label ends after the last session.
    dates = np.append(panel.dates, np.datetime64("NaT", "D")).astype("datetime64[us]")
    origin_dates = dates[panel.date_indices]
    if config.warm_up_until:
        columns["usable"] &= origin_dates >= np.datetime64(config.warm_up_until)
    keys = {
        "symbol": pd.Categorical(panel.symbols).take(panel.symbol_indices),
        "origin_date": origin_dates,
        "date": dates.take(panel.date_indices + config.days_ahead, mode="clip"),
    }
    return pd.DataFrame(keys | columns, copy=False)


class _RowWriter:
    """Fills the rows of `panel` block by block, so that the result grows while the bars are released.

    Attributes:
        values: The unranked `_BUILT_IN_COLUMNS`, followed by `user_ranks`.
        metadata: The columns of `_METADATA_TYPES`.
        tradable_returns: A column for each of `RANK_LABEL_HORIZONS`.
    """

    def __init__(self, panel: Panel, config: RunConfig, user_ranks: NDArray[np.float16]) -> None:
        self._panel, self._config, self._user_ranks = panel, config, user_ranks
        self._block_numbers = count()
        self.values = np.empty((len(panel), len(_BUILT_IN_COLUMNS) + user_ranks.shape[1]), np.float16)
        self.metadata: dict[str, Any] = {
            name: np.empty(len(panel), dtype) for name, dtype in _METADATA_TYPES.items()
        }
        self.tradable_returns = np.empty((len(panel), len(RANK_LABEL_HORIZONS)), np.float32)

    def write_block(self, block: Block, matrices: Iterator[Floats]) -> None:
        """Write the rows of `block` from its `matrices` of `_BUILT_IN_FACTORS` and `METADATA_FACTORS`."""
        if next(self._block_numbers) % _BLOCKS_PER_RELEASE == 0:
            release_free_memory(len(self._panel))
        values = np.zeros((len(_BUILT_IN_COLUMNS), len(block.cells)), np.float16)
        with np.errstate(over="ignore"):
            for factor in _BUILT_IN_FACTORS:
                values[_BUILT_IN_COLUMNS.index(factor.name)] = next(matrices).take(block.cells)
        self.values[block.rows, : len(values)] = values.T
        self.values[block.rows, len(values) :] = self._user_ranks[block.rows]

        log_returns, reversal_returns, range_variances, variance_floors = matrices
        self.metadata["log_return"][block.rows] = log_returns.take(block.cells)
        self.metadata["trailing_return"][block.rows] = np.expm1(reversal_returns.take(block.cells)).round(10)
        variances = np.maximum(
            RANGE_WEIGHT * range_variances + RETURN_WEIGHT * log_returns**2, variance_floors
        )
        for span, span_variances in zip(block.spans, variances.T, strict=True):
            self._write_symbol(span, span_variances)

    def _write_symbol(self, span: SymbolSpan, variances: Floats) -> None:
        """Write the labels and the calendar features of one symbol. `variances` starts at `span.bars`."""
        bars, rows, config = span.columns.bars, span.rows, self._config
        require_target_prices(bars.frame[config.target])
        prices, sessions = SessionPrices(bars, self._panel.dates), self._panel.date_indices[rows]
        bar_indices = prices.find_bars(sessions)
        horizons = list(RANK_LABEL_HORIZONS.values())
        self.tradable_returns[rows] = prices.compute_tradable_returns(sessions, horizons, config.execution)
        columns = {
            "close": prices.prices["close"][bar_indices],
            # A new listing is forecast from its first day. Only the start of the data is a warm-up.
            "usable": np.maximum(bar_indices, sessions) >= WARM_UP_ROWS,
            **_compute_labels(prices, sessions, np.append(np.zeros(span.bars.start), variances), config),
        }
        for name, column in columns.items():
            self.metadata[name][rows] = column
        calendar_columns = slice(len(UNRANKED_FACTORS), len(_UNRANKED_COLUMNS))
        self.values[rows, calendar_columns] = _compute_calendar_columns(
            bars.market, prices.dates, bar_indices
        )


def _compute_calendar_columns(market: str, dates: DateArray, bar_indices: Rows) -> Floats:
    """Return the `_CALENDAR_COLUMNS` of the bars `bar_indices` among `dates`."""
    days_to_next = count_days_to_next_session(market, pd.DatetimeIndex(dates[bar_indices]))
    days_since_last = np.diff(dates.view(np.int64), prepend=np.nan)[bar_indices]
    return np.log(np.column_stack([days_to_next, days_since_last]))


def _compute_labels(
    prices: SessionPrices, sessions: Rows, bar_variances: Floats, config: RunConfig
) -> dict[str, Floats]:
    """Return the outcomes of `compute_labels`, with the horizon counted in sessions instead of bars."""
    exit_sessions = sessions + config.days_ahead
    exit_bars = prices.find_bars(exit_sessions)
    variance = np.zeros(len(exit_bars))
    for offset in range(1, config.horizon + 1):
        bars = prices.find_bars(sessions + offset)
        variance += np.where(bars >= 0, bar_variances.take(bars, mode="clip"), 0)
    return {
        "actual_return": prices.compute_returns(
            exit_sessions - config.horizon, config.horizon, config.target
        ),
        "actual_close": np.where(exit_bars >= 0, prices.prices[config.target][exit_bars], np.nan),
        "log_variance": np.log(np.where(variance > 0, variance, np.nan)),
    }
