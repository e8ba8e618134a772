"""Test helpers: small simulated markets and small models, so that a whole run takes about a second."""

import json
import sys

import numpy as np
import pandas as pd

from stocktui.cli.entry import main
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.workflows.forward_test import score_forecast_table

ALL_MODELS = ("lstm-tcn", "lstm", "tcn", "rf", "svr", "lstm-rf", "lstm-rf-df", "linear", "boost", "blend")
FORECAST_COLUMNS = ["pred_return", "p_up", "p_big_fall", "p_fall", "p_rise", "p_big_rise", "sigma", "score"]
PRICE_COLUMNS = ["open", "high", "low", "close", "pre_close", "change"]

SMALL_MODEL_SETTINGS = {
    "preset": "quick",
    "window": 3,
    "epochs": 3,
    "lstm_units": 8,
    "tcn_filters": 8,
    "deep_layers": 2,
    "deep_units": 8,
    "selection_trees": 6,
    "forest_trees": 10,
    "stack_trees": 8,
    "cascade_trees": 5,
    "cascade_layers": 2,
    "cache_mb": 0,
}
SMALL_MODEL_OPTIONS = [
    argument for name, value in SMALL_MODEL_SETTINGS.items() for argument in ("--set", f"{name}={value}")
]


def simulate_market(days=700, seed=1, **options):
    """Return simulated bars in Tushare's layout, in ascending date order from 2010-01-04."""
    return simulate_bars(days, seed, **options).sort_values("trade_date", ignore_index=True)


def replace_future_rows(frame, day, seed=99):
    """Replace the rows from `day` on with another simulated stock whose price trends up threefold."""
    is_replaced = frame["trade_date"].astype(int) >= int(day.replace("-", ""))
    replacement = simulate_market(int(is_replaced.sum()), seed, events=False)
    replacement[PRICE_COLUMNS] *= frame.loc[~is_replaced, "close"].iloc[-1] / replacement["pre_close"].iloc[0]
    price_factor = 3 ** np.minimum(np.arange(len(replacement) + 1) / 150, 1)
    replacement[["open", "high", "low", "close"]] = replacement[["open", "high", "low", "close"]].mul(
        price_factor[1:], axis=0
    )
    replacement["pre_close"] *= price_factor[:-1]
    replacement["change"] = replacement["close"] - replacement["pre_close"]
    replacement["pct_chg"] = 100 * replacement["change"] / replacement["pre_close"]
    replacement[["ts_code", "trade_date"]] = frame.loc[is_replaced, ["ts_code", "trade_date"]].to_numpy()
    return pd.concat([frame[~is_replaced], replacement], ignore_index=True).astype(frame.dtypes)


def get_forecasts(run, before="2100-01-01"):
    """Return the forecast columns of `run` for the origin dates earlier than `before`."""
    table = run.predictions()
    return (
        table[table["origin_date"] < before]
        .set_index(["symbol", "model", "origin_date"])[FORECAST_COLUMNS]
        .sort_index()
    )


def assert_same_forecasts(actual, expected, tolerance=1e-9):
    assert len(actual) > 0
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=tolerance)


def score_forward_test(run):
    log = ForwardTestLog(run)
    return score_forecast_table(run, log, log.read_table())[0]


def invoke_cli(capsys, monkeypatch, *arguments):
    """Run the command line with `arguments`, and return its exit status, stdout and stderr."""
    monkeypatch.setattr(sys, "argv", ["stocktui", *map(str, arguments)])
    try:
        main()
    except SystemExit as exit_error:
        return exit_error.code, *capsys.readouterr()
    raise AssertionError("main() always exits")


def parse_strict_json(text):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=reject_constant)
