"""What a run directory stores so that it can be repaired: file copies, checksums of bars and a manifest."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from stocktui.engine.core import paths
from stocktui.engine.storage.integrity import CHECKED_SUFFIXES

if TYPE_CHECKING:
    from stocktui.engine.data.bars import Bars

BACKUP_DIRECTORY = ".backup"


def get_backup_path(path: Path) -> Path:
    """Return the path of the backup copy of `path`, a file at the top of a run directory."""
    return path.parent / BACKUP_DIRECTORY / f"{path.stem}-copy{path.suffix}"


def write_with_backup(path: Path, text: str) -> None:
    paths.write_atomically(get_backup_path(path), text)
    paths.write_atomically(path, text)


def get_checksum_path(bars_path: Path) -> Path:
    """Return the path of the checksum of `bars_path`, a file in a run's `bars` directory."""
    return bars_path.parent.parent / BACKUP_DIRECTORY / f"{bars_path.stem}.json"


def compute_checksum(bars: Bars) -> str:
    import numpy as np
    import pandas as pd

    from stocktui.engine.data.bars import CONTEXT_COLUMNS

    frame = bars.frame
    if all(np.isnan(frame[name].to_numpy()).all() for name in CONTEXT_COLUMNS):
        # This is the checksum of the runs that predate the context columns, so it must not change.
        content = pd.util.hash_pandas_object(frame.drop(columns=CONTEXT_COLUMNS)).to_numpy().tobytes()
    else:
        # Hashing the bytes is much faster. NaN is replaced because it has many bit patterns.
        values = frame.to_numpy().T
        content = frame.index.to_numpy().tobytes() + np.where(np.isnan(values), np.inf, values).tobytes()
    return hashlib.sha256(content).hexdigest()


def write_checksum(bars_path: Path, bars: Bars) -> None:
    """Store the last date and checksum of `bars`, so that a repair can verify bars that it reads again."""
    entry = {"last_date": f"{bars.frame.index[-1]:%Y-%m-%d}", "sha256": compute_checksum(bars)}
    paths.write_atomically(get_checksum_path(bars_path), json.dumps(entry))


def get_manifest_path(run_path: Path) -> Path:
    return run_path / BACKUP_DIRECTORY / "manifest.json"


def write_manifest(run_path: Path, fold_files: Iterable[Path]) -> None:
    """Store the names of `fold_files`, so that a repair can tell which are missing."""
    names = [path.relative_to(run_path).as_posix() for path in fold_files if path.suffix in CHECKED_SUFFIXES]
    paths.write_atomically(get_manifest_path(run_path), json.dumps(names))
