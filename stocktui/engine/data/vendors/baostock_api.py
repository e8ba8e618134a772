"""Requests through BaoStock's client, with the retries and truncation checks that the client lacks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.concurrency import wait_with_countdown
from stocktui.engine.core.errors import StocktuiError
from stocktui.engine.core.text import sanitize_text
from stocktui.engine.data.vendors.baostock_connection import Connection, DailyQuotaError, get_address
from stocktui.engine.events import Emit

BAOSTOCK = "BaoStock"
# The seconds to wait before each retry.
RETRY_WAITS: tuple[float, ...] = (0.5, 2, 5)
# After this many consecutive failed queries, the remaining ones fail without a request.
_MAX_FAILURE_COUNT = 3
_MAX_CONFIRMATION_COUNT = 5
_MAX_PAGE_COUNT = 100
_MAX_MESSAGE_LENGTH = 300
_SUCCESS_CODE, _UNKNOWN_SYMBOL_CODE = "0", "10004011"
# An expired session, too many logins, the network errors and the server's internal error.
_TRANSIENT_CODE_PREFIXES = ("10001001", "10001005", "10002", "10005")
_PERMANENT_ERRORS = {
    "10001011": "BaoStock has blocked this IP address, for too many requests or concurrent connections.\n"
    "Stop other programs that use BaoStock, and try again later. The download then resumes.",
    "10001004": "BaoStock no longer accepts this version of its client.\n"
    "In the clone, run: .venv-uv/bin/uv sync --inexact --upgrade-package baostock",
}
UNPAGED_METHOD = "query_daily_history_k_AStock"


class _TransientError(Exception):
    """A failure that a new connection may not repeat. The message is its cause."""


def to_baostock_code(symbol: str) -> str:
    """Return sh.600000 for 600000.SH."""
    return f"{symbol[-2:].lower()}.{symbol[:6]}"


def to_symbol(code: str) -> str:
    """Return 600000.SH for sh.600000."""
    return f"{code[3:]}.{code[:2].upper()}"


def is_baostock_symbol(symbol: str) -> bool:
    """Return whether `symbol` is listed in Shanghai or Shenzhen. BaoStock has no other exchange."""
    return symbol.endswith((".SH", ".SZ"))


class BaostockApi:
    """Connects at the first query. Call `close` soon, because other downloads wait for the connection."""

    def __init__(self, emit: Emit, cancel: Cancel | None) -> None:
        self._emit, self._cancel = emit, cancel
        self._connection: Connection | None = None
        self._permanent_error: StocktuiError | None = None
        self._failure_count = 0

    def query_table(self, method: str, required_fields: Sequence[str], **parameters: str) -> pd.DataFrame:
        """Return all pages of the client's function `method`, as text."""
        if self._permanent_error:
            raise self._permanent_error
        address, delays = get_address(), iter(RETRY_WAITS)
        while True:
            is_logged_in = False
            try:
                self._log_in(address)
                is_logged_in = True
                rows = self._fetch_pages(method, required_fields, parameters)
                self._failure_count = 0
                return rows
            except _TransientError as error:
                cause = str(error)
            self._disconnect()
            if (delay := next(delays, None)) is None:
                break
            wait_with_countdown(delay, f"Retrying the BaoStock request: {cause}", self._emit, self._cancel)
        failure = StocktuiError(
            f"Cannot get data from BaoStock at {address[0]}:{address[1]}: {cause}.\n"
            "Check the network and any firewall, then try again. The download then resumes."
        )
        self._failure_count += 1
        if not is_logged_in or self._failure_count >= _MAX_FAILURE_COUNT:
            self._permanent_error = failure
        raise failure

    def query_list(
        self,
        method: str,
        required_fields: Sequence[str],
        is_complete: Callable[[pd.DataFrame], bool] = lambda rows: False,
        **parameters: str,
    ) -> pd.DataFrame:
        """Repeat a query until its reply `is_complete` or is repeated, as no reply states its row count."""
        longest = None
        for _ in range(_MAX_CONFIRMATION_COUNT):
            rows = self.query_table(method, required_fields, **parameters)
            if is_complete(rows) or (longest is not None and len(rows) == len(longest)):
                return rows
            if longest is None or len(rows) > len(longest):
                longest = rows
        raise StocktuiError(f"BaoStock's replies to {method} differ in length.\nTry again later.")

    def close(self) -> None:
        if self._connection and not self._connection.error:
            import baostock

            with suppress(_TransientError, StocktuiError):
                self._call_client(baostock.logout)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _log_in(self, address: tuple[str, int]) -> None:
        if self._connection:
            return
        import baostock

        try:
            self._connection = Connection(address, self._emit, self._cancel)
        except (OSError, UnicodeError) as error:
            raise _TransientError(_describe_network_error(error)) from None
        try:
            self._check_result(self._call_client(baostock.login))
        except StocktuiError as error:
            self._permanent_error = error
            raise

    def _fetch_pages(self, method: str, fields: Sequence[str], parameters: dict[str, str]) -> pd.DataFrame:
        import baostock

        result = self._call_client(lambda: getattr(baostock, method)(**parameters))
        records: list[list[str]] = []
        for _ in range(_MAX_PAGE_COUNT):
            self._check_result(result)
            page = result.data
            records += page
            if len(page) != baostock.cons.BAOSTOCK_PER_PAGE_COUNT or method == UNPAGED_METHOD:
                break
            result.cur_row_num = len(page)
            self._call_client(result.next)
            # If the next page is lost, the client keeps the last one and reports success.
            if result.data is page and result.error_code == _SUCCESS_CODE:
                raise _TransientError("a page could not be read")
        else:
            raise StocktuiError(f"BaoStock's reply to {method} did not end after {_MAX_PAGE_COUNT} pages.")
        if not records:
            return pd.DataFrame(columns=list(fields), dtype=object)
        if missing := [field for field in fields if field not in result.fields]:
            raise StocktuiError(f"BaoStock's reply to {method} lacks the fields {', '.join(missing)}.")
        if any(len(record) != len(result.fields) for record in records):
            raise _TransientError("its reply could not be read")
        return pd.DataFrame(records, columns=result.fields, dtype=object)

    def _call_client(self, function: Callable[[], Any]) -> Any:
        """Return `function()`, or raise the error that the client suppressed."""
        connection = self._connection
        assert connection
        try:
            result = function()
        except ValueError, LookupError, TypeError:
            raise _TransientError("its reply could not be read") from None
        if isinstance(error := connection.error, DailyQuotaError):
            self._permanent_error = error
        if isinstance(error, OSError):
            raise _TransientError(_describe_network_error(error))
        if error:
            raise error
        return result

    def _check_result(self, result: Any) -> None:
        code = result.error_code
        if code in (_SUCCESS_CODE, _UNKNOWN_SYMBOL_CODE):
            return
        if code in _PERMANENT_ERRORS:
            self._permanent_error = StocktuiError(_PERMANENT_ERRORS[code])
            raise self._permanent_error
        message = sanitize_text(f"{code} ({result.error_msg})")[:_MAX_MESSAGE_LENGTH]
        if code.startswith(_TRANSIENT_CODE_PREFIXES):
            raise _TransientError(f"error {message}")
        raise StocktuiError(f"BaoStock rejected the request with error {message}.")


def _describe_network_error(error: Exception) -> str:
    return (
        "it timed out"
        if isinstance(error, TimeoutError)
        else f"the connection failed ({type(error).__name__})"
    )
