"""Downloads through a fake yfinance ticker."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.core.errors import StocktuiError
from tests.engine.data.helpers import get_error_message, has_note, read_bars

yfinance = pytest.importorskip("yfinance")


@pytest.fixture
def yahoo(prices, monkeypatch):
    table = prices[["open", "high", "low", "close"]].rename(columns=str.title)
    table = table.assign(**{"Adj Close": table["Close"], "Volume": 1000, "Dividends": 0.0})
    table.index = pd.bdate_range("2020-01-02", periods=300, tz="America/New_York", name="Date")
    state = SimpleNamespace(full_table=table, table=table[:200], error=None, starts=[], metadata={})

    def history(start=None, **_):
        state.starts.append(start)
        if state.error:
            raise state.error
        return state.table.loc[start:]

    monkeypatch.setattr(
        yfinance, "Ticker", lambda symbol: SimpleNamespace(history=history, history_metadata=state.metadata)
    )
    return state


def test_update_requests_only_recent_dates(yahoo):
    assert read_bars("AAPL").market == "us"
    yahoo.table = yahoo.full_table
    assert read_bars("AAPL").frame["close"].tolist() == yahoo.full_table["Close"].tolist()
    assert yahoo.starts == [None, f"{yahoo.full_table.index[195]:%Y-%m-%d}"]


def add_dividend(table, prices):
    """`table` as Yahoo restates it after the dividend on row 120 of `prices`."""
    previous_close, reference = prices["close"][119], prices["pre_close"][120]
    row = np.arange(len(table))
    adjusted = table["Close"] * np.where(row < 120, reference / previous_close, 1)
    return table.assign(**{"Adj Close": adjusted, "Dividends": (row == 120) * (previous_close - reference)})


def test_restated_history_is_fetched_in_full(yahoo, prices):
    yahoo.table = yahoo.full_table[:100]
    read_bars("AAPL")
    yahoo.table = add_dividend(yahoo.full_table, prices)
    np.testing.assert_allclose(read_bars("AAPL").returns, yahoo.table["Adj Close"].pct_change(), atol=1e-9)


def test_bar_of_an_open_session_is_dropped(yahoo):
    yahoo.table = yahoo.table.set_axis(pd.date_range(end=pd.Timestamp.now("UTC").normalize(), periods=200))
    bars = read_bars("BTC-USD")
    assert (len(bars.frame), bars.market) == (199, "crypto")


@pytest.mark.parametrize(
    ("close_time", "current_time", "row_count"),
    [
        ("2024-03-05 22:00", "2024-03-05 19:00", 199),
        ("2024-03-05 22:00", "2024-03-05 22:10", 199),
        ("2024-03-05 22:00", "2024-03-05 22:30", 200),
        ("2024-03-05 14:00", "2024-03-05 15:00", 200),
        ("2024-03-06 22:00", "2024-03-05 23:00", 200),
        ("2024-03-04 22:00", "2024-03-05 09:00", 199),
        (None, "2024-03-05 23:00", 199),
        (None, "2024-03-06 00:01", 200),
    ],
)
def test_a_bar_is_final_after_its_exchange_closes(yahoo, monkeypatch, close_time, current_time, row_count):
    timezone = "Europe/Berlin"
    yahoo.table = yahoo.table.set_axis(pd.bdate_range(end="2024-03-05", periods=200, tz=timezone))
    if close_time:
        end = pd.Timestamp(close_time, tz=timezone)
        yahoo.metadata["currentTradingPeriod"] = {"regular": {"start": end.replace(hour=8), "end": end}}
    monkeypatch.setattr(pd.Timestamp, "now", lambda tz=None: pd.Timestamp(current_time, tz=timezone))
    assert len(read_bars("SAP.F").frame) == row_count


def test_dividends_are_delivered_and_a_split_is_not_applied_twice(yahoo, prices):
    yahoo.table = add_dividend(yahoo.table, prices).assign(**{"Stock Splits": (np.arange(200) == 90) * 4})
    for _ in ("download", "update"):
        bars = read_bars("AAPL")
        np.testing.assert_allclose(bars.frame["cash_dividend"], yahoo.table["Dividends"])
        assert set(bars.frame["split_ratio"]) == {1} and bars.extra_columns.empty
        assert bars.returns.iloc[90] == pytest.approx(yahoo.table["Close"].pct_change().iloc[90])


def test_vendor_failures_are_reported(yahoo, monkeypatch):
    read_bars("AAPL")
    yahoo.error = yfinance.exceptions.YFRateLimitError()
    with pytest.warns(UserWarning, match="AAPL"):
        assert has_note(read_bars("AAPL"), "From the cache", "limiting")
    yahoo.error = yfinance.exceptions.YFTzMissingError("NOPE")
    assert "NOPE" in get_error_message("NOPE")
    yahoo.error = OSError()
    with pytest.raises(StocktuiError, match=r"MSFT.*OSError"):
        read_bars("MSFT")
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert "uv sync --inexact --extra yahoo" in get_error_message("MSFT")


def test_splits_and_real_moves_apply_to_downloads(yahoo):
    """Yahoo has not restated the earlier rows for a 2-for-1 split, so the jump must be declared."""
    expected = yahoo.table["Close"].pct_change()
    split_date = f"{expected.index[90]:%F}"
    factors = np.where(np.arange(200) < 90, 1, 2)
    price_columns = ["Open", "High", "Low", "Close", "Adj Close"]
    split_prices = yahoo.table[price_columns].div(factors, axis=0)
    yahoo.table = yahoo.table.assign(**split_prices, Volume=1000 * factors)
    assert split_date in get_error_message("AAPL")
    np.testing.assert_allclose(read_bars("AAPL", splits=f"AAPL:{split_date}:2").returns, expected, atol=1e-9)
    real_returns = read_bars("AAPL", real_moves=split_date).returns
    np.testing.assert_allclose(real_returns, yahoo.table["Close"].pct_change(), atol=1e-9)
