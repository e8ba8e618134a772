"""Comparing runs and scoring sweeps."""

from types import SimpleNamespace

import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.reporting.comparison_tables import build_sweep_table
from stocktui.engine.reporting.metric_definitions import METRICS
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.backtest import compute_backtest, load_backtester
from stocktui.engine.workflows.compare import compare_runs, compare_variants, score_runs
from stocktui.engine.workflows.reevaluation import get_current_summary
from tests.engine.evaluation.builders import build_predictions
from tests.engine.storage.builders import build_stored_run, run_command


def build_variant(run, **changes):
    config = run.config.with_changes(**changes)
    return SimpleNamespace(
        run_directory=run,
        config=config,
        summary=get_current_summary(run, config),
        predictions=run.predictions(),
        backtest=compute_backtest(load_backtester(run), config),
    )


def test_a_higher_commission_lowers_the_return_by_its_cost_and_records_no_trial(home):
    run = build_stored_run()
    reference = build_variant(run)
    comparison = compare_variants([reference, build_variant(run, commission=0.00125), build_variant(run)])
    _, expensive, unchanged = comparison.runs
    assert comparison.varied_settings == ["commission"]
    assert expensive.differences == {}
    assert expensive.trading_difference["result"] == "worse"
    expected_cost = 0.001 * reference.backtest.statistics["turnover"]
    assert expensive.trading_difference["estimate"] == pytest.approx(-expected_cost, rel=0.05)
    assert unchanged.trading_difference["result"] == "same"
    assert not (home / "tries").exists()


def test_the_command_shows_settings_scores_and_differences(capsys):
    reference = build_stored_run(build_predictions(noise=0.5))
    candidate = build_stored_run(build_predictions(), window=20)
    runs = run_command(capsys, "compare", reference.id, candidate.id, "--json")["runs"]
    assert [run["settings"] for run in runs] == [{"window": "10"}, {"window": "20"}]
    assert runs[1]["scores"]["r2"] == candidate.summary()["leaderboard"][0]["r2"]
    difference = runs[1]["differences"]["close"]
    assert difference["result"] == "better"
    output = run_command(capsys, "compare", reference.id, candidate.id)
    assert difference["text"] in " ".join(output.split())


def test_a_run_with_leakage_options_has_an_invalid_reason():
    comparison = compare_runs([build_stored_run(), build_stored_run(fit_on_all_rows=True)])
    assert [run.invalid_reason for run in comparison.runs] == ["", "shortcuts"]


def test_a_sweep_includes_unfinished_runs_and_trading_scores_if_a_trading_setting_varies():
    queued_run = RunDirectory.create(RunConfig.from_settings(sources="demo", threshold=0.002))
    comparison = score_runs([build_stored_run(threshold=0.001), queued_run])
    assert "sharpe" in comparison.score_keys
    table = build_sweep_table(comparison)
    assert [row[:2] for row in table.rows] == [["0.001", "done"], ["0.002", "queued"]]


def test_different_baselines_are_detected():
    table = build_predictions()
    stale_table = table.assign(sigma=table["sigma"].mask(table["model"] == "frequency", 0.05))
    reference = build_stored_run(table)
    stale_run = build_stored_run(stale_table, refit="never")
    assert compare_runs([reference, build_stored_run(table, seed=1)]).same_baselines
    assert not compare_runs([reference, stale_run]).same_baselines
    assert "baselines differ" in build_sweep_table(score_runs([reference, stale_run])).title


def test_excess_hit_rate_is_measured_against_the_unconditional_distribution():
    table = build_predictions()
    hit_rates = ((table["p_up"] >= 0.5) == (table["actual_return"] >= 0)).groupby(table["model"]).mean()
    expected = hit_rates["blend"] - hit_rates["frequency"]
    comparison = score_runs([build_stored_run(table)])
    assert expected != 0
    assert comparison.runs[0].scores["accuracy_gained"] == pytest.approx(expected)
    assert METRICS["accuracy_gained"].label in build_sweep_table(comparison).headers


def test_the_trading_test_is_bonferroni_adjusted():
    run = build_stored_run()
    reference, candidate = build_variant(run), build_variant(run, commission=0.00125)
    single, adjusted = (
        compare_variants([reference, *[candidate] * count]).runs[1].trading_difference["p_value"]
        for count in (1, 3)
    )
    assert adjusted / single == pytest.approx(3)
