"""Application directories and atomic file writes."""

import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from stocktui.engine.core.full_disk import is_disk_full

# Matches the temporary files of `open_atomic_writer`, which only a killed process leaves behind.
PARTIAL_FILE_PATTERN = ".*.partial"


def _resolve_directory(subdirectory: str, platform_default: Path) -> Path:
    """Return `subdirectory` of `$STOCKTUI_HOME` if that is set, and otherwise `platform_default`."""
    home = os.environ.get("STOCKTUI_HOME")
    return Path(home).expanduser() / subdirectory if home else platform_default


def get_config_directory() -> Path:
    return _resolve_directory("config", platformdirs.user_config_path("stocktui"))


def get_cache_directory() -> Path:
    return _resolve_directory("cache", platformdirs.user_cache_path("stocktui"))


def get_data_directory() -> Path:
    return _resolve_directory("", platformdirs.user_data_path("stocktui"))


def get_runs_directory() -> Path:
    return get_data_directory() / "runs"


def get_package_directory(package_name: str) -> Path:
    return Path(importlib.import_module(package_name).__path__[0])


def get_bundled_directory(name: str) -> Path:
    """Return the directory `name`, which is inside an installed package and beside a source checkout's."""
    package_directory = get_package_directory("stocktui")
    return (
        package_directory / name if (package_directory / name).is_dir() else package_directory.parent / name
    )


@contextmanager
def open_atomic_writer(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a temporary file with permissions `mode`, which replaces `path` if the block succeeds.

    Readers never see a partial file, even if the process is killed or the disk is full.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        with open(temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        temporary_path.replace(path)
    except OSError as error:
        if is_disk_full(error):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def delete_partial_files(directory: Path, subdirectory_patterns: Iterable[str]) -> None:
    """Delete the temporary files in the subdirectories that match a pattern, which "." does for `directory`.

    The caller must hold the lock of every process that writes there.
    """
    for pattern in subdirectory_patterns:
        for path in directory.glob(f"{pattern}/{PARTIAL_FILE_PATTERN}"):
            with suppress(OSError):
                path.unlink()


def write_atomically(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    with open_atomic_writer(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_if_changed(path: Path, content: bytes) -> None:
    """As `write_atomically`, but a file that already has `content` keeps its modification time."""
    if not (path.is_file() and path.read_bytes() == content):
        write_atomically(path, content)
