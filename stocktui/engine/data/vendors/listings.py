"""The names, listing dates and delisting dates of mainland securities."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from stocktui.engine.core.errors import Cancelled, StocktuiError
from stocktui.engine.data.symbols import is_fund, is_index
from stocktui.engine.data.vendors.baostock_api import (
    BaostockApi,
    is_baostock_symbol,
    to_baostock_code,
    to_symbol,
)
from stocktui.engine.data.vendors.cache import get_members_path, read_cached_table
from stocktui.engine.data.vendors.tushare_api import TushareApi, UnavailableTableError
from stocktui.engine.data.vendors.tushare_token import locate_token

# The Beijing Stock Exchange opened on this date. Earlier rows are over-the-counter quotes.
_BEIJING_OPENING_DATE = "20211115"
# Listed, delisted and suspended. A request returns one status.
_TUSHARE_STATUSES = ("L", "D", "P")
_TUSHARE_FIELDS = ["ts_code", "name", "list_date", "delist_date"]
_BAOSTOCK_FIELDS = ["code", "code_name", "ipoDate", "outDate"]


class Listing(NamedTuple):
    """The dates are YYYYMMDD. An unknown value, and the `delisted_on` of a listed security, is empty."""

    name: str = ""
    listed_on: str = ""
    delisted_on: str = ""


class Listings:
    """Requests each list at most once, because a free Tushare token may get one call an hour."""

    def __init__(self, tushare: TushareApi, baostock: BaostockApi) -> None:
        self._tushare, self._baostock = tushare, baostock
        self._tushare_lists: dict[str, dict[str, Listing]] = {}
        self._baostock_lists: dict[str, dict[str, Listing]] = {}
        # Whether BaoStock's whole list is cheaper than one request for each symbol.
        self.is_batch = False

    def get_listing(self, symbol: str) -> Listing:
        """Return the listing of `symbol`. Its values are empty if no vendor supplies them."""
        listing = None
        if locate_token() and not (is_index(symbol) or is_fund(symbol)):
            for status in _TUSHARE_STATUSES:
                listings = _get_optional_list(self._tushare_lists, status, self._fetch_first_tushare_page)
                if (listing := listings.get(symbol)) or not listings:
                    break
        if not listing and is_baostock_symbol(symbol):
            code = "" if self.is_batch else to_baostock_code(symbol)
            listing = _get_optional_list(self._baostock_lists, code, self._fetch_baostock_list).get(symbol)
        if not listing and is_index(symbol) and (members := read_cached_table(get_members_path(symbol))):
            # An index is at least as old as its first list of members.
            listing = Listing(listed_on=_parse_date(members[0]["date"].min()))
        return _limit_to_exchange(symbol, listing or Listing())

    def fetch_all(self) -> dict[str, Listing]:
        """Return the listing of every security, including the delisted ones."""
        listings = self._complete_tushare_lists if locate_token() else None
        if not listings:
            listings = self._baostock_lists[""] = self._fetch_baostock_list("")
        return {symbol: _limit_to_exchange(symbol, listing) for symbol, listing in listings.items()}

    @cached_property
    def _complete_tushare_lists(self) -> dict[str, Listing] | None:
        """The listings of every status, or None if the token lacks the table."""
        try:
            for status in _TUSHARE_STATUSES:
                rows = self._tushare.fetch_all(
                    "stock_basic",
                    _TUSHARE_FIELDS,
                    optional=True,
                    list_status=status,
                    fields=",".join(_TUSHARE_FIELDS),
                )
                self._tushare_lists[status] = _parse_listings(rows, _TUSHARE_FIELDS)
        except UnavailableTableError:
            return None
        return {symbol: listing for rows in self._tushare_lists.values() for symbol, listing in rows.items()}

    def _fetch_first_tushare_page(self, status: str) -> dict[str, Listing]:
        fields = ",".join(_TUSHARE_FIELDS)
        rows = self._tushare.query_table("stock_basic", optional=True, list_status=status, fields=fields)
        return _parse_listings(rows, _TUSHARE_FIELDS)

    def _fetch_baostock_list(self, code: str) -> dict[str, Listing]:
        """Return the listing of `code`, or all listings if it is empty."""
        rows = self._baostock.query_list(
            "query_stock_basic", _BAOSTOCK_FIELDS, lambda rows: bool(code and len(rows)), code=code
        )
        return _parse_listings(rows.assign(code=rows["code"].map(to_symbol)), _BAOSTOCK_FIELDS)


def _get_optional_list(
    lists: dict[str, dict[str, Listing]], key: str, fetch_list: Callable[[str], dict[str, Listing]]
) -> dict[str, Listing]:
    """Return `lists[key]`, which is fetched if it is missing, and is empty after a failure."""
    if key not in lists:
        try:
            lists[key] = fetch_list(key)
        except Cancelled:
            raise
        except StocktuiError:
            lists[key] = {}
    return lists[key]


def _parse_listings(rows: pd.DataFrame, fields: list[str]) -> dict[str, Listing]:
    """`fields` are the columns of the symbol, the name and the two dates."""
    return {
        symbol: Listing(name, _parse_date(listed_on), _parse_date(delisted_on))
        for symbol, name, listed_on, delisted_on in rows.reindex(columns=fields)
        .astype(object)
        .fillna("")
        .astype(str)
        .to_numpy()
    }


def _parse_date(text: str) -> str:
    digits = text.replace("-", "")
    return digits if len(digits) == len("YYYYMMDD") and digits.isdecimal() else ""


def _limit_to_exchange(symbol: str, listing: Listing) -> Listing:
    if symbol.endswith(".BJ") and not is_index(symbol):
        return listing._replace(listed_on=max(listing.listed_on, _BEIJING_OPENING_DATE))
    return listing
