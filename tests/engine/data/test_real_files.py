"""Loading of real vendor exports, compared with the values that the vendors state."""

import re

import numpy as np
import pandas as pd
import pytest

from stocktui import load
from tests.engine.data.helpers import get_error_message, has_note, read_bars


def test_vendor_exports_match_expected_dates_and_closes(market_data):
    expected = pd.read_csv(market_data / "exports/expected.tsv", sep="\t", dtype={"symbol": str})
    for row in expected.fillna({"symbol": "", "zero_volume_rows_included": 0}).itertuples():
        path, settings = market_data / "exports" / row.file, {"symbol": row.symbol}
        if row.negative_close_rows_included:
            settings["start"] = re.search(r"--start ([\d-]+)", get_error_message(path))[1]
        if row.duplicate_dates_included:
            assert "duplicates=last" in get_error_message(path)
            settings["duplicates"] = "last"
        close = read_bars(path, **settings).frame["close"]
        assert (f"{close.index[-1]:%F}", close.iloc[-1]) == (row.last_date, row.last_close), row.file
        if "start" not in settings:
            # Stooq's one row without a volume has a range, and so is a trading day.
            suspended = 0 if row.file == "stooq-1.csv" else row.zero_volume_rows_included
            assert len(close) == row.rows - suspended - row.duplicate_dates_included, row.file
            assert (f"{close.index[0]:%F}", close.iloc[0]) == (row.first_date, row.first_close), row.file


def test_returns_match_vendor_adjusted_prices(market_data):
    adjusted = pd.read_csv(market_data / "paper/601318.SH.qfq.csv", index_col="trade_date", parse_dates=True)
    adjusted = adjusted.sort_index()
    for name in ("601318.SH.csv", "601318.SH.2007-2020.csv"):
        returns = read_bars(market_data / "paper" / name).returns
        error = (returns - (adjusted["close"] / adjusted["pre_close"] - 1)).dropna()
        assert len(error) > 700
        assert error.abs().max() < 2e-5
        # From close to close the vendor's own rounded factor shows on ex-dividend days.
        assert (returns - adjusted["close"].pct_change()).abs().max() < 1e-3


def test_returns_match_tushare_pct_chg(market_data):
    for path in [
        *market_data.glob("basket/*.csv"),
        market_data / "paper/601318.SH.csv",
        market_data / "paper/000001.SZ.csv",
    ]:
        stated = pd.read_csv(path, index_col="trade_date", parse_dates=True)["pct_chg"] / 100
        error = (read_bars(path).returns - stated)["2008":]
        assert error.isna().sum() <= 1
        assert error.abs().max() < 1e-4, path.name


def test_adjustment_breaks_are_nan_and_crashes_are_retained(market_data):
    assert np.isnan(
        read_bars(market_data / "basket/000651.SZ.csv").returns[["1996-12-27", "2006-03-08"]]
    ).all()
    assert np.isnan(read_bars(market_data / "exports/ths-1.xls").returns["2011-06-03"])
    apple = read_bars(market_data / "exports/stooq-1.csv")
    assert round(apple.returns["2000-09-29"], 2) == -0.52
    assert has_note(apple, "2000-09-29")


def test_index_members_are_neither_rejected_nor_distorted(market_data):
    results_by_symbol = {bars.symbol: bars for bars in load(market_data / "csi300/bars.parquet")}
    assert len(results_by_symbol) == 814
    assert not any(bars.distorted for bars in results_by_symbol.values())
    assert results_by_symbol["600733.SH"].returns["2018-09-27"] == pytest.approx(9.5 / 15.05 - 1)
    assert results_by_symbol["600710.SH"].returns["2017-07-31"] == pytest.approx(7.55 / 9.31 - 1)


def test_markets_of_real_files_are_detected(market_data):
    with pytest.warns(UserWarning, match="moneyflow.csv"):
        results_by_symbol = {bars.symbol: bars.market for bars in load(market_data / "other")}
    assert results_by_symbol == {
        "000300.SH": "cn",
        "600036.SH": "cn",
        "BTCUSDT": "crypto",
        "NVDA": "us",
        "SPY": "us",
    }
