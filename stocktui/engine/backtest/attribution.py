"""Split daily excess returns into the market, three styles, selection and costs.

A stock's beta and style exposures are measured at the first signal date of each month, from that close and
earlier ones. Each day, a regression across the members gives the return of one unit of each style.
"""

from typing import NamedTuple

import bottleneck
import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, Floats, Rows, to_date_array
from stocktui.engine.backtest.ledger import COST_COLUMNS, MIN_EQUITY
from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.trading_data import TradingData

STYLES = ("size", "momentum", "volatility")
_WINDOW_SESSIONS = 250
# Momentum omits the latest sessions, in which returns tend to reverse.
_REVERSAL_SESSIONS = 20
_MIN_BETA_SESSIONS = 60
# With fewer members, the regression would fit the stocks' own returns, so the styles are not separated.
MIN_STYLE_MEMBER_COUNT = 20
_MAX_EXPOSURE = 3


class DailyAttribution(NamedTuple):
    """Daily `returns` by part, and daily active `exposures`: beta, and each style in standard deviations."""

    returns: dict[str, Floats]
    exposures: dict[str, Floats]


class _Month(NamedTuple):
    """`exposures` is symbol x (beta, 1, *STYLES). `factor_returns` is row x the same columns."""

    rows: slice
    exposures: Floats
    factor_returns: Floats


