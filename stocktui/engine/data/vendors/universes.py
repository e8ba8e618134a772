"""The membership of a named universe, and the download of all its members' bars."""

from collections import Counter
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.config.named_universes import NAMED_UNIVERSES
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.calendars import get_local_date
from stocktui.engine.data.files.formats import read_frame
from stocktui.engine.data.files.membership_table import read_membership_table
from stocktui.engine.data.membership import MAX_DATE, MIN_DATE, Membership, Spell, get_member_key
from stocktui.engine.data.price_limits import get_board
from stocktui.engine.data.vendors.baostock_api import is_baostock_symbol
from stocktui.engine.data.vendors.cache import (
    get_reference_path,
    read_cached_table,
    read_download_status,
    write_cached_table,
)
from stocktui.engine.data.vendors.downloader import Downloader, Update
from stocktui.engine.data.vendors.index_members import load_index_snapshots
from stocktui.engine.data.vendors.reference_tables import load_reference_table
from stocktui.engine.data.vendors.tables import NoBarsError
from stocktui.engine.data.vendors.tushare_token import TokenRequiredError, locate_token
from stocktui.engine.events import Note

_LISTINGS_TABLE = "listings"
# A former member may be held this long, until its sale fills.
_HOLDING_PERIOD = np.timedelta64(31, "D")
_MAX_LISTED_NOTES = 5


class UniverseDownload(NamedTuple):
    """The cached `symbols` of a universe, all of which are complete through `last_date`.

    `updates` is empty if no request was made.
    """

    symbols: list[str]
    last_date: date
    updates: dict[str, Update | StocktuiError]


def load_named_membership(name: str, downloader: Downloader, end: date | None = None) -> Membership:
    """Return the membership of the universe `name`, which is up to date at least through `end`."""
    if not (indices := NAMED_UNIVERSES[name].indices):
        update_cache = partial(_update_listings, downloader)
        rows = load_reference_table(
            get_reference_path(_LISTINGS_TABLE), "the list of A-shares", update_cache, downloader, end
        )
        return read_membership_table(read_frame(rows)[0], "ymd")
    tables = [load_index_snapshots(index, downloader, end) for index in indices]
    # Before this date, the universe would lack the members of one index.
    first_date = np.datetime64(max(rows["date"].min() for rows in tables))
    return Membership.from_spells(
        Spell(
            downloader.beijing_codes.get_current_symbol(spell.symbol),
            max(spell.start_date, first_date),
            spell.end_date,
        )
        for rows in tables
        for spells in read_membership_table(read_frame(rows)[0], "ymd").spells_by_key.values()
        for spell in spells
        if spell.end_date >= first_date
    )


def _update_listings(downloader: Downloader) -> None:
    with closing(downloader.baostock):
        listings = downloader.listings.fetch_all()
    get_current_symbol = downloader.beijing_codes.get_current_symbol
    spells = {
        get_current_symbol(symbol): (listing.listed_on, listing.delisted_on)
        for symbol, listing in sorted(listings.items())
        if get_board(symbol) and listing.listed_on and listing.listed_on <= (listing.delisted_on or "9")
    }
    if not spells:
        raise StocktuiError("The vendor's list of A-shares is empty.\nTry again later.")
    rows = pd.DataFrame([(symbol, *dates) for symbol, dates in spells.items()])
    write_cached_table(
        get_reference_path(_LISTINGS_TABLE),
        rows.set_axis(["symbol", "start_date", "end_date"], axis=1),
        {"checked_on": f"{get_local_date('cn'):%F}"},
    )


