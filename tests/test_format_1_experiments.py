"""The stored files of a universe, its forward test, imported scores and experiments load completely.

The archive is a data directory with simulated prices, which was written elsewhere. Never regenerate it.
"""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.storage.experiment_directory import list_experiments
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.forward_report import read_report
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.search_log import get_scores_path, read_search_log
from stocktui.engine.storage.searched_settings import count_search_trials
from stocktui.engine.workflows.daily_update import run_daily_update
from stocktui.engine.workflows.run_context import replace_context
from stocktui.engine.workflows.sweep import list_sweep_runs
from stocktui.engine.workflows.tuning.definition import SearchDefinition


@pytest.fixture(autouse=True)
def stored_home(tmp_path):
    with tarfile.open(Path(__file__).parent / "format_1_experiments.tar.xz") as archive:
        archive.extractall(tmp_path)


def test_the_forward_test_opens_and_continues_from_its_refit(tmp_path):
    run = stocktui.open_run("universe")
    assert len(run.open_journal().read()) == len(run.journal_path.read_text().splitlines())
    assert stocktui.backtest(run).curves["equity"].notna().all()
    assert Refits(run).find_models(POOL).metadata["cutoffs"][POOL][-1] == "2011-12-30"
    history = ForwardHistory(run.path / "record")
    assert (len(history.read_backfill()), len(history.read_feature_counts())) == (1, 5)
    assert ForwardTestLog(run, is_replay=True).read_table()["origin_date"].nunique() == 3
    stored_report = read_report(run)

    view = replace_context(run, tmp_path / "members.csv", None)
    now = pd.Timestamp("2012-01-05 22:00", tz="Asia/Shanghai")
    result = run_daily_update(view, [tmp_path / "bars.parquet"], now=now)
    assert (result["missed"], result["cutoffs"]) == (stored_report["missed"], stored_report["cutoffs"])
    assert result["record"]["scored"] == stored_report["record"]["kept"] > stored_report["record"]["scored"]


def test_imported_scores_open():
    run = stocktui.open_run("scores")
    assert run.config.has_imported_scores
    assert run.summary()["ranking"]["days"] >= 20
    assert run.predictions()["score"].notna().any()


def test_the_experiments_find_their_runs_trials_and_scores():
    sweep, cancelled_search, search = list_experiments()
    assert [run.config.seed for run in list_sweep_runs(sweep)] == [1]
    result, runs = search.read_result(), search.list_member_runs()
    assert runs["best"].read_stored_summary()["verdicts"] == result["verdicts"]
    assert read_search_log(search)["trials"] == result["trials"]
    tuned = RunConfig.from_settings(**result["best_settings"])
    assert count_search_trials(tuned, runs["best"].symbols, result["test_start"])["close"] == 3

    log = read_search_log(cancelled_search)
    assert (cancelled_search.status, log["trials"][:2]) == ("cancelled", result["trials"][:2])
    assert SearchDefinition.from_experiment(cancelled_search).ranges.keys() == result["best_settings"].keys()
    assert len(pd.read_parquet(get_scores_path(cancelled_search, 0))["score"]) >= 100
