"""Technical indicators from TA-Lib."""

from typing import Any

import pandas as pd
import talib as _talib

from stocktui.engine.features.daily_series import DailySeries, compute_rolling_mean

# TA-Lib returns a Series for a Series, but its type stubs declare arrays.
talib: Any = _talib


def _get_talib_inputs(series: DailySeries) -> tuple[pd.Series, pd.Series, pd.Series, pd.Series]:
    """Return the high, low, close and volume without NaN, which would propagate through smoothing."""
    close = series.close
    return series.high.fillna(close), series.low.fillna(close), close, series.volume.fillna(0)


def compute_oscillators(series: DailySeries) -> dict[str, pd.Series]:
    """Return the dimensionless indicators."""
    high, low, close, volume = _get_talib_inputs(series)
    has_range, has_volume = series.high.notna(), series.volume.notna()
    macd, _, histogram = talib.MACD(close)
    stochastic_k, stochastic_d = talib.STOCH(high, low, close, fastk_period=9)
    moving_average, std = talib.SMA(close, 20), close.rolling(20).std(ddof=0)
    mean_volume = compute_rolling_mean(series.volume, 22)
    range_oscillators = {
        "kdj_k": stochastic_k,
        "kdj_d": stochastic_d,
        "kdj_j": 3 * stochastic_k - 2 * stochastic_d,
        "cci_14": talib.CCI(high, low, close),
        "williams_14": talib.WILLR(high, low, close),
        "adx_14": talib.ADX(high, low, close),
        "di_spread_14": talib.PLUS_DI(high, low, close) - talib.MINUS_DI(high, low, close),
        "natr_14": talib.NATR(high, low, close),
        "aroon_14": talib.AROONOSC(high, low),
        "ultimate": talib.ULTOSC(high, low, close),
        "mfi_14": talib.MFI(high, low, close, volume / mean_volume.fillna(1)).where(has_volume),
        "chaikin": talib.ADOSC(high, low, close, volume) / mean_volume,
    }
    return {
        "rsi_6": talib.RSI(close, 6),
        "rsi_14": talib.RSI(close, 14),
        "macd": macd / close,
        "macd_histogram": histogram / close,
        "trix_9": talib.TRIX(close, 9),
        "bollinger_position": (close - moving_average) / std.where(std > 1e-6 * moving_average),
        "bollinger_width": std / moving_average,
        "obv_10": talib.OBV(close, volume).diff(10) / mean_volume,
        **{name: values.where(has_range) for name, values in range_oscillators.items()},
    }


def compute_price_indicators(series: DailySeries) -> dict[str, pd.Series]:
    """Return the indicators in units of the quoted price. Only the papers' protocol uses them."""
    high, low, close, _ = _get_talib_inputs(series)
    upper, _, lower = talib.BBANDS(close, 20)
    indicators = {
        **{f"sma_{window}": talib.SMA(close, window) for window in (5, 10, 20, 30, 60)},
        **{f"ema_{window}": talib.EMA(close, window) for window in (5, 12, 26, 60)},
        **{f"wma_{window}": talib.WMA(close, window) for window in (5, 10, 20)},
        **{f"momentum_{window}": talib.MOM(close, window) for window in (5, 10, 20)},
        **{f"highest_{window}": talib.MAX(high, window) for window in (10, 20)},
        **{f"lowest_{window}": talib.MIN(low, window) for window in (10, 20)},
        "bollinger_upper": upper,
        "bollinger_lower": lower,
        "kama_10": talib.KAMA(close, 10),
        "sar": talib.SAR(high, low),
        "atr_14": talib.ATR(high, low, close),
    }
    quoted_price_scale = series.bars.frame["close"] / close
    return {name: values * quoted_price_scale for name, values in indicators.items()}
