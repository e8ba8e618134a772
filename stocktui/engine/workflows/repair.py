"""Resuming a run: rebuilding its damaged files, then finishing it if it is unfinished.

A repair never changes a stored forecast or counts as a trial. It writes only files that are damaged.
"""

import json
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.prediction_schema import FORECAST_COLUMNS
from stocktui.engine.data.loader import load_bars
from stocktui.engine.events import Emit, Finished, Note, UnitFailed, ignore_event
from stocktui.engine.storage import backups
from stocktui.engine.storage.integrity import DamagedFileError, describe_damage, is_intact
from stocktui.engine.storage.pretrained import copy_base, read_base, store_base
from stocktui.engine.storage.run_directory import PRETRAINED_FILENAME, RunDirectory, read_config_values
from stocktui.engine.storage.run_metadata import read_metadata
from stocktui.engine.workflows import train
from stocktui.engine.workflows.run import Run


def resume_run(run: RunDirectory, emit: Emit = ignore_event, cancel: Cancel | None = None) -> Run:
    """Repair `run`, train its unfinished folds, and return it."""
    repair_files(run, emit, cancel)
    return _finish_run(run, emit, cancel)


def _finish_run(run: RunDirectory, emit: Emit, cancel: Cancel | None) -> Run:
    if run.config.has_imported_scores:
        # Imported here because it imports the models' libraries.
        from stocktui.engine.workflows.score_import import finish_import

        return finish_import(run, emit, cancel)
    return train.train_run(run.config, emit, cancel, run)


def repair_files(run: RunDirectory, emit: Emit = ignore_event, cancel: Cancel | None = None) -> None:
    """Rebuild the damaged files of `run`, then raise `DamagedFileError` if any could not be rebuilt."""
    with run.acquire_run_lock():
        repair = _Repair(run, emit, cancel)
        repair.restore_metadata()
        repair.restore_pretrained_base()
        repair.restore_bars()
        if run.metadata["status"] == "done":
            repair.restore_folds()
            repair.restore_results()
            repair.quarantine_forward_test_files()
    if repair.errors:
        raise DamagedFileError("\n".join(repair.errors))


