"""The models that the daily update fits after a run's last fold.

A refit has the layout of a run with one fold of one training unit, so the same code forecasts from both.
"""

import shutil
from pathlib import Path

import pandas as pd

from stocktui.engine.storage import backups
from stocktui.engine.storage.integrity import DamagedFileError, describe_damage
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_metadata import format_queued_metadata, read_metadata

_CUTOFF_PATTERN = "????-??-??"


class RefitDirectory(RunDirectory):
    """A refit of `run`, whose config it shares."""

    def __init__(self, path: Path, run: RunDirectory) -> None:
        super().__init__(path)
        self.config = run.config

    def build_damage_error(self, path: Path) -> DamagedFileError:
        return DamagedFileError(
            f"{describe_damage(path)}. Delete {self.path}, and `stocktui evening` fits its models again."
        )


class Refits:
    """The refits of `run` within `directory`, which is by default that of its live forward test."""

    def __init__(self, run: RunDirectory, directory: Path | None = None) -> None:
        self._run = run
        self._directory = (directory or run.path / "record") / "refits"

    def find_models(self, unit: str, last_date: pd.Timestamp | None = None) -> RunDirectory:
        """Return the newest finished refit of `unit` with a cutoff up to `last_date`, or else the run."""
        for path in sorted(self._get_unit_directory(unit).glob(_CUTOFF_PATTERN), reverse=True):
            metadata = read_metadata(path / "run.json")
            is_usable = last_date is None or path.name <= f"{last_date:%Y-%m-%d}"
            if is_usable and metadata and metadata["status"] == "done":
                return RefitDirectory(path, self._run)
        return self._run

    def create_refit(self, unit: str, cutoff: pd.Timestamp) -> RefitDirectory:
        """Return an unfinished refit, with the checkpoints of any interrupted attempt."""
        path = self._get_unit_directory(unit) / f"{cutoff:%Y-%m-%d}"
        warning = self._run.metadata.get("universe_warning", "")
        text = format_queued_metadata(self._run.id, universe_warning=warning)
        backups.write_with_backup(path / "run.json", text)
        return RefitDirectory(path, self._run)

    def delete_replaced(self, unit: str) -> None:
        """Delete the refits of `unit` that precede its newest finished one."""
        if isinstance(newest := self.find_models(unit), RefitDirectory):
            for path in self._get_unit_directory(unit).glob(_CUTOFF_PATTERN):
                if path.name < newest.path.name:
                    # Without this file, a partly deleted refit counts as unfinished.
                    (path / "run.json").unlink(missing_ok=True)
                    shutil.rmtree(path, ignore_errors=True)

    def _get_unit_directory(self, unit: str) -> Path:
        return self._directory / self._run.get_fold_directory(unit, 0).parent.name