def download_universe(
    name: str,
    membership: Membership,
    downloader: Downloader,
    start: date | None = None,
    end: date | None = None,
    *,
    full: bool = False,
) -> UniverseDownload:
    """Update the bars of every symbol that is a member between `start` and `end`.

    A universe without some members would bias every result. After a failure, the result is therefore the
    last complete download, and `StocktuiError` is raised if there is none. Only a former member whose
    spells that download covers may fail, and keeps its cached bars.
    """
    first_date, last_date = np.datetime64(start or MIN_DATE, "D"), np.datetime64(end or MAX_DATE, "D")
    symbols = sorted(membership.list_members(first_date, last_date))
    if not symbols:
        raise InputError(
            f"The members of {name} are known from {get_first_member_date(membership)}.\nGive a later --end."
        )
    previous = _read_complete_download(name, membership, first_date, last_date)
    if downloader.offline:
        if not previous:
            raise InputError(
                f"The cache lacks members of {name}, and offline is set.\n"
                f"Run: stocktui fetch --universe {name}"
            )
        return previous
    if previous and end and end <= previous.last_date and not full:
        return previous
    years = {symbol: _list_holding_years(membership, symbol, start) for symbol in symbols}
    results = downloader.update_symbols(symbols, end=end, dividend_years=years, full=full)
    failed_former = _select_failed_former_members(membership, previous, results)
    results = {symbol: result for symbol, result in results.items() if symbol not in failed_former}
    updates = {symbol: result for symbol, result in results.items() if isinstance(result, Update)}
    errors = {
        symbol: result
        for symbol, result in results.items()
        if isinstance(result, StocktuiError) and not _is_unavailable(symbol, result)
    }
    if not (updates or errors):
        raise StocktuiError(f"The vendor has no bars for any member of {name}.\nTry again later.")
    if errors:
        first_error = next(iter(errors.values()))
        summary = (
            f"{len(errors):,} of the {format_count(len(symbols), 'member')} of {name} were not downloaded."
        )
        if not previous or downloader.is_strict:
            raise type(first_error)(f"{summary} {first_error}")
        text = f"Using the cache through {previous.last_date}. {summary} {str(first_error).splitlines()[0]}"
        downloader.emit(Note(text, warning=True, is_download_failure=True))
        return previous
    _report_notes(updates, downloader)
    if failed_former:
        cause = str(next(iter(failed_former.values()))).splitlines()[0]
        text = f"Using the cached bars of former members that were not updated: {format_list(failed_former)}."
        downloader.emit(Note(f"{text} {cause}", warning=True))
    cached_symbols = sorted([*updates, *failed_former])
    newest_date = date.fromisoformat(max(update.last_date for update in updates.values()))
    complete_date = min(newest_date, end or newest_date)
    unavailable = pd.DataFrame({"symbol": sorted({*symbols} - {*cached_symbols})}, dtype=str)
    write_cached_table(_get_record_path(name), unavailable, {"through": str(complete_date)})
    return UniverseDownload(cached_symbols, complete_date, results)


def get_first_member_date(membership: Membership) -> date:
    start_dates = (spell.start_date for spells in membership.spells_by_key.values() for spell in spells)
    return date.fromisoformat(str(min(start_dates)))


def list_cached_universes() -> list[str]:
    return [name for name in NAMED_UNIVERSES if _get_record_path(name).exists()]


def _get_record_path(name: str) -> Path:
    """Return the path of the last complete download's date and of the members that it lacks."""
    return get_reference_path(f"download-{name}")


def _is_unavailable(symbol: str, error: StocktuiError) -> bool:
    """Return whether another attempt cannot succeed, because the vendor lacks `symbol`."""
    return isinstance(error, NoBarsError) or (
        isinstance(error, TokenRequiredError) and not (is_baostock_symbol(symbol) or locate_token())
    )


def _select_failed_former_members(
    membership: Membership, previous: UniverseDownload | None, results: dict[str, Update | StocktuiError]
) -> dict[str, StocktuiError]:
    """Return the errors in `results` of the symbols whose spells all ended within the `previous` download."""
    if not previous:
        return {}
    next_date = np.datetime64(previous.last_date) + np.timedelta64(1, "D")
    former_members = set(previous.symbols) - set(membership.list_members(next_date))
    return {
        symbol: result
        for symbol, result in results.items()
        if isinstance(result, StocktuiError) and symbol in former_members
    }


def _read_complete_download(
    name: str, membership: Membership, first_date: np.datetime64, last_date: np.datetime64
) -> UniverseDownload | None:
    """Return the last complete download, or None if there is none or it lacks a member of the date range."""
    if not (record := read_cached_table(_get_record_path(name))):
        return None
    unavailable, complete_date = set(record[0]["symbol"]), date.fromisoformat(record[1]["through"])
    members = membership.list_members(first_date, min(last_date, np.datetime64(complete_date)))
    symbols = sorted(set(members) - unavailable)
    is_cached = symbols and all(map(read_download_status, symbols))
    return UniverseDownload(symbols, complete_date, {}) if is_cached else None


def _list_holding_years(membership: Membership, symbol: str, start: date | None) -> set[int]:
    """Return the years in which a portfolio may hold `symbol`, and so receive its dividends."""
    today = np.datetime64(get_local_date("cn"), "D")
    return {
        year
        for spell in membership.spells_by_key[get_member_key(symbol)]
        for year in range(
            max(spell.start_date.item().year, start.year if start else 0),
            (min(spell.end_date, today) + _HOLDING_PERIOD).item().year + 1,
        )
    }


def _report_notes(updates: dict[str, Update], downloader: Downloader) -> None:
    """Emit the commonest notes of the members once, because a run does not show each member's notes."""
    counts = Counter(note for update in updates.values() for note in update.notes)
    for note, count in counts.most_common(_MAX_LISTED_NOTES):
        downloader.emit(Note(f"{format_count(count, 'member')}: {note}"))
