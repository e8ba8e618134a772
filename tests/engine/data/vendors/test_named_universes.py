"""Named universes from either fake vendor: their members, nightly updates and interrupted downloads."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.data.universe import get_member_dates, load_industries, load_membership
from stocktui.engine.data.vendors import index_members, progress
from stocktui.engine.data.vendors.baostock_bars import BaostockDownloader
from stocktui.engine.events import Downloading, ignore_event
from stocktui.engine.reporting.progress import ProgressTracker
from stocktui.engine.workflows import daily_update
from stocktui.engine.workflows.fetch import fetch_sources
from tests.engine.data.vendors.cache_contents import read_cache_contents
from tests.engine.data.vendors.fake_baostock_server import (
    BARS,
    BLACKLISTED,
    DAY,
    DIVIDENDS,
    FakeBaostockServer,
)
from tests.engine.data.vendors.fake_market import INDEX, build_tushare_tables, simulate_fake_market


@pytest.fixture
def market():
    """The index changes on Mondays, the day on which BaoStock refreshes its lists."""
    market = simulate_fake_market()
    market.snapshots[INDEX] = dict(
        zip(["20170103", "20170410", "20170724"], market.snapshots[INDEX].values(), strict=True)
    )
    return market


@pytest.fixture(autouse=True)
def short_history(monkeypatch):
    """Request only the months around those of the market."""
    monkeypatch.setattr(index_members, "FIRST_DATE", pd.Timestamp("2016-12-01"))
    monkeypatch.setattr(index_members, "get_local_date", lambda market: pd.Timestamp("2017-09-01"))


@pytest.fixture
def tushare(server, market):
    server.tables = build_tushare_tables(market)
    return server


@pytest.fixture
def download_again(monkeypatch, tmp_path):
    """A function that downloads the universe into an empty home, and returns that cache's contents."""

    def download_clean_cache():
        with monkeypatch.context() as patch:
            patch.setenv("STOCKTUI_HOME", str(tmp_path / "clean"))
            fetch_universe()
        return read_cache_contents(tmp_path / "clean")

    return download_clean_cache


def fetch_universe(emit=ignore_event):
    return fetch_sources([], emit, None, universe="csi300")


def find_last_dates(**settings):
    return {bars.frame.index[-1] for bars in stocktui.load(universe="csi300", **settings)}


def test_a_named_universe_implies_its_source_and_benchmark():
    config = RunConfig.from_settings(universe="CSI300")
    assert (config.sources, config.universe, config.benchmark) == (("universe:csi300",), "csi300", INDEX)
    assert RunConfig.from_settings(sources=["universe:csi300"]) == config == config.with_changes()
    assert config.with_changes(universe="sse50") == RunConfig.from_settings(universe="sse50")
    assert config.with_changes(benchmark="index.csv").with_changes(seed=1).benchmark == "index.csv"
    assert RunConfig.from_settings(sources=["bars.csv"], universe="csi300").benchmark is None


@pytest.mark.parametrize("vendor", ["baostock", "tushare"])
def test_members_are_point_in_time_and_include_the_delisted(request, market, vendor):
    server = request.getfixturevalue(vendor)
    all_bars = stocktui.load(universe="csi300")
    snapshots = market.snapshots[INDEX]
    assert [bars.symbol for bars in all_bars] == list(market.bars)[:-1]
    for bars in all_bars:
        expected = market.bars[bars.symbol]
        current_dates = [max(day for day in snapshots if day <= date) for date in expected["trade_date"]]
        assert bars.frame["is_member"].tolist() == [bars.symbol in snapshots[date] for date in current_dates]
        np.testing.assert_array_equal(bars.frame["is_st"], expected["is_st"])
    index_returns = market.bars[INDEX]["pct_chg"] / 100
    np.testing.assert_allclose(all_bars[1].frame["benchmark_return"], index_returns, atol=1e-6)

    server.requests.clear()
    for bars, cached_bars in zip(all_bars, stocktui.load(universe="csi300", offline=True), strict=True):
        pd.testing.assert_frame_equal(bars.frame, cached_bars.frame)
    assert find_last_dates(end="2017-03-01") == {pd.Timestamp("2017-03-01")}
    assert server.requests == []


