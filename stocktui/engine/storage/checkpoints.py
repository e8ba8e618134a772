"""Content-addressed stage results, stored in the run directory and in a bounded cache shared by all runs."""

import time
from contextlib import suppress
from pathlib import Path

from stocktui.engine.core import paths
from stocktui.engine.core.full_disk import is_disk_full
from stocktui.engine.storage.integrity import JSONL_TERMINATOR, is_complete

_BYTES_PER_MEGABYTE = 2**20
# The cache has no lock, so only its age shows that a temporary file belongs to a killed process.
_MAX_WRITE_SECONDS = 600


class CheckpointStore:
    """The checkpoints of one fold in `directory`, backed by the shared cache if `cached` is true.

    A checkpoint's name contains a digest of all its inputs, so a stored checkpoint is never stale.
    """

    def __init__(self, directory: Path, cached: bool) -> None:
        self._directory = directory
        self._cached = cached

    def get(self, name: str) -> bytes | None:
        """Return the checkpoint's content, or None if it is missing or truncated."""
        content = _read_checkpoint(self._directory / name)
        if content is None and self._cached:
            content = self._copy_from_cache(name)
        return None if content is None else content.removesuffix(_get_terminator(name))

    def put(self, name: str, content: bytes) -> None:
        content += _get_terminator(name)
        paths.write_atomically(self._directory / name, content)
        if self._cached:
            # The run has its own copy, so a cache that cannot be written costs only time.
            with suppress(OSError):
                paths.write_atomically(_get_stage_cache_directory() / name, content)

    def _copy_from_cache(self, name: str) -> bytes | None:
        cache_path = _get_stage_cache_directory() / name
        if content := _read_checkpoint(cache_path):
            try:
                paths.write_atomically(self._directory / name, content)
                # `trim_cache` uses the modification time as the time of the last use.
                cache_path.touch()
            except OSError as error:
                # A read-only run can still forecast, but training must not end without its saved models.
                if is_disk_full(error):
                    raise
        return content


def trim_cache(max_megabytes: int) -> None:
    """Delete the least recently used checkpoints until the shared cache fits in `max_megabytes`."""
    trim_directory(_get_stage_cache_directory(), max_megabytes)


def trim_directory(directory: Path, max_megabytes: int) -> None:
    """Delete the files of `directory` that were modified first, until the others fit in `max_megabytes`."""
    entries = []
    for path in directory.glob("*"):
        with suppress(OSError):
            stat = path.stat()
            if not path.match(paths.PARTIAL_FILE_PATTERN):
                entries.append((stat.st_mtime, stat.st_size, path))
            elif time.time() - stat.st_mtime > _MAX_WRITE_SECONDS:
                path.unlink()
    remaining_bytes = max_megabytes * _BYTES_PER_MEGABYTE
    for _, size, path in sorted(entries, reverse=True):
        remaining_bytes -= size
        if remaining_bytes < 0:
            with suppress(OSError):
                path.unlink()


def _get_stage_cache_directory() -> Path:
    return paths.get_cache_directory() / "stages"


def _get_terminator(name: str) -> bytes:
    return JSONL_TERMINATOR if name.endswith(".jsonl") else b""


def _read_checkpoint(path: Path) -> bytes | None:
    with suppress(OSError):
        if is_complete(path.name, content := path.read_bytes()):
            return content
    return None
