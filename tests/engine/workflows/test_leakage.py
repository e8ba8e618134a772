"""No model uses future rows, and every model learns a signal that is present."""

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.events import Drivers, Selected
from stocktui.engine.models.neural.trainer import DivergenceError
from stocktui.engine.reporting.comparison_tables import build_comparison_table
from stocktui.engine.workflows.compare import compare_runs
from stocktui.engine.workflows.reevaluation import get_current_summary
from tests.engine.helpers import (
    ALL_MODELS,
    PRICE_COLUMNS,
    SMALL_MODEL_SETTINGS,
    assert_same_forecasts,
    get_forecasts,
    replace_future_rows,
    simulate_market,
)


def rerun_on_frame(full_run, frame):
    settings = {name: value for name, value in full_run.config if name != "sources"}
    return stocktui.run(frame, **settings)


def read_feature_rankings(run):
    return {event.fold: event.ranking for event in run.open_journal().read() if isinstance(event, Selected)}


def test_perturbing_and_appending_later_rows_changes_no_earlier_forecast(full_run):
    perturbed_run = rerun_on_frame(full_run, replace_future_rows(simulate_market(), "2012-03-01"))
    assert set(ALL_MODELS) <= set(perturbed_run.predictions()["model"])
    assert (
        perturbed_run.predictions()["actual_close"].max() > 1.2 * full_run.predictions()["actual_close"].max()
    )
    assert_same_forecasts(get_forecasts(perturbed_run, "2012-03-01"), get_forecasts(full_run, "2012-03-01"))
    assert read_feature_rankings(perturbed_run) == read_feature_rankings(full_run)
    assert not get_forecasts(perturbed_run, "2012-03-05").equals(get_forecasts(full_run, "2012-03-05"))


def test_rescaling_all_prices_changes_no_forecast_return(full_run):
    frame = simulate_market().iloc[:-20]
    frame[PRICE_COLUMNS] *= 7.3
    assert_same_forecasts(get_forecasts(rerun_on_frame(full_run, frame)), get_forecasts(full_run), 1e-7)


@pytest.mark.parametrize("settings", [{"horizon": 5}, {"horizon": 2, "target": "open"}])
def test_multi_day_labels_do_not_leak_across_a_fold_cutoff(settings):
    settings |= {**SMALL_MODEL_SETTINGS, "models": "rf,blend", "test_start": "2011-09-01", "refit": "yearly"}
    # The first forecasts for 2012 are made in the last days of 2011.
    runs = [
        stocktui.run(frame, **settings)
        for frame in (simulate_market(), replace_future_rows(simulate_market(), "2011-12-30"))
    ]
    assert runs[0].predictions().query("origin_date < '2011-12-30'")["fold"].max() == 1
    assert_same_forecasts(*(get_forecasts(run, "2011-12-30") for run in runs))


def test_every_model_learns_a_planted_signal(monkeypatch):
    # A signal this strong would be rejected as look-ahead.
    monkeypatch.setattr("stocktui.engine.training.scheduler.raise_on_leaks", lambda subject, matches: None)
    frame = simulate_market(1500, seed=3, clustering=False, events=False)
    next_return = (frame["pct_chg"] / frame["pct_chg"].std()).shift(-1).fillna(0)
    frame["signal"] = next_return + np.random.default_rng(0).normal(size=len(frame))
    run = stocktui.run(
        frame, **SMALL_MODEL_SETTINGS | {"epochs": 20, "learning_rate": 0.01}, models=ALL_MODELS
    )
    assert read_feature_rankings(run)[0][0] == "signal"
    table = run.predictions()
    for model in ALL_MODELS:
        model_rows = table[table["model"] == model]
        actual_returns = model_rows["actual_return"]
        # The signal explains half the variance, and predicts 75% of directions.
        assert ((model_rows["pred_return"] - actual_returns) ** 2).sum() < 0.8 * (actual_returns**2).sum(), (
            model
        )
        assert ((model_rows["p_up"] >= 0.5) == (actual_returns >= 0)).mean() > 0.65, model
    assert run.summary()["verdicts"]["close"]["result"] == "beats_baseline"
    blend = table[table["model"] == "blend"]
    assert 0.82 < blend["actual_close"].between(blend["close_lo"], blend["close_hi"]).mean() < 0.96
    attributions = [event for event in run.open_journal().read() if isinstance(event, Drivers)]
    assert next(iter(attributions[0].pred_return)) == "signal"


