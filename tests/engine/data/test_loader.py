"""Loading of several sources, and reporting of those that fail."""

import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.watchlists import save_watchlist
from tests.engine.data.helpers import get_error_message


def test_invalid_watchlist_member_is_reported_and_others_are_loaded(prices, write):
    directory = write("nonsense", "prices/a.csv").parent
    write(prices.to_csv(), "prices/b.csv")
    write(prices.to_csv(), "prices/c.csv")
    write(prices.drop(columns="ts_code").to_csv(), "prices/SZ#000002.txt")
    write("not data", "prices/README.md")
    save_watchlist("mine", [str(directory), "demo:sim1"])
    events = []
    loaded = load_bars(["@mine", prices[["trade_date", "close"]]], RunConfig(), events.append)
    assert [bars.symbol for bars in loaded] == ["000002.SZ", "600000.SH", "SIM001", "DATA"]
    assert [event.unit for event in events] == ["a.csv", "600000.SH (again)"]


def test_code_with_and_without_exchange_is_loaded_once(prices, write):
    paths = [write(prices.assign(ts_code=code).to_csv(), f"{code}.csv") for code in ("600000.SH", "600000")]
    events = []
    assert [bars.symbol for bars in load_bars(paths, RunConfig(), events.append)] == ["600000.SH"]
    assert all(str(path) in events[0].message for path in paths)


@pytest.mark.parametrize(
    ("source", "expected_value"),
    [
        ("missing.csv", "missing.csv"),
        ("x" * 5000, "x" * 5000),
        ("@absent", "'absent'"),
        ("demo:x", "demo:nasdaq"),
    ],
    ids=["path", "overlong path", "watchlist", "sample"],
)
def test_error_names_the_unknown_source_or_the_alternatives(source, expected_value):
    assert expected_value in get_error_message(source)


def test_directory_without_data_files_is_rejected(tmp_path):
    assert str(tmp_path) in get_error_message(tmp_path)


def test_first_error_is_raised_when_every_source_fails(write):
    events = []
    with pytest.raises(InputError, match=r"\b2\b.*a\.csv"):
        list(load_bars([write("", "a.csv"), write("", "b.csv")], RunConfig(), events.append))
    assert [event.unit for event in events] == ["a.csv", "b.csv"]
