"""Training of several symbols: separately, pooled, and on a Dask cluster."""

import os
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.data.bars import Bars
from stocktui.engine.events import Epoch, UnitFailed
from stocktui.engine.training.scheduler import TrainingScheduler
from stocktui.engine.workflows.experiments import run_experiment
from stocktui.engine.workflows.sweep import create_sweep, list_sweep_runs
from tests.engine.helpers import (
    SMALL_MODEL_SETTINGS,
    assert_same_forecasts,
    get_forecasts,
    replace_future_rows,
    simulate_market,
)

POOLED_SETTINGS = SMALL_MODEL_SETTINGS | {
    "pooled": True,
    "sequence_steps": 40,
    "sequence_units": 8,
    "test_start": "2011-09-01",
    "refit": "yearly",
}


def build_watchlist(symbol_count=8):
    """Return simulated symbols that include a late listing, a delisting and a suspension across a refit."""
    frames = [simulate_market(seed=number, symbol=f"SIM{number:03}") for number in range(1, symbol_count + 1)]
    frames[0], frames[1] = frames[0][520:], frames[1][:560]
    dates = frames[2]["trade_date"].astype(int)
    frames[2] = frames[2][(dates < 20111201) | (dates > 20120401)]
    return frames


def test_watchlist_matches_single_symbol_runs_and_reports_failures(tmp_path):
    for number in (1, 2):
        simulate_market(seed=number, symbol=f"SIM00{number}").to_csv(tmp_path / f"{number}.csv", index=False)
    simulate_market(60, symbol="SIM003").to_csv(tmp_path / "short.csv", index=False)
    (tmp_path / "empty.csv").touch()
    with pytest.warns(UserWarning, match="empty.csv|SIM003"):
        run = stocktui.run(tmp_path, **SMALL_MODEL_SETTINGS)
    failures = sorted(event.message for event in run.open_journal().read() if isinstance(event, UnitFailed))
    assert len(failures) == 2
    assert sorted(run.summary()["failed"].values()) == failures
    assert "SIM003" in run.summary()["failed"]
    assert set(run.next()["symbol"]) == {"SIM001", "SIM002"}
    assert_same_forecasts(
        get_forecasts(run).loc[["SIM002"]],
        get_forecasts(stocktui.run(tmp_path / "2.csv", **SMALL_MODEL_SETTINGS)),
        0,
    )


def test_pooled_forecasts_are_causal_and_have_no_rank_ic_on_noise():
    settings = POOLED_SETTINGS | {"models": "lstm-tcn,lstm-rf-df,boost,blend"}
    frames = build_watchlist()
    run = stocktui.run(pd.concat(frames), **settings)
    perturbed_frames = [
        replace_future_rows(frame, "2012-02-01", 50 + index)
        if index > 1
        else frame.query("trade_date.astype('int') < 20120201")
        for index, frame in enumerate(frames)
    ]
    perturbed_run = stocktui.run(pd.concat(perturbed_frames), **settings)
    earlier_forecasts = get_forecasts(perturbed_run, "2012-01-30")
    assert earlier_forecasts.index.get_level_values("symbol").nunique() == 7
    assert_same_forecasts(earlier_forecasts, get_forecasts(run, "2012-01-30"), 1e-6)

    blend = run.predictions().query("model == 'blend'")
    assert blend["symbol"].nunique() == 8
    daily_rank_ic = (
        blend.groupby("date").apply(lambda day: day["score"].corr(day["actual_return"], "spearman")).dropna()
    )
    assert abs(daily_rank_ic.mean()) < 2.5 * daily_rank_ic.sem()
    assert_same_forecasts(stocktui.predict(run, pd.concat(frames)), run.next(), 1e-6)
    assert stocktui.scenario(run, -0.05, symbol="SIM004")["symbol"].unique().tolist() == ["SIM004"]


