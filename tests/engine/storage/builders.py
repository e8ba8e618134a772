"""Finished runs, written without training."""

import json
import sys

import pandas as pd
import pytest

from stocktui.cli.entry import main
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import Epoch, Selected, StageDone, Started
from stocktui.engine.workflows.run import Run
from stocktui.engine.workflows.summary import summarize_predictions
from tests.engine.backtest.builders import build_bars_from_predictions
from tests.engine.evaluation.builders import build_predictions


def build_stored_run(table=None, **settings):
    table = build_predictions(150) if table is None else table
    run = Run.create(RunConfig.from_settings(sources="demo", **settings))
    for bars in build_bars_from_predictions(table):
        run.save_bars(bars)
    table.to_parquet(run.path / "predictions.parquet")
    last_rows = table[table["date"] == table["date"].max()]
    last_rows.assign(origin_date=last_rows["date"], date=last_rows["date"] + pd.offsets.BDay()).to_parquet(
        run.path / "next.parquet"
    )
    (run.path / "summary.json").write_text(json.dumps(summarize_predictions(table, run.config)))
    symbols = table["symbol"].unique().tolist()
    events = [Selected(symbols[0], 0, "selection", symbols[:1], [])]
    events += [Epoch(symbols[0], 0, "lstm", 0, epoch, 3, 1 / epoch, None) for epoch in (1, 2, 3)]
    run.journal_path.write_text("".join(f"{event.to_json()}\n" for event in events))
    run.update_metadata(status="done", symbols=symbols, markets=dict.fromkeys(symbols, "other"))
    return run


def get_trained_stages(run):
    """Return the (fold, stage) pairs that were trained, not reused, since the last `Started` event."""
    events = run.open_journal().read()
    events = events[max(index for index, event in enumerate(events) if isinstance(event, Started)) :]
    return {
        (event.fold, event.stage) for event in events if isinstance(event, StageDone) and not event.reused
    }


def run_command(capsys, *arguments, status=0):
    """Assert the exit `status`. Return stderr if it is nonzero, else stdout, parsed if it is JSON."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", ["stocktui", *map(str, arguments)])
        main()
    stdout, stderr = capsys.readouterr()
    assert (exit_info.value.code or 0) == status, stderr
    if status:
        return stderr
    return json.loads(stdout) if "--json" in arguments else stdout
