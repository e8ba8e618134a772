"""The download cache: one Parquet file per symbol, whose prices are all from one vendor."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from stocktui.engine.core.paths import get_cache_directory, write_atomically

if TYPE_CHECKING:
    import pandas as pd

# Windows reserves names like CON and PRN, which are also tickers.
_FILE_NAME_PREFIX = "daily-"
# No write takes this long, so an older temporary file belongs to a process that was killed.
_MAX_WRITE_SECONDS = 60


@dataclass(frozen=True)
class Download:
    """One symbol's rows from a vendor. `table` is indexed by date, and `fetched_at` is a Unix time.

    `last_received` maps each of the vendor's tables to the last date received from it, as YYYYMMDD.
    `backfill_before` has the oldest date received from each table whose earlier rows are not yet fetched.
    `verified_on` is the date on which the whole history was last requested. `delisted_on` is set if the
    download has all the rows of a delisted stock. Both are YYYYMMDD, or empty.
    """

    table: pd.DataFrame
    vendor: str
    name: str = ""
    market: str | None = None
    last_received: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    fetched_at: float = field(default_factory=time.time)
    backfill_before: dict[str, str] = field(default_factory=dict)
    verified_on: str = ""
    delisted_on: str = ""

    @property
    def last_date(self) -> str:
        return f"{self.table.index[-1]:%Y-%m-%d}"

    def has_same_content(self, other: Download) -> bool:
        """Return whether `other` differs at most in `fetched_at`."""
        names = vars(self).keys() - {"table", "fetched_at"}
        return all(vars(self)[name] == vars(other)[name] for name in names) and self.table.equals(other.table)

    def format_age(self) -> str:
        """Return the time since the download, in minutes, hours or days."""
        minutes = max(0, time.time() - self.fetched_at) / 60
        hours = minutes / 60
        if hours < 2:
            return f"{minutes:.0f} min"
        return f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"


class DownloadStatus(NamedTuple):
    """The fields of a `Download` that determine which requests an update needs."""

    last_received: dict[str, str]
    verified_on: str
    delisted_on: str


def _get_cache_path(symbol: str) -> Path:
    return get_cache_directory() / "bars" / f"{_FILE_NAME_PREFIX}{quote(symbol, safe='')}.parquet"


def list_cached_symbols() -> list[str]:
    paths = (get_cache_directory() / "bars").glob(f"{_FILE_NAME_PREFIX}*.parquet")
    return sorted(unquote(path.stem.removeprefix(_FILE_NAME_PREFIX)) for path in paths)


def read_download(symbol: str) -> Download | None:
    """Return the cached download, or None if its file is missing or corrupt."""
    if not (stored := read_cached_table(_get_cache_path(symbol))):
        return None
    table, metadata = stored
    try:
        return Download(
            table=table,
            vendor=metadata["vendor"],
            name=metadata["name"],
            market=metadata["market"],
            last_received=metadata["through"],
            notes=tuple(metadata["notes"]),
            fetched_at=metadata["fetched_at"],
            backfill_before=metadata.get("backfill_before", {}),
            verified_on=_get_verification_date(metadata),
            delisted_on=metadata.get("delisted_on", ""),
        )
    except TypeError, KeyError:
        return None


def read_download_status(symbol: str) -> DownloadStatus | None:
    """Return the status of the cached download, without reading its rows."""
    import json

    from pyarrow import parquet

    try:
        metadata = json.loads(parquet.read_schema(_get_cache_path(symbol)).metadata[b"PANDAS_ATTRS"])
        return DownloadStatus(
            metadata["through"], _get_verification_date(metadata), metadata.get("delisted_on", "")
        )
    except OSError, ValueError, TypeError, KeyError:
        return None


def _get_verification_date(metadata: dict[str, Any]) -> str:
    """A file of format 1 has no `verified_on`, and counts as verified when it was fetched."""
    return str(metadata.get("verified_on") or time.strftime("%Y%m%d", time.gmtime(metadata["fetched_at"])))


def write_download(symbol: str, download: Download) -> None:
    # These keys are the stored format: they must not change when a field of Download is renamed.
    metadata = {
        "vendor": download.vendor,
        "name": download.name,
        "market": download.market,
        "through": download.last_received,
        "notes": download.notes,
        "fetched_at": download.fetched_at,
        "backfill_before": download.backfill_before,
        "verified_on": download.verified_on,
        "delisted_on": download.delisted_on,
    }
    write_cached_table(_get_cache_path(symbol), download.table, metadata)


def get_reference_path(name: str) -> Path:
    """Return the path of the table `name`, which is not one symbol's bars, such as an index's members."""
    return get_cache_directory() / "reference" / f"{name}.parquet"


def get_members_path(index: str) -> Path:
    return get_reference_path(f"members-{index}")


def read_cached_table(path: Path) -> tuple[pd.DataFrame, dict[str, Any]] | None:
    """Return a table and its metadata, or None if the file is missing or corrupt."""
    import pandas as pd

    try:
        table = pd.read_parquet(path)
    except OSError, ValueError, TypeError, KeyError:
        return None
    metadata, table.attrs = {str(key): value for key, value in table.attrs.items()}, {}
    return table, metadata


def write_cached_table(path: Path, table: pd.DataFrame, metadata: dict[str, Any]) -> None:
    table = table.copy(deep=False)
    table.attrs.update(metadata.items())
    write_atomically(path, table.to_parquet())


def delete_abandoned_files() -> None:
    """Delete the temporary files of writes that were interrupted by a kill."""
    for directory in ("bars", "reference"):
        for path in (get_cache_directory() / directory).glob(".*.partial"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _MAX_WRITE_SECONDS:
                    path.unlink()
