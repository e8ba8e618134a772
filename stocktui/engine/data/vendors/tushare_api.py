"""A Tushare Pro client. It adds the pagination, retries and HTTP error reports that Tushare's SDK lacks."""

import os
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.concurrency import run_cancellable, wait_with_countdown
from stocktui.engine.core.errors import Cancelled, StocktuiError
from stocktui.engine.data.vendors.tushare_token import TOKEN_INSTRUCTIONS, TokenRequiredError, locate_token
from stocktui.engine.events import Emit

# Only an environment variable overrides the URL, so that a shared config cannot redirect the token.
DEFAULT_URL = "https://api.tushare.pro/dataapi"
_TIMEOUT_SECONDS = 20
# The seconds to wait before each retry, after a transport failure and after a per-minute limit.
RETRY_WAITS: tuple[float, ...] = (0.5, 1, 2)
RATE_WAITS: tuple[float, ...] = (5, 60, 60, 60)
# The SDK drops the reply's `has_more`. The row limit of every history table is a multiple of this number,
# so a page of any other length is the last one.
PAGE_SIZE_MULTIPLE = 1000
_PAGE_SIZE = 6000
_MAX_PAGE_COUNT = 2000
_RATE_WINDOW_SECONDS = 60
# A quota of fewer calls is a trial, which is too small to wait for.
_MIN_REGULAR_QUOTA = 30
_MAX_PER_MINUTE_QUOTA = 1000
_MAX_MESSAGE_LENGTH = 300
# The key of an error that applies to every table.
_ALL_TABLES = ""
_RATE_LIMIT_REASON = "Tushare's per-minute limit"


class UnavailableTableError(StocktuiError):
    """The token has at most a trial quota for a table."""


class NoPermissionError(UnavailableTableError):
    """The token has no permission for a table."""


class History(NamedTuple):
    """`rows` is indexed by date. `error` is the failure of a later page, whose older rows are missing."""

    rows: pd.DataFrame
    error: StocktuiError | None = None


class _RateLimit(NamedTuple):
    """The `error` to raise until `time.monotonic()` reaches `expires_at`."""

    expires_at: float
    error: StocktuiError


