from dataclasses import replace
from itertools import product

import numpy as np

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.run_evaluation import evaluate_predictions
from stocktui.engine.reporting import summary_tables
from stocktui.engine.reporting.forecast_rows import build_forecast_rows
from stocktui.engine.reporting.metric_definitions import METRICS
from stocktui.engine.reporting.result_labels import BASELINE_LABELS, INVALID_REASON_LABELS, RESULT_LABELS
from stocktui.engine.reporting.verdict_text import format_verdict_label
from stocktui.engine.storage.summary_schema import ForecastRow, YearEntry
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.evaluation.builders import build_predictions

CONFIG = RunConfig.from_settings()


def test_every_verdict_label_has_at_most_24_characters():
    template = evaluate_predictions(build_predictions(5), CONFIG).primary_verdicts["close"]
    options = {
        "result": RESULT_LABELS,
        "baseline": BASELINE_LABELS,
        "invalid_reason": ["", *INVALID_REASON_LABELS],
        **dict.fromkeys(("has_forecast", "is_near_naive", "is_suspected_leakage"), (False, True)),
    }
    for values in product(*options.values()):
        verdict = replace(template, **dict(zip(options, values, strict=True)))
        assert len(format_verdict_label(verdict)) <= 24


def test_sentences_state_intervals_and_suspected_leakage():
    summary = summarize_predictions(build_predictions(1000, signal=0.3), CONFIG)
    assert all("90% interval" in verdict["text"] for verdict in summary["verdicts"].values())
    assert "suggests leakage" in summary["verdicts"]["direction"]["text"]
    assert "leakage" in summary["warnings"][0]
    assert summary_tables.get_overall_result(summary) == ("no_evidence", "suspected leakage")


def test_sentence_states_a_near_naive_forecast_and_the_required_days():
    text = summarize_predictions(build_predictions(60), CONFIG)["verdicts"]["close"]["text"]
    assert "near the naive forecast" in text
    assert "at least 100 test days" in text


def test_every_sentence_states_that_leakage_options_are_enabled():
    table = build_predictions(300, 3, signal=0.5, pooled=True)
    summary = summarize_predictions(table, CONFIG.with_changes(fill_calendar=True, target="open"))
    assert all("leakage options" in verdict["text"] for verdict in summary_tables.list_verdicts(summary))
    assert "fill_calendar" in summary["warnings"][0]


def test_outcome_lists_only_the_targets_that_are_won():
    summary = summarize_predictions(build_predictions(1000), CONFIG)
    for target, verdict in summary["verdicts"].items():
        verdict["result"] = "beats_baseline" if target == "volatility" else "no_evidence"
    assert summary_tables.get_overall_result(summary) == ("beats_baseline", "skill: volatility")


def test_every_summary_metric_has_a_definition():
    assert YearEntry.__required_keys__ - METRICS.keys() == {"year"}


def test_class_with_no_support_keeps_its_row_and_has_no_recall():
    summary = summarize_predictions(build_predictions(), CONFIG.with_changes(big_fall=-0.5))
    rows = summary_tables.build_class_table(summary, "blend", "classes").rows
    assert [row[0] for row in rows] == ["big fall", "fall", "rise", "big rise", "average"]
    assert rows[0][2:] == ["n/a", "n/a", "0"]


def test_forecast_rows_rank_only_scores_from_the_latest_date():
    table = build_predictions(2, 3, pooled=True)
    is_latest = table["date"] == table["date"].max()
    table = table[np.where(table["symbol"] == "S001", ~is_latest, is_latest)]
    table = table.assign(score=table["symbol"].map({"S000": 1.0, "S001": 9.0, "S002": 2.0}))
    rows = build_forecast_rows(table, "blend")
    assert [(row["symbol"], row["rank"]) for row in rows] == [("S002", 1), ("S000", 2), ("S001", None)]
    assert rows[0]["date"] == "2015-01-06"
    assert rows[0].keys() == ForecastRow.__required_keys__
