"""List, follow, backtest, compare and export stored runs."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import RunReference, open_call_context, open_run, parse_settings
from stocktui.engine.config.parsing import split_list
from stocktui.engine.core.serialization import EXPORT_FORMATS
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.reporting.experiment_listing import ExperimentEntry, build_experiment_entry
from stocktui.engine.storage import experiment_directory, run_index
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.following import follow_run, request_cancellation
from stocktui.engine.workflows.run_listing import RunEntry, list_run_entries

if TYPE_CHECKING:
    from stocktui.engine.data.holdings import HoldingsSource
    from stocktui.engine.reporting.backtest_result import BacktestResult
    from stocktui.engine.reporting.comparison_result import Comparison


def list_runs(*words: str) -> list[RunEntry]:
    """Return the runs, newest first, that have each of `words` in an id, name, symbol, setting or status."""
    return list_run_entries(words)


def list_experiments() -> list[ExperimentEntry]:
    """Return the searches, sweeps and reproductions, newest first."""
    return list(map(build_experiment_entry, experiment_directory.list_experiments()))


def delete_experiment(experiment: str | Path) -> None:
    """Delete `experiment`, but not its runs."""
    experiment_directory.require_experiment(experiment).delete()


def rename_run(run: RunReference, name: str) -> None:
    """Give `run` a unique `name`. An empty name removes the current one."""
    run_index.rename_run(open_run(run), name)


def attach(run: RunReference, *, on_event: Emit = ignore_event) -> None:
    """Wait for a run or an experiment that another process is training, and raise its error if it fails."""
    directory = _find_run_or_experiment(run)
    follow_run(directory, on_event)
    directory.require_done()


def cancel(run: RunReference) -> None:
    """Ask the process that trains a run or an experiment to stop. Its checkpoints are kept."""
    request_cancellation(_find_run_or_experiment(run))


def _find_run_or_experiment(run: RunReference) -> RunDirectory:
    return run if isinstance(run, RunDirectory) else experiment_directory.find_run_or_experiment(run)


def backtest(
    run: RunReference, symbol: str | None = None, *, capacity: bool = False, **settings: Any
) -> BacktestResult:
    """Backtest a run's stored forecasts. `settings` override its trading settings and count as a trial.

    The setting `benchmark` names another index. `capacity` adds the curve of return against capital.
    """
    with open_call_context():
        from stocktui.engine.workflows.backtest import run_backtest

        stored_run = open_run(run)
        config = stored_run.config.with_changes(**parse_settings(settings))
        return run_backtest(stored_run, config, symbol, with_capacity=capacity)


def compare(*runs: RunReference) -> Comparison:
    """Return the scores of two or more `runs`, and the significance tests of each against the first."""
    with open_call_context():
        from stocktui.engine.workflows.compare import compare_runs, require_comparable_count

        require_comparable_count(len(runs))
        return compare_runs([open_run(run) for run in runs])


def export(
    run: RunReference,
    out: str | Path | None = None,
    *,
    formats: str | Sequence[str] = EXPORT_FORMATS,
    capacity: bool = True,
    cash: float | None = None,
    holdings: HoldingsSource | None = None,
    date: date | str | None = None,
    **settings: Any,
) -> list[Path]:
    """Write `run` to the directory `out`, and return the files. `settings` are as in `backtest`.

    With `cash`, the export has the orders for `holdings` from the close of `date`.
    """
    with open_call_context():
        from stocktui.engine.workflows.export import export_run, plan_exported_orders

        stored_run = open_run(run)
        config = stored_run.config.with_changes(**parse_settings(settings))
        orders = plan_exported_orders(stored_run, config, cash, holdings, date)
        names = split_list(formats) if isinstance(formats, str) else formats
        return export_run(stored_run, out, names, config, orders=orders, with_capacity=capacity)
