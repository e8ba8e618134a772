"""A universe run, a search and a nightly update lose at most one step when their writes stop.

Once a write fails, all later ones do too, so the files are also those that a killed process leaves.
"""

import errno
import os
import re
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.full_disk import DiskFullError
from stocktui.engine.events import StageDone
from stocktui.engine.storage.checkpoints import trim_cache
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import list_runs
from stocktui.engine.workflows.sweep import create_sweep, list_sweep_runs
from tests.engine.helpers import assert_same_forecasts, get_forecasts, simulate_market
from tests.engine.workflows.test_nightly_routine import SESSIONS, SETTINGS, YEAR_END, run_night, write_inputs


@contextmanager
def fill_disk_at(path_pattern):
    """Fail the first atomic write whose path matches `path_pattern`, and every later one."""
    replace_file, failed_paths = Path.replace, []

    def replace_unless_full(source, target):
        if failed_paths or re.search(path_pattern, Path(target).as_posix()):
            failed_paths.append(target)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace_file(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_full)
        yield


def list_partial_files(directory):
    return list(directory.rglob("*.partial"))


@pytest.fixture(scope="module")
def universe_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("interruptions")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return stocktui.run(**write_inputs(directory, SESSIONS[YEAR_END - 3]), **SETTINGS)


@pytest.mark.parametrize("path_pattern", ["/0/garch-", "summary.json"])
def test_a_universe_run_resumes_without_repeating_a_finished_stage(universe_run, tmp_path, path_pattern):
    inputs, first_events, later_events = write_inputs(tmp_path, SESSIONS[YEAR_END - 3]), [], []
    with fill_disk_at(path_pattern), pytest.raises(DiskFullError, match="run `stocktui resume 2"):
        stocktui.run(**inputs, **SETTINGS, cache_mb=0, threads=1, on_event=first_events.append)
    run = stocktui.open_run("last")
    assert (run.status, list_partial_files(run.path)) == ("interrupted", [])
    (run.get_fold_directory("(pool)", 0) / ".killed.partial").touch()
    stocktui.resume(run, on_event=later_events.append)
    finished_stages = {event.stage for event in first_events if isinstance(event, StageDone)}
    reused_stages = {event.stage for event in later_events if isinstance(event, StageDone) and event.reused}
    assert finished_stages and finished_stages <= reused_stages
    assert (run.summary(), list_partial_files(run.path)) == (universe_run.summary(), [])
    assert_same_forecasts(get_forecasts(run), get_forecasts(universe_run), 0)


def test_a_search_resumes_to_the_same_result(tmp_path, monkeypatch):
    frame = simulate_market()
    settings = {"preset": "quick", "models": "linear", "over": "linear.penalty_scale=0.002,1"}
    settings["model_params.linear.penalty_scale"] = 0.001
    expected = stocktui.tune(frame, **settings)
    monkeypatch.setenv("STOCKTUI_HOME", str(tmp_path / "second"))
    with fill_disk_at("trial-2/"), pytest.raises(DiskFullError, match="trial-2"):
        stocktui.tune(frame, **settings, out=tmp_path / "best")
    # The winner's directory has a config and no metadata, then metadata, then bars.
    for path_pattern in ("best/.backup/run-copy", "best/run.json", "best/summary.json"):
        with fill_disk_at(path_pattern), pytest.raises(DiskFullError) as error_info:
            stocktui.resume_experiment(tmp_path / "best")
    actual = stocktui.resume_experiment("last")
    assert f"stocktui resume {actual['experiment_id']}`" in str(error_info.value)
    for key in ("trials", "best_settings", "overfitting", "verdicts", "difference", "tries"):
        assert actual[key] == expected[key]
    assert [run.status for run in list_runs()] == ["done", "done"]


def test_a_night_that_stops_after_its_refit_keeps_the_missed_sessions_of_the_previous_models(
    universe_run, tmp_path
):
    run, expected_run = (
        stocktui.open_run(shutil.copytree(universe_run.path, tmp_path / name)) for name in ("run", "expected")
    )
    expected = run_night(expected_run, YEAR_END + 1)
    with fill_disk_at("feature-counts"), pytest.raises(DiskFullError, match="stocktui evening"):
        run_night(run, YEAR_END + 1)
    events = []
    assert run_night(run, YEAR_END + 1, emit=events.append) == expected | {"run_dir": str(run.path)}
    assert not any(isinstance(event, StageDone) for event in events)
    (backfill,), (expected_backfill,) = (
        ForwardHistory(item.path / "record").read_backfill() for item in (run, expected_run)
    )
    assert backfill["origin_date"].nunique() == 3
    pd.testing.assert_frame_equal(backfill, expected_backfill)


def age_file(path):
    os.utime(path, (time.time() - 3600,) * 2)


def test_a_queued_run_is_interrupted_once_nothing_can_start_it():
    config = RunConfig.from_settings(sources="demo", models="linear")
    run, sweep = RunDirectory.create(config), create_sweep(config, {"seed": ["1"]})
    (member,) = list_sweep_runs(sweep)
    run.request_cancel()
    for directory in (run, member):
        age_file(directory.path / "run.json")
    assert (run.status, member.status) == ("interrupted", "queued")
    age_file(sweep.path / "run.json")
    run.mark_queued()
    assert (run.status, run.cancel_file.exists(), member.status) == ("queued", False, "interrupted")


def test_the_cache_deletes_only_the_old_temporary_files(home):
    (directory := home / "cache/stages").mkdir(parents=True)
    for name in (".old.partial", ".new.partial"):
        (directory / name).touch()
    age_file(directory / ".old.partial")
    trim_cache(1)
    assert [path.name for path in directory.iterdir()] == [".new.partial"]
