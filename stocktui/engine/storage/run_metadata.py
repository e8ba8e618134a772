"""The schema of a run's `run.json`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Literal, TypedDict, Unpack

FORMAT_VERSION = 1

type RunStatus = Literal["queued", "running", "done", "cancelled", "failed", "interrupted"]
ACTIVE_STATUSES: tuple[RunStatus, ...] = ("queued", "running")


class RunMetadataChanges(TypedDict, total=False):
    """The keys of `run.json` that are added or changed after the run is created."""

    name: str
    status: RunStatus
    # Why the run failed or was cancelled.
    message: str
    # The directory of the experiment that trains the run.
    experiment: str

    # Written once the sources have been read.
    symbols: list[str]
    # The error message of each source or symbol that was excluded.
    unread: dict[str, str]
    # The symbols whose returns are distorted by a subtractive dividend adjustment.
    distorted: list[str]
    # A warning for each symbol whose last bar lacks an input column.
    input_warnings: dict[str, str]
    # The survivorship bias warning of a universe without dates, and otherwise empty.
    universe_warning: str
    # What was dropped from imported scores, or changed in them.
    score_warnings: list[str]
    # The version of each library.
    versions: dict[str, str]

    # Written when training ends.
    tries: int
    # If a search tried the run's settings, its trial count for each target whose win must be corrected.
    search_trials: dict[str, int]
    # The market of each symbol that was forecast.
    markets: dict[str, str]
    # The cutoff date of each fold, by training unit.
    cutoffs: dict[str, list[str]]


class RunMetadata(RunMetadataChanges):
    """The content of `run.json`. `name` and `status` are always present."""

    format: int
    id: str
    # An ISO 8601 timestamp with a UTC offset.
    created: str
    # The id of the run that this one varies, or empty.
    parent: str


_MANDATORY_KEYS = frozenset({"format", "id", "created", "parent", "name", "status"})


def format_queued_metadata(run_id: str, parent: str = "", **changes: Unpack[RunMetadataChanges]) -> str:
    """Return the text of a new run's `run.json`."""
    created = datetime.now().astimezone().isoformat()
    metadata = RunMetadata(
        format=FORMAT_VERSION, id=run_id, created=created, status="queued", name="", parent=parent
    )
    return json.dumps({**metadata, **changes})


def read_metadata(path: Path) -> RunMetadata | None:
    """Return the metadata in `path`, or None if the file is missing, unparsable or lacks a mandatory key."""
    try:
        metadata = json.loads(path.read_bytes())
        # A newer format may have other keys. The caller rejects it by its version.
        is_valid = metadata["format"] > FORMAT_VERSION or metadata.keys() >= _MANDATORY_KEYS
    except OSError, ValueError, KeyError, TypeError:
        return None
    return metadata if is_valid else None
