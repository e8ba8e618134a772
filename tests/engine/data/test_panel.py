"""`Panel` against the equivalent pandas operations."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.panel import Panel

CALENDAR = np.arange("2024-01-01", "2024-02-10", dtype="datetime64[D]")


@pytest.fixture(params=range(5))
def table(request):
    """A long table of three symbols with random missing dates, ordered by symbol and date."""
    generator = np.random.default_rng(request.param)
    keys = pd.MultiIndex.from_product([["A", "B", "C"], CALENDAR], names=["symbol", "date"]).to_frame(False)
    keys = keys[generator.random(len(keys)) < 0.5].reset_index(drop=True)
    return keys.assign(value=generator.normal(size=len(keys)), row=keys.index)


def build_panel(table):
    return Panel.from_bar_dates({symbol: rows["date"].to_numpy() for symbol, rows in table.groupby("symbol")})


def test_matrix_equals_a_pivot(table):
    panel, expected = build_panel(table), table.pivot(index="date", columns="symbol", values="value")
    np.testing.assert_array_equal(panel.to_matrix(table["value"].to_numpy()), expected)
    np.testing.assert_array_equal(panel.has_bar, expected.notna())
    np.testing.assert_array_equal(panel.row_dates, table["date"])


def test_shuffled_and_repeated_keys_map_to_their_rows(table):
    keys = pd.concat([table, table]).sample(frac=1, random_state=0)
    panel, key_rows = Panel.from_keys(keys["symbol"], keys["date"].to_numpy())
    np.testing.assert_array_equal(key_rows, keys["row"])
    np.testing.assert_array_equal(panel.has_bar, build_panel(table).has_bar)


def test_shifted_rows_stay_within_their_symbol(table):
    rows_by_symbol = table.groupby("symbol")["row"]
    for offset, boundary in ((-3, "min"), (2, "max")):
        expected = rows_by_symbol.shift(-offset).fillna(rows_by_symbol.transform(boundary))
        np.testing.assert_array_equal(build_panel(table).shift_rows(table.index.to_numpy(), offset), expected)


def test_latest_rows_equal_a_forward_fill(table):
    expected = table.pivot(index="date", columns="symbol", values="row").reindex(CALENDAR).ffill().fillna(-1)
    np.testing.assert_array_equal(build_panel(table).find_latest_rows(CALENDAR), expected)


def test_selected_rows_keep_the_grid(table):
    is_selected = (table["symbol"] != "B").to_numpy()
    panel = build_panel(table).select_rows(is_selected)
    row_counts = [len(panel.row_dates[panel.get_symbol_rows(index)]) for index in range(3)]
    assert row_counts == [(table["symbol"] == "A").sum(), 0, (table["symbol"] == "C").sum()]
