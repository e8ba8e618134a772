"""Cross-sectional features of a pooled run."""

import numpy as np
import pandas as pd

_MARKET_FEATURES = [
    "return_1", "return_5", "return_22", "close_position", "close_over_vwap", "range_var_1", "range_var_5",
    "volume_rel_22",
]  # fmt: skip
_RELATIVE_FEATURES = [
    *_MARKET_FEATURES, "return_lag_1", "return_3", "return_66", "return_250", "above_mean_5", "gap", "gap_22",
    "body", "body_5", "high_rel", "low_rel", "upper_shadow", "lower_shadow", "range_var_22", "volume_rel_5",
    "volume_trend", "below_day_high",
]  # fmt: skip


def add_cross_section(features: pd.DataFrame, dates: pd.Series) -> pd.DataFrame:
    """Return `features` with additional `market_*` and `relative_*` columns. `dates` has each row's date.

    A market feature is the mean over the symbols that have a row on that date. A relative feature is a
    symbol's difference from that mean.
    """
    names = [name for name in _RELATIVE_FEATURES if name in features]
    market_means = features[names].groupby(dates).transform("mean").astype(np.float32)
    return features.assign(
        **{f"market_{name}": market_means[name] for name in names if name in _MARKET_FEATURES},
        **{f"relative_{name}": features[name] - market_means[name] for name in names},
    )
