"""Downloads through the real Tushare SDK from a fake server."""

import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import Cancelled, StocktuiError
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.data.vendors import tushare_api
from stocktui.engine.data.vendors.cache import list_cached_symbols, read_download
from stocktui.engine.data.vendors.tushare_token import locate_token, save_token
from stocktui.engine.events import Waiting
from tests.engine.data.helpers import get_error_message, has_note, read_bars
from tests.engine.data.vendors.fake_tushare_server import NO_PERMISSION, TOKEN

PER_MINUTE_MESSAGES = [
    "抱歉，您访问接口(daily)频率超限(50次/分钟)，具体频次详情：文档。",
    "抱歉，您每分钟最多访问该接口500次，权限的具体详情访问：文档",
]
FAILURES = [
    (["您的token不对，请确认。"], "rejected the token"),
    ([NO_PERMISSION.format("daily")], "no permission"),
    (["抱歉，您没有接口访问权限，权限的具体详情访问：文档。"], "no permission"),
    (["抱歉，您访问接口(daily)频率超限(8000次/天)，具体频次详情：文档。"], "daily quota"),
    (["抱歉，您每天最多访问该接口5次，权限的具体详情访问：文档"], "daily quota"),
    (["抱歉，您每小时最多访问该接口1次，权限的具体详情访问：文档"], "hourly quota"),
    (["请指定正确的接口名"], "请指定正确的接口名"),
    ([f"无效的 {TOKEN}"], "无效的 ***"),
    ([PER_MINUTE_MESSAGES[0]] * 3, "per-minute quota"),
    ([503] * 4, "HTTP error"),
    (["drop"] * 4, "connection failed"),
    (["malformed"] * 4, "could not be read"),
]


@pytest.fixture
def small_pages(monkeypatch):
    """Lets the server's page size be any multiple of 10, so that a short history has several pages."""
    monkeypatch.setattr(tushare_api, "PAGE_SIZE_MULTIPLE", 10)


def read_file_contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("page_size", "supports_offset"), [(6000, True), (100, True), (70, True), (70, False)]
)
def test_full_history_is_downloaded_for_any_page_size(
    server, prices, small_pages, page_size, supports_offset
):
    server.page_size, server.supports_offset = page_size, supports_offset
    bars = read_bars("sh600000")
    pd.testing.assert_frame_equal(bars.frame, read_bars(prices).frame)
    assert (bars.symbol, bars.market, list_cached_symbols()) == ("600000.SH", "cn", ["600000.SH"])
    assert has_note(bars, "no permission", "moneyflow")


def test_update_requests_only_recent_dates_and_preserves_returns(server, prices):
    server.tables["daily"] = prices[:120]
    read_bars("600000")
    server.tables["daily"], server.requests = prices, []
    bars = read_bars("600000")
    assert {parameters["start_date"] for parameters in server.get_requests("daily")} == {
        f"{pd.Timestamp(prices['trade_date'][119]) - pd.Timedelta(days=90):%Y%m%d}"
    }
    np.testing.assert_allclose(100 * bars.returns, prices["pct_chg"], atol=1e-4)
    assert has_note(bars, "180 new")


def test_feature_tables_are_joined_by_date(server, prices):
    keys = prices[["ts_code", "trade_date"]]
    server.tables = {
        "daily": prices.drop([5, 6]),
        "daily_basic": keys.assign(close=0.0, pe=prices["close"] / 2)[:290],
        "moneyflow": keys.assign(net_mf_vol=prices["change"])[100:],
        "stock_basic": pd.DataFrame({"ts_code": ["600000.SH"], "name": ["浦发银行"]}),
    }
    assert read_bars("600000").frame["pe"].isna().sum() == 10
    server.tables["daily_basic"] = keys.assign(close=0.0, pe=prices["close"] / 2)
    bars = read_bars("600000")
    assert (bars.name, list(bars.extra_columns), len(bars.frame)) == ("浦发银行", ["pe", "net_mf_vol"], 298)
    np.testing.assert_allclose(bars.frame["pe"], bars.frame["close"] / 2)
    np.testing.assert_array_equal(bars.frame["net_mf_vol"].dropna(), prices["change"][100:])
    assert len(server.get_requests("stock_basic")) == 1


