"""Resolution of the `universe` setting to a `Membership`, and the members that loaded bars have."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.config.named_universes import NAMED_UNIVERSES, UNIVERSE_SOURCES
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.files.formats import read_file, read_frame
from stocktui.engine.data.files.membership_table import read_membership_table
from stocktui.engine.data.membership import Membership
from stocktui.engine.data.qlib import find_qlib_directories
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.data.vendors.downloader import Downloader
from stocktui.engine.data.vendors.industries import load_industry_spells
from stocktui.engine.data.vendors.universes import load_named_membership
from stocktui.engine.data.watchlists import find_existing_path
from stocktui.engine.events import Emit, ignore_event

_MAX_LISTED_UNIVERSES = 12


def load_membership(
    settings: DataSettings,
    sources: Iterable[object] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> Membership | None:
    """Return the membership of `settings.universe`, or None if that is not set.

    The universe is the demo, a file, the name of an instruments file in a Qlib data directory among
    `sources` or `settings.sources`, or else a named universe, whose members are downloaded.
    """
    if not (universe := settings.universe):
        return None
    if universe == DEMO_UNIVERSE:
        return read_membership_table(read_frame(simulate_universe().members)[0], "auto")
    is_downloaded = universe in map(UNIVERSE_SOURCES.get, settings.sources)
    if not is_downloaded and (path := find_existing_path(universe)) and not path.is_dir():
        return _read_membership_file(path, settings)
    directories = find_qlib_directories([*sources, *settings.sources])
    for directory in directories:
        if path := directory.instruments_files.get(universe.lower()):
            return _read_membership_file(path, settings)
    if universe.lower() in NAMED_UNIVERSES and not directories:
        downloader = Downloader(emit, cancel, offline=settings.offline)
        return load_named_membership(universe.lower(), downloader, settings.end)
    message = f"There is no universe file {universe}."
    if names := [name for directory in directories for name in directory.instruments_files]:
        raise InputError(f"{message}\nThe Qlib source has {format_list(names, _MAX_LISTED_UNIVERSES)}.")
    raise InputError(
        f"{message}\nGive --universe a file of symbol,start_date,end_date, or one of these names: "
        f"{', '.join(NAMED_UNIVERSES)}."
    )


def load_industries(
    settings: DataSettings, emit: Emit = ignore_event, cancel: Cancel | None = None
) -> pd.DataFrame:
    """Return each A-share's industries, as rows of `symbol`, `start_date`, `end_date` and `group`.

    Both dates are inclusive, and `end_date` is NaT for the current industry.
    """
    return load_industry_spells(Downloader(emit, cancel, offline=settings.offline), settings.end)


def _read_membership_file(path: Path, settings: DataSettings) -> Membership:
    try:
        table = read_file(path, DataSettings(encoding=settings.encoding))[0]
        return read_membership_table(table, settings.date_order)
    except InputError as error:
        raise InputError(f"The universe {path}: {error}") from None


def get_member_dates(bars: Bars) -> pd.DatetimeIndex:
    """Return the dates on which `bars` has a bar and is a member."""
    return pd.DatetimeIndex(bars.frame.index[bars.frame["is_member"].to_numpy() == 1])


def find_last_session(all_bars: Iterable[Bars]) -> pd.Timestamp:
    """Return the last date on which a member has a bar."""
    return pd.Timestamp(max(date for bars in all_bars for date in bars.dates[bars.member_mask][-1:])).as_unit(
        "us"
    )


def list_members_on(all_bars: Iterable[Bars], session: pd.Timestamp) -> list[str]:
    """Return the symbols that are members, and have a bar, on `session`."""
    date = np.datetime64(session.date())
    return [bars.symbol for bars in all_bars if bars.member_mask[bars.dates == date].any()]


def list_current_members(all_bars: Collection[Bars]) -> list[str]:
    """Return the symbols that are members, and have a bar, on the last session."""
    return list_members_on(all_bars, find_last_session(all_bars))
