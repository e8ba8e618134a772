"""A sweep: one run for every combination of the values of one or two settings."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.factors import FactorSettings
from stocktui.engine.config.parsing import parse_assignments
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import LeakageSettings
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.core.full_disk import DiskFullError
from stocktui.engine.core.text import format_list
from stocktui.engine.events import Emit
from stocktui.engine.models.validation import validate_models
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.storage.pretrained import find_base
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.trials import update_trial_count

_MAX_SETTINGS = 2
_MAX_RUNS = 400
_CONCURRENT_CLUSTER_RUNS = 8
# Runs that agree in these settings have the same snapshot.
_SNAPSHOT_SETTINGS = (
    *DataSettings.model_fields,
    *FactorSettings.model_fields,
    *LeakageSettings.model_fields,
    "pooled",
    "groups",
    "pretrained",
)


class SweepFailedError(StocktuiError):
    """Some runs of a sweep failed. The other runs have results."""


def parse_grid(assignments: Sequence[str]) -> dict[str, list[str]]:
    """Return the values of each setting in `assignments`, which have the form `NAME=VALUE,VALUE`."""
    return {name: values.split(",") for name, values in parse_assignments(assignments).items()}


def create_sweep(config: RunConfig, grid: dict[str, list[str]], parent: str = "") -> ExperimentDirectory:
    """Create a queued experiment with a run for each combination in `grid`, the last setting varying fastest.

    `grid` maps setting names to values. All values are validated before anything is created.
    """
    for reference in {run_config.pretrained for run_config in _list_configs(config, grid)}:
        if reference:
            find_base(reference, parent)
    experiment = ExperimentDirectory.create_experiment("sweep", config, {"grid": grid, "parent": parent})
    _open_runs(experiment)
    return experiment


def _list_configs(config: RunConfig, grid: dict[str, list[str]]) -> list[RunConfig]:
    run_count = math.prod(map(len, grid.values()))
    if not 1 <= len(grid) <= _MAX_SETTINGS or not run_count:
        raise InputError(f"A sweep needs one or two settings, each with at least one value; got {grid}.")
    if run_count > _MAX_RUNS:
        raise InputError(
            f"The sweep has {run_count:,} runs, and the limit is {_MAX_RUNS}. Give fewer values."
        )
    configs = [
        config.with_changes(**dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    for run_config in configs:
        validate_models(run_config)
    return configs


def _open_runs(experiment: ExperimentDirectory) -> list[RunDirectory]:
    """Return the run of each combination, and create those that are missing."""
    arguments = experiment.definition["arguments"]
    return [
        experiment.open_member_run(str(index), config, "", parent=arguments.get("parent", ""))
        for index, config in enumerate(_list_configs(experiment.config, arguments["grid"]))
    ]


def list_sweep_runs(experiment: ExperimentDirectory) -> list[RunDirectory]:
    """Return a run for each combination. Raise `InputError` if one was deleted."""
    runs = experiment.list_member_runs()
    if deleted := [item["id"] for role, item in experiment.definition["runs"].items() if role not in runs]:
        raise InputError(
            f"Sweep {experiment.id} lacks its deleted run {format_list(deleted)}. Start a new sweep, which "
            "reuses the cached stages."
        )
    return list(runs.values())


def finish_sweep(experiment: ExperimentDirectory, emit: Emit, cancel: Cancel | None) -> None:
    """Train the unfinished runs of `experiment`. Raise `SweepFailedError` if any of them fails."""
    runs = _open_runs(experiment)
    _train_runs(runs, emit, cancel)
    for run in runs:
        if run.status == "done":
            update_trial_count(run)
    if failed_runs := [run for run in runs if run.status != "done"]:
        first_error = failed_runs[0].metadata.get("message", "another process is training it.")
        raise SweepFailedError(f"{len(failed_runs)} of the runs failed. The first: {first_error}")


def _train_runs(runs: list[RunDirectory], emit: Emit, cancel: Cancel | None) -> None:
    """Train `runs` sequentially, so that they share cached stages, or concurrently on a cluster.

    A failed run stores its error and does not stop the others, as a cancellation or a full disk does.
    """
    from stocktui.engine.workflows.snapshot import copy_snapshot
    from stocktui.engine.workflows.train import train_run

    fatal_errors: list[Exception] = []
    groups: dict[object, list[RunDirectory]] = {}
    for run in runs:
        groups.setdefault(_get_snapshot_key(run), []).append(run)

    def train_unless_stopped(run: RunDirectory) -> None:
        if run.status == "done":
            return
        try:
            if fatal_errors:
                run.update_metadata(status="cancelled")
                return
            # The runs must be compared on the same rows, even if a source grows before the sweep is resumed.
            if source := next((other for other in groups[_get_snapshot_key(run)] if other.symbols), None):
                with suppress(DamagedFileError):
                    copy_snapshot(source, run)
            train_run(run.config, emit, cancel, run)
        except (Cancelled, DiskFullError, OSError) as error:
            fatal_errors.append(error)
        except StocktuiError:
            pass

    with ThreadPoolExecutor(_CONCURRENT_CLUSTER_RUNS if runs[0].config.scheduler else 1) as executor:
        list(executor.map(train_unless_stopped, runs))
    if fatal_errors:
        raise fatal_errors[0]


def _get_snapshot_key(run: RunDirectory) -> object:
    return tuple(getattr(run.config, name) for name in _SNAPSHOT_SETTINGS)
