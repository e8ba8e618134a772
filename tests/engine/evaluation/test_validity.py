import json

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.rounding import has_coarse_tick
from stocktui.engine.evaluation.run_evaluation import evaluate_predictions
from stocktui.engine.evaluation.validity import assess_validity
from stocktui.engine.reporting.summary_tables import get_overall_result, list_verdicts
from stocktui.engine.reporting.validity_text import format_invalid_label, list_validity_warnings
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions, round_prices

CONFIG = RunConfig.from_settings(target="open")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("price", "tick", "sigma", "expected"),
    [
        (0.1, 0.01, 0.04, True),
        (0.004, 0.0001, 0.05, True),
        (25, 1, 0.02, True),
        (2, 0.125, 0.03, True),
        (100, 0.01, 0.0001, True),
        (10, 0.01, 0.02, False),
        (0.1, 0.0001, 0.04, False),
        (3000, 1, 0.015, False),
    ],
)
def test_tick_is_coarse_relative_to_the_price_or_its_moves(seed, price, tick, sigma, expected):
    log_prices = np.cumsum(sigma * np.random.default_rng(seed).standard_normal(250))
    prices = np.rint(price * np.exp(log_prices - log_prices.mean()) / tick) * tick
    assert has_coarse_tick(prices[1:], prices[1:] / prices[:-1] - 1, horizon=1) == expected


@pytest.mark.parametrize("reason", ["rounding", "distorted", "shortcuts"])
def test_invalid_reason_applies_to_every_verdict(reason):
    table = build_predictions(300, 3, signal=0.5, models=("blend", "rf"), pooled=True)
    symbols = list(table["symbol"].unique())
    table = round_prices(table, symbols if reason == "rounding" else [])
    config = CONFIG.with_changes(fill_calendar=reason == "shortcuts")
    distorted = symbols if reason == "distorted" else []
    summary = summarize_predictions(table, config, 1, distorted)
    validity = assess_validity(table, config, distorted)
    assert "beats_baseline" not in json.dumps(summary)
    assert summary["flaw"] == validity.invalid_reason == reason
    assert {verdict["flaw"] for verdict in list_verdicts(summary)} == {reason}
    assert summary["warnings"][:1] == list_validity_warnings(validity)
    assert get_overall_result(summary) == ("no_evidence", format_invalid_label(reason))


def test_coarse_tick_symbol_is_excluded_from_overall_scores():
    valid_table = build_predictions(300, 4, pooled=True)
    penny_table = build_predictions(300, signal=2, seed=1, pooled=True).assign(symbol="PENNY")
    table = pd.concat([valid_table, round_prices(penny_table, ["PENNY"])])
    summary, expected = summarize_predictions(table, CONFIG), summarize_predictions(valid_table, CONFIG)
    for key in ("verdicts", "leaderboard", "ranking", "flaw"):
        assert summary[key] == expected[key]
    evaluation = evaluate_predictions(table, CONFIG)
    assert evaluation.validity.coarse_tick_symbols == summary["coarse_tick"] == ["PENNY"]
    assert {verdict.invalid_reason for verdict in evaluation.symbol_verdicts["PENNY"].values()} == {
        "rounding"
    }
