"""Interrupted and resumed runs, and what a run stores about its inputs."""

import errno
import threading
import warnings

import numpy as np
import pytest

import stocktui
from stocktui.engine.core import paths
from stocktui.engine.events import FoldDone, Planned, StageDone
from stocktui.engine.workflows.reevaluation import get_current_summary
from tests.engine.helpers import SMALL_MODEL_SETTINGS, assert_same_forecasts, get_forecasts, simulate_market
from tests.engine.storage.builders import get_trained_stages

TWO_FOLD_SETTINGS = SMALL_MODEL_SETTINGS | {
    "models": "lstm-tcn,blend",
    "test_start": "2011-09-01",
    "refit": "yearly",
    "threads": 1,
}


@pytest.mark.parametrize("cause", ["cancel", "cancel file", "full disk"])
def test_an_interrupted_run_resumes_to_identical_forecasts(cause, monkeypatch):
    cancel, original_write = threading.Event(), paths.write_atomically

    def raise_disk_full(path, *content):
        raise OSError(errno.ENOSPC, "No space left on device")

    def interrupt(event):
        if isinstance(event, FoldDone):
            if cause == "cancel":
                cancel.set()
            elif cause == "cancel file":
                stocktui.open_run("last").request_cancel()
            else:
                monkeypatch.setattr(paths, "write_atomically", raise_disk_full)

    with pytest.raises(stocktui.StocktuiError, match="disk is full" if cause == "full disk" else "Cancelled"):
        stocktui.run(simulate_market(), **TWO_FOLD_SETTINGS, on_event=interrupt, cancel=cancel)
    monkeypatch.setattr(paths, "write_atomically", original_write)
    run = stocktui.open_run("last")
    assert run.status == ("interrupted" if cause == "full disk" else "cancelled")
    with pytest.raises(stocktui.InputError, match="resume"):
        run.predictions()
    stocktui.resume(run)
    assert {fold for fold, _ in get_trained_stages(run)} == {1}
    assert_same_forecasts(
        get_forecasts(run), get_forecasts(stocktui.run(simulate_market(), **TWO_FOLD_SETTINGS)), 0
    )


def test_training_restores_warning_filters():
    stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear")
    before = list(warnings.filters)
    stocktui.run(
        simulate_market(),
        **SMALL_MODEL_SETTINGS,
        models="linear",
        on_event=lambda event: isinstance(event, StageDone) and warnings.resetwarnings(),
    )
    assert warnings.filters == before != []


def test_a_resumed_run_still_reports_an_unreadable_source(tmp_path):
    (tmp_path / "bad.csv").touch()
    cancel = threading.Event()

    def cancel_after_planning(event):
        if isinstance(event, Planned):
            cancel.set()

    with pytest.raises(stocktui.Cancelled):
        sources = [tmp_path / "bad.csv", simulate_market()]
        stocktui.run(
            sources, **SMALL_MODEL_SETTINGS, models="linear", on_event=cancel_after_planning, cancel=cancel
        )
    assert list(stocktui.resume("last").summary()["failed"]) == ["bad.csv"]


def test_a_missing_input_in_the_last_bar_is_a_stored_warning():
    frame = simulate_market()
    frame["net_mf_vol"] = np.append(np.random.default_rng(0).normal(size=len(frame) - 1), np.nan)
    with pytest.warns(UserWarning, match="net_mf_vol"):
        run = stocktui.run(frame, **SMALL_MODEL_SETTINGS, models="linear")
    rescored = get_current_summary(run, run.config.with_changes(score_start="2012-06-01"))
    for summary in (stocktui.open_run(run.id).summary(), rescored):
        assert sum("net_mf_vol" in warning for warning in summary["warnings"]) == 1
