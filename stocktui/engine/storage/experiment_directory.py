"""The directory of an experiment: a search, a sweep or a paper's reproduction, each of which trains runs.

It has a run's config, lock, status and journal, so it is detached, followed and cancelled as a run is.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.serialization import to_json_value
from stocktui.engine.storage.integrity import DamagedFileError, describe_damage
from stocktui.engine.storage.run_directory import (
    RunDirectory,
    generate_run_id,
    is_run_directory,
    require_empty_directory,
)
from stocktui.engine.storage.run_index import find_run, list_runs

type ExperimentKind = Literal["tune", "sweep", "reproduce"]

SEARCH_LOG_FILE = "search.json"
_DEFINITION_FILE = "experiment.json"
_RESULT_FILE = "result.json"
_MAIN_RUN_DIRECTORY = "run"


class RunLocation(TypedDict):
    id: str
    path: str


class ExperimentDefinition(TypedDict):
    """The content of `experiment.json`."""

    kind: ExperimentKind
    # The arguments of the kind's workflow.
    arguments: dict[str, Any]
    # The directory of the experiment's main run, or empty for the default location.
    output_directory: str
    # Each run that was created, by its role in the experiment.
    runs: dict[str, RunLocation]


class ExperimentDirectory(RunDirectory):
    """Reads and writes the files of one experiment. Its runs are in the history, and it is not."""

    @classmethod
    def create_experiment(
        cls,
        kind: ExperimentKind,
        config: RunConfig,
        arguments: dict[str, Any],
        output_directory: Path | None = None,
    ) -> Self:
        """Create a queued experiment. `output_directory` is reserved for its main run.

        Without it, a search keeps that run in its own directory.
        """
        if output_directory:
            require_empty_directory(output_directory)
        experiment = cls.create(config)
        if kind == "tune" and not output_directory:
            output_directory = experiment.path / _MAIN_RUN_DIRECTORY
        definition = ExperimentDefinition(
            kind=kind,
            arguments=arguments,
            output_directory=str(output_directory.resolve()) if output_directory else "",
            runs={},
        )
        experiment.write_json(_DEFINITION_FILE, to_json_value(definition))
        return experiment

    @staticmethod
    def get_root_directory() -> Path:
        return paths.get_data_directory() / "experiments"

    @property
    def definition(self) -> ExperimentDefinition:
        return self.read_json(_DEFINITION_FILE)

    @property
    def kind(self) -> ExperimentKind:
        return self.definition["kind"]

    def get_progress_version(self) -> object:
        """Return a value that changes when a search logs a trial, or a sweep logs an event."""
        names = {"tune": SEARCH_LOG_FILE, "sweep": self.journal_path.name, "reproduce": _DEFINITION_FILE}
        return (self.path / names[self.kind]).stat().st_mtime_ns

    def read_json(self, name: str) -> Any:
        return self.read_file(self.path / name, lambda path: json.loads(path.read_bytes()))

    def write_json(self, name: str, document: object) -> None:
        paths.write_atomically(self.path / name, json.dumps(document, allow_nan=False))

    def build_damage_error(self, path: Path) -> DamagedFileError:
        return DamagedFileError(
            f"{describe_damage(path)}. Delete the experiment with `stocktui experiments --delete {self.id}`, "
            "and start it again. Its finished stages are in the cache."
        )

    def read_result(self) -> Any:
        self.require_done()
        return self.read_json(_RESULT_FILE)

    def write_result(self, result: object) -> None:
        self.write_json(_RESULT_FILE, to_json_value(result))

    def list_member_runs(self) -> dict[str, RunDirectory]:
        """Return the runs that were created and not deleted since, by role."""
        runs = {role: self._open_run(location) for role, location in self.definition["runs"].items()}
        return {role: run for role, run in runs.items() if run}

    def open_member_run(
        self, role: str, config: RunConfig, name: str, *, is_main: bool = False, parent: str = ""
    ) -> RunDirectory:
        """Return the run of `role`, which is created with `config`, `name` and `parent` unless it exists."""
        definition = self.definition
        if role in definition["runs"] and (run := self._open_run(definition["runs"][role])):
            return run
        run_id = generate_run_id()
        output_directory = Path(text) if is_main and (text := definition["output_directory"]) else None
        # The location is stored first, so that a run is never lost if the process is killed in between.
        path = (output_directory or RunDirectory.get_root_directory() / run_id).resolve()
        definition["runs"][role] = RunLocation(id=run_id, path=str(path))
        self.write_json(_DEFINITION_FILE, definition)
        return RunDirectory.create(
            config, output_directory, parent, run_id=run_id, name=name, experiment=str(self.path)
        )

    def _open_run(self, location: RunLocation) -> RunDirectory | None:
        # The stored path is out of date if the whole data directory was moved or copied.
        own_paths = RunDirectory.get_root_directory() / location["id"], self.path / _MAIN_RUN_DIRECTORY
        for path in (*own_paths, Path(location["path"])):
            if is_run_directory(path) and (run := RunDirectory(path)).id == location["id"]:
                return run
        return None

    def delete(self) -> None:
        """Delete the experiment's files. Its runs are kept."""
        with self.acquire_run_lock():
            kept_paths = {run.path for run in self.list_member_runs().values()}
            for path in set(self.path.glob("[!.]*")) - kept_paths:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        super().delete()

    def discard_if_empty(self) -> None:
        """Delete the experiment and its runs if no fold was started."""
        runs = self.list_member_runs().values()
        if not any((directory.path / "folds").exists() for directory in (self, *runs)):
            for directory in (*runs, self):
                directory.delete()