class StyleModel:
    """The exposures and factor returns of `data` on its test rows, given the market's return on each row."""

    def __init__(self, data: TradingData, market_returns: Floats) -> None:
        self.data, self._market_returns = data, market_returns
        market = data.market
        first_row = max(int(np.searchsorted(market.dates, data.test_dates[0])), 1)
        self.has_styles = bool(market.is_member[first_row - 1].sum() >= MIN_STYLE_MEMBER_COUNT)
        _, offsets = np.unique(market.dates[first_row - 1 : -1].astype("datetime64[M]"), return_index=True)
        starts = (first_row + offsets).tolist()
        stops = [*starts[1:], len(market.dates)]
        self._months = list(map(self._fit_month, map(slice, starts, stops, strict=True)))

    def compute_exposures(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the exposures of row x symbol `weights` and the factors' returns, each as row x factor.

        A halted position has no exposure, because its price does not move.
        """
        exposures, factor_returns = np.zeros((2, len(weights), 2 + len(STYLES)))
        for month in self._months:
            rows = month.rows
            exposures[rows] = (weights[rows] * self.data.market.has_bar[rows]) @ month.exposures
            factor_returns[rows] = month.factor_returns
        return exposures, factor_returns

    def _fit_month(self, rows: slice) -> _Month:
        data, market = self.data, self.data.market
        window = slice(max(rows.start - _WINDOW_SESSIONS, 0), rows.start)
        betas = _estimate_betas(data.returns[window], self._market_returns[window])
        market_returns = np.nan_to_num(self._market_returns[rows])
        design = np.zeros((len(betas), 1 + len(STYLES)))
        design[:, 0] = 1
        style_returns = np.zeros((len(market_returns), design.shape[1]))
        if self.has_styles:
            is_member = market.is_member[rows.start - 1]
            design[:, 1:] = np.column_stack(
                [_standardize_values(values, is_member) for values in self._measure_styles(window)]
            )
            residuals = data.returns[rows] - market_returns[:, None] * betas
            is_used = np.isfinite(residuals) & market.is_member[rows.start - 1 : rows.stop - 1]
            products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
            moments = (is_used @ products).reshape(-1, design.shape[1], design.shape[1])
            style_returns = np.matvec(np.linalg.pinv(moments), np.where(is_used, residuals, 0) @ design)
        return _Month(
            rows, np.column_stack([betas, design]), np.column_stack([market_returns, style_returns])
        )

    def _measure_styles(self, window: slice) -> tuple[Floats, Floats, Floats]:
        """Return each of `STYLES`. Bars have no share count, so size is the mean traded value."""
        data = self.data
        traded_values = np.where(data.market.has_bar[window], data.get_traded_values(None)[0][window], np.nan)
        return (
            np.log(bottleneck.nanmean(traded_values, axis=0)),
            np.nansum(np.log1p(data.returns[window][:-_REVERSAL_SESSIONS]), axis=0),
            np.log(data.trailing_volatility[window.stop]),
        )


def attribute_excess(
    model: StyleModel,
    outcome: BacktestOutcome,
    benchmark_weights: Floats | None,
    days: slice,
    excess_returns: Floats,
    benchmark_cost: float,
) -> DailyAttribution:
    """Split `excess_returns`, which are those of the backtest's `days`, into parts that sum to them.

    `benchmark_weights` is row x symbol. Without it, the benchmark has a beta of 1 and no style.
    `benchmark_cost` is the benchmark's own daily cost, as a fraction of its equity.
    """
    rows = np.searchsorted(model.data.market.dates, to_date_array(outcome.curves.index[1:]))
    weights, costs = _compute_weights_and_costs(model.data, outcome, rows)
    exposures, factor_returns = model.compute_exposures(weights)
    if benchmark_weights is None:
        exposures[:, :2] -= 1
    else:
        exposures -= model.compute_exposures(benchmark_weights)[0]
    exposures, factor_returns = exposures[rows[days]], factor_returns[rows[days]]
    beta_part, cash_part, *style_parts = (exposures * factor_returns).T
    styles = STYLES if model.has_styles else ()
    parts = {"market": beta_part + cash_part, **dict(zip(styles, style_parts, strict=False))}
    cost_part = benchmark_cost - costs[days]
    return DailyAttribution(
        {**parts, "selection": excess_returns - cost_part - sum(parts.values()), "costs": cost_part},
        {"market": exposures[:, 0], **dict(zip(styles, exposures.T[2:], strict=False))},
    )


def _compute_weights_and_costs(
    data: TradingData, outcome: BacktestOutcome, rows: Rows
) -> tuple[Floats, Floats]:
    """Return the row x symbol weights that earn each row's return, and the costs on each of `rows`.

    Both are fractions of the previous close's equity.
    """
    market, holdings, trades = data.market, outcome.holdings, outcome.trades
    shares = np.zeros(market.close.shape)
    holding_rows = np.searchsorted(market.dates, to_date_array(holdings["date"]))
    shares[holding_rows, pd.Index(data.symbols).get_indexer(pd.Index(holdings["symbol"]))] = holdings[
        "shares"
    ]
    # Positions that are bought at the open earn most of that day's return, and at the close none of it.
    if market.symbol_data[0].execution == "open":
        values = shares[rows] * market.reference[rows]
    else:
        previous_bar_rows = rows[:, None] - 1 - market.idle_session_counts[rows - 1]
        values = np.take_along_axis(shares, previous_bar_rows, axis=0) * market.previous_close[rows]
    trade_rows = np.searchsorted(market.dates, to_date_array(trades["date"]))
    costs = np.bincount(trade_rows, trades[COST_COLUMNS].to_numpy(float).sum(axis=1), len(market.dates))
    equity = np.maximum(outcome.curves["equity"].to_numpy()[:-1], MIN_EQUITY) * outcome.history.account_count
    weights = np.zeros(market.close.shape)
    weights[rows] = values / equity[:, None]
    return weights, costs[rows] / equity


def _estimate_betas(returns: Floats, market_returns: Floats) -> Floats:
    """Return each symbol's regression slope on the market, or 1 if it has too few sessions."""
    products = returns * market_returns[:, None]
    is_known = ~np.isnan(products)
    variances = np.nan_to_num(market_returns) ** 2 @ is_known
    is_estimable = (is_known.sum(axis=0) >= _MIN_BETA_SESSIONS) & (variances > 0)
    betas: Floats = np.divide(
        np.nansum(products, axis=0), variances, out=np.ones(len(variances)), where=is_estimable
    )
    return betas


def _standardize_values(values: Floats, is_member: BoolArray) -> Floats:
    """Return z-scores among the members, clipped to `_MAX_EXPOSURE`. An unknown value is 0."""
    is_known = np.isfinite(values)
    sample = values[is_known & is_member]
    if len(sample) < 2 or not (std := sample.std()):
        return np.zeros(len(values))
    return np.where(is_known, np.clip((values - sample.mean()) / std, -_MAX_EXPOSURE, _MAX_EXPOSURE), 0)
