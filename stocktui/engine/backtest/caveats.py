"""Limitations of the market data that make a backtest approximate."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from stocktui.engine.backtest.market_data import SymbolMarketData
from stocktui.engine.backtest.simulation import Simulation
from stocktui.engine.config.trading import TradingSettings

# A symbol whose last bar is longer than this before the end of a backtest may have been delisted.
_MAX_TRAILING_GAP = np.timedelta64(10, "D")


class DataCaveat(Enum):
    NO_MARKET_RULES = auto()
    UNKNOWN_ST_STATUS = auto()
    ADJUSTED_PRICES = auto()
    MISSING_OPEN = auto()
    ASSUMED_DIVIDENDS = auto()
    BARS_END_EARLY = auto()
    NO_VOLUME = auto()
    ASSUMED_VOLUME_UNIT = auto()


class UnknownReturn(NamedTuple):
    symbol: str
    date: np.datetime64
    quoted_return: float


class StalePosition(NamedTuple):
    """A final position that is valued at the close of `last_bar_date`, before the backtest's last date."""

    symbol: str
    last_bar_date: np.datetime64
    value: float


def find_data_caveats(
    symbol_data: Sequence[SymbolMarketData],
    first_date: np.datetime64,
    last_date: np.datetime64,
    settings: TradingSettings,
    *,
    has_liquidity_limits: bool,
) -> dict[DataCaveat, list[str]]:
    """Return the caveats that apply between the two dates, each with the symbols that it affects."""
    symbols_by_caveat: dict[DataCaveat, list[str]] = {caveat: [] for caveat in DataCaveat}
    for data in symbol_data:
        rows = slice(np.searchsorted(data.dates, first_date), np.searchsorted(data.dates, last_date, "right"))
        is_a_share = settings.market_rules and data.board is not None
        has_volume = has_liquidity_limits and (data.volume > 0).any()
        conditions = {
            DataCaveat.NO_VOLUME: has_liquidity_limits and not has_volume,
            DataCaveat.ASSUMED_VOLUME_UNIT: has_volume
            and is_a_share
            and not (settings.volume_unit or data.amount_unit),
            DataCaveat.NO_MARKET_RULES: not is_a_share,
            DataCaveat.UNKNOWN_ST_STATUS: is_a_share and np.isnan(data.is_st[rows]).any(),
            DataCaveat.ADJUSTED_PRICES: is_a_share and not data.is_on_tick[rows].all(),
            DataCaveat.MISSING_OPEN: data.is_open_missing[rows].any(),
            DataCaveat.ASSUMED_DIVIDENDS: (data.is_adjusted & np.isnan(data.cash_dividend))[rows].any(),
            # Delistings are routine in a universe, where `find_stale_positions` reports those that matter.
            DataCaveat.BARS_END_EARLY: (
                len(symbol_data) > 1
                and not data.is_in_universe
                and data.dates[-1] < last_date - _MAX_TRAILING_GAP
            ),
        }
        for caveat, applies in conditions.items():
            if applies:
                symbols_by_caveat[caveat].append(data.symbol)
    return {caveat: symbols for caveat, symbols in symbols_by_caveat.items() if symbols}


def find_stale_positions(simulations: Sequence[Simulation]) -> list[StalePosition]:
    """Return the final positions of a universe that have no bar on the last day, largest first."""
    positions = []
    for simulation in simulations:
        market, day = simulation.data.market, simulation.days[-1]
        for index, shares in simulation.positions[-1].items():
            if market.is_universe and not market.has_bar[day, index]:
                data = market.symbol_data[index]
                _, loss = simulation.account.write_downs.get(index, (0, 0))
                value = shares * market.close.item(day, index) - loss
                positions.append(StalePosition(data.symbol, data.dates[market.bar_index[day, index]], value))
    return sorted(positions, key=lambda position: -position.value)


def find_unknown_returns(
    symbol_data: Sequence[SymbolMarketData], first_date: np.datetime64, last_date: np.datetime64
) -> list[UnknownReturn]:
    return [
        UnknownReturn(data.symbol, data.dates[index], data.close[index] / data.previous_close[index] - 1)
        for data in symbol_data
        for index in np.flatnonzero(data.is_return_unknown)
        if index > 0 and first_date <= data.dates[index] <= last_date
    ]
