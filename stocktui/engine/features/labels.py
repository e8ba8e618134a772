"""Labels: the outcomes that follow each row. No feature depends on them."""

import numpy as np
import pandas as pd

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.features.daily_series import DailySeries

# The weights of the two estimators in a day's variance.
RANGE_WEIGHT, RETURN_WEIGHT = 0.7, 0.3


def compute_price_path(bars: Bars, adjusted: bool) -> pd.DataFrame:
    """Return the daily series that `compute_labels` needs.

    `open` and `close` are quoted prices. `growth` is the cumulative gross return, including dividends and
    splits if `adjusted` is true. `breaks` is the cumulative count of unknown returns, and `variance` is the
    day's estimated variance.
    """
    close, series = bars.frame["close"], DailySeries(bars)
    returns = bars.returns if adjusted else close.pct_change()
    # The range is the more precise estimator, and the squared return reduces its bias.
    variance = RANGE_WEIGHT * series.range_variance + RETURN_WEIGHT * series.log_return**2
    return pd.DataFrame(
        {
            "open": bars.frame["open"],
            "close": close,
            "growth": (1 + returns.fillna(0)).cumprod(),
            "breaks": returns.isna().cumsum(),
            "variance": np.exp(series.compute_log_variance(variance)),
        }
    )


def require_target_prices(prices: pd.Series) -> None:
    if prices.isna().all():
        raise InputError(
            "The source has no opening prices, so target=open cannot be forecast. Use target=close."
        )


def compute_labels(path: pd.DataFrame, horizon: int, target: str) -> pd.DataFrame:
    """Return each row's outcome over `horizon` trading days, from the result of `compute_price_path`.

    With `target="open"`, the return starts at the next open. `close` and `log_return` describe the row
    itself. `date`, `actual_return`, `actual_close` and `log_variance` describe the outcome, and are missing
    if it is unknown.
    """
    price, entry_offset = (path["open"], 1) if target == "open" else (path["close"], 0)
    require_target_prices(price)
    growth = path["growth"] * (price / path["close"])
    end_offset = entry_offset + horizon
    has_all_returns = path["breaks"].shift(-end_offset) == path["breaks"].shift(-entry_offset)
    forward_return = (growth.shift(-end_offset) / growth.shift(-entry_offset) - 1).where(has_all_returns)
    forward_variance = path["variance"].rolling(horizon).sum().shift(-horizon)
    return pd.DataFrame(
        {
            "close": path["close"],
            "log_return": np.log(path["growth"]).diff().fillna(0).round(10),
            "date": path.index.to_series().shift(-end_offset),
            # Rounding makes an unchanged price exactly 0 on every price scale. Adding 0.0 removes -0.0.
            "actual_return": forward_return.round(10) + 0.0,
            "actual_close": price.shift(-end_offset),
            "log_variance": np.log(forward_variance).astype(np.float32),
        }
    )
