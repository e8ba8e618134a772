"""Searching settings on the rows before the test."""

import threading

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.events import TrialDone
from stocktui.engine.storage.experiment_directory import list_experiments
from stocktui.engine.storage.run_index import list_runs
from stocktui.engine.storage.search_log import get_scores_path
from stocktui.engine.storage.searched_settings import (
    SearchEntry,
    count_search_trials,
    list_changed_settings,
    write_search_entry,
)
from stocktui.engine.storage.trials import TrialScope
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.stage_runner import StageRunner
from stocktui.engine.workflows.tuning import sampling
from stocktui.engine.workflows.tuning.definition import SearchDefinition
from stocktui.engine.workflows.tuning.ranges import Interval, format_range, get_setting, parse_range
from stocktui.engine.workflows.tuning.sampling import sample_settings
from stocktui.engine.workflows.tuning.search_space import build_search_space
from tests.engine.helpers import (
    assert_same_forecasts,
    get_forecasts,
    parse_strict_json,
    replace_future_rows,
    simulate_market,
)

TEST_START = "2012-03-01"
SETTINGS = {"preset": "quick", "models": "linear", "test_start": TEST_START}


def test_the_test_rows_change_no_choice_and_a_resumed_search_equals_an_uninterrupted_one():
    settings = SETTINGS | {"trials": 7, "parallel": 2, "horizon": 3}
    frame = simulate_market()
    expected = stocktui.tune(frame, **settings)
    assert {"complete", "pruned"} == {trial["state"] for trial in expected["trials"]}

    # The first test forecast is made three sessions before the test start.
    first_unseen_date = "2012-02-28"
    cancel = threading.Event()

    def cancel_within_a_batch(event):
        if isinstance(event, TrialDone) and event.text.startswith(("Trial 3", "Trial 4")):
            cancel.set()

    altered_frame = replace_future_rows(frame, first_unseen_date)
    with pytest.raises(stocktui.Cancelled):
        stocktui.tune(altered_frame, **settings, threads=1, cancel=cancel, on_event=cancel_within_a_batch)
    actual = stocktui.resume_experiment("last")
    for key in ("trials", "best_settings", "importances", "overfitting"):
        assert actual[key] == expected[key]
    assert actual["test_scores"] != expected["test_scores"]
    forecasts = [
        get_forecasts(stocktui.open_run(item["run_dir"]), first_unseen_date) for item in (actual, expected)
    ]
    assert_same_forecasts(*forecasts, 0)


def test_the_command_tests_two_configs_and_its_winner_can_be_trained_again(cli, stock, tmp_path):
    options = ["--models", "linear", "--preset", "quick", "--set", "model_params.linear.penalty_scale=0.001"]
    over = ["--over", "linear.penalty_scale=0.002,1", "--out", tmp_path / "best", "--json"]
    status, stdout, stderr = cli("tune", stock, *options, *over)
    result = parse_strict_json(stdout)
    assert (status, len(result["trials"]), result["run_dir"]) == (0, 3, str(tmp_path / "best"))
    assert "no untried values" in stderr
    assert result["best_settings"] == {"model_params.linear.penalty_scale": 1}
    assert (result["tries"], len(list_runs())) == (2, 2)
    assert result["difference"]["days"] == result["days"]
    search_trials = stocktui.open_run("last").metadata["search_trials"]
    assert search_trials["close"] == 3
    default_summary = stocktui.open_run(result["default_run_dir"]).summary()
    assert default_summary["tries"] == 2
    for target, verdict in default_summary["verdicts"].items():
        assert (target in search_trials) == (verdict["result"] != "beats_baseline")
    validation = result["validation"]
    assert validation["last_date"] < result["test_start"]
    scope = TrialScope(
        stocktui.open_run("last").symbols, validation["fold_starts"][0], validation["last_date"]
    )
    assert len(scope.read_hashes()[0]) == 3

    plain_run = stocktui.run(stock, models="linear", preset="quick", **result["best_settings"])
    assert_same_forecasts(get_forecasts(stocktui.open_run(result["run_dir"])), get_forecasts(plain_run), 0)
    assert plain_run.metadata["search_trials"] == search_trials
    assert "Probability of backtest overfitting" in cli("attach", tmp_path / "best")[1]


