"""The candidate features. A row's features depend only on that row and earlier ones.

Feature names are stored in runs and shown to users. A numeric suffix is a window length in trading days.
"""

import numpy as np
import pandas as pd

from stocktui.engine.data.bars import PRICE_COLUMNS, Bars
from stocktui.engine.data.calendars import count_days_to_next_session
from stocktui.engine.features.daily_series import DailySeries, compute_rolling_mean
from stocktui.engine.features.indicators import compute_oscillators, compute_price_indicators

# The number of rows that only warm up the features.
WARM_UP_ROWS = 22
HAR_WINDOWS = (1, 5, 22, 66, 250)
# The regressors of the HAR volatility baseline.
HAR_INPUTS = [*(f"range_var_{window}" for window in HAR_WINDOWS), "volume_rel_22"]

# The stationary feature that replaces each raw column name in the `features` setting.
STATIONARY_ALIASES = {
    "open": "gap",
    "high": "high_rel",
    "low": "low_rel",
    "close": "return_1",
    "change": "return_1",
    "pct_chg": "return_1",
    "pre_close": "return_lag_1",
    "vol": "volume_rel_22",
    "volume": "volume_rel_22",
    "amount": "amount_rel_22",
}

# Just below the narrowest A-share price limit, which is 5%.
_LOCKED_LOG_RETURN = 0.045


def compute_stationary_features(bars: Bars) -> pd.DataFrame:
    """Return features that are invariant to the price scale, with NaN where `bars` lack an input."""
    series = DailySeries(bars)
    feature_functions = (
        _compute_return_features,
        _compute_candle_features,
        _compute_volatility_features,
        _compute_volume_features,
        compute_oscillators,
        _compute_calendar_features,
    )
    with np.errstate(all="ignore"):
        features = {
            name: values
            for compute_features in feature_functions
            for name, values in compute_features(series).items()
        }
    extra_features = {name: _compute_rolling_z_score(values) for name, values in bars.extra_columns.items()}
    return _combine_features(features, extra_features)


def compute_level_features(bars: Bars) -> pd.DataFrame:
    """Return the papers' inputs: the unadjusted columns of `bars`, and technical indicators."""
    frame, series = bars.frame, DailySeries(bars)
    features = {
        **{name: frame[name] for name in PRICE_COLUMNS},
        "change": frame["close"] - frame["pre_close"],
        "pct_chg": 100 * bars.returns,
        "vol": frame["volume"],
        "amount": frame["amount"],
        **compute_price_indicators(series),
        **compute_oscillators(series),
    }
    return _combine_features(features, dict(bars.extra_columns.items()))


def _combine_features(features: dict[str, pd.Series], extra_features: dict[str, pd.Series]) -> pd.DataFrame:
    """Return one float32 table. An extra column that has a feature's name is renamed to `own_NAME`."""
    extra_features = {
        f"own_{name}" if name in features else name: values for name, values in extra_features.items()
    }
    table = pd.DataFrame({**features, **extra_features}).astype(np.float32)
    return table.where(np.isfinite(table))


def _compute_return_features(series: DailySeries) -> dict[str, pd.Series]:
    """Return momentum and trend features, most of them scaled by recent volatility."""
    log_return, sigma, close = series.log_return, series.daily_sigma, series.close
    scaled_return = log_return / sigma.shift()
    return {
        "return_1": scaled_return,
        **{f"return_lag_{lag}": scaled_return.shift(lag) for lag in (1, 2)},
        **{
            f"return_{window}": compute_rolling_mean(log_return, window) * np.sqrt(window) / sigma
            for window in (3, 5, 10, 22, 66, 250)
        },
        **{
            f"above_mean_{window}": np.log(close / compute_rolling_mean(close, window)) / sigma
            for window in (5, 22, 66)
        },
        "below_high_250": np.log(close / close.rolling(250, min_periods=1).max()),
        "above_low_66": np.log(close / close.rolling(66, min_periods=1).min()),
    }


