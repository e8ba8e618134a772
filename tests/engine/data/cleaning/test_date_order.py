"""Detection of mistyped and swapped dates."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.data.generators import assert_dates, generate_exchange_bars
from tests.engine.data.helpers import get_dates, get_error_message, has_note, read_bars


@pytest.mark.parametrize("variant", ["ascending", "descending", "sorted", "appended"])
def test_swapped_day_and_month_are_rejected(variant):
    for seed in range(5):
        frame = generate_exchange_bars("XNYS", seed, 100 + 50 * seed).reset_index()
        first_row = len(frame) // 2 if variant == "appended" else 0
        frame.loc[first_row:, "date"] = [
            date.replace(month=date.day, day=date.month) if date.day <= 12 else date
            for date in frame["date"][first_row:]
        ]
        frame = {"descending": frame[::-1], "sorted": frame.sort_values("date")}.get(variant, frame)
        assert "day and month are swapped" in get_error_message(frame)


def test_shuffled_and_alphabetically_sorted_rows_are_accepted():
    for seed in range(10):
        expected = generate_exchange_bars("XNYS", seed, 20 + 40 * seed)
        assert_dates(read_bars(expected.sample(frac=1, random_state=seed)), expected)
        assert_dates(read_bars(expected.iloc[np.argsort(expected.index.strftime("%d/%m/%Y"))]), expected)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("date", "mistyped_date"),
    [
        ("20171016", "20171002"),
        ("20170316", "20710316"),
        ("20170628", "20170604"),
        ("20180326", "20180304"),
        ("20170329", "20170326"),
        ("20170103", "20190103"),
        ("20170104", "20070104"),
        ("20180323", "20190322"),
        ("20180326", "20810326"),
    ],
)
def test_mistyped_date_is_rejected(prices, date, mistyped_date, order):
    prices = prices[prices["trade_date"] <= "20180326"]
    message = get_error_message(prices.replace({"trade_date": {date: mistyped_date}})[::order])
    assert f"{pd.Timestamp(mistyped_date):%F}" in message


def test_isolated_last_row_has_a_note(prices):
    prices.loc[299, "trade_date"] = "20190326"
    assert has_note(read_bars(prices), "2019-03-26")


def test_out_of_order_row_is_sorted(prices):
    for row, random_index in np.random.default_rng(0).integers(0, 300, (20, 2)):
        other_rows = prices.drop(row)
        for index in (random_index, 300):
            moved = pd.concat([other_rows[:index], prices.loc[[row]], other_rows[index:]])
            assert get_dates(read_bars(moved)) == list(prices["trade_date"])
