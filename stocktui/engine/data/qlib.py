"""Reading of a Qlib data directory: its calendar, its binary daily fields and its instruments files."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import bottleneck
import numpy as np
import pyarrow as pa

from stocktui.engine.arrays import DateArray, Floats
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import sanitize_text
from stocktui.engine.data.files.dates import parse_dates
from stocktui.engine.data.raw_bars import OHLC_ROLES, RawBars
from stocktui.engine.data.watchlists import expand_watchlists, find_existing_path

_CALENDAR_FILE = "calendars/day.txt"
_FIELDS = (*OHLC_ROLES, "volume", "amount", "vwap", "factor")
_FIELD_TYPE = np.dtype("<f4")
# Qlib prefixes the directory of a symbol that is a reserved file name on Windows, such as PRN.
_RESERVED_NAME_PREFIX = "_qlib_"
# The relative error of a quotient of two single-precision numbers is below this.
_ROUNDING_TOLERANCE = 3e-7


def is_qlib_directory(path: Path) -> bool:
    return (path / "calendars").is_dir() and (path / "features").is_dir()


def find_qlib_directories(sources: Iterable[object]) -> list[QlibDirectory]:
    """Return the Qlib data directories among `sources`."""
    names = expand_watchlists(str(source) for source in sources if isinstance(source, str | Path))
    paths = dict.fromkeys(filter(None, map(find_existing_path, names)))
    return [QlibDirectory(path) for path in paths if is_qlib_directory(path)]


class QlibDirectory:
    """The daily data in the Qlib data directory `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def symbol_directories(self) -> dict[str, Path]:
        """The directory of each symbol's fields, sorted by symbol."""
        directories = {
            sanitize_text(path.parent.name.removeprefix(_RESERVED_NAME_PREFIX).upper()): path.parent
            for path in self.path.glob("features/*/close.day.bin")
        }
        return dict(sorted(directories.items()))

    @property
    def instruments_files(self) -> dict[str, Path]:
        """The instruments file of each universe, by its lower-case name."""
        return {path.stem.lower(): path for path in sorted(self.path.glob("instruments/*.txt"))}

    def read_calendar(self) -> DateArray:
        try:
            lines = (self.path / _CALENDAR_FILE).read_text("utf-8-sig", errors="replace").strip().splitlines()
        except OSError as error:
            raise InputError(f"cannot read {_CALENDAR_FILE}: {error.strerror}.") from None
        dates = parse_dates(pa.array([line.strip() for line in lines], pa.large_string()))
        if (invalid_rows := np.flatnonzero(np.isnat(dates))).size:
            raise InputError(f"line {invalid_rows[0] + 1} of {_CALENDAR_FILE} is not a date.\nCorrect it.")
        return dates.astype("datetime64[D]")

    def read_symbol(self, symbol: str, calendar: DateArray) -> RawBars:
        """Return the bars of `symbol` as they were quoted. Qlib stores them multiplied by `factor`."""
        paths = {name: self.symbol_directories[symbol] / f"{name}.day.bin" for name in _FIELDS}
        fields = {name: _read_field(path, len(calendar)) for name, path in paths.items() if path.exists()}
        quoted_rows = np.flatnonzero(~np.isnan(fields["close"]))
        if not quoted_rows.size:
            raise InputError("it has no close.")
        rows = np.arange(quoted_rows[0], quoted_rows[-1] + 1)
        fields = {name: values[rows] for name, values in fields.items()}
        stated_factor = fields.get("factor", np.ones(len(rows)))
        factor = np.nan_to_num(bottleneck.push(np.where(stated_factor > 0, stated_factor, np.nan)), nan=1)
        values = {role: _round_prices(fields[role] / factor) for role in OHLC_ROLES if role in fields}
        if "factor" in fields:
            values["adj_factor"] = factor
        if "volume" in fields:
            # Qlib marks a halt with NaN, and the cleaning recognizes one by a volume of 0.
            values["volume"] = np.where(np.isnan(fields["close"]), 0, fields["volume"] * factor)
        if "amount" in fields:
            values["amount"] = fields["amount"]
        elif "vwap" in fields and "volume" in fields:
            values["amount"] = fields["vwap"] * fields["volume"]
        dates = calendar[rows]
        return RawBars(
            symbol=symbol,
            dates=dates,
            timestamps=dates.astype("datetime64[s]").astype(np.int64),
            line_numbers=rows + 1,
            values=values,
            extra_columns={},
            is_unadjusted=True,
        )


def _read_field(path: Path, session_count: int) -> Floats:
    """Return a value for each session. The file has its first session's index, followed by the values."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path.name}: {error.strerror}.") from None
    values = np.full(session_count, np.nan)
    if not content:
        return values
    stored = np.frombuffer(content, _FIELD_TYPE, len(content) // _FIELD_TYPE.itemsize)
    is_truncated = len(content) % _FIELD_TYPE.itemsize
    if is_truncated or not (stored[0].is_integer() and 0 <= stored[0] <= session_count - len(stored) + 1):
        raise InputError(f"{path.name} is damaged, or does not fit {_CALENDAR_FILE}.\nDump the data again.")
    first_index = int(stored[0])
    values[first_index : first_index + len(stored) - 1] = stored[1:]
    return np.where(np.isinf(values), np.nan, values)


def _round_prices(prices: Floats) -> Floats:
    """Restore each price that is a multiple of 0.01 or 0.001 but for the error of single precision."""
    for decimals in (2, 3):
        rounded = prices.round(decimals)
        prices = np.where(np.abs(rounded - prices) <= _ROUNDING_TOLERANCE * prices, rounded, prices)
    return prices