def test_a_random_walk_shows_no_skill_despite_a_small_percentage_error():
    summary = stocktui.run(simulate_market(1200, seed=5), **SMALL_MODEL_SETTINGS).summary()
    assert summary["leaderboard"][0]["mape_pct"] < 2.5
    assert summary["verdicts"]["close"]["result"] == "no_evidence"


def test_forecasts_do_not_depend_on_earlier_runs_or_the_thread_count(full_run):
    stocktui.run(simulate_market(seed=8), **SMALL_MODEL_SETTINGS, seed=4)
    settings = {name: value for name, value in full_run.config if name != "sources"}
    for threads in (1, 5):
        repeated_run = stocktui.run(simulate_market().iloc[:-20], **settings | {"threads": threads})
        assert_same_forecasts(get_forecasts(repeated_run), get_forecasts(full_run), 0)


def test_the_seed_changes_the_forecasts():
    first, second = (
        stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="lstm-tcn", seed=seed)
        for seed in (0, 1)
    )
    assert not get_forecasts(first).equals(get_forecasts(second))


@pytest.mark.parametrize(
    ("compute_column", "expected_message"),
    [
        (lambda frame: frame["close"].shift(-1), "next day"),
        (lambda frame: frame["pct_chg"].shift(-1), "next day"),
        (lambda frame: (frame["pct_chg"].shift(-1) > 0).astype(int), "return of the next day"),
        (lambda frame: frame["close"].shift(-5) / frame["close"] - 1, "5 days"),
        (lambda frame: frame["vol"].shift(-1), "volume of the next day"),
        (lambda frame: frame["open"].shift(-1), "next day"),
    ],
)
def test_a_column_with_future_values_is_rejected(compute_column, expected_message):
    frame = simulate_market()
    with pytest.raises(stocktui.InputError, match=f"'leaky' .*{expected_message}"):
        stocktui.run(frame.assign(leaky=compute_column(frame)), **SMALL_MODEL_SETTINGS)


def test_columns_derived_from_past_values_are_accepted():
    frame = simulate_market()
    close = frame["close"]
    extra_columns = pd.DataFrame(
        {"ma5": close.rolling(5).mean(), "value": close * 1e6, "lag": close.shift(), "flag": 1.0}
    )
    run = stocktui.run(frame.join(extra_columns), **SMALL_MODEL_SETTINGS, models="rf")
    assert {"ma5", "value", "lag"} <= set(read_feature_rankings(run)[0])


def test_too_many_columns_are_rejected():
    frame = simulate_market(300)
    wide = frame.join(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2001))).add_prefix("factor"))
    with pytest.raises(stocktui.InputError, match="2,001"):
        stocktui.run(wide, **SMALL_MODEL_SETTINGS)


def test_a_diverging_network_is_stopped_and_never_scored(home):
    with pytest.raises(DivergenceError, match=r"learning_rate=1e\+30"):
        stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="lstm-rf", learning_rate=1e30)
    run = stocktui.open_run("last")
    assert run.status == "failed"
    assert not (run.path / "predictions.csv").exists()


def test_prices_with_dividends_subtracted_show_no_skill():
    prices = stocktui.load("demo:signal")[0].frame[["open", "high", "low", "close"]]
    subtracted = prices.copy()
    subtracted.iloc[:5] -= 1000
    settings = {**SMALL_MODEL_SETTINGS, "models": "linear", "start": prices.index[5]}
    assert stocktui.run(prices, **settings).summary()["verdicts"]["close"]["result"] == "beats_baseline"

    run = stocktui.run(subtracted, **settings)
    for summary in (
        run.summary(),
        get_current_summary(run, run.config.with_changes(score_end=prices.index[-9])),
    ):
        verdicts = [*summary["verdicts"].values(), *summary["symbols"]["DATA"].values()]
        assert all(
            verdict["result"] != "beats_baseline" and verdict["flaw"] == "distorted" for verdict in verdicts
        )
        assert summary["distorted"] == ["DATA"]
        assert "DATA" in summary["warnings"][0]
    comparison = compare_runs([run, run])
    assert comparison.runs[1].invalid_reason == "distorted"
    assert all("shows no skill" in entry["text"] for entry in comparison.runs[1].differences.values())
    assert "distorted" in build_comparison_table(comparison).headers[1]
    backtest = stocktui.backtest(run)
    assert backtest.outcome.invalid_reason == "distorted"
    assert "DATA" in backtest.notes[0]
