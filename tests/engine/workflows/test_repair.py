"""Damaged files in a run directory and in the stage cache."""

import shutil

import pandas as pd
import pytest

import stocktui
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.training.stage_runner import StageRunner
from tests.engine.helpers import SMALL_MODEL_SETTINGS, parse_strict_json, simulate_market

pytestmark = pytest.mark.filterwarnings("ignore:.*Rebuilt")

SETTINGS = {**SMALL_MODEL_SETTINGS, "models": "linear", "test_start": "2012-01-04", "refit": "never"}


def truncate_file(path):
    """Truncate at a line end where there is one, which leaves a text format parseable."""
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[: content.rfind(b"\n", 0, middle) + 1 or middle])


DAMAGE_FUNCTIONS = {
    "truncated": truncate_file,
    "empty": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")


@pytest.fixture
def run(stock):
    return stocktui.run(stock, **SETTINGS)


@pytest.mark.parametrize("damage", DAMAGE_FUNCTIONS)
def test_resume_rebuilds_each_file(run, home, damage):
    files, trials = list_files(run.path), list_files(home / "tries")
    expected = {path: path.read_bytes() for path in files}
    for path in files:
        DAMAGE_FUNCTIONS[damage](path)
        assert stocktui.resume(run.id).status == "done"
        # Events hold timestamps, and skops stores object ids.
        if path.suffix in (".jsonl", ".skops"):
            assert len(path.read_bytes()) > len(expected[path]) // 2, path
            expected[path] = path.read_bytes()
        assert [other for other in files if other.read_bytes() != expected[other]] == [], path
    assert (list_files(run.path), list_files(home / "tries")) == (files, trials)


@pytest.mark.parametrize("damage", DAMAGE_FUNCTIONS)
def test_readers_name_the_file_and_the_repair_command(run, cli, damage):
    readers = {
        "config.toml": lambda run: run.config,
        "summary.json": lambda run: run.summary(),
        "next.parquet": lambda run: run.next(),
        "predictions.parquet": lambda run: run.predictions(),
        "bars/*": lambda run: run.bars("SIM001"),
        "folds/*/0/predictions.parquet": lambda run: run.read_fold_predictions("SIM001", 0),
    }
    for pattern, read in readers.items():
        (path,) = run.path.glob(pattern)
        content = path.read_bytes()
        DAMAGE_FUNCTIONS[damage](path)
        with pytest.raises(DamagedFileError, match=f"{path} is {damage}.*stocktui resume"):
            read(stocktui.open_run(run.id))
        assert [row["id"] for row in parse_strict_json(cli("runs", "--json")[1])["runs"]] == [run.id]
        path.write_bytes(content)


def test_resume_rebuilds_all_files_at_once_from_a_source_that_has_grown(stock):
    simulate_market()[:-20].to_csv(stock, index=False)
    run = stocktui.run(stock, **SETTINGS)
    expected = run.predictions(), run.summary()
    simulate_market().to_csv(stock, index=False)
    for path in list_files(run.path):
        if path.parent.name != ".backup":
            truncate_file(path)
    repaired = stocktui.resume(run.id)
    pd.testing.assert_frame_equal(repaired.predictions(), expected[0], check_exact=True)
    assert repaired.summary() == expected[1]


def test_bars_are_not_rebuilt_from_a_source_that_has_changed(run, stock, cli):
    simulate_market(seed=2, symbol="SIM001").to_csv(stock, index=False)
    truncate_file(run.get_bars_path("SIM001"))
    expected = {path: path.read_bytes() for path in list_files(run.path)}
    (run.path / "summary.json").unlink()
    status, _, error = cli("resume", run.id)
    assert status == 2
    assert f"{run.get_bars_path('SIM001')} is truncated or corrupt, and cannot be rebuilt" in error
    assert {path: path.read_bytes() for path in list_files(run.path)} == expected


def test_a_refit_that_gives_other_forecasts_is_discarded(run):
    (fold_table,) = run.path.glob("folds/*/0/predictions.parquet")
    fold_table.unlink()
    run.predictions().assign(sigma=1.0).to_parquet(run.path / "predictions.parquet")
    with pytest.raises(DamagedFileError, match="do not reproduce the stored forecasts"):
        stocktui.resume(run)
    assert not fold_table.exists()
    assert (run.predictions()["sigma"] == 1).all()


def test_results_are_rebuilt_without_backups_or_training(run, monkeypatch):
    expected = run.predictions()
    shutil.rmtree(run.path / ".backup")
    truncate_file(run.path / "predictions.parquet")
    monkeypatch.setattr(StageRunner, "run_stage", None)
    pd.testing.assert_frame_equal(stocktui.resume(run).predictions(), expected)


def test_a_damaged_live_forecast_file_is_renamed(run):
    path = run.path / "record" / "forecasts-1.parquet"
    path.parent.mkdir()
    path.write_bytes(b"PAR1")
    with pytest.warns(UserWarning, match="cannot be made again"):
        stocktui.resume(run)
    assert [(file.suffix, file.read_bytes()) for file in path.parent.iterdir()] == [(".damaged", b"PAR1")]


@pytest.mark.parametrize("damage", ["truncated", "empty"])
def test_a_damaged_stage_cache_changes_no_forecast_and_loses_no_event(stock, home, damage):
    settings = {**SETTINGS, "cache_mb": 50}
    first = stocktui.run(stock, **settings)
    for path in list_files(home / "cache" / "stages"):
        DAMAGE_FUNCTIONS[damage](path)
    second = stocktui.run(stock, **settings)
    pd.testing.assert_frame_equal(second.predictions(), first.predictions(), check_exact=True)
    assert len(second.open_journal().read()) == len(first.open_journal().read())