def test_only_runs_with_searched_settings_are_corrected():
    defaults = RunConfig.from_settings(window=12)
    changes = [{}, {"window": 10}, {"keep": 5, "model_params.boost.max_depth": 2, "threshold": 0.001}]
    trials = [list_changed_settings(defaults.with_changes(**item), defaults) for item in changes]
    entry = SearchEntry(
        symbols=["600000.SH"], last_date="2015-12-31", trials=trials, default_wins=["classes"]
    )
    for experiment_id in ("first", "repeated"):
        write_search_entry(experiment_id, entry)
    tuned = RunConfig.from_settings(keep=5, seed=1, model_params="boost.max_depth=2.0")
    expected = dict.fromkeys(["ranking", "close", "direction", "volatility"], 3)
    assert count_search_trials(tuned, ["SH600000"], "2016-01-04") == expected
    assert count_search_trials(tuned, ["600000.SH"], "2015-12-31") == expected | {"classes": 3}
    assert count_search_trials(tuned, ["600001.SH"], "2016-01-04") == {}
    for config in (defaults, RunConfig.from_settings(), tuned.with_changes(keep=6)):
        assert count_search_trials(config, ["600000.SH"], "2016-01-04") == {}


def test_a_batch_tries_each_architecture_with_two_learning_rates():
    ranges = {"lstm_units": Interval(8, 96), "learning_rate": Interval(0.001, 0.01)}
    parent = {"settings": {}, "group": "", "state": "complete"}
    samples = sample_settings([parent], parent, "lstm", ranges, 4, 0)
    assert [len({sample[name] for sample in samples}) for name in ranges] == [2, 4]


def test_the_first_fold_of_a_network_search_is_trained_briefly_and_ranks_no_trial(stock, monkeypatch):
    epoch_limits = {}
    run_job = FoldJob.run

    def record_epochs(job, *arguments):
        epoch_limits["test" if job.fold.is_last else job.fold.number] = job.config.epochs
        run_job(job, *arguments)

    monkeypatch.setattr(FoldJob, "run", record_epochs)
    monkeypatch.setattr(SearchDefinition, "is_screened", True)
    monkeypatch.setattr(sampling, "_is_behind", lambda *_: False)
    result = stocktui.tune(stock, over="linear.penalty_scale=0.01", objective="volatility", **SETTINGS)
    assert epoch_limits[0] < epoch_limits[1] == epoch_limits[2] == epoch_limits["test"] == 30
    default_scores, scores = (pd.read_parquet(get_scores_path(list_experiments()[0], n)) for n in (0, 1))
    gains = (scores - default_scores)["score"]
    is_ranked = gains.index >= result["validation"]["fold_starts"][1]
    assert result["trials"][1]["step_gains"] == pytest.approx(
        [gains[~is_ranked].mean(), gains[is_ranked].mean()]
    )


def test_a_trial_is_scored_as_a_run_is_and_refits_only_the_changed_stages(stock, monkeypatch):
    fitted_stages = []
    fit_stage = StageRunner._fit_and_checkpoint

    def record_stage(runner, name):
        if not runner.fold.is_last:
            fitted_stages.append(name)
        fit_stage(runner, name)

    monkeypatch.setattr(StageRunner, "_fit_and_checkpoint", record_stage)
    settings = SETTINGS | {"models": "boost", "cache_mb": 0}
    result = stocktui.tune(stock, trials=2, objective="close", **settings)
    assert fitted_stages.count("har") == fitted_stages.count("linear") == 3 < fitted_stages.count("boost")

    first_start, second_start, _ = result["validation"]["fold_starts"]
    trial = result["trials"][1]
    run = stocktui.run(stock, **settings | {"test_start": first_start}, **trial["settings"])
    table = run.predictions(models=["boost"])
    table = table[table["date"] < second_start]
    scores = pd.read_parquet(get_scores_path(list_experiments()[0], 1))["score"][: len(table)]
    assert scores.to_numpy() == pytest.approx(-np.square(table["actual_return"] - table["pred_return"]))