def test_an_index_comes_from_its_own_table(server, prices):
    server.tables["index_daily"] = prices.assign(ts_code="000300.SH")
    assert len(read_bars("000300.SH").frame) == 300
    assert "600001.SH" in get_error_message("600001")


@pytest.mark.parametrize("symbol", ["932000.CSI", "H30269.CSI"])
def test_csi_indices_come_from_tushare(server, prices, symbol):
    server.tables["index_daily"] = prices.assign(ts_code=symbol)
    bars = read_bars(symbol)
    assert (bars.symbol, bars.market, len(bars.frame)) == (symbol, "cn", 300)


def test_a_quota_of_one_call_is_enough_for_an_index(server, prices):
    server.tables["index_daily"] = prices.assign(ts_code="000300.SH")
    server.quotas["index_daily"] = 1, "小时"
    assert len(read_bars("000300.SH").frame) == 300
    assert len(server.requests) == 1


def test_a_full_page_is_kept_and_older_rows_are_fetched_later(server):
    prices = simulate_bars(2300, 0, "510300.SH", events=False)
    server.tables["fund_daily"], server.page_size = prices, 2000
    server.quotas["fund_daily"] = 1, "小时"
    bars = read_bars("510300.SH")
    assert len(bars.frame) == 2000 and has_note(bars, "fund_daily", "hourly quota")
    server.quotas["fund_daily"] = 1, "小时"
    assert read_bars("510300.SH").frame["close"].tolist() == prices["close"].tolist()
    assert read_download("510300.SH").backfill_before == {}


def test_a_rate_limit_on_optional_tables_causes_no_wait(server, prices):
    symbols = ["600000.SH", "600001.SH", "600002.SH"]
    daily = pd.concat([prices.assign(ts_code=symbol) for symbol in symbols])
    server.tables = {"daily": daily, "daily_basic": daily[["ts_code", "trade_date"]].assign(pe=5.0)}
    server.quotas = {"daily_basic": (1, "分钟"), "dividend": (0, "分钟"), "stock_basic": (0, "分钟")}
    events = []
    loaded = list(load_bars(symbols, RunConfig(), events.append))
    assert not [event for event in events if isinstance(event, Waiting)]
    assert ["pe" in bars.extra_columns for bars in loaded] == [True, False, False]
    assert has_note(loaded[2], "daily_basic", "per-minute quota")
    assert [len(server.get_requests(table)) for table in ("daily", "daily_basic", "dividend")] == [3, 2, 1]


def test_implemented_dividends_are_joined_by_ex_date(server, prices):
    dates = prices["trade_date"].tolist()
    plans = [
        ("20161231", "预案", None, 0, 0.9, 0.9),
        ("20161231", "股东大会通过", dates[10], 0, 0.9, 0.9),
        ("20161231", "实施", dates[120], 0, 0.18, 0.2),
        ("20161231", "实施", dates[120], 0, 0.18, 0.2),
        ("20170331", "实施", dates[120], None, 0.09, 0.1),
        ("20170630", "实施", dates[200], 0.5, 0, None),
        ("20170930", "实施", dates[202], 0, 0.2, 0.2),
        ("20151231", "实施", "20160601", 1, 0.5, 0.5),
        ("20171231", "实施", "20190601", 1, 0.5, 0.5),
    ]
    columns = ["end_date", "div_proc", "ex_date", "stk_div", "cash_div", "cash_div_tax"]
    server.tables["dividend"] = pd.DataFrame(plans, columns=columns).assign(ts_code="600000.SH")
    server.tables["daily"] = prices[:250].drop([200, 201, 202])
    bars = read_bars("600000")
    cash, ratio = np.zeros(247), np.ones(247)
    # After the halt, one old share is 1.5 shares, and each of them has received 0.2.
    cash[[120, 200]], ratio[200] = 0.3, 1.5
    table = read_download("600000.SH").table
    np.testing.assert_allclose(table["cash_dividend"], cash)
    np.testing.assert_allclose(table["split_ratio"], ratio)
    assert bars.frame["cash_dividend"].iloc[120] == pytest.approx(0.3) and bars.extra_columns.empty

    # No new row is an ex-date, so the table is not requested again.
    del server.tables["dividend"]
    server.tables["daily"] = prices.drop([200, 201, 202])
    read_bars("600000")
    np.testing.assert_allclose(read_download("600000.SH").table["cash_dividend"], [*cash, *[0] * 50])