def test_a_later_list_is_not_used_for_earlier_dates(baostock):
    baostock._find_snapshot = lambda snapshots, date: ("2017-07-24", snapshots["20170724"])
    membership = load_membership(RunConfig.from_settings(universe="csi300"))
    assert membership.list_members(last_date=np.datetime64("2017-07-23")) == []
    assert len(membership.list_members()) == 4


def test_an_empty_list_of_members_is_a_failed_update(baostock, market):
    config, events = RunConfig.from_settings(universe="csi300"), []
    membership = load_membership(config)
    market.snapshots[INDEX] = {}
    assert load_membership(config, emit=events.append) == membership
    assert [event.is_download_failure for event in events] == [True]
    with pytest.raises(StocktuiError, match="no members"):
        fetch_universe()


def test_csi800_starts_when_both_of_its_indices_are_known(baostock, market):
    market.snapshots["000905.SH"] = {"20170306": ["600005.SH"]}
    membership = load_membership(RunConfig.from_settings(universe="csi800"))
    assert membership.list_members(last_date=np.datetime64("2017-03-05")) == []
    assert len(membership.list_members(last_date=np.datetime64("2017-03-06"))) == 5


@pytest.mark.parametrize("vendor", ["baostock", "tushare"])
def test_all_has_each_stock_from_listing_to_delisting(request, market, vendor):
    market.bars["600005.SH"] = market.bars["600005.SH"][100:]
    market.bars["900901.SH"] = market.bars["600004.SH"].assign(ts_code="900901.SH")
    request.getfixturevalue(vendor)
    all_bars = stocktui.load(universe="all", benchmark=INDEX)
    assert [len(get_member_dates(bars)) for bars in all_bars] == [70, 150, 147, 150, 150, 50]


def test_a_token_without_the_members_table_uses_baostock(baostock, tushare):
    del tushare.tables["index_weight"]
    assert {update.vendor for update in fetch_universe().updates.values()} == {"Tushare"}
    assert baostock.get_requests("query_hs300_stocks") and not baostock.get_requests(BARS)


def test_a_token_that_loses_the_members_table_continues_with_baostock(baostock, tushare):
    config = RunConfig.from_settings(universe="csi300")
    membership = load_membership(config)
    del tushare.tables["index_weight"]
    assert load_membership(config) == membership and baostock.requests


def test_early_members_are_found_under_the_shenzhen_code(tushare):
    weights = tushare.tables["index_weight"]
    weights.loc[weights["trade_date"] == "20170103", "index_code"] = "399300.SZ"
    assert "600000.SH" in load_membership(RunConfig.from_settings(universe="csi300"))


def test_baostock_is_updated_by_date(baostock, market, home, download_again):
    market.today = "20170721"
    fetch_universe()
    market.today = "20170725"
    baostock.requests.clear()
    fetch_universe()
    assert {arguments[2] for arguments in baostock.get_requests(BARS)} == {"sh.600005", "sh.000300"}
    assert [arguments[2] for arguments in baostock.get_requests(DIVIDENDS)] == ["sh.600005"]
    assert len({date for (date,) in baostock.get_requests(DAY)}) <= 8
    assert read_cache_contents(home) == download_again()


def test_tushare_is_updated_by_date(tushare, market, home, download_again):
    market.today = "20170721"
    tushare.tables = build_tushare_tables(market)
    fetch_universe()
    market.today = "20170725"
    tushare.tables, tushare.requests = build_tushare_tables(market), []
    fetch_universe()
    assert {request["params"].get("ts_code") for request in tushare.requests} == {None, "600005.SH", INDEX}
    assert read_cache_contents(home) == download_again()


