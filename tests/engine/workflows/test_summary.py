import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import FORECAST_COLUMNS
from stocktui.engine.reporting import ranking_tables, summary_tables
from stocktui.engine.storage.summary_schema import RunSummary
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()
SUMMARY_ADAPTER = TypeAdapter(RunSummary)


def test_row_order_and_trial_count_change_no_verdict():
    table = build_predictions(200, 2)
    summary = summarize_predictions(table.sample(frac=1, random_state=0), CONFIG, trial_count=9)
    assert summary == summarize_predictions(table, CONFIG) | {"tries": 9}


def test_only_the_score_period_is_evaluated():
    table = build_predictions()
    config = CONFIG.with_changes(score_start="2016-01-01", score_end="2016-12-31")
    summary = summarize_predictions(table, config)
    assert summary == summarize_predictions(table[table["date"].dt.year == 2016], CONFIG)
    assert summarize_predictions(table, CONFIG)["by_year"][1] == summary["by_year"][0]


def test_rows_with_an_unknown_return_are_ignored():
    table = build_predictions()
    is_unknown = table["date"] == "2016-03-01"
    masked_table = table.assign(actual_return=table["actual_return"].mask(is_unknown))
    assert summarize_predictions(masked_table, CONFIG) == summarize_predictions(table[~is_unknown], CONFIG)


@settings(max_examples=25)
@given(
    day_count=st.sampled_from([1, 2, 3, 45, 130]),
    symbol_count=st.integers(1, 3),
    horizon=st.sampled_from([1, 20]),
    constant_columns=st.dictionaries(
        st.sampled_from([*FORECAST_COLUMNS, "actual_return"]), st.sampled_from([0.0, 1.0, np.nan]), max_size=4
    ),
    score_start=st.sampled_from([None, "2015-01-06", "2030-01-01"]),
)
@pytest.mark.filterwarnings("error")
def test_degenerate_tables_give_a_summary_that_matches_the_schema(
    day_count, symbol_count, horizon, constant_columns, score_start
):
    table = build_predictions(day_count, symbol_count, pooled=True).assign(**constant_columns)
    summary = summarize_predictions(table, CONFIG.with_changes(horizon=horizon, score_start=score_start))
    # Validation drops undeclared keys, so equality also shows that the schema declares every key.
    assert SUMMARY_ADAPTER.validate_json(json.dumps(summary, allow_nan=False), strict=True) == summary
    assert not any("nan" in verdict["text"] for verdict in summary_tables.list_verdicts(summary))
    for text_table in (
        summary_tables.build_leaderboard_table(summary),
        summary_tables.build_year_table(summary),
        *ranking_tables.build_ranking_tables(summary),
    ):
        assert all(len(row) == len(text_table.headers) for row in text_table.rows)


def test_reading_results_imports_no_slow_library():
    code = (
        "import sys, stocktui.engine.workflows.summary, stocktui.engine.workflows.export;"
        "print(*{'tensorflow', 'sklearn', 'statsmodels', 'arch', 'scipy.stats'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
