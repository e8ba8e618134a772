"""Cached backtests and risk equal computed ones, and are never stale."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.backtest.backtester import Backtester
from stocktui.engine.core import paths
from stocktui.engine.storage.result_cache import read_or_compute
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.trials import count_trials
from stocktui.engine.workflows import precomputation, trading_keys
from stocktui.engine.workflows.backtest import RunBacktests, compute_backtest, load_backtester

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATES = pd.bdate_range("2018-01-01", periods=50, name="date")
SYMBOLS = pd.Index([f"{code:06}.SZ" for code in range(1, 7)], name="symbol")
RETURNS, SCORES = (
    pd.DataFrame(values, DATES, SYMBOLS) for values in np.random.default_rng(0).normal(0, 0.015, (2, 50, 6))
)
CLOSES = (100 * (1 + RETURNS).cumprod()).round(2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    closes = CLOSES.copy()
    closes.iloc[20:, 0] = np.nan
    closes.stack().dropna().rename("close").reset_index().to_csv(directory / "bars.csv", index=False)
    SYMBOLS.to_frame().to_csv(directory / "members.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return stocktui.import_scores(
            SCORES.stack(), directory / "bars.csv", universe=directory / "members.csv"
        )


@pytest.fixture
def computed_configs(monkeypatch):
    """The config of each backtest that is computed."""
    configs, run_strategy = [], Backtester.run_strategy

    def record_config(self, config, *arguments, **options):
        configs.append(config)
        return run_strategy(self, config, *arguments, **options)

    monkeypatch.setattr(Backtester, "run_strategy", record_config)
    return configs


def list_entries():
    return list(paths.get_cache_directory().glob("results/*"))


@pytest.mark.parametrize(
    "settings", [{}, {"top_k": 2, "trade_every": 2}, {"strategy": "volatility"}, {"capital": 1}]
)
def test_a_cached_backtest_equals_a_computed_one_at_any_trial_count(run, computed_configs, settings):
    config = run.config.with_changes(**settings)
    first = RunBacktests(run).get_backtest(config)
    cached = RunBacktests(run).get_backtest(config, trial_count=9)
    assert len(computed_configs) == 1
    expected = compute_backtest(load_backtester(run), config, trial_count=9)
    assert pickle.loads(pickle.dumps(cached)).to_json() == expected.to_json() != first.to_json()
    for name in ("trades", "holdings", "planned_orders", "curves", "relative_curves", "activity"):
        pd.testing.assert_frame_equal(getattr(cached, name), getattr(expected, name))


def test_a_cached_backtest_still_records_and_counts_trials(run, computed_configs):
    first = stocktui.backtest(run, top_k=2)
    stocktui.backtest(run, top_k=3)
    shutil.rmtree(paths.get_data_directory() / "tries")
    for top_k in (3, 4):
        stocktui.backtest(run, top_k=top_k)
    again = stocktui.backtest(run, top_k=2)
    assert [config.top_k for config in computed_configs] == [2, 3, 4]
    assert (first.statistics["tries"], again.statistics["tries"], again.relative["tries"]) == (2, 4, 4)
    assert again.statistics["deflated_sharpe"] < first.statistics["deflated_sharpe"]


def test_each_changed_input_is_computed_again(run, computed_configs, tmp_path, monkeypatch):
    run = RunDirectory(shutil.copytree(run.path, tmp_path / "copy"))
    groups_path, index_path = tmp_path / "groups.csv", tmp_path / "index.csv"
    changes = [
        lambda: None,
        lambda: groups_path.write_text("000002.SZ,a\n000003.SZ,a\n"),
        lambda: CLOSES.iloc[:, 2].rename("close").to_csv(index_path),
        lambda: os.utime(run.get_bars_path(SYMBOLS[1])),
        lambda: os.utime(run.path / "predictions.parquet"),
        lambda: monkeypatch.setattr(trading_keys, "_compute_code_digest", lambda: "upgraded"),
    ]
    groups_path.write_text("000002.SZ,a\n")
    CLOSES.iloc[:, 1].rename("close").to_csv(index_path)
    for change_count, apply_change in enumerate(changes, 1):
        apply_change()
        for _ in range(2):
            stocktui.backtest(run, groups=groups_path, benchmark=index_path, score_end="2018-01-10")
        assert len(computed_configs) == change_count


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-30], lambda content: content.replace(b"0", b"1")]
)
def test_a_damaged_entry_is_replaced(run, computed_configs, damage):
    expected = stocktui.backtest(run, top_k=2).to_json()
    [path] = list_entries()
    path.write_bytes(damage(path.read_bytes()))
    assert [stocktui.backtest(run, top_k=2).to_json() for _ in range(2)] == [expected] * 2
    assert len(computed_configs) == 2


def test_an_entry_constructs_only_result_types(tmp_path):
    read_or_compute("key", lambda: 1)
    [path] = list_entries()
    with zipfile.ZipFile(path, "w") as archive:
        document = ["os:mkdir", ["dict", ["tuple", "path", str(tmp_path / "marker")]]]
        archive.writestr("result.json", json.dumps(document))
    assert read_or_compute("key", lambda: 2) == 2
    assert not (tmp_path / "marker").exists()


def test_an_unwritable_cache_changes_no_result_and_the_run_is_not_written(run):
    def list_run_files():
        return {path: path.stat().st_mtime_ns for path in run.path.rglob("*")}

    run_files = list_run_files()
    paths.write_atomically(paths.get_cache_directory() / "results", "a file in place of the directory")
    result = stocktui.backtest(run, top_k=2)
    (paths.get_cache_directory() / "results").unlink()
    assert result.to_json() == stocktui.backtest(run, top_k=2).to_json()
    assert list_run_files() == run_files


def test_capacity_and_risk_are_cached(run, computed_configs):
    first, second = (
        (stocktui.backtest(run, top_k=2, capacity=True).to_json(), stocktui.risk(run, top_k=2).to_json())
        for _ in range(2)
    )
    assert first == second
    assert (len(computed_configs), len(list_entries())) == (6, 3)


def test_the_background_process_caches_the_default_results_without_a_trial(run, computed_configs):
    subprocess.run([sys.executable, "-m", precomputation.__name__, run.path], check=True)
    assert len(list_entries()) == 3 and not (paths.get_data_directory() / "tries").exists()
    assert stocktui.backtest(run).statistics["tries"] == count_trials(run) == 1
    assert stocktui.risk(run).var_99 > 0
    assert not computed_configs