class _Repair:
    """The steps of one repair. `errors` collects a message for each file that cannot be rebuilt."""

    def __init__(self, run: RunDirectory, emit: Emit, cancel: Cancel | None) -> None:
        self.run, self.emit, self.cancel = run, emit, cancel
        self.errors: list[str] = []
        # Runs from earlier releases have no backup directory.
        self.has_backups = (run.path / backups.BACKUP_DIRECTORY).exists()
        self.manifest_path = backups.get_manifest_path(run.path)

    def _report_rebuilt(self, path: Path) -> None:
        self.emit(Note(f"Rebuilt {path}.", warning=True))

    def _describe_loss(self, path: Path, reason: str) -> str:
        return (
            f"{describe_damage(path)}, and cannot be rebuilt: {reason}. "
            "The run's other files are kept. Restore the file from a copy, or train a new run."
        )

    def restore_metadata(self) -> None:
        for name, is_valid in (("run.json", _is_valid_metadata), ("config.toml", _is_valid_config)):
            path = self.run.path / name
            backup = backups.get_backup_path(path)
            if is_valid(path):
                if self.has_backups and not is_valid(backup):
                    write_atomically(backup, path.read_bytes())
            elif is_valid(backup):
                write_atomically(path, backup.read_bytes())
                self._report_rebuilt(path)
            else:
                raise DamagedFileError(self._describe_loss(path, "it has no backup"))

    def restore_pretrained_base(self) -> None:
        path = self.run.path / PRETRAINED_FILENAME
        if not (self.run.config.pretrained and self.run.symbols):
            return
        if not (is_intact(path) and is_intact(backups.get_backup_path(path))):
            try:
                copy_base(self.run)
            except InputError:
                raise DamagedFileError(self._describe_loss(path, "its base run was deleted")) from None
            base = read_base(self.run)
            assert base is not None
            store_base(self.run, base)
            self._report_rebuilt(path)

    def restore_bars(self) -> None:
        run = self.run
        # The last date and the checksum of each symbol whose snapshot is damaged.
        entries: dict[str, dict[str, str]] = {}
        for symbol in run.symbols:
            path = run.get_bars_path(symbol)
            checksum_path = backups.get_checksum_path(path)
            if _is_readable(partial(run.bars, symbol)):
                if self.has_backups and not is_intact(checksum_path):
                    backups.write_checksum(path, run.bars(symbol))
            elif not is_intact(checksum_path):
                self.errors.append(self._describe_loss(path, "no checksum exists to verify the source with"))
            else:
                entries[symbol] = json.loads(checksum_path.read_bytes())
        # The sources are tried as they are, then without the rows that were appended after the run.
        last_dates = sorted({entry["last_date"] for entry in entries.values()}, reverse=True)
        # A universe's symbols share one end date: an earlier last date is a halt or a delisting.
        for end in (run.config.end, *(last_dates[:1] if run.config.universe else last_dates)):
            if entries:
                self._reload_bars(entries, end)
        for symbol in entries:
            reason = f"the run's sources no longer give the bars of {symbol} that it was trained on"
            self.errors.append(self._describe_loss(run.get_bars_path(symbol), reason))

    def _reload_bars(self, entries: dict[str, dict[str, str]], end: date | str | None) -> None:
        """Read the sources up to `end`. Save the bars that match a checksum, and drop their `entries`."""
        with suppress(InputError):
            config = self.run.config.with_changes(end=end, test_start=None)
            for bars in load_bars(config.sources, config, ignore_event, self.cancel):
                if (
                    bars.symbol in entries
                    and backups.compute_checksum(bars) == entries[bars.symbol]["sha256"]
                ):
                    self.run.save_bars(bars)
                    self._report_rebuilt(self.run.get_bars_path(bars.symbol))
                    del entries[bars.symbol]
                if not entries:
                    return

    def restore_folds(self) -> None:
        """Rebuild checkpoints, fold predictions and the journal by running a temporary copy again."""
        run = self.run
        # A forecast exports a damaged graph again, which needs no training.
        damaged = [path for path in self._list_checkpoints() if path.suffix != ".zip" and not is_intact(path)]
        if run.has_legacy_pool:
            damaged = self._discard_unused_checkpoints(damaged)
        damaged += [path for path in self._find_damaged_fold_tables() if path not in damaged]
        if not any(isinstance(event, Finished) for event in run.open_journal().read()[-1:]):
            damaged.append(run.journal_path)
        if damaged and self.errors:
            self.errors.append(self._describe_loss(damaged[0], "that needs the run's bars"))
            return
        if damaged:
            with tempfile.TemporaryDirectory() as directory:
                copy = self._retrain_copy(Path(directory) / "run", damaged)
                if not self._has_same_forecasts(copy):
                    reason = "the installed stocktui and libraries do not reproduce the stored forecasts"
                    self.errors.append(self._describe_loss(damaged[0], reason))
                    return
                self._copy_rebuilt_files(copy, damaged)
        if self.has_backups and (damaged or not is_intact(self.manifest_path)):
            run.save_manifest()

    def _discard_unused_checkpoints(self, damaged: list[Path]) -> list[Path]:
        """Delete a legacy pool's `damaged` checkpoints, which nothing loads, and return the other paths."""
        checkpoints = [path for path in damaged if path.name != "predictions.parquet"]
        for path in checkpoints:
            path.unlink(missing_ok=True)
        if checkpoints and self.has_backups:
            self.run.save_manifest()
        return [path for path in damaged if path not in checkpoints]

    def _retrain_copy(self, copy_path: Path, damaged: list[Path]) -> RunDirectory:
        """Copy the run to `copy_path` without the `damaged` files, and train the copy on this machine."""
        copy = RunDirectory(shutil.copytree(self.run.path, copy_path))
        for path in set(damaged) - {self.run.journal_path}:
            (copy.path / path.relative_to(self.run.path)).unlink(missing_ok=True)
        copy.config = self.run.config.with_changes(scheduler=None)
        copy.update_metadata(status="cancelled")
        _finish_run(copy, self.emit, self.cancel)
        return copy

    def _list_checkpoints(self) -> list[Path]:
        run = self.run
        if is_intact(self.manifest_path):
            return [run.path / name for name in json.loads(self.manifest_path.read_bytes())]
        return [path for path in run.list_fold_files() if path.suffix in (".skops", ".parquet")]

    def _list_folds(self) -> list[tuple[str, int]]:
        cutoffs = self.run.metadata["cutoffs"]
        return [(unit, number) for unit in cutoffs for number in range(len(cutoffs[unit]))]

    def _find_damaged_fold_tables(self) -> list[Path]:
        return [
            self.run.get_fold_directory(*fold) / "predictions.parquet"
            for fold in self._list_folds()
            if not _is_readable(partial(self.run.read_fold_predictions, *fold))
        ]

    def _has_same_forecasts(self, copy: RunDirectory) -> bool:
        """Compare `copy` with every table of the run that is still readable."""
        if copy.metadata["cutoffs"] != self.run.metadata["cutoffs"]:
            return False
        readers: list[tuple[Callable[[], pd.DataFrame], Callable[[], pd.DataFrame]]] = [
            (self.run.predictions, copy.predictions),
            *(
                (
                    partial(self.run.read_fold_predictions, *fold),
                    partial(copy.read_fold_predictions, *fold),
                )
                for fold in self._list_folds()
            ),
        ]
        for read_stored, read_rebuilt in readers:
            with suppress(DamagedFileError):
                if not read_stored()[FORECAST_COLUMNS].equals(read_rebuilt()[FORECAST_COLUMNS]):
                    return False
        return True

    def _copy_rebuilt_files(self, copy: RunDirectory, damaged: list[Path]) -> None:
        rebuilt = {
            self.run.path / source.relative_to(copy.path): source
            for source in (*copy.list_fold_files(), copy.journal_path)
        }
        for path, source in rebuilt.items():
            if path in damaged or not path.exists():
                write_atomically(path, source.read_bytes())
                self._report_rebuilt(path)
        # An upgrade changes the checkpoints' names, so these were rebuilt under other names.
        for path in set(damaged) - rebuilt.keys():
            path.unlink(missing_ok=True)

    def restore_results(self) -> None:
        """Rebuild the run's tables and summary from the fold predictions, without training."""
        run = self.run
        readers: dict[str, Callable[[], object]] = {
            "predictions.parquet": lambda: deque(run.iterate_predictions(), maxlen=0),
            "predictions.csv": partial(run.read_file, run.path / "predictions.csv", self._check_csv),
            "next.parquet": run.next,
            "summary.json": run.read_stored_summary,
        }
        if not (names := [name for name, read in readers.items() if not _is_readable(read)]):
            return
        # Imported here because it imports the models' libraries.
        from stocktui.engine.workflows.result_files import list_result_files, rewrite_results

        if not (names := [name for name in names if name in list_result_files(run)]):
            return
        if self._find_damaged_fold_tables():
            reason = "the fold predictions are damaged too"
            self.errors += [self._describe_loss(run.path / name, reason) for name in names]
            return
        events = run.open_journal().read()
        failed = {event.unit: event.message for event in events if isinstance(event, UnitFailed)}
        rewrite_results(run, self._list_folds(), failed, names)
        for name in names:
            self._report_rebuilt(run.path / name)

    def _check_csv(self, path: Path) -> None:
        with path.open("rb") as file:
            line_count = sum(line.endswith(b"\n") for line in file)
        if line_count <= len(self.run.predictions(columns=["date"])):
            raise ValueError(f"{path} has only {line_count} lines")

    def quarantine_forward_test_files(self) -> None:
        """Rename damaged files of the forward test, so that `evening` works again."""
        for path in sorted(self.run.path.glob("record/*.parquet")):
            if not is_intact(path):
                consequence = (
                    "The next `stocktui evening` computes the outcomes again."
                    if path.stem == "outcomes"
                    else "Live forecasts cannot be made again, so the forward test now lacks these."
                )
                text = f"{describe_damage(path)}, and was renamed to {path.name}.damaged. {consequence}"
                path.replace(f"{path}.damaged")
                self.emit(Note(text, warning=True))


def _is_readable(read: Callable[[], object]) -> bool:
    try:
        read()
    except DamagedFileError:
        return False
    return True


def _is_valid_metadata(path: Path) -> bool:
    return read_metadata(path) is not None


def _is_valid_config(path: Path) -> bool:
    try:
        read_config_values(path)
    except FileNotFoundError, ValueError:
        return False
    return True
