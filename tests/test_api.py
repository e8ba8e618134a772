"""The Python API, called as a notebook would."""

import json
import tomllib
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import Note
from stocktui.engine.workflows.reevaluation import get_current_summary
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market


def test_settings_may_be_numpy_and_pandas_values():
    config = RunConfig.from_settings(
        models=pd.Index(["linear", "rf"]),
        features=np.array(["gap", "body"]),
        window=np.int64(5),
        big_rise=pd.NA,
        score_start=pd.NaT,
        start=pd.Timestamp("2010-01-04"),
        test_start=np.int64(20120104),
        end=np.datetime64("2013-01-04T00:00:00.000000000"),
    )
    dates = {"start": date(2010, 1, 4), "test_start": date(2012, 1, 4), "end": date(2013, 1, 4)}
    assert config == RunConfig.from_settings(models="linear,rf", features="gap,body", window=5, **dates)


def test_sources_may_be_any_iterable_and_an_unreadable_one_warns(tmp_path):
    simulate_market().to_csv(tmp_path / "good.csv")
    (tmp_path / "bad.csv").touch()
    with pytest.warns(UserWarning, match="bad.csv is excluded") as caught:
        assert [bars.symbol for bars in stocktui.load(tmp_path.glob("*.csv"))] == ["SIM001"]
    assert caught[0].filename == __file__


def test_a_rejected_run_leaves_its_output_directory_reusable(tmp_path):
    with pytest.raises(stocktui.InputError, match="no file"):
        stocktui.run("typo.csv", out=tmp_path / "out")
    assert (
        stocktui.run(simulate_market(), out=tmp_path / "out", **SMALL_MODEL_SETTINGS, models="linear").status
        == "done"
    )


def test_two_spellings_of_a_symbol_share_trials_and_test_dates():
    reference, candidate = (
        stocktui.run(simulate_market(symbol=code), **SMALL_MODEL_SETTINGS, models="linear", seed=seed)
        for seed, code in enumerate(("600001.SH", "600001"))
    )
    assert candidate.summary()["tries"] == 2
    assert (
        stocktui.compare(reference, candidate).runs[1].differences["close"]["days"]
        == reference.summary()["days"]
    )


def test_reading_a_pooled_run_adds_no_trial():
    stocks = [
        simulate_market(symbol="SIM001"),
        simulate_market(seed=2, symbol="SIM002"),
        simulate_market(600, 3, symbol="SIM003"),
    ]
    run = stocktui.run(stocks, **SMALL_MODEL_SETTINGS, models="linear", pooled=True, score_start="2012-09-03")
    assert get_current_summary(run)["tries"] == stocktui.backtest(run).outcome.trial_count == 1


def test_a_single_symbol_backtest_has_the_deflated_sharpe_of_its_watchlist_row():
    run = stocktui.run(
        [simulate_market(seed=seed, symbol=f"SIM00{seed}") for seed in (1, 2, 3)],
        **SMALL_MODEL_SETTINGS,
        models="linear",
    )
    row, single_symbol = stocktui.backtest(run).by_symbol[1], stocktui.backtest(run, "SIM002")
    assert (single_symbol.outcome.trial_count, single_symbol.statistics["deflated_sharpe"]) == (
        3,
        row["deflated_sharpe"],
    )


def test_the_run_listing_does_not_report_suspected_leakage_as_skill():
    stocktui.run("demo:signal", **SMALL_MODEL_SETTINGS, models="linear")
    (entry,) = stocktui.list_runs()
    assert (entry.likely_leak, entry.result) == (True, "no_evidence")


def test_an_unknown_symbol_is_rejected():
    run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear")
    for read_symbol in (run.bars, run.predictions):
        with pytest.raises(stocktui.InputError, match=f"no symbol 'X'. It has {run.symbols[0]}"):
            read_symbol("X")


@pytest.mark.parametrize("call", [stocktui.load, stocktui.audit, partial(stocktui.reproduce, "lstm-tcn")])
def test_an_ambiguous_fraction_is_rejected(call):
    with pytest.raises(stocktui.InputError, match=r"big_rise.*3%"):
        call("demo", big_rise=3)


def test_reproduce_issues_its_warnings(monkeypatch):
    def emit_warning(paper, sources, changes, as_written_only, ablate, emit):
        emit(Note("a warning", warning=True))

    monkeypatch.setattr("stocktui.engine.workflows.reproduce.reproduce_paper", emit_warning)
    with pytest.warns(UserWarning, match="a warning"):
        stocktui.reproduce("lstm-tcn")


def test_daily_update_warns_about_an_invalid_run_before_any_outcome(cli):
    run = stocktui.run("demo:sim1", **SMALL_MODEL_SETTINGS, models="linear")
    warning = "SIM001: the returns are distorted."
    summary = run.summary() | {"flaw": "distorted", "warnings": [warning]}
    (run.path / "summary.json").write_text(json.dumps(summary))
    with pytest.warns(UserWarning, match=r"SIM001|simulated") as caught:
        result = stocktui.evening(run.path)
    assert warning in [str(record.message) for record in caught]
    assert (result["flaw"], result["warnings"], result["record"]["scored"]) == ("distorted", [warning], 0)
    assert warning in cli("evening", run.path)[1]


def test_a_sweep_and_its_runs_are_managed_from_python(stock, tmp_path, cli):
    comparison = stocktui.sweep(stock, over={"threshold": [0, "1%"]}, **SMALL_MODEL_SETTINGS, models="linear")
    assert [run.settings for run in comparison.runs] == [{"threshold": "0"}, {"threshold": "0.01"}]
    (experiment,) = stocktui.list_experiments()
    assert json.loads(cli("attach", experiment["id"], "--json")[1]) == comparison.to_json()
    stocktui.attach(experiment["id"])
    stocktui.delete_experiment(experiment["id"])
    stocktui.rename_run(comparison.runs[1].id, "strict")
    assert [entry.id for entry in stocktui.list_runs("strict")] == [comparison.runs[1].id]
    assert stocktui.export("strict", tmp_path / "out", formats="json") == [tmp_path / "out" / "results.json"]
    with pytest.raises(stocktui.InputError, match="not running"):
        stocktui.cancel("strict")
    with pytest.raises(stocktui.InputError, match="DataFrame"):
        stocktui.sweep(simulate_market(), over="window=3,5")


def test_the_settings_of_a_config_file_may_include_the_sources(stock):
    settings = tomllib.loads(RunConfig.from_settings(sources=[str(stock)], end="2010-12-31").to_toml())
    assert stocktui.inspect(**settings)["series"][0]["last_date"] == "2010-12-31"
    assert stocktui.inspect("demo", **settings)["series"][0]["symbol"] == "SP500"


def test_fetch_warns_about_one_failed_symbol_and_raises_if_all_fail(server, prices):
    with pytest.warns(UserWarning, match="600001.SH"):
        result = stocktui.fetch(["600000.SH", "600001.SH"])
    assert result.updates["600000.SH"].row_count == len(prices)
    with pytest.raises(stocktui.StocktuiError, match=r"600001\.SH"):
        stocktui.fetch("600001.SH")