def test_a_stock_without_plans_has_no_dividends(server):
    columns = ["ts_code", "end_date", "div_proc", "ex_date", "stk_div", "cash_div", "cash_div_tax"]
    server.tables["dividend"] = pd.DataFrame(columns=columns)
    table = read_bars("600000").frame
    assert (set(table["cash_dividend"]), set(table["split_ratio"])) == ({0}, {1})


def test_the_stored_cache_keys_are_a_superset_of_format_1(server, home):
    read_bars("600000")
    path = next(home.rglob("daily-*.parquet"))
    table = pd.read_parquet(path)
    for key in ("backfill_before", "verified_on", "delisted_on"):
        del table.attrs[key]
    assert set(table.attrs) == {"vendor", "name", "market", "through", "notes", "fetched_at"}
    table.attrs["unknown_key"] = 1
    table.to_parquet(path)
    assert len(read_bars("600000", offline=True).frame) == 300


@pytest.mark.parametrize("failure", [500, 404, "drop", "malformed", *PER_MINUTE_MESSAGES])
def test_transient_failure_between_pages_loses_no_rows(server, small_pages, failure):
    server.page_size, server.scripted_failures = 100, [None, failure, failure]
    assert len(read_bars("600000").frame) == 300


def test_per_minute_limit_emits_waiting_events(server, monkeypatch):
    monkeypatch.setattr(tushare_api, "RATE_WAITS", (1.3,))
    server.scripted_failures, events = [PER_MINUTE_MESSAGES[0]], []
    list(load_bars(["600000"], RunConfig(), events.append))
    assert [event.seconds_left for event in events if isinstance(event, Waiting)] == [2, 1]


@pytest.mark.parametrize(("failures", "cause"), FAILURES)
def test_persistent_failure_is_reported_and_falls_back_to_the_cache(
    server, prices, home, monkeypatch, failures, cause
):
    server.scripted_failures = list(failures)
    with pytest.raises(StocktuiError) as exception_info:
        read_bars("600000")
    assert cause in str(exception_info.value) and TOKEN not in str(exception_info.value)
    assert (len(server.requests), list_cached_symbols()) == (len(failures), [])

    server.tables["daily"] = prices[:100]
    read_bars("600000")
    before = read_file_contents(home)
    monkeypatch.setattr(tushare_api, "PAGE_SIZE_MULTIPLE", 50)
    server.tables["daily"], server.page_size, server.scripted_failures = (
        prices,
        50,
        [None, *failures],
    )
    with pytest.warns(UserWarning, match="600000.SH"):
        bars = read_bars("600000")
    assert len(bars.frame) == 100
    assert has_note(bars, "From the cache", "0 min ago", cause)
    assert read_file_contents(home) == before
    assert not any(TOKEN.encode() in content for content in before.values())


def test_a_download_is_cancelled_while_the_server_hangs(server, prices, home, small_pages):
    server.tables["daily"] = prices[:100]
    read_bars("600000")
    before = read_file_contents(home)
    server.tables["daily"], server.page_size, server.scripted_failures = prices, 50, [None, "hang"]
    with pytest.raises(Cancelled):
        list(load_bars(["600000"], RunConfig(), cancel=server.hanging))
    assert read_file_contents(home) == before


def test_only_cached_symbols_load_without_a_token_or_baostock(server, monkeypatch):
    read_bars("600000")
    monkeypatch.delenv("TUSHARE_TOKEN")
    with pytest.warns(UserWarning, match="600000.SH"):
        assert has_note(read_bars("600000"), "From the cache", "BaoStock")
    with pytest.raises(StocktuiError, match="BaoStock"):
        read_bars("600036")


def test_no_request_is_made_offline_or_for_dates_already_cached(server):
    assert "stocktui fetch" in get_error_message("600000", offline=True)
    read_bars("600000")
    server.requests = []
    assert len(read_bars("600000", offline=True).frame) == 300
    assert len(read_bars("600000", end="2017-01-06").frame) == 4
    assert server.requests == []


def test_two_spellings_of_a_symbol_are_one_download(server):
    read_bars("600000")
    server.requests = []
    read_bars("600000")
    single_request_count = len(server.requests)
    read_bars(["sh600000", "600000", "600000.SH"])
    assert len(server.requests) == 2 * single_request_count > 0


