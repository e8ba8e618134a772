"""The directory that holds everything about one run. `docs/architecture.md` describes its format."""

import hashlib
import json
import re
import secrets
import shlex
import shutil
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.watchlists import find_existing_path, resolve_source
from stocktui.engine.storage import backups
from stocktui.engine.storage.integrity import DamagedFileError, describe_damage
from stocktui.engine.storage.journal import JournalReader
from stocktui.engine.storage.run_metadata import (
    ACTIVE_STATUSES,
    FORMAT_VERSION,
    RunMetadata,
    RunMetadataChanges,
    RunStatus,
    format_queued_metadata,
    read_metadata,
)

if TYPE_CHECKING:
    import pandas as pd
    from filelock import BaseFileLock

    from stocktui.engine.data.bars import Bars
    from stocktui.engine.storage.summary_schema import RunSummary

_SUBDIRECTORIES = ("bars", "folds", "record", backups.BACKUP_DIRECTORY)
PRETRAINED_FILENAME = "pretrained.json"
_STATE_FILES = ("run.json", "config.toml", "events.jsonl", ".cancel", PRETRAINED_FILENAME)
_TRAINING_DIRECTORY_PATTERNS = (".", "bars", "folds/**", "scores", backups.BACKUP_DIRECTORY)
REQUIRED_RESULT_FILES = ("summary.json", "next.parquet", "predictions.parquet")
_RESULT_FILES = (*REQUIRED_RESULT_FILES, "predictions.csv", "tradable_returns.parquet")
_LOCK_TIMEOUT_SECONDS = 1
# A process that has not started its queued run after this time was killed.
_START_TIMEOUT_SECONDS = 60
_SYMBOLS_PER_READ = 16
_READ_THREAD_COUNT = 2
_MAX_LISTED_SYMBOLS = 8


