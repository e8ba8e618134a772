"""Conversion of UTC timestamps to local dates."""

import pandas as pd
import pytest

from tests.engine.data.generators import assert_dates, generate_bars, generate_exchange_bars
from tests.engine.data.helpers import read_bars


@pytest.mark.parametrize(
    ("exchange", "zone", "hours"),
    [
        ("XLON", "Europe/London", 0), ("XLON", "Europe/London", 16.5), ("XETR", "Europe/Berlin", 0),
        ("XBOM", "Asia/Kolkata", 0), ("XSHG", "Asia/Shanghai", 0), ("XSHG", "Asia/Shanghai", 9.5),
        ("XASX", "Australia/Sydney", 0), ("XASX", "Australia/Sydney", 10), ("XNZE", "Pacific/Auckland", 0),
        ("XNZE", "Pacific/Auckland", 10), ("XNYS", "America/New_York", 0), ("XNYS", "America/New_York", 9.5),
        ("XNYS", "America/New_York", 19), ("XNYS", "America/New_York", 20), ("XTAE", "Asia/Jerusalem", 0),
        ("XTAE", "Asia/Jerusalem", 17),
    ],
)  # fmt: skip
def test_utc_timestamps_give_the_local_date(exchange, zone, hours, write, tmp_path):
    expected = generate_exchange_bars(exchange, 5)
    timestamps = (expected.index + pd.Timedelta(hours=hours)).tz_localize(zone).tz_convert("UTC")
    frame = expected.set_axis(timestamps)
    frame.to_parquet(tmp_path / "prices.parquet")
    unix_time = frame.set_axis(timestamps.as_unit("s").astype("int64"))
    for source in (frame, tmp_path / "prices.parquet", write(frame.to_csv()), unix_time.reset_index()):
        assert_dates(read_bars(source), expected)


def test_suspension_rows_with_utc_timestamps_are_on_their_local_dates():
    """The last suspension row is 28 days before the resumption, the longest gap with a known return."""
    frame = generate_bars(pd.bdate_range("2018-01-08", periods=200), 0)
    frame.iloc[100:120] = [frame["close"].iloc[99]] * 4 + [0]
    frame = frame.drop(frame.index[120:139])
    expected = read_bars(frame, market="jp")
    bars = read_bars(frame.tz_localize("Asia/Tokyo").tz_convert("UTC"), market="jp")
    assert bars.returns[1:].notna().all()
    pd.testing.assert_frame_equal(bars.frame, expected.frame)