def test_corrupt_cache_file_is_downloaded_again(server, home):
    read_bars("600000")
    next(home.rglob("*.parquet")).write_bytes(b"PAR1")
    assert len(read_bars("600000").frame) == 300


def test_sdk_uses_the_https_default_url_and_no_setting_changes_it(monkeypatch):
    urls = []

    def post(url, **_):
        urls.append(url)
        raise requests.ConnectionError

    monkeypatch.setattr(requests, "post", post)
    monkeypatch.delenv("STOCKTUI_TUSHARE_URL")
    monkeypatch.setenv("TUSHARE_TOKEN", TOKEN)
    with pytest.raises(StocktuiError):
        read_bars("600000")
    assert set(urls) == {"https://api.tushare.pro/dataapi/daily"}
    assert not [name for name in RunConfig.model_fields if "url" in name or "token" in name]


def test_token_source_precedence(home, monkeypatch):
    assert locate_token() is None
    Path.home().mkdir()
    (Path.home() / "tk.csv").write_text("token\nfrom-sdk\n")
    assert locate_token()[0] == "from-sdk"
    save_token(" stored\n")
    assert locate_token()[0] == "stored"
    assert [stat.S_IMODE(path.stat().st_mode) for path in read_file_contents(home)] == [0o600]
    monkeypatch.setenv("TUSHARE_TOKEN", "from-environment")
    assert locate_token()[0] == "from-environment"


def test_splits_and_real_moves_apply_to_downloads(server, prices):
    """The vendor's `pre_close` omits a 2-for-1 split, so the return is unknown until it is declared."""
    expected = read_bars(prices).returns
    split_date = f"{expected.index[60]:%F}"
    prices.loc[60:, ["open", "high", "low", "close"]] /= 2
    prices.loc[61:, "pre_close"] /= 2
    server.tables["daily"] = prices.assign(pct_chg=100 * (prices["close"] / prices["pre_close"] - 1))
    assert np.isnan(read_bars("600000").returns[split_date])
    for offline in (False, True):
        bars = read_bars("600000", splits=f"600000.SH:{split_date}:2", offline=offline)
        np.testing.assert_allclose(bars.returns, expected, atol=1e-9)
        assert bars.frame["split_ratio"][split_date] == 2
        bars = read_bars("600000", real_moves=split_date, offline=offline)
        assert bars.returns[split_date] == pytest.approx((1 + expected[split_date]) / 2 - 1)


def test_st_status_follows_the_name_in_force(server, prices):
    dates = prices["trade_date"]
    names = [("浦发银行", dates[40]), ("*ST浦发", dates[20]), ("ST浦发", dates[10]), ("ST浦发", dates[10])]
    server.tables["namechange"] = pd.DataFrame(names, columns=["name", "start_date"]).assign(
        ts_code="600000.SH"
    )
    assert read_bars("600000").frame["is_st"].tolist() == [10 <= index < 40 for index in range(300)]


@pytest.mark.parametrize(("listed_on", "first_date"), [("20220104", "2022-01-04"), (None, "2021-11-15")])
def test_a_beijing_stock_is_one_symbol_and_starts_at_its_listing(server, listed_on, first_date):
    server.tables = {
        "daily": simulate_bars(150, 0, "920163.BJ", "2021-09-01", events=False),
        "bse_mapping": pd.DataFrame({"o_code": ["838163.BJ"], "n_code": ["920163.BJ"]}),
        "stock_basic": pd.DataFrame(
            {"ts_code": ["920163.BJ"], "name": ["方大新材"], "list_date": [listed_on]}
        ),
    }
    for offline in (False, True):
        assert read_bars(["838163.BJ", "920163.BJ"], offline=offline).frame.index[0] == pd.Timestamp(
            first_date
        )
    assert list_cached_symbols() == ["920163.BJ"]


def test_requests_are_paced_to_the_reported_quota(server, monkeypatch):
    delays = []
    monkeypatch.setattr(tushare_api, "wait_with_countdown", lambda seconds, *_: delays.append(seconds))
    server.scripted_failures = ["抱歉，您访问接口(daily)频率超限(30次/分钟)。"]
    api = tushare_api.TushareApi(lambda event: None, None)
    for _ in range(29):
        api.query_table("daily", ts_code="600001.SH", optional=True)
    assert delays == [tushare_api.RATE_WAITS[0]]
    api.query_table("daily", ts_code="600001.SH")
    assert 0 < delays[1] <= 60
