"""Locking and deleting a run directory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.storage.run_directory import RunDirectory
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market


def test_a_locked_run_is_running_and_cannot_be_deleted():
    run = RunDirectory.create(RunConfig.from_settings(sources="demo"))
    with run.acquire_run_lock():
        run.update_metadata(status="running")
        assert run.status == "running"
        with pytest.raises(stocktui.InputError, match="is running"):
            run.delete()
    assert run.status == "interrupted"


def test_deleting_a_run_keeps_user_files(tmp_path):
    with_notes, without_notes = (
        stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear", out=tmp_path / name)
        for name in "ab"
    )
    (with_notes.path / "notes.txt").write_text("mine")
    with_notes.delete()
    without_notes.delete()
    assert [path.name for path in with_notes.path.iterdir()] == ["notes.txt"]
    assert not without_notes.path.exists()


def test_concurrent_status_reads_do_not_report_running():
    run = RunDirectory.create(RunConfig.from_settings(sources="demo"))
    run.update_metadata(status="running")
    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(lambda _: RunDirectory(run.path).status, range(400))) == {"interrupted"}
        with run.acquire_run_lock():
            assert set(executor.map(lambda _: RunDirectory(run.path).status, range(40))) == {"running"}
    run.delete()
    assert not run.path.exists()
