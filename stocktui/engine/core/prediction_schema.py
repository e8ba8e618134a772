"""Column names, class names and baseline model names of the predictions table."""

from typing import Any

# The training unit of a model that is trained on a whole watchlist.
POOL = "(pool)"

KEY_COLUMNS = ["date", "symbol", "model", "origin_date", "horizon", "fold"]
CLASS_NAMES = ["big_fall", "fall", "rise", "big_rise"]
CLASS_PROBABILITY_COLUMNS = [f"p_{name}" for name in CLASS_NAMES]
FORECAST_COLUMNS = [
    "pred_return",
    "pred_close",
    "close_lo",
    "close_hi",
    "p_up",
    *CLASS_PROBABILITY_COLUMNS,
    "sigma",
    "score",
]
PREDICTION_COLUMNS = [*KEY_COLUMNS, "actual_return", "actual_close", *FORECAST_COLUMNS]

# `DataFrame.to_parquet` options for predictions. Forecasts rarely repeat, so they compress better when their
# bytes are grouped by significance than with a dictionary.
PARQUET_OPTIONS: dict[str, Any] = {
    "index": False,
    "compression": "zstd",
    "use_dictionary": [name for name in PREDICTION_COLUMNS if name not in FORECAST_COLUMNS],
    "use_byte_stream_split": FORECAST_COLUMNS,
}

# Nominal coverage of the prediction interval from `close_lo` to `close_hi`.
INTERVAL_COVERAGE = 0.9

NO_CHANGE = "no-change"
FREQUENCY = "frequency"
HAR = "har"
GARCH = "garch"
REVERSAL = "reversal"
# The baselines of every run. Only a universe run also has `REVERSAL`.
SERIES_BASELINES = (NO_CHANGE, FREQUENCY, HAR, GARCH)
BASELINES = (*SERIES_BASELINES, REVERSAL)

# Baselines that are computed from the test period itself, and so are absent from the predictions table.
DRIFT = "drift"
MAJORITY = "majority"
