"""Detection of truncated files in a run directory and in the stage cache."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from stocktui.engine.core.errors import InputError

# JSON Lines has no end marker, and a checkpoint without events would otherwise be empty.
JSONL_TERMINATOR = b"\n\n"


class DamagedFileError(InputError):
    """A file of a run is missing, truncated or unreadable."""


def describe_damage(path: Path) -> str:
    if not path.exists():
        return f"{path} is missing"
    return f"{path} is truncated or corrupt" if path.stat().st_size else f"{path} is empty"


def is_complete(name: str, content: bytes) -> bool:
    """Check the end of `content` against the format that the suffix of `name` implies."""
    return _CHECKS[Path(name).suffix](io.BytesIO(content))


def is_intact(path: Path) -> bool:
    """Return whether `path` exists and is complete in the sense of `is_complete`."""
    try:
        with path.open("rb") as file:
            return _CHECKS[path.suffix](file)
    except FileNotFoundError:
        return False


def _has_parquet_footer(file: BinaryIO) -> bool:
    import pyarrow.parquet

    try:
        pyarrow.parquet.read_metadata(file)
    except ValueError, OSError:
        return False
    return True


def _is_json(file: BinaryIO) -> bool:
    try:
        json.load(file)
    except ValueError:
        return False
    return True


_CHECKS: dict[str, Callable[[BinaryIO], bool]] = {
    ".parquet": _has_parquet_footer,
    ".json": _is_json,
    ".jsonl": lambda file: file.read().endswith(JSONL_TERMINATOR),
    ".skops": zipfile.is_zipfile,
    ".zip": zipfile.is_zipfile,
}
CHECKED_SUFFIXES = frozenset(_CHECKS)