def list_experiments() -> list[ExperimentDirectory]:
    """Return the readable experiments, newest first."""
    creation_times = {}
    for path in ExperimentDirectory.get_root_directory().glob(f"*/{_DEFINITION_FILE}"):
        with suppress(StocktuiError, OSError):
            experiment = ExperimentDirectory(path.parent)
            if experiment.definition:
                creation_times[experiment] = experiment.metadata["created"]
    return sorted(creation_times, key=creation_times.__getitem__, reverse=True)


def find_experiment(reference: str | Path) -> ExperimentDirectory | None:
    """Return the experiment that `reference` names by id, by path, by its output directory or as `last`.

    Once a sweep or a reproduction is done, the last two name its run instead.
    """
    for path in (Path(reference), ExperimentDirectory.get_root_directory() / reference):
        if (path / _DEFINITION_FILE).is_file():
            return ExperimentDirectory(path)
    experiments = list_experiments()
    if str(reference) == "last":
        experiments = [experiment for experiment in experiments[:1] if _is_newer_than_other_runs(experiment)]
    else:
        experiments = [experiment for experiment in experiments if _owns_directory(experiment, reference)]
    return next((item for item in experiments[:1] if item.kind == "tune" or item.status != "done"), None)


def require_experiment(reference: str | Path) -> ExperimentDirectory:
    if (experiment := find_experiment(reference)) is None:
        raise InputError(f"There is no experiment {str(reference)!r}. `stocktui experiments` lists them.")
    return experiment


def find_run_or_experiment(reference: str | Path) -> RunDirectory:
    return find_experiment(reference) or find_run(reference)


def _is_newer_than_other_runs(experiment: ExperimentDirectory) -> bool:
    newest_run = next(iter(list_runs()), None)
    return (
        newest_run is None
        or newest_run.metadata["created"] < experiment.metadata["created"]
        or _has_member(experiment, newest_run)
    )


def _owns_directory(experiment: ExperimentDirectory, reference: str | Path) -> bool:
    """Return whether `reference` is the experiment's output directory, and no later run has replaced it."""
    path = Path(reference).resolve()
    if experiment.definition["output_directory"] != str(path):
        return False
    return not is_run_directory(path) or _has_member(experiment, RunDirectory(path))


def _has_member(experiment: ExperimentDirectory, run: RunDirectory) -> bool:
    return any(location["id"] == run.id for location in experiment.definition["runs"].values())