class TushareApi:
    """Sends requests, and caches the errors that a retry would repeat, so a long watchlist fails fast."""

    def __init__(self, emit: Emit, cancel: Cancel | None) -> None:
        self._emit, self._cancel = emit, cancel
        self._url = os.environ.get("STOCKTUI_TUSHARE_URL", "").rstrip("/") or DEFAULT_URL
        self._permanent_errors: dict[str, StocktuiError] = {}
        self._rate_limits: dict[str, _RateLimit] = {}
        self._per_minute_quotas: dict[str, int] = {}
        self._request_times: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_MAX_PER_MINUTE_QUOTA)
        )

    def fetch_history(
        self, table: str, symbol: str, start: str | None, end: str | None = None, *, optional: bool = False
    ) -> History:
        """Return the rows from `start` to `end` (YYYYMMDD, inclusive). Only a failed first page raises."""
        filters = {"ts_code": symbol, "start_date": start, "end_date": end}
        filters = {name: value for name, value in filters.items() if value}
        pages: list[pd.DataFrame] = []
        received_dates: set[str] = set()
        offset, error = 0, None
        for _ in range(_MAX_PAGE_COUNT):
            try:
                page = self.query_table(table, **filters, offset=offset, limit=_PAGE_SIZE, optional=optional)
                page_dates = set(map(str, page.get("trade_date", [""] * len(page))))
                if not all(len(date) == 8 and date.isdecimal() for date in page_dates):
                    raise StocktuiError(f"Tushare's {table} table has invalid dates. Try again later.")
            except StocktuiError as page_error:
                if not pages or isinstance(page_error, Cancelled):
                    raise
                error = page_error
                break
            if page_dates - received_dates:
                pages.append(page)
                received_dates |= page_dates
                offset += len(page)
                if len(page) % PAGE_SIZE_MULTIPLE:
                    break
            elif page_dates and offset:
                # The offset was ignored; request the rows before the oldest received date instead.
                filters["end_date"] = f"{pd.Timestamp(min(received_dates)) - pd.Timedelta(days=1):%Y%m%d}"
                offset = 0
            else:
                break
        else:
            raise StocktuiError(f"Tushare's {table} table did not end after {_MAX_PAGE_COUNT} pages.")
        return History(_combine_pages(pages), error)

    def fetch_day(self, table: str, date: pd.Timestamp, *, optional: bool) -> pd.DataFrame:
        """Return every stock's row of `date`, as floats that are indexed by symbol."""
        rows = self.fetch_all(
            table,
            ["ts_code", "trade_date"],
            lambda rows: len(rows) % PAGE_SIZE_MULTIPLE != 0,
            optional=optional,
            trade_date=f"{date:%Y%m%d}",
        )
        rows = rows[rows["trade_date"].astype(str) == f"{date:%Y%m%d}"]
        return _convert_to_floats(rows.drop_duplicates("ts_code").set_index("ts_code"))

    def fetch_all(
        self,
        table: str,
        required_fields: Sequence[str],
        is_complete: Callable[[pd.DataFrame], bool] = lambda rows: False,
        **parameters: Any,
    ) -> pd.DataFrame:
        """Return the distinct rows of all pages. They end with a page of no new row, or if `is_complete`."""
        pages: list[pd.DataFrame] = []
        row_count = 0
        for _ in range(_MAX_PAGE_COUNT):
            page = self.query_table(table, **parameters, offset=sum(map(len, pages)), limit=_PAGE_SIZE)
            if missing := [field for field in required_fields if field not in page]:
                raise StocktuiError(f"Tushare's {table} table lacks the fields {', '.join(missing)}.")
            if pages and page.empty:
                break
            pages.append(page)
            rows = pd.concat(pages, ignore_index=True).drop_duplicates()
            if len(rows) == row_count or is_complete(rows):
                break
            row_count = len(rows)
        return rows

    def query_table(self, table: str, *, optional: bool = False, **parameters: Any) -> pd.DataFrame:
        """Send one request, with retries. For an `optional` table, a trial's rate limit raises at once."""
        if (rate_limit := self._rate_limits.get(table)) and time.monotonic() < rate_limit.expires_at:
            raise rate_limit.error
        if permanent_error := self._permanent_errors.get(_ALL_TABLES) or self._permanent_errors.get(table):
            raise permanent_error
        token, token_location = locate_token() or ("", "")
        if not token:
            raise TokenRequiredError(f"Tushare's {table} table needs a token.\n{TOKEN_INSTRUCTIONS}")
        import requests
        import tushare

        sdk = tushare.pro_api(token, timeout=_TIMEOUT_SECONDS)
        # The SDK has no public way to set the URL, and its default is plain HTTP.
        sdk._DataApi__http_url = self._url
        retry_delays, rate_limit_delays = iter(RETRY_WAITS), iter(RATE_WAITS)
        while True:
            is_unreachable = False
            self._wait_for_quota(table)
            try:
                response = run_cancellable(lambda: sdk.query(table, **parameters), self._cancel)
                if len(response.columns):
                    return response
                cause = "it returned an HTTP error"
            except Cancelled:
                raise
            except requests.RequestException as error:
                cause, is_unreachable = f"the connection failed ({type(error).__name__})", True
            except ValueError, KeyError, TypeError:
                cause = "its response could not be read"
            except Exception as error:
                message = str(error).replace(token, "***")[:_MAX_MESSAGE_LENGTH]
                if _is_per_minute_limit(message) and not _is_trial_quota(message):
                    self._per_minute_quotas[table] = min(_parse_quota(message), _MAX_PER_MINUTE_QUOTA)
                should_wait = _is_per_minute_limit(message) and not (optional and _is_trial_quota(message))
                if should_wait and (delay := next(rate_limit_delays, None)) is not None:
                    wait_with_countdown(delay, _RATE_LIMIT_REASON, self._emit, self._cancel)
                    continue
                raise self._classify_error(table, message, token_location) from None
            if (delay := next(retry_delays, None)) is None:
                failure = StocktuiError(
                    f"Cannot get {table} from Tushare at {urlsplit(self._url).hostname}: {cause}.\n"
                    "Check the network and any proxy, then try again."
                )
                raise self._permanent_errors.setdefault(_ALL_TABLES, failure) if is_unreachable else failure
            wait_with_countdown(delay, f"Retrying the Tushare request: {cause}", self._emit, self._cancel)

    def _wait_for_quota(self, table: str) -> None:
        """Wait until one more request is within the per-minute quota that Tushare has reported, if any."""
        request_times, quota = self._request_times[table], self._per_minute_quotas.get(table)
        if quota and len(request_times) >= quota:
            delay = request_times[-quota] + _RATE_WINDOW_SECONDS - time.monotonic()
            wait_with_countdown(delay, _RATE_LIMIT_REASON, self._emit, self._cancel)
        request_times.append(time.monotonic())

    def _classify_error(self, table: str, message: str, token_location: str) -> StocktuiError:
        """Return the error for Tushare's `message`, and cache it if a retry would repeat it."""
        # These errors share one code, and a quota message also mentions permission, so it is tested first.
        if _is_quota_message(message):
            error_type = UnavailableTableError if _is_trial_quota(message) else StocktuiError
            if _is_per_minute_limit(message):
                error = error_type(f"{_describe_quota(table, 'per-minute')}\nTushare says: {message}")
                self._rate_limits[table] = _RateLimit(time.monotonic() + _RATE_WINDOW_SECONDS, error)
                return error
            text = _describe_quota(table, "hourly" if "小时" in message else "daily")
        elif "token" in message.lower():
            rejected = TokenRequiredError(
                f"Tushare rejected the token from {token_location}.\n{TOKEN_INSTRUCTIONS}"
            )
            return self._permanent_errors.setdefault(_ALL_TABLES, rejected)
        elif "权限" in message:
            error_type = NoPermissionError
            text = f"The token has no permission for Tushare's {table}; it needs more points."
        else:
            return StocktuiError(f"Tushare rejected the request for {table}: {message}")
        return self._permanent_errors.setdefault(table, error_type(f"{text}\nTushare says: {message}"))