@pytest.mark.parametrize("pooled", [False, True])
def test_scheduler_reads_each_snapshot_once(monkeypatch, pooled):
    symbols = ["SIM001", "SIM002"]
    frames = [simulate_market(seed=seed, symbol=symbol) for seed, symbol in enumerate(symbols)]
    run = stocktui.run(frames, **SMALL_MODEL_SETTINGS, models="linear", pooled=pooled)
    loaded_symbols, from_parquet = [], Bars.from_parquet

    def record_load(content, columns):
        bars = from_parquet(content, columns)
        loaded_symbols.append(bars.symbol)
        return bars

    monkeypatch.setattr(Bars, "from_parquet", record_load)
    TrainingScheduler(run, symbols, lambda event: None, run.bars).train(threading.Event())
    assert loaded_symbols == symbols


def test_a_pool_ranks_a_planted_signal():
    frames = [
        simulate_market(seed=number, symbol=f"SIM{number:03}", autocorrelation=0.3) for number in range(1, 9)
    ]
    ranking = stocktui.run(pd.concat(frames), **POOLED_SETTINGS, models="boost,blend").summary()["ranking"]
    assert ranking["models"]["blend"]["rank_ic"] > 0.15


def test_pool_of_mixed_markets_is_rejected():
    with pytest.raises(stocktui.InputError, match=r"600001\.SH.*0700\.HK"):
        stocktui.run(
            [simulate_market(symbol="600001.SH"), simulate_market(symbol="0700.HK")], **POOLED_SETTINGS
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback. Each worker has its own directory and is not restarted."""
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_port=0) as scheduler:
        address, workers = scheduler.scheduler_address, []
        for _ in range(2):
            directory = tmp_path_factory.mktemp("worker")
            arguments = [
                "-m",
                "dask",
                "worker",
                address,
                "--host=127.0.0.1",
                "--nthreads=1",
                "--no-nanny",
                "--no-dashboard",
            ]
            environment = os.environ | {"STOCKTUI_HOME": str(directory)}
            workers.append(
                subprocess.Popen(
                    [sys.executable, *arguments], cwd=directory, env=environment, stderr=subprocess.DEVNULL
                )
            )
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=90)
                yield address, workers, client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_cluster_matches_local_run_and_handles_cancellation_and_worker_loss(cluster):
    address, workers, client = cluster
    source, settings = (
        pd.concat(build_watchlist(5)[3:]),
        POOLED_SETTINGS | {"pooled": False, "models": "lstm-tcn,blend"},
    )
    local, remote = stocktui.run(source, **settings), stocktui.run(source, **settings, scheduler=address)
    assert_same_forecasts(get_forecasts(remote), get_forecasts(local), 0)
    assert len(remote.open_journal().read()) == len(local.open_journal().read()) + 1
    assert {path.name for path in remote.path.rglob("*.skops")} == {
        path.name for path in local.path.rglob("*.skops")
    }

    sweep_config = RunConfig.from_settings(
        sources="demo:sim1", **SMALL_MODEL_SETTINGS, models="linear", scheduler=address
    )
    sweep = create_sweep(sweep_config, {"horizon": ["1", "2", "3"]})
    run_experiment(sweep)
    assert_same_forecasts(
        get_forecasts(list_sweep_runs(sweep)[2]),
        get_forecasts(stocktui.run("demo:sim1", **SMALL_MODEL_SETTINGS, models="linear", horizon=3)),
        0,
    )

    cancel, long_run_settings = (
        threading.Event(),
        settings | {"epochs": 10_000, "patience": 10_000, "scheduler": address},
    )
    with pytest.raises(stocktui.Cancelled):
        stocktui.run(
            source,
            **long_run_settings,
            cancel=cancel,
            on_event=lambda event: isinstance(event, Epoch) and cancel.set(),
        )
    for _ in range(300):
        if not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            break
        time.sleep(0.1)
    else:
        pytest.fail("the workers did not stop after cancellation")

    run_with_lost_worker = stocktui.run(
        source,
        **settings,
        scheduler=address,
        on_event=lambda event: isinstance(event, Epoch) and workers[0].kill(),
    )
    assert workers[0].poll() is not None
    assert_same_forecasts(get_forecasts(run_with_lost_worker), get_forecasts(local), 0)
