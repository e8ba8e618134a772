"""Bars of non-mainland markets from Yahoo Finance, through the optional yfinance package."""

import re
from typing import Any

import numpy as np
import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.concurrency import run_cancellable
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.data.vendors.cache import Download

_COLUMNS = ["Open", "High", "Low", "Close", "Adj Close", "Volume"]
_OVERLAP_ROW_COUNT = 5
_TIMEOUT_SECONDS = 10
# Quotes are delayed, and closing auctions end after the regular session.
_SETTLEMENT_DELAY = pd.Timedelta(minutes=30)


def update_download(symbol: str, cached: Download | None, cancel: Cancel | None) -> Download:
    """Return `cached` with the newer rows, or the full history if Yahoo has restated the cached prices."""
    market = "us" if re.fullmatch(r"[A-Z]+(-[A-Z])?", symbol) else None
    # A cache file of format 1 has no dividends, and is replaced.
    if cached and "cash_dividend" in cached.table:
        overlap_date = cached.table.index[-_OVERLAP_ROW_COUNT:][0]
        recent_rows = _fetch_history(symbol, cancel, start=f"{overlap_date:%Y-%m-%d}")
        close_columns = ["Close", "Adj Close"]
        # After a dividend or split Yahoo restates all earlier prices, which then differ from the cache.
        if overlap_date in recent_rows.index and np.allclose(
            recent_rows.loc[overlap_date, close_columns],
            cached.table.loc[overlap_date, close_columns],
            rtol=1e-6,
            atol=0,
        ):
            return Download(
                recent_rows.combine_first(cached.table)[recent_rows.columns], "Yahoo", market=market
            )
    return Download(_fetch_history(symbol, cancel, period="max"), "Yahoo", market=market)


def _fetch_history(symbol: str, cancel: Cancel | None, **date_range: Any) -> pd.DataFrame:
    try:
        import yfinance
        from yfinance.exceptions import YFRateLimitError, YFTickerMissingError
    except ImportError:
        raise InputError(
            f"There is no file {symbol}, and downloading it as a symbol needs yfinance.\n"
            "In the clone, run: .venv-uv/bin/uv sync --inexact --extra yahoo"
        ) from None

    # By default, yfinance logs a failure and returns an empty table.
    yfinance.config.debug.hide_exceptions = False

    def fetch_finished_rows() -> pd.DataFrame:
        ticker = yfinance.Ticker(symbol)
        rows: pd.DataFrame = ticker.history(**date_range, auto_adjust=False, timeout=_TIMEOUT_SECONDS)
        return rows if rows.empty else _drop_unfinished_bars(rows, symbol, ticker)

    try:
        rows = run_cancellable(fetch_finished_rows, cancel)
    except Cancelled:
        raise
    except YFRateLimitError:
        raise StocktuiError("Yahoo is limiting requests.\nTry again in a few minutes.") from None
    except YFTickerMissingError:
        rows = pd.DataFrame()
    except Exception as error:
        raise StocktuiError(
            f"Cannot get {symbol} from Yahoo ({type(error).__name__}).\nCheck the network and any proxy."
        ) from None
    if rows.empty:
        raise InputError(
            f"There is no file {symbol}, and Yahoo has no such symbol.\n"
            "Check the path, or give a symbol like AAPL or BTC-USD."
        )
    distributions = rows.reindex(columns=["Dividends", "Capital Gains"]).sum(axis=1, min_count=1)
    # Yahoo restates prices and dividends for splits, so on their scale the share count never changes.
    return rows.reindex(columns=_COLUMNS).assign(cash_dividend=distributions, split_ratio=1).astype(float)


def _drop_unfinished_bars(rows: pd.DataFrame, symbol: str, ticker: Any) -> pd.DataFrame:
    """Return `rows` indexed by local date, without the bar of a session that may still be open."""
    now = pd.Timestamp.now(pd.DatetimeIndex(rows.index).tz)
    today = now.tz_localize(None).normalize()
    dates = pd.DatetimeIndex(rows.index).tz_localize(None).normalize().rename("date")
    is_final = dates < today
    trades_continuously = re.search(r"-[A-Z]{3,}$|=", symbol)
    if today in dates and not trades_continuously and _has_closed_today(ticker, now):
        is_final = dates <= today
    return rows.set_axis(dates)[is_final & ~dates.duplicated(keep="last")]


def _has_closed_today(ticker: Any, now: pd.Timestamp) -> bool:
    """Return whether today's regular session, as Yahoo reports it, has ended. False if it reports none."""
    session = ticker.history_metadata.get("currentTradingPeriod", {}).get("regular")
    if not session:
        return False
    start, end = session["start"].tz_convert(now.tz), session["end"].tz_convert(now.tz)
    return bool(start.date() > now.date() or (start.date() == now.date() and end + _SETTLEMENT_DELAY <= now))