def _combine_pages(pages: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the value columns of `pages` as floats, with one row per date in ascending order."""
    if not pages:
        return pd.DataFrame(index=pd.DatetimeIndex([], name="date"))
    rows = pd.concat(pages)
    dates = pd.to_datetime(rows["trade_date"].astype(str), format="%Y%m%d")
    rows.index = pd.DatetimeIndex(dates, name="date")
    return _convert_to_floats(rows[~rows.index.duplicated()].sort_index())


def _convert_to_floats(rows: pd.DataFrame) -> pd.DataFrame:
    values = rows.drop(columns=["ts_code", "trade_date"], errors="ignore")
    return values.apply(pd.to_numeric, errors="coerce").astype(float)


def _parse_quota(message: str) -> int:
    """Return the number of calls in a quota message, or 0 if it states none."""
    match = re.search(r"(\d+)次", message)
    return int(match[1]) if match else 0


def _is_trial_quota(message: str) -> bool:
    return _parse_quota(message) < _MIN_REGULAR_QUOTA


def _is_quota_message(message: str) -> bool:
    return "频率超限" in message or "最多访问" in message


def _is_per_minute_limit(message: str) -> bool:
    return _is_quota_message(message) and "分钟" in message


def _describe_quota(table: str, period: str) -> str:
    retry_time = "tomorrow" if period == "daily" else "later"
    return f"The token's {period} quota for Tushare's {table} is used up. Try again {retry_time}."
