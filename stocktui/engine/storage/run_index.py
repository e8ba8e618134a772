"""Listing, finding and renaming runs."""

from contextlib import suppress
from pathlib import Path

from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.storage.run_directory import RunDirectory, is_run_directory, iterate_registered_runs


def open_registered_runs() -> list[RunDirectory]:
    """Return the runs of the history in no particular order, including those without readable metadata."""
    runs = {}
    for _, path in iterate_registered_runs():
        with suppress(InputError, OSError):
            run = RunDirectory(path)
            runs[run.path] = run
    return list(runs.values())


def list_runs() -> list[RunDirectory]:
    """Return the runs whose metadata is readable, newest first."""
    creation_times = {}
    for run in open_registered_runs():
        with suppress(DamagedFileError):
            creation_times[run] = run.metadata["created"]
    return sorted(creation_times, key=creation_times.__getitem__, reverse=True)


def find_run(reference: str | Path) -> RunDirectory:
    """Return the run whose directory, id or name is `reference`, or the newest run for `last`."""
    for path in (Path(reference), paths.get_runs_directory() / reference):
        if is_run_directory(path):
            return RunDirectory(path)
    for run in list_runs():
        if str(reference) == "last" or _is_identified_by(run, str(reference)):
            return run
    for run in open_registered_runs():
        if run.id == str(reference):
            return run
    raise InputError(f"There is no run {str(reference)!r}. `stocktui runs` lists them.")


def rename_run(run: RunDirectory, name: str) -> None:
    """Give `run` a unique `name`. An empty name removes the current one."""
    other_runs = [other for other in list_runs() if other.path != run.path]
    if name == "last" or any(_is_identified_by(other, name) for other in other_runs):
        raise InputError(f"The name {name!r} already identifies a run. Choose another.")
    run.update_metadata(name=name)


def _is_identified_by(run: RunDirectory, reference: str) -> bool:
    return bool(reference) and reference in (run.id, run.metadata["name"])
