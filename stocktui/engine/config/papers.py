"""The settings and reported results of the two papers' experiments."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Paper:
    """One paper's experiment. `claims` maps each model to the metrics that the paper reports.

    `method_settings` apply under both protocols. `as_written_settings` and `leakage_options` apply only under
    the paper's own protocol; the leak-free protocol uses the defaults instead.
    """

    title: str
    symbol: str
    first_date: str
    last_date: str
    training_fraction: float
    method_settings: dict[str, Any]
    as_written_settings: dict[str, Any]
    leakage_options: tuple[str, ...]
    claims: dict[str, dict[str, Any]]


_RAW_BAR_FEATURES = ("open", "high", "low", "close", "pre_close", "change", "pct_chg", "vol", "amount")

PAPERS = {
    "lstm-tcn": Paper(
        title="RFE + LSTM-TCN: the next close",
        symbol="601318.SH",
        first_date="2021-01-04",
        last_date="2022-02-28",
        training_fraction=0.7,
        method_settings={
            "models": ("lstm-tcn", "lstm", "tcn", "rf", "svr"),
            "keep": 6,
            "drop_share": 0,
            "batch_size": 32,
        },
        # The forests of the three splits rank together, with about the 100 trees of a standard forest.
        as_written_settings={"epochs": 100, "holdout": 0, "selection_trees": 33},
        leakage_options=("fill_calendar", "fit_on_all_rows", "price_levels"),
        claims={
            "lstm-tcn": {"rmse": 0.773, "mape_pct": 1.05},
            "lstm": {"rmse": 0.776, "mape_pct": 1.08},
            "tcn": {"rmse": 0.778, "mape_pct": 1.11},
        },
    ),
    "lstm-rf-df": Paper(
        title="LSTM-RF-DF: the direction",
        symbol="000001.SZ",
        first_date="2001-01-01",
        last_date="2020-12-31",
        training_fraction=0.8,
        method_settings={
            "models": ("lstm-rf-df", "lstm-rf", "lstm"),
            "features": _RAW_BAR_FEATURES,
            "deep_lstm_rival": True,
            "direction_cascade": True,
        },
        as_written_settings={"epochs": 20, "holdout": 0},
        leakage_options=("fit_on_all_rows", "stack_in_sample", "cascade_on_test", "price_levels"),
        # The paper reports these only in prose; its tables are not available.
        claims={
            "lstm-rf-df": {
                "accuracy": "above 70%",
                "recall_up": "above 70%",
                "recall_down": "above 70%",
                "recall_big_fall": "lstm-rf + 7 points",
                "recall_big_rise": "lstm-rf + 6 points",
            },
            "lstm-rf": {
                "accuracy": "20 points less",
                "recall_big_fall": "under 5%",
                "recall_big_rise": "under 5%",
            },
            "lstm": {
                "accuracy": "20 points less",
                "recall_up": 0.63,
                "recall_down": 0.36,
                "recall_big_fall": 0.0,
                "recall_big_rise": 0.0,
            },
        },
    ),
}
