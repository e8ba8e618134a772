"""The import workflow: turn scores that were made elsewhere, or a factor's values, into a run."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stocktui.engine.config.imported_scores import SCORES_MODEL
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.hashing import compute_digest
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.prediction_schema import PARQUET_OPTIONS, POOL
from stocktui.engine.data.scores import ScoreSource, align_scores, load_scores
from stocktui.engine.evaluation.row_statistics import MIN_SYMBOL_COUNT
from stocktui.engine.evaluation.score_leakage import find_score_leak
from stocktui.engine.events import Emit, FoldDone, Planned, StageDone, ignore_event
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.reporting.validity_text import describe_score_leak
from stocktui.engine.storage import backups
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_lifecycle import RunRecorder, record_run
from stocktui.engine.workflows.result_files import write_results
from stocktui.engine.workflows.run import Run
from stocktui.engine.workflows.score_predictions import MemberSessions
from stocktui.engine.workflows.snapshot import take_snapshot


def import_scores(
    scores: ScoreSource,
    config: RunConfig,
    *,
    origin: str | None = None,
    column: str | None = None,
    leakage: str | None = None,
    output_directory: Path | None = None,
    frames: Sequence[pd.DataFrame] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> Run:
    """Evaluate `scores` on the bars of `config.sources` and of `frames`, and return the stored run.

    `origin` says where the scores came from, and is by default their path. `column` names their column.
    `leakage` is the caller's evidence that they contain later data, which rules out a verdict of skill.
    """
    if options := config.leakage_options:
        raise InputError(f"{', '.join(options)} cannot be used with imported scores. Remove the setting.")
    rows = load_scores(scores, config, column)
    if origin is None:
        origin = str(Path(scores).expanduser().resolve()) if isinstance(scores, str | Path) else "(DataFrame)"
    config = config.with_changes(
        models=(SCORES_MODEL,),
        model_params=(),
        pooled=True,
        scores_origin=origin,
        scores_digest=None,
        scores_leakage=leakage,
    )
    with RunDirectory.create(config, output_directory).discard_on_input_error() as run:
        write_atomically(get_scores_path(run), rows.to_parquet(index=False))
        return finish_import(run, emit, cancel, frames)


def get_scores_path(run: RunDirectory) -> Path:
    """Return the path of the run's copy of its scores, from which its results can be rebuilt."""
    return run.path / backups.BACKUP_DIRECTORY / "scores.parquet"


def finish_import(
    run: RunDirectory,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    frames: Sequence[pd.DataFrame] = (),
) -> Run:
    """Evaluate the scores that the unfinished `run` has stored, and write its results."""
    if run.status == "done":
        return Run(run.path)
    with record_run(run, emit, cancel) as recorder:
        snapshot = take_snapshot(run, frames, recorder)
        symbol_bars = [snapshot.read_bars(symbol) for symbol in snapshot.markets]
        start_time = time.monotonic()
        predictions = _build_predictions(run, MemberSessions(symbol_bars), recorder)
        fold = Fold(
            number=0,
            start=predictions["date"].min(),
            cutoff=predictions["origin_date"].min(),
            next_cutoff=None,
        )
        recorder(Planned(POOL, [f"{fold.start:%Y-%m-%d}"], run.config.forecast_models))
        path = run.get_fold_directory(POOL, fold.number) / "predictions.parquet"
        write_atomically(path, predictions.to_parquet(**PARQUET_OPTIONS))
        del predictions
        for model in run.config.forecast_models:
            seconds = time.monotonic() - start_time if model == SCORES_MODEL else 0
            recorder(StageDone(POOL, fold.number, model, seconds, reused=False))
        recorder(FoldDone(POOL, fold.number))
        write_results(run, {POOL: [fold]}, snapshot.markets, recorder.failures, symbol_bars)
    return Run(run.path)


def _build_predictions(run: RunDirectory, members: MemberSessions, recorder: RunRecorder) -> pd.DataFrame:
    """Align and screen the stored scores, record the findings in `run`, and return the fold's table."""
    config, panel = run.config, members.panel
    try:
        rows = pd.read_parquet(get_scores_path(run))
    except OSError, ValueError:
        raise InputError(f"{get_scores_path(run)} is missing or damaged. Import the scores again.") from None
    dated, held, warnings = align_scores(rows, panel)
    if config.test_start:
        first_session = max(panel.dates.searchsorted(np.datetime64(config.test_start)) - config.days_ahead, 0)
        dated[:first_session] = held[:first_session] = np.nan
    counts = np.count_nonzero(~np.isnan(held), axis=1)
    if not counts[: -config.days_ahead].any():
        raise InputError(
            f"No score is followed by a session to test it on: the bars end on {panel.dates[-1]}. "
            "Import earlier scores too, and check --test-start and --end."
        )
    if counts.max() < MIN_SYMBOL_COUNT:
        raise InputError(
            f"Scores rank symbols within a day, which requires at least {MIN_SYMBOL_COUNT} symbols with "
            f"scores and bars; got {counts.max()}."
        )
    if (last_date := panel.dates[np.flatnonzero(counts)[-1]]) < panel.dates[-1]:
        warnings.append(
            f"The scores end on {last_date}, and the bars on {panel.dates[-1]}. The next forecast is that of "
            f"{last_date}, so it is out of date."
        )
    raise_if_cancelled(recorder)
    leak = find_score_leak(dated, members.build_market_matrices(config.execution))
    session_indices, symbol_indices = np.nonzero(~np.isnan(dated))
    run.config = config.with_changes(
        scores_digest=compute_digest(
            panel.symbols,
            panel.dates[session_indices],
            symbol_indices,
            dated[session_indices, symbol_indices],
        ),
        scores_leakage=describe_score_leak(leak, panel.dates) if leak else config.scores_leakage,
    )
    backups.write_with_backup(run.path / "config.toml", run.config.to_toml())
    run.update_metadata(score_warnings=warnings)
    raise_if_cancelled(recorder)
    return members.build_predictions(held, config)
