"""The daily series that features are computed from."""

from functools import cached_property

import numpy as np
import pandas as pd

from stocktui.engine.data.bars import Bars

# The lower bound of a variance is this fraction of the mean variance in the window, plus `MIN_VARIANCE`.
VARIANCE_FLOOR_FRACTION = 0.02
VARIANCE_FLOOR_WINDOW = 250
MIN_VARIANCE = 1e-10
VWAP_MEDIAN_WINDOW = 9


class DailySeries:
    """A symbol's adjusted prices, normalized to a first close of 1, and the series derived from them.

    The normalization makes every derived value independent of the price scale. A `volume` or `amount` that is
    not positive is NaN.
    """

    def __init__(self, bars: Bars) -> None:
        prices = bars.get_adjusted_prices()
        # Rounding to single precision removes the float noise that would break ties between equal prices.
        prices = (prices / prices["close"].iloc[0]).astype(np.float32).astype(float)
        self.bars = bars
        self.open, self.high, self.low, self.close = (
            prices[name] for name in ("open", "high", "low", "close")
        )
        self.previous_close = self.close.shift()
        # The first row's return may be the jump from the issue price on a listing day.
        self.log_return = np.log1p(bars.returns.where(self.previous_close.notna()).fillna(0))
        self.volume = bars.frame["volume"].where(bars.frame["volume"] > 0)
        self.amount = bars.frame["amount"].where(bars.frame["amount"] > 0)

    @cached_property
    def gap(self) -> pd.Series:
        """The log return from the previous close to the open."""
        return np.log(self.open / self.previous_close)

    @cached_property
    def range_variance(self) -> pd.Series:
        """Parkinson's variance estimate plus the squared gap, or the squared return if there is no range."""
        parkinson = np.log(self.high / self.low) ** 2 / (4 * np.log(2))
        return (parkinson + self.gap.fillna(0) ** 2).fillna(self.log_return**2)

    @cached_property
    def close_over_vwap(self) -> pd.Series:
        """The log ratio of the close to the volume-weighted average price (VWAP).

        The level of amount / volume is unusable: its unit is unknown and, in an adjusted file, it reveals
        later dividends. Only its deviation from its recent median ratio to the typical price (the OHLC mean)
        is used. If that deviation exceeds half of the day's range, as it does after a split, the typical
        price is used.
        """
        close_over_typical = np.log(4 * self.close / (self.open + self.high + self.low + self.close))
        unanchored_offset = np.log(self.bars.frame["close"] * self.volume / self.amount) - close_over_typical
        anchor = unanchored_offset.rolling(VWAP_MEDIAN_WINDOW, min_periods=1).median()
        offset = (unanchored_offset - anchor).round(9)
        return close_over_typical + offset.mask(offset.abs() > np.log(self.high / self.low) / 2, 0)

    @cached_property
    def _variance_floor(self) -> pd.Series:
        mean_variance = compute_rolling_mean(self.range_variance, VARIANCE_FLOOR_WINDOW)
        return VARIANCE_FLOOR_FRACTION * mean_variance + MIN_VARIANCE

    def compute_log_variance(self, variance: pd.Series) -> pd.Series:
        """Return the log of `variance`, floored so that a day without a price change stays finite."""
        return np.log(np.maximum(variance, self._variance_floor))

    @cached_property
    def daily_sigma(self) -> pd.Series:
        """The exponentially weighted daily volatility, as a standard deviation of log returns."""
        return np.exp(self.compute_log_variance(self.range_variance.ewm(halflife=10).mean()) / 2)


def compute_rolling_mean(values: pd.Series, window: int) -> pd.Series:
    """Return the mean of the last `window` rows, or of all earlier rows if there are fewer."""
    return values.rolling(window, min_periods=1).mean()