@pytest.mark.filterwarnings("ignore:.*survivorship")
@pytest.mark.parametrize("objective", ["ranking", "trading"])
def test_a_pool_is_searched(objective):
    bars = simulate_universe(symbol_count=8, member_count=6, session_count=560).bars
    result = stocktui.tune(bars, trials=3, objective=objective, pooled=True, preset="quick", models="linear")
    expected_name = "top_k" if objective == "trading" else "model_params.linear.penalty_scale"
    assert expected_name in result["best_settings"]
    assert all(trial["gain"] != 0 and trial["state"] != "failed" for trial in result["trials"][1:])


def test_a_time_budget_ends_the_search_and_a_short_symbol_is_only_tested(stock):
    late_frame = simulate_market(300, seed=2, start="2011-06-01", symbol="600001.SH", events=False)
    with pytest.warns(UserWarning, match="The search omits 600001.SH"):
        result = stocktui.tune([stock, late_frame], minutes=1e-6, **SETTINGS | {"test_start": "2012-04-02"})
    assert (len(result["trials"]), result["difference"], result["tries"]) == (1, None, 1)
    assert "600001.SH" in stocktui.open_run(result["run_dir"]).predictions()["symbol"].unique()


@pytest.mark.parametrize("pooled", [False, True])
def test_every_default_range_is_valid_and_a_given_setting_stays_fixed(pooled):
    config = RunConfig.from_settings(pooled=pooled, stack_trees=7)
    space = build_search_space(config, {}, "classes") | build_search_space(config, {}, "trading")
    assert {"linear", "boost", "lstm-rf-df", "strategy"} <= space.keys()
    ranges = {name: item for group in space.values() for name, item in group.items()}
    assert "stack_trees" not in ranges
    for name, search_range in ranges.items():
        assert parse_range(config, name, format_range(search_range)) == search_range
        assert (
            get_setting(config.with_changes(**{name: search_range.values[-1]}), name)
            == search_range.values[-1]
        )


def test_a_pretrained_search_varies_neither_the_architecture_nor_the_base_run():
    config = RunConfig.from_settings(pretrained="base", models="lstm-tcn")
    assert list(build_search_space(config, {}, "classes")["lstm-tcn"]) == ["fine_tune"]
    for name in ("lstm_units", "pretrained"):
        with pytest.raises(stocktui.InputError, match=name):
            build_search_space(config, {name: "8,16"}, "classes")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--trials 0", "trials must be"),
        ("--minutes nan", "minutes must be"),
        ("--over windw=3..9", "Did you mean window"),
        ("--over window=9..3", "the lower first"),
        ("--over window=1..9", "window: Input should be greater"),
        ("--over tcn_dropout=0..0.5:log", "lower bound above 0"),
        ("--over seed", "no default range"),
        ("--over linear.alpha=1,2", "no parameter 'alpha'"),
        ("--over boost.max_depth=2,3", "does not affect linear"),
        ("--over window=3,5", "does not affect linear"),
        ("--over slippage=0,0.001", "lowest cost"),
        ("--over end=2011-01-01,2012-01-01", "same rows"),
        ("--over horizon=1,5", "changes what is forecast"),
        ("--over threshold=0,0.001 --objective close", "--objective trading"),
        ("--objective ranking", "needs a pooled run"),
        ("--set fit_on_all_rows=true", "leakage option"),
        ("--test-start 2010-09-01", "needs 250 sessions"),
        ("--test-start 2030-01-01", "earlier test_start"),
    ],
)
def test_bad_input_is_rejected_and_leaves_nothing(cli, stock, arguments, expected_message):
    status, _, stderr = cli("tune", stock, "--models", "linear", *arguments.split())
    assert (status, list_experiments(), list_runs()) == (2, [], [])
    assert expected_message in stderr


def test_a_trial_that_cannot_be_trained_fails_alone(stock):
    result = stocktui.tune(stock, over={"features": ["unknown"]}, **SETTINGS)
    assert [trial["state"] for trial in result["trials"]] == ["complete", "failed"]
    assert "unknown" in result["trials"][1]["message"]