@pytest.mark.parametrize("fault", ["drop", "cut", "short"])
def test_baostock_faults_end_in_the_clean_cache(baostock, market, home, download_again, fault):
    baostock.choose_fault = lambda method, request_count: None if request_count % 4 else fault
    for market.today in ("20170721", "20170725"):
        fetch_universe()
    baostock.choose_fault = lambda method, request_count: None
    assert read_cache_contents(home) == download_again()


def test_tushare_faults_end_in_the_clean_cache(tushare, home, download_again):
    tushare.page_size = 90
    tushare.scripted_failures = [None, None, "drop", None, 502, None] * 10
    tushare.scripted_failures += ["抱歉，您访问接口(daily)频率超限(200次/分钟)。", None, None] * 5
    tushare.quotas["daily"] = 5, "天"
    with pytest.raises(StocktuiError, match=r"of the 6 members of csi300 were not downloaded.*daily quota"):
        fetch_universe()
    tushare.quotas = {}
    fetch_universe()
    tushare.page_size, tushare.scripted_failures = 6000, []
    assert read_cache_contents(home) == download_again()


def test_a_killed_download_resumes(baostock, home, download_again):
    def hang_on_the_fourth_stock(method, request_count):
        return "hang" if method == BARS and "sh.600003" in baostock.requests[-1][1] else None

    baostock.choose_fault = hang_on_the_fourth_stock
    command = [sys.executable, "-m", "stocktui", "fetch", "--universe", "csi300"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        has_hung = baostock.hanging.wait(90)
        process.kill()
    assert has_hung
    with pytest.raises(InputError, match="offline"):
        stocktui.load(universe="csi300", benchmark="demo", offline=True)
    baostock.choose_fault = lambda method, request_count: None
    new_row_counts = [update.new_row_count for update in fetch_universe().updates.values()]
    assert new_row_counts == [None, 0, 0, 150, 150, 150, 150]
    assert read_cache_contents(home) == download_again()


def test_a_partial_update_is_never_ranked(baostock, market):
    market.today = "20170721"
    complete_dates = find_last_dates()
    market.today = "20170725"
    baostock.choose_fault = lambda method, request_count: BLACKLISTED if method == DIVIDENDS else None
    with pytest.warns(UserWarning, match="Using the cache through 2017-07-21.*blocked"):
        assert find_last_dates() == complete_dates
    assert find_last_dates(offline=True) == complete_dates


def test_only_a_former_member_may_fail_an_update(baostock, market, monkeypatch):
    market.today = "20170721"
    symbols = fetch_universe().universes[0].symbols
    update_download, failing_symbols, events = BaostockDownloader.update_download, {"600000.SH"}, []

    def reject_symbols(downloader, symbol, *arguments, **options):
        if symbol in failing_symbols:
            raise StocktuiError("BaoStock rejected the request.")
        return update_download(downloader, symbol, *arguments, **options)

    monkeypatch.setattr(BaostockDownloader, "update_download", reject_symbols)
    market.today = "20170725"
    (universe,) = fetch_sources([], events.append, None, universe="csi300", full=True).universes
    assert str(universe.last_date) == "2017-07-25" and not universe.unavailable
    assert set(symbols) <= {bars.symbol for bars in stocktui.load(universe="csi300", offline=True)}
    (warning,) = [event for event in events if getattr(event, "warning", False)]
    assert "600000.SH" in warning.text and not warning.is_download_failure

    failing_symbols.add(market.snapshots[INDEX]["20170724"][0])
    with pytest.raises(StocktuiError, match="1 of the 6 members"):
        fetch_universe()


def test_a_member_without_bars_is_reported(baostock, market, cli):
    market.snapshots[INDEX]["20170103"].append("600999.SH")
    status, stdout, _ = cli("fetch", "--universe", "csi300", "--json")
    expected = {"name": "csi300", "symbols": 6, "current_members": 4, "unavailable": ["600999.SH"]}
    assert status == 0 and expected.items() <= json.loads(stdout)["universes"][0].items()
    with pytest.warns(UserWarning, match="600999.SH"):
        stocktui.load(universe="csi300", offline=True)
    assert "csi300: 6 past and present members" in cli("fetch")[1]
    assert cli("fetch", "--universe", "csi3000")[0] == cli("fetch", "csi300")[0] == 2


def test_progress_has_a_fraction_and_the_time_left(baostock, monkeypatch):
    monkeypatch.setattr(progress, "EVENT_INTERVAL_SECONDS", 0)
    events, tracker = [], ProgressTracker()
    fetch_universe(events.append)
    events = [event for event in events if isinstance(event, Downloading) and "symbols" in event.task]
    assert [event.completed for event in events] == [0, 2, 3, 4, 5, 6]
    tracker.update(events[2])
    assert (tracker.fraction, tracker.activity) == (0.5, "Downloading symbols: 3 of 6")
    assert tracker.remaining_seconds == events[2].seconds_left >= 0
    tracker.update(events[-1])
    assert (tracker.fraction, tracker.remaining_seconds) == (0, None)


def test_an_industry_starts_after_its_publication(baostock, market):
    market.industries = {
        "20170103": {"600000.SH": "银行", "600001.SH": ""},
        "20170605": {"600000.SH": "保险"},
    }
    spells = load_industries(RunConfig())
    assert spells.astype(str).fillna("").to_numpy().tolist() == [
        ["600000.SH", "2017-04-01", "2017-06-30", "银行"],
        ["600000.SH", "2017-07-01", "", "保险"],
    ]
    pd.testing.assert_frame_equal(load_industries(RunConfig(offline=True)), spells)


def test_predict_ranks_the_members_that_joined_after_training(monkeypatch):
    market = simulate_fake_market(stock_count=8, session_count=620)
    *_, last_change = market.snapshots[INDEX]
    market.today = market.sessions[market.sessions.index(last_change) - 1]
    monkeypatch.setattr(index_members, "get_local_date", lambda market: pd.Timestamp("2019-09-01"))
    with FakeBaostockServer(market) as server:
        monkeypatch.setenv("STOCKTUI_BAOSTOCK_ADDRESS", server.address)
        run = stocktui.run(universe="csi300", models="linear", preset="quick")
        market.today = last_change
        forecasts = stocktui.predict(run)
    assert sorted(set(forecasts["symbol"])) == market.snapshots[INDEX][last_change]
    assert set(forecasts["origin_date"]) == {pd.Timestamp(last_change)}


def test_a_fresh_home_reaches_orders_and_the_next_night_without_a_token(monkeypatch):
    market = simulate_fake_market(stock_count=8, session_count=620)
    *_, last_change = market.snapshots[INDEX]
    market.today = market.sessions[market.sessions.index(last_change) - 1]
    monkeypatch.setattr(index_members, "get_local_date", lambda market: pd.Timestamp("2019-09-01"))
    evening_time = pd.Timestamp(f"{last_change} 20:00", tz="Asia/Shanghai")
    monkeypatch.setattr(
        daily_update, "run_daily_update", partial(daily_update.run_daily_update, now=evening_time)
    )
    with FakeBaostockServer(market) as server:
        monkeypatch.setenv("STOCKTUI_BAOSTOCK_ADDRESS", server.address)
        run = stocktui.run(universe="csi300", models="linear", preset="quick")
        first_orders = stocktui.orders(run, None, 1e6, date=market.today).to_frame()
        with pytest.raises(stocktui.LateDataError):
            stocktui.evening(run, cash=1e6)
        market.today = last_change
        night = stocktui.evening(run, cash=1e6)
    members = set(market.snapshots[INDEX][last_change])
    assert set(first_orders["side"]) == {"buy"}
    assert night["status"] == "done"
    assert {row["symbol"] for row in night["next"]} == members
    assert set() < {order["symbol"] for order in night["orders"]["orders"]} <= members
