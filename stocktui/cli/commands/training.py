"""The commands that start, follow, resume and cancel runs and experiments."""

import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from stocktui.cli import options
from stocktui.cli.app_launcher import has_terminal, open_app
from stocktui.cli.experiment_output import print_experiment_result
from stocktui.cli.output import print_json, print_line
from stocktui.cli.result_output import print_list_item, print_summary
from stocktui.engine.core.errors import Cancelled

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.core.cancellation import Cancel
    from stocktui.engine.events import Emit
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory
    from stocktui.engine.storage.run_directory import RunDirectory

RunOrExperiment = Annotated[
    str, options.declare_argument("RUN|EXPERIMENT", "Its id, name or directory, or `last`.")
]

_STATUS_POLL_SECONDS = 0.1


@options.add_setting_options(options.RUN_OPTIONS)
def start_app(config: RunConfig) -> None:
    """Open the app, as `stocktui [SOURCE...]` does. With a source, the run starts immediately."""
    raise typer.Exit(open_app(config))


@options.add_setting_options(options.RUN_OPTIONS)
def start_run(
    config: RunConfig,
    output_directory: options.RunOutputDirectory = None,
    detach: options.DetachFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Train models, test them against the baselines on later days, and forecast the next day.

    A single stock gets a verdict on its close, direction, four classes and volatility. With --universe, the
    members are also ranked on each day.
    """
    from stocktui.engine.storage.run_directory import RunDirectory

    options.require_sources(config)
    start_work(RunDirectory.create(config, output_directory), detach=detach, as_json=as_json)


def start_work(run: RunDirectory, *, detach: bool, as_json: bool) -> None:
    """Train a new run or experiment, and print its results."""
    try:
        with run.discard_on_input_error():
            _execute_run(run, detach=detach, as_json=as_json)
    except Cancelled:
        if run.status == "queued":
            run.update_metadata(status="cancelled")
        raise


def continue_run(
    run_reference: RunOrExperiment,
    detach: options.DetachFlag = False,
    as_json: options.JsonFlag = False,
    wait: Annotated[
        bool, options.declare_option("--wait", "If another process is training it, wait for that to stop.")
    ] = False,
) -> None:
    """Finish a cancelled or interrupted run or experiment, and rebuild its damaged files."""
    from stocktui.engine.storage.experiment_directory import find_run_or_experiment

    run = find_run_or_experiment(run_reference)
    while wait and run.status == "running":
        time.sleep(_STATUS_POLL_SECONDS)
    _execute_run(run, detach=detach, as_json=as_json)


def _execute_run(run: RunDirectory, *, detach: bool, as_json: bool) -> None:
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory

    def train_run(emit: Emit, cancel: Cancel) -> None:
        # Imported in the worker thread, so that the progress display appears first.
        from stocktui.engine.workflows.repair import resume_run

        resume_run(run, emit, cancel)

    if detach:
        _start_in_background(run, as_json)
    elif isinstance(run, ExperimentDirectory):
        _execute_experiment(run, as_json)
    else:
        run_with_progress(train_run)
        report_new_run(run, as_json)


def _execute_experiment(experiment: ExperimentDirectory, as_json: bool) -> None:
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.workflows.experiments import run_experiment
    from stocktui.engine.workflows.sweep import SweepFailedError

    try:
        run_with_progress(partial(run_experiment, experiment))
    except Cancelled:
        raise Cancelled(f"Cancelled. `stocktui resume {experiment.id}` finishes it.") from None
    except SweepFailedError:
        print_experiment_result(experiment, as_json)
        raise
    print_experiment_result(experiment, as_json)


def _start_in_background(run: RunDirectory, as_json: bool) -> None:
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory
    from stocktui.engine.workflows.background import start_background_run

    start_background_run(run)
    document = {"run_dir": str(run.path), "run_id": run.id, "headline": run.config.primary_model}
    label = "Run"
    if isinstance(run, ExperimentDirectory):
        run_directory = run.definition["output_directory"] or str(run.path)
        document, label = {"run_dir": run_directory, "experiment_id": run.id}, "Experiment"
    if as_json:
        print_json(document)
    else:
        print_line(
            f"{label} {run.id} is training in the background. Follow it with `stocktui attach {run.id}`."
        )


def report_new_run(run: RunDirectory, as_json: bool) -> None:
    """Print the results of `run`, which has just finished, and start to cache its default backtest."""
    from stocktui.engine.workflows.precomputation import start_precomputation

    start_precomputation(run)
    _print_run_results(run, as_json)
    if has_terminal() and not as_json:
        print_line("Next: `stocktui attach` opens it in the app, and `stocktui backtest last` trades it.")


def _print_run_results(run: RunDirectory, as_json: bool) -> None:
    from stocktui.engine.reporting.run_document import build_pretraining_entry, build_run_json
    from stocktui.engine.workflows.reevaluation import get_current_summary

    summary = get_current_summary(run)
    if as_json:
        print_json(build_run_json(run, summary))
    else:
        print_summary(summary, run.next(), run.config)
        if pretraining := build_pretraining_entry(run):
            print_list_item(pretraining["text"])
        print_line(f"\nRun {run.id} is in {run.path}")


def attach_to_run(run_reference: RunOrExperiment = "last", as_json: options.JsonFlag = False) -> None:
    """Follow or reopen a run or an experiment: in the app on a terminal, and as plain lines elsewhere."""
    from stocktui.cli.progress import open_progress_display
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory, find_run_or_experiment
    from stocktui.engine.workflows.following import follow_run

    run = find_run_or_experiment(run_reference)
    if has_terminal() and not as_json:
        raise typer.Exit(open_app(run.config, run))
    with open_progress_display() as show_event:
        follow_run(run, show_event)
    if isinstance(run, ExperimentDirectory):
        run.require_done()
        print_experiment_result(run, as_json)
    else:
        _print_run_results(run, as_json)


def cancel_run(run_reference: RunOrExperiment, as_json: options.JsonFlag = False) -> None:
    """Stop a run or an experiment that another process is training. Its checkpoints are kept."""
    from stocktui.engine.storage.experiment_directory import find_run_or_experiment
    from stocktui.engine.workflows.following import request_cancellation

    run = find_run_or_experiment(run_reference)
    request_cancellation(run)
    if as_json:
        print_json({"id": run.id})
    else:
        print_line(f"Asked run {run.id} to stop. `stocktui resume {run.id}` finishes it.")
