"""The run history, as the `runs` command and the History pane list it. Nothing here imports pandas."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from stocktui.engine.config.parsing import format_assignments
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.evaluation.result_types import VerdictResult
from stocktui.engine.reporting.ranking_tables import get_ranking_scores
from stocktui.engine.reporting.summary_tables import get_overall_result, is_suspected_leakage
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.storage.pretrained import format_command_line
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import open_registered_runs
from stocktui.engine.storage.run_metadata import RunStatus, read_metadata
from stocktui.engine.workflows.reevaluation import read_summary

_LISTED_FILES = ("run.json", "config.toml", "summary.json")
_CACHE_SIZE = 4096

type _FileVersions = tuple[tuple[int, int] | None, ...]


@dataclass(frozen=True, kw_only=True)
class RunEntry:
    """One run of the history. Fields that could not be read keep their defaults."""

    id: str
    path: Path
    # An ISO 8601 timestamp.
    created: str
    status: RunStatus | Literal["damaged"]
    # The error message of a damaged run.
    error: str = ""
    name: str = ""
    parent: str = ""
    symbols: list[str] = field(default_factory=list)
    config: RunConfig | None = None
    # The preset and the settings that differ from it, as text.
    settings: str = ""
    # The settings that differ from the parent run, or `settings` if there is no parent.
    varied_settings: str = ""

    # The remaining fields are set only for a finished run.
    invalid_reason: str = ""
    # The overall result and its label, from `get_overall_result`.
    result: str = ""
    outcome: str = ""
    verdicts: dict[str, VerdictResult] = field(default_factory=dict)
    likely_leak: bool = False
    # The primary model's row of the leaderboard and, in a universe run, the figures of its ranking.
    scores: Mapping[str, object] = field(default_factory=dict)

    @property
    def primary_model(self) -> str:
        return self.config.primary_model if self.config else ""

    @property
    def leakage_options(self) -> list[str]:
        return self.config.leakage_options if self.config else []

    @property
    def command(self) -> str:
        return format_command_line(self.config) if self.config else ""

    def to_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "name": self.name,
            "created": self.created,
            "parent": self.parent,
            "run_dir": str(self.path),
            "status": self.status,
            "symbols": self.symbols,
            "headline": self.primary_model,
            "shortcuts": self.leakage_options,
            "command": self.command,
            "settings": self.settings,
            "verdicts": self.verdicts,
            "likely_leak": self.likely_leak,
            "flaw": self.invalid_reason,
            "outcome": self.outcome,
            "error": self.error,
        }


def list_run_entries(search_terms: Sequence[str] = ()) -> list[RunEntry]:
    """Return the runs, newest first, that have every search term in an id, name, symbol, setting or status.

    A damaged run is listed too, so that it can be repaired or deleted.
    """
    runs = {run.path: run for run in open_registered_runs()}
    paths_by_id = {run.id: path for path, run in runs.items()}
    entries = []
    for run in runs.values():
        # Another process may delete a run while it is being listed.
        with suppress(InputError, OSError):
            entries.append(_get_entry(run, paths_by_id))
    entries.sort(key=lambda entry: entry.created, reverse=True)
    return [entry for entry in entries if not search_terms or _matches_terms(entry, search_terms)]


def _get_entry(run: RunDirectory, paths_by_id: Mapping[str, Path]) -> RunEntry:
    try:
        status, parent_path = run.status, paths_by_id.get(run.metadata["parent"])
    except DamagedFileError as error:
        modified = datetime.fromtimestamp(run.path.stat().st_mtime).astimezone()
        return RunEntry(
            id=run.id, path=run.path, created=modified.isoformat(), status="damaged", error=str(error)
        )
    return _read_entry(run.path, status, parent_path, _get_file_versions(run.path))


def _get_file_versions(run_path: Path) -> _FileVersions:
    """Return the modification time and size of each listed file, or None for a missing one."""
    versions: list[tuple[int, int] | None] = []
    for name in _LISTED_FILES:
        try:
            stat = (run_path / name).stat()
            versions.append((stat.st_mtime_ns, stat.st_size))
        except FileNotFoundError:
            versions.append(None)
    return tuple(versions)


@lru_cache(maxsize=_CACHE_SIZE)
def _read_entry(
    path: Path, status: RunStatus, parent_path: Path | None, file_versions: _FileVersions
) -> RunEntry:
    """Read the run in `path`. `file_versions` only serves as part of the cache key."""
    run = RunDirectory(path)
    metadata = run.metadata
    entry = RunEntry(
        id=run.id,
        path=path,
        created=metadata["created"],
        status=status,
        name=metadata["name"],
        parent=metadata["parent"],
        symbols=metadata.get("symbols", []),
    )
    try:
        entry = _add_settings(entry, run.config, parent_path)
        if read_metadata(path / "run.json") is None:
            raise run.build_damage_error(path / "run.json")
        return _add_results(entry, run) if status == "done" else entry
    except (InputError, OSError, ValueError) as error:
        return replace(entry, status="damaged", error=str(error))


def _add_settings(entry: RunEntry, config: RunConfig, parent_path: Path | None) -> RunEntry:
    settings = varied_settings = format_assignments(config.get_overrides()).removeprefix("preset=")
    if parent_path:
        with suppress(InputError, OSError, ValueError):
            varied_settings = format_assignments(config.get_differences(RunDirectory(parent_path).config))
    return replace(entry, config=config, settings=settings, varied_settings=varied_settings)


def _add_results(entry: RunEntry, run: RunDirectory) -> RunEntry:
    summary = read_summary(run)
    result, outcome = get_overall_result(summary)
    verdicts = {target: verdict["result"] for target, verdict in summary["verdicts"].items()}
    scores: dict[str, object] = dict(summary["leaderboard"][0]) if summary["leaderboard"] else {}
    if "universe" in summary and (ranking := summary["ranking"]):
        verdicts = {"ranking": ranking["result"], **verdicts}
        scores |= get_ranking_scores(ranking["leaderboard"][0])
    return replace(
        entry,
        invalid_reason=summary["flaw"],
        result=result,
        outcome=outcome,
        verdicts=verdicts,
        likely_leak=is_suspected_leakage(summary),
        scores=scores,
    )


def _matches_terms(entry: RunEntry, search_terms: Sequence[str]) -> bool:
    arguments = entry.command.removeprefix("stocktui run")
    fields = [entry.id, entry.name, entry.status, entry.primary_model, arguments, entry.settings]
    text = " ".join([*fields, *entry.symbols]).casefold()
    return all(term.casefold() in text for term in search_terms)