class RunDirectory:
    """Reads and writes the files of one run. `run_index.find_run` opens a run by id, name or path."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        try:
            metadata = self.metadata
        except DamagedFileError:
            # A run in the history still opens, so that it can be listed and deleted.
            if not (registered_id := _find_registered_id(self.path)):
                raise
            self.id = registered_id
            return
        if metadata["format"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has run format {metadata['format']}, and this stocktui reads formats up to "
                f"{FORMAT_VERSION}. Upgrade stocktui to open it."
            )
        self.id = metadata["id"]

    @classmethod
    def create(
        cls,
        config: RunConfig,
        output_directory: Path | None = None,
        parent: str = "",
        *,
        run_id: str = "",
        **metadata: Unpack[RunMetadataChanges],
    ) -> Self:
        """Create a queued run. `parent` is the id of the run that it varies."""
        run_id = run_id or generate_run_id()
        path = output_directory or cls.get_root_directory() / run_id
        require_empty_directory(path)
        backups.write_with_backup(path / "config.toml", _resolve_paths(config).to_toml())
        # The run exists once it has metadata, so that is written last.
        if output_directory:
            paths.write_atomically(_get_link_path(run_id), str(path.resolve()))
        backups.write_with_backup(path / "run.json", format_queued_metadata(run_id, parent, **metadata))
        return cls(path)

    @staticmethod
    def get_root_directory() -> Path:
        return paths.get_runs_directory()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    @property
    def metadata(self) -> RunMetadata:
        """The current content of `run.json`, or of its backup if that file is damaged."""
        path = self.path / "run.json"
        if metadata := read_metadata(path) or read_metadata(backups.get_backup_path(path)):
            return metadata
        raise DamagedFileError(
            f"{describe_damage(path)}, and cannot be rebuilt because it has no backup. Restore it, or train "
            f"a new run with `stocktui run --config {self.path / 'config.toml'}`."
        )

    def update_metadata(self, **changes: Unpack[RunMetadataChanges]) -> None:
        with self._acquire_metadata_lock():
            text = json.dumps({**self.metadata, **changes}, indent=1)
            backups.write_with_backup(self.path / "run.json", text)

    @cached_property
    def config(self) -> RunConfig:
        return RunConfig.from_settings(**self.read_file(self.path / "config.toml", read_config_values))

    @property
    def symbols(self) -> list[str]:
        return self.metadata.get("symbols", [])

    @property
    def distorted(self) -> list[str]:
        """The symbols whose returns are distorted by a subtractive dividend adjustment."""
        return self.metadata.get("distorted", [])

    @property
    def has_legacy_pool(self) -> bool:
        """Whether the run pooled its symbols with the per-window models, which now train single symbols."""
        return self.config.pooled and bool(self.symbols) and "universe_warning" not in self.metadata

    @property
    def status(self) -> RunStatus:
        """The stored status, or "interrupted" if the process that was to train the run has died."""
        metadata = self.metadata
        if (status := metadata["status"]) == "queued" and not self._is_start_pending(metadata):
            return "interrupted"
        if status != "running":
            return status
        try:
            # The metadata lock serializes readers. Otherwise one reader's probe of the run lock would look
            # like a training process to another reader.
            with self._acquire_metadata_lock(_LOCK_TIMEOUT_SECONDS), self.get_lock("running").acquire(0):
                # The run may have ended since the first read.
                status = self.metadata["status"]
                return "interrupted" if status == "running" else status
        except TimeoutError:
            return "running"

    def _is_start_pending(self, metadata: RunMetadata) -> bool:
        with suppress(InputError, OSError):
            experiment_path = metadata.get("experiment")
            if experiment_path and RunDirectory(Path(experiment_path)).status in ACTIVE_STATUSES:
                return True
        with suppress(OSError):
            return time.time() - (self.path / "run.json").stat().st_mtime < _START_TIMEOUT_SECONDS
        return False

    def mark_queued(self) -> None:
        """Record that another process will resume the run, so that it can be followed or cancelled now."""
        if self.status not in ("running", "done"):
            self.cancel_file.unlink(missing_ok=True)
            self.update_metadata(status="queued", message="")

    def require_done(self) -> None:
        if (status := self.status) != "done":
            command = "attach" if status == "running" else "resume"
            raise InputError(
                f"Run {self.id} has no results: it is {status}. Try `stocktui {command} {self.id}`."
            )

    def _acquire_metadata_lock(self, timeout: float = -1) -> AbstractContextManager[object]:
        return self.get_lock("about").acquire(timeout, poll_interval=0.001)

    def get_lock(self, name: str) -> BaseFileLock:
        """Return the run's lock `name`, which the operating system releases if its process dies."""
        # Imported here because it imports asyncio, and reading a finished run needs no lock.
        from filelock import FileLock

        return FileLock(self.path / f".{name}.lock")

    @contextmanager
    def acquire_run_lock(self) -> Iterator[None]:
        """Hold the lock of the training process. Raise `InputError` if another process holds it."""
        lock = self.get_lock("running")
        try:
            lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"Run {self.id} is running. Watch it with `stocktui attach {self.id}`."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def delete_partial_files(self) -> None:
        """Delete the temporary files of a killed attempt. The caller holds the run lock."""
        with self._acquire_metadata_lock():
            paths.delete_partial_files(self.path, _TRAINING_DIRECTORY_PATTERNS)

    @property
    def cancel_file(self) -> Path:
        return self.path / ".cancel"

    def request_cancel(self) -> None:
        """Ask the process that trains this run to stop."""
        self.cancel_file.touch()

    def delete(self) -> None:
        """Delete the run's files. Files that the user added to the directory are kept."""
        with self.acquire_run_lock():
            for name in _SUBDIRECTORIES:
                shutil.rmtree(self.path / name, ignore_errors=True)
            for name in (*_STATE_FILES, *_RESULT_FILES):
                (self.path / name).unlink(missing_ok=True)
            paths.delete_partial_files(self.path, ["."])
        for path in (_get_link_path(self.id), *self.path.glob(".*.lock")):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def discard_if_empty(self) -> None:
        """Delete the run if no fold was started, so that its directory can be used again."""
        if not (self.path / "folds").exists():
            self.delete()

    @contextmanager
    def discard_on_input_error(self) -> Iterator[Self]:
        try:
            yield self
        except InputError:
            self.discard_if_empty()
            raise

    def read_file[T](self, path: Path, read: Callable[[Path], T]) -> T:
        """Return `read(path)`. Raise `DamagedFileError` if the file is missing or cannot be parsed."""
        try:
            return read(path)
        except (OSError, ValueError) as error:
            # Arrow reports corrupt data as an OSError without errno.
            if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
                raise
            raise self.build_damage_error(path) from error

    def build_damage_error(self, path: Path) -> DamagedFileError:
        command = shlex.join(["stocktui", "resume", str(self.path)])
        return DamagedFileError(f"{describe_damage(path)}. Repair the run with `{command}`.")

    @property
    def journal_path(self) -> Path:
        return self.path / "events.jsonl"

    def open_journal(self) -> JournalReader:
        return JournalReader(self.journal_path)

    def get_bars_path(self, symbol: str) -> Path:
        return self.path / "bars" / f"{_to_safe_file_name(symbol)}.parquet"

    def save_bars(self, bars: Bars) -> None:
        path = self.get_bars_path(bars.symbol)
        paths.write_atomically(path, bars.to_parquet())
        backups.write_checksum(path, bars)

    def bars(self, symbol: str, columns: Sequence[str] | None = None) -> Bars:
        """Return the bars that the run was trained on. They exist from the symbol's `Loaded` event on.

        With `columns`, only those are read, and the other standard columns are NaN.
        """
        from stocktui.engine.data.bars import Bars

        path = self.get_bars_path(symbol)
        if not path.exists():
            self._require_symbol(symbol)
        return self.read_file(path, lambda path: Bars.from_parquet(path.read_bytes(), columns))

    def iterate_bars(self, symbols: Iterable[str], columns: Sequence[str] | None = None) -> Iterator[Bars]:
        """Yield `bars` of each of `symbols`, reading ahead in other threads."""

        def read_batch(batch: Sequence[str]) -> list[Bars]:
            return [self.bars(symbol, columns) for symbol in batch]

        batches = batched(symbols, _SYMBOLS_PER_READ, strict=False)
        for batch_bars in map_ahead(read_batch, batches, _READ_THREAD_COUNT):
            yield from batch_bars

    def _require_symbol(self, symbol: str) -> None:
        if symbol not in self.symbols:
            available = format_list(self.symbols, _MAX_LISTED_SYMBOLS)
            raise InputError(f"The run has no symbol {symbol!r}. It has {available}.")

    def get_fold_directory(self, unit: str, fold: int) -> Path:
        return self.path / "folds" / _to_safe_file_name(unit) / str(fold)

    def list_fold_files(self) -> list[Path]:
        return sorted(self.path.glob("folds/*/*/[!.]*"))

    def save_manifest(self) -> None:
        backups.write_manifest(self.path, self.list_fold_files())

    def read_fold_predictions(self, unit: str, fold: int, symbol: str | None = None) -> pd.DataFrame:
        """Return a fold's rows, or only those of `symbol`. They exist from its `FoldDone` event on.

        Rows whose date lies after the last bar have no `actual_close`.
        """
        from stocktui.engine.storage.prediction_files import read_table

        return self.read_file(self._get_fold_table_path(unit, fold), partial(read_table, symbol=symbol))

    def iterate_fold_predictions(self, fold_keys: Iterable[tuple[str, int]]) -> Iterator[pd.DataFrame]:
        """Yield the rows of the (training unit, fold number) pairs, in batches of ascending symbols."""
        from stocktui.engine.storage.prediction_files import iterate_symbol_batches

        return iterate_symbol_batches([self._get_fold_table_path(*key) for key in fold_keys], self.read_file)

    def _get_fold_table_path(self, unit: str, fold: int) -> Path:
        return self.get_fold_directory(unit, fold) / "predictions.parquet"

    def predictions(
        self,
        symbol: str | None = None,
        *,
        models: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Return the predictions table, or only the rows of `symbol` and `models`, and only `columns`."""
        from stocktui.engine.storage.prediction_files import read_table

        if symbol is not None:
            self._require_symbol(symbol)
        read_rows = partial(read_table, symbol=symbol, models=models, columns=columns)
        return self._read_result("predictions.parquet", read_rows)

    def iterate_predictions(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield the predictions table, or only its `columns`, in at least one batch of consecutive rows."""
        from stocktui.engine.storage.prediction_files import iterate_batches

        batches = self._read_result("predictions.parquet", partial(iterate_batches, columns=columns))
        path = self.path / "predictions.parquet"
        while (batch := self.read_file(path, lambda _: next(batches, None))) is not None:
            yield batch

    def next(self) -> pd.DataFrame:
        """Return each model's forecast from each symbol's last bar, in the columns of `predictions`."""
        from stocktui.engine.storage.prediction_files import read_table

        return self._read_result("next.parquet", read_table)

    def read_stored_summary(self) -> RunSummary:
        """Return `summary.json` as it was written. `workflows.reevaluation` applies the current rules."""
        return self._read_result("summary.json", lambda path: json.loads(path.read_bytes()))

    def _read_result[T](self, name: str, read: Callable[[Path], T]) -> T:
        self.require_done()
        return self.read_file(self.path / name, read)


def generate_run_id() -> str:
    """Return an unused id. A sweep creates so many runs in one second that random ones would collide."""
    while True:
        run_id = f"{datetime.now().astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        if not (paths.get_runs_directory() / run_id).exists():
            return run_id


def require_empty_directory(path: Path) -> None:
    """Raise `InputError` if `path` has files, other than those of a creation that was interrupted."""
    if not path.exists():
        return
    own_names = {backups.BACKUP_DIRECTORY}
    if backups.get_backup_path(path / "config.toml").exists():
        own_names.add("config.toml")
    if (
        not path.is_dir()
        or is_run_directory(path)
        or any(
            not (item.name in own_names or item.match(paths.PARTIAL_FILE_PATTERN)) for item in path.iterdir()
        )
    ):
        raise InputError(f"{path} is not an empty directory. Choose another, so that nothing is overwritten.")


def _resolve_paths(config: RunConfig) -> RunConfig:
    """Return `config` with absolute paths, because a run may be resumed from another working directory."""
    changes: dict[str, Any] = {"sources": [resolve_source(source) for source in config.sources]}
    if config.benchmark:
        changes["benchmark"] = resolve_source(config.benchmark)
    if config.universe and (universe_path := find_existing_path(config.universe)) and universe_path.is_file():
        changes["universe"] = str(universe_path.resolve())
    if config.groups and (groups_path := find_existing_path(config.groups)):
        changes["groups"] = str(groups_path.resolve())
    if config.pretrained and is_run_directory(base_path := Path(config.pretrained).expanduser()):
        changes["pretrained"] = str(base_path.resolve())
    return config.with_changes(**changes)


def read_config_values(path: Path) -> dict[str, Any]:
    """Return the settings in a run's `config.toml`. Raise `ValueError` if the file is truncated."""
    values = tomllib.loads(path.read_text("utf-8-sig"))
    # A file that is truncated at a line end is valid TOML, and the lost settings would take their defaults.
    if "price_levels" not in values:
        raise ValueError(f"{path} lacks its last key, price_levels")
    return values


def iterate_registered_runs() -> Iterator[tuple[str, Path]]:
    """Yield the id and path of each entry in the runs directory, following the links of `--out` runs."""
    for entry in paths.get_runs_directory().glob("[!.]*"):
        if entry.suffix != ".link":
            yield entry.name, entry
            continue
        with suppress(OSError, ValueError):
            yield entry.stem, Path(entry.read_text("utf-8"))


def is_run_directory(path: Path) -> bool:
    """Return whether `path` holds a run's files, whether or not they are intact."""
    metadata_path = path / "run.json"
    if metadata_path.is_file() or backups.get_backup_path(metadata_path).is_file():
        return True
    return (path / "config.toml").exists() and (path / "bars").exists()


def _find_registered_id(run_path: Path) -> str | None:
    if not is_run_directory(run_path):
        return None
    return next((run_id for run_id, path in iterate_registered_runs() if path.resolve() == run_path), None)


def _get_link_path(run_id: str) -> Path:
    return paths.get_runs_directory() / f"{run_id}.link"


def _to_safe_file_name(symbol: str) -> str:
    """Return a name that is valid on every file system and unique to `symbol`."""
    digest = hashlib.sha256(symbol.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', symbol)[:40]}-{digest}"