def _compute_candle_features(series: DailySeries) -> dict[str, pd.Series]:
    sigma = series.daily_sigma.shift()
    body = np.log(series.close / series.open)
    daily_range = series.high - series.low
    return {
        "gap": series.gap / sigma,
        "gap_22": compute_rolling_mean(series.gap, 22) / sigma,
        "body": body / sigma,
        "body_5": compute_rolling_mean(body, 5) / sigma,
        "high_rel": np.log(series.high / series.previous_close) / sigma,
        "low_rel": np.log(series.low / series.previous_close) / sigma,
        "upper_shadow": np.log(series.high / np.maximum(series.open, series.close)) / sigma,
        "lower_shadow": np.log(np.minimum(series.open, series.close) / series.low) / sigma,
        "below_day_high": np.log(series.close / series.high),
        "close_position": ((series.close - series.low) / daily_range).mask(daily_range == 0, 0.5),
        # A large move that closes at the day's high or low, as it does at a price limit.
        "locked_up": ((series.close == series.high) & (series.log_return > _LOCKED_LOG_RETURN)).where(
            daily_range.notna()
        ),
        "locked_down": ((series.close == series.low) & (series.log_return < -_LOCKED_LOG_RETURN)).where(
            daily_range.notna()
        ),
    }


def _compute_volatility_features(series: DailySeries) -> dict[str, pd.Series]:
    log_return = series.log_return
    range_variance = series.range_variance
    log_variance = series.compute_log_variance
    recent_log_variance = 2 * np.log(series.daily_sigma)
    return {
        **{
            f"range_var_{window}": log_variance(compute_rolling_mean(range_variance, window))
            for window in HAR_WINDOWS
        },
        **{
            f"range_var_ewm_{halflife}": log_variance(range_variance.ewm(halflife=halflife).mean())
            for halflife in (2, 10)
        },
        **{
            f"close_var_{window}": log_variance(compute_rolling_mean(log_return**2, window))
            - recent_log_variance
            for window in (5, 22, 66)
        },
        "range_surprise": log_variance(range_variance) - recent_log_variance,
        "range_trend": log_variance(compute_rolling_mean(range_variance, 5))
        - log_variance(compute_rolling_mean(range_variance, 66)),
        "typical_range_22": compute_rolling_mean(log_variance(range_variance), 22) - recent_log_variance,
        "move_size": log_return.abs() / series.daily_sigma,
        "downside_share_22": compute_rolling_mean(log_return.clip(upper=0) ** 2, 22)
        / (compute_rolling_mean(log_return**2, 22) + 1e-10),
        "best_day_22": log_return.rolling(22, min_periods=1).max() / series.daily_sigma,
        "worst_day_22": log_return.rolling(22, min_periods=1).min() / series.daily_sigma,
    }


def _compute_volume_features(series: DailySeries) -> dict[str, pd.Series]:
    volume = series.volume
    relative_volume = np.log(volume / compute_rolling_mean(volume, 22))
    return {
        "volume_rel_5": np.log(volume / compute_rolling_mean(volume, 5)),
        "volume_rel_22": relative_volume,
        "volume_trend": np.log(compute_rolling_mean(volume, 5) / compute_rolling_mean(volume, 66)),
        "amount_rel_22": np.log(series.amount / compute_rolling_mean(series.amount, 22)),
        "amount_trend": np.log(
            compute_rolling_mean(series.amount, 22) / compute_rolling_mean(series.amount, 250)
        ),
        "close_over_vwap": series.close_over_vwap,
        "close_over_vwap_5": compute_rolling_mean(series.close_over_vwap / series.daily_sigma, 5),
        "volume_with_return_22": compute_rolling_mean(
            relative_volume * series.log_return / series.daily_sigma, 22
        ),
    }


def _compute_calendar_features(series: DailySeries) -> dict[str, pd.Series]:
    dates = series.close.index
    return {
        "coming_closure": pd.Series(np.log(count_days_to_next_session(series.bars.market, dates)), dates),
        "days_since_last_bar": np.log(dates.to_series().diff().dt.days),
        "weekday": pd.Series(dates.day_of_week, dates),
    }


def _compute_rolling_z_score(values: pd.Series) -> pd.Series:
    """Return the z-score within the last 250 rows, which removes the unit and trend. It is 0 if constant."""
    window = values.rolling(250, min_periods=5)
    std = window.std()
    return ((values - window.mean()) / std).mask(std <= 1e-9 * values.abs(), 0)
