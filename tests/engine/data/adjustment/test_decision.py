"""Each return is real, adjusted or unknown. The expected values come from the unmodified prices."""

import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stocktui import load
from stocktui.engine.data.bars import BAR_COLUMNS, CORPORATE_ACTIONS, DIVIDENDS_SUBTRACTED, Bars
from tests.engine.data.helpers import get_error_message, has_note, read_bars

OHLC_COLUMNS = ["Open", "High", "Low", "Close"]
ROW_COUNT = 300
few_examples = settings(max_examples=15)
seeds = st.integers(0, 10_000)
indices = st.integers(70, ROW_COUNT - 15)
split_ratios = st.sampled_from([1.5, 2, 3, 4, 7, 10, 20, 1 / 2, 1 / 5, 1 / 8, 1 / 20, 1 / 35])


def generate_prices(seed, symbol="ACME.US", level=80.0):
    generator = np.random.default_rng(seed)
    gaps, bodies = generator.normal(0, 0.004, ROW_COUNT), generator.normal(0, 0.014, ROW_COUNT)
    close = level * np.exp(np.cumsum(gaps + bodies))
    opening = close / np.exp(bodies)
    return pd.DataFrame(
        {
            "Date": pd.bdate_range("2021-01-04", periods=ROW_COUNT),
            "Symbol": symbol,
            "Open": opening,
            "High": np.maximum(opening, close) * generator.uniform(1, 1.008, ROW_COUNT),
            "Low": np.minimum(opening, close) / generator.uniform(1, 1.008, ROW_COUNT),
            "Close": close,
            "Volume": generator.lognormal(14, 0.25, ROW_COUNT).round(),
        }
    )


def scale_rows(frame, factor, start, stop=ROW_COUNT, columns=OHLC_COLUMNS):
    frame = frame.copy()
    frame.loc[start : stop - 1, columns] *= factor
    return frame


def apply_split(frame, ratio, index):
    return scale_rows(scale_rows(frame, 1 / ratio, index), ratio, index, columns=["Volume"])


def build_event_column(index, value, default=0.0):
    return np.where(np.arange(ROW_COUNT) == index, value, default)


def add_amount(frame):
    return frame.assign(Amount=frame["Volume"] * (frame["High"] + frame["Low"] + frame["Close"]) / 3)


def assert_returns(bars, expected_prices, atol=1e-9):
    np.testing.assert_allclose(bars.returns, expected_prices["Close"].pct_change(), atol=atol)


def parse_options(message):
    """Return the settings that an error `message` suggests."""
    return dict(
        shlex.split(option)[0].rstrip(".").split("=") for option in re.findall(r"--set (\S+)", message)
    )


@few_examples
@given(
    seeds, indices, split_ratios | st.just(1.25), st.booleans(), st.sampled_from(["none", "raw", "adjusted"])
)
def test_stated_split_is_applied_exactly_once(seed, index, ratio, prices_adjusted, adjusted_close):
    prices = generate_prices(seed)
    frame = prices.copy() if prices_adjusted else apply_split(prices, ratio, index)
    frame["Stock Splits"] = build_event_column(index, ratio)
    if adjusted_close != "none":
        frame["Adj Close"] = (frame if adjusted_close == "raw" else prices)["Close"]
    bars = read_bars(frame)
    assert_returns(bars, prices)
    expected_ratios = build_event_column(index, 1 if prices_adjusted else ratio, 1)
    np.testing.assert_allclose(bars.frame["split_ratio"], expected_ratios)
    assert bars.extra_columns.empty


def test_split_stated_as_old_shares_per_new_share():
    prices = generate_prices(0)
    frame = apply_split(prices, 4, 100).assign(splitFactor=build_event_column(100, 0.25, 1))
    assert_returns(read_bars(frame), prices)


@few_examples
@given(seeds, st.booleans())
def test_stated_dividend_is_applied_exactly_once(seed, prices_adjusted):
    prices = generate_prices(seed)
    dividend = round(0.03 * prices["Close"][99], 2)
    frame = prices
    if not prices_adjusted:
        frame = scale_rows(prices, 1 - dividend / prices["Close"][99], 100).round(
            dict.fromkeys(OHLC_COLUMNS, 2)
        )
    bars = read_bars(frame.assign(divCash=build_event_column(100, dividend)))
    assert_returns(bars, prices, atol=5e-4)
    assert bars.frame["cash_dividend"].sum() == (0 if prices_adjusted else dividend)


@pytest.mark.parametrize("columns", [["RET"], ["CFACPR"], ["FACPR"], ["RET", "CFACPR", "FACPR"]])
def test_crsp_split_and_midpoints(columns):
    prices = generate_prices(1)
    frame = apply_split(prices, 3, 120)
    frame.columns = ["date", "TICKER", "OPENPRC", "ASKHI", "BIDLO", "PRC", "VOL"]
    frame.loc[[30, 200], "PRC"] *= -1
    evidence = {
        "RET": prices["Close"].pct_change(),
        "CFACPR": np.where(frame.index < 120, 3, 1),
        "FACPR": build_event_column(120, 2, np.nan),
    }
    bars = read_bars(frame.assign(SICCD=3670, SHRCD=11, **{name: evidence[name] for name in columns}))
    assert_returns(bars, prices)
    assert bars.extra_columns.empty


def test_ret_is_a_feature_outside_the_crsp_layout():
    assert list(read_bars(generate_prices(0).assign(ret=np.sin(np.arange(ROW_COUNT)))).extra_columns) == [
        "ret"
    ]


@few_examples
@given(seeds, indices, split_ratios, st.booleans())
def test_unstated_split_is_rejected_until_declared(seed, index, ratio, close_only):
    prices = generate_prices(seed)
    frame = apply_split(prices, ratio, index)
    if close_only:
        frame = frame[["Date", "Symbol", "Close"]]
    message = get_error_message(frame)
    assert f"{prices['Date'][index]:%F}" in message
    options = parse_options(message)
    assert_returns(read_bars(frame, splits=options["splits"]), prices)
    assert_returns(read_bars(frame, real_moves=options["real_moves"]), frame)


def test_declaration_applies_to_its_symbol_and_never_to_adjusted_prices():
    first, second, third = (generate_prices(seed, f"{name}.US") for seed, name in enumerate("ABC"))
    frame = pd.concat([apply_split(first, 2, 100), apply_split(second, 2, 100), third])
    date = f"{first['Date'][100]:%F}"
    loaded = load(frame, splits=f"A.US:{date}:2,C.US:{date}:2", real_moves=f"B.US:{date}")
    for bars, expected in zip(loaded, [first, apply_split(second, 2, 100), third], strict=True):
        assert_returns(bars, expected)


def test_split_outside_the_date_range_is_not_rejected():
    frame = apply_split(generate_prices(0), 2, 100)
    assert len(read_bars(frame, start=f"{frame['Date'][101]:%F}").frame) == ROW_COUNT - 101


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("splits", "2021-05-24"),
        ("splits", "2021-05-24:0"),
        ("splits", "2021-05-24:1/0"),
        ("real_moves", "May"),
    ],
)
def test_malformed_declaration_is_rejected(name, entry):
    assert repr(entry) in get_error_message(generate_prices(0), **{name: entry})


@few_examples
@given(seeds, indices, st.floats(0.1, 0.8) | st.floats(1.3, 3), st.sampled_from(["volume", "intraday"]))
def test_crash_or_jump_with_news_evidence_is_real(seed, index, factor, evidence):
    frame = scale_rows(generate_prices(seed), factor, index)
    if evidence == "volume":
        frame.loc[index, "Volume"] *= 8 / min(factor, 1)
    else:
        frame.loc[index, ["Open", "High" if factor < 1 else "Low"]] = frame["Close"][index - 1]
    assert_returns(read_bars(frame), frame)


@pytest.mark.parametrize(("symbol", "factor"), [("BTC-USD", 0.5), ("^IDX", 0.5), ("A.US", 0.88)])
def test_move_that_cannot_be_a_split_is_real(symbol, factor):
    frame = scale_rows(generate_prices(0, symbol), factor, 100)
    assert_returns(read_bars(frame), frame)


def test_one_tick_of_a_penny_stock_is_real():
    frame = generate_prices(0)[["Date", "Symbol"]].assign(Close=np.repeat([0.03, 0.02, 0.01, 0.02], 75))
    returns = read_bars(frame).returns.dropna()
    np.testing.assert_allclose(returns[returns != 0], [-1 / 3, -1 / 2, 1])


@few_examples
@given(seeds, indices, st.integers(1, ROW_COUNT), st.sampled_from([100, 0.01, 1000]), st.booleans())
def test_price_unit_change_does_not_affect_returns(seed, index, length, factor, with_adjusted_close):
    prices = generate_prices(seed)
    frame = scale_rows(add_amount(prices), factor, index, index + length)
    if with_adjusted_close:
        frame["Adj Close"] = frame["Close"]
    bars = read_bars(frame)
    assert_returns(bars, prices)
    np.testing.assert_array_equal(bars.frame["volume"], prices["Volume"])
    assert not bars.distorted


@few_examples
@given(seeds, indices, st.sampled_from([1, 3, ROW_COUNT]), st.sampled_from([0.01, 0.2, 0.9, 1.1, 2, 100]))
def test_quoted_prices_override_a_contradictory_adjusted_close(seed, index, length, factor):
    prices = generate_prices(seed)
    frame = scale_rows(prices.assign(Adjusted=prices["Close"]), factor, index, index + length, ["Adjusted"])
    assert_returns(read_bars(frame), prices)


@few_examples
@given(seeds, st.floats(0.3, 30), st.integers(2, 4))
def test_rounding_of_the_adjusted_close_does_not_affect_returns(seed, level, decimals):
    prices = generate_prices(seed, level=level)
    assert_returns(read_bars(prices.assign(Adjusted=(0.8 * prices["Close"]).round(decimals))), prices)


@few_examples
@given(seeds, st.integers(25, 150), st.floats(0.01, 20))
def test_return_across_a_long_gap_is_unknown(seed, length, factor):
    frame = scale_rows(generate_prices(seed), factor, 100).drop(range(100, 100 + length))
    bars = read_bars(frame)
    assert np.flatnonzero(bars.returns.isna()).tolist() == [0, 100]
    assert has_note(bars, f"{frame['Date'][99]:%F} to {frame['Date'][100 + length]:%F}")
    assert_returns(read_bars(frame, real_moves=f"{frame['Date'][100 + length]:%F}"), frame)


def test_suspension_rows_show_that_a_gap_is_a_halt():
    frame = scale_rows(generate_prices(0), 0.75, 160)
    frame.loc[100:159, OHLC_COLUMNS], frame.loc[100:159, "Volume"] = frame["Close"][99], 0
    assert_returns(read_bars(frame), frame.drop(range(100, 160)))


@few_examples
@given(seeds, st.integers(7, 150), st.floats(0.1, 4), st.sampled_from(["pct_chg", "pre_close"]))
def test_first_day_after_a_mainland_halt_has_no_limit(seed, length, factor, column):
    frame = scale_rows(generate_prices(seed, "600000.SH"), factor, 100).drop(range(100, 100 + length))
    evidence = {"pct_chg": 100 * frame["Close"].pct_change(), "pre_close": frame["Close"].shift()}
    assert_returns(read_bars(frame.assign(**{column: evidence[column]})), frame)


def test_percentage_that_ignored_a_split_does_not_confirm_a_resumption():
    frame = apply_split(apply_split(generate_prices(0, "600000.SH"), 2, 50), 2, 130).drop(range(100, 130))
    bars = read_bars(frame.assign(pct_chg=100 * frame["Close"].pct_change()))
    assert np.flatnonzero(bars.returns.isna()).tolist() == [0, 50, 100]


@few_examples
@given(seeds, st.floats(0.25, 0.7) | st.floats(-1, -0.3))
def test_dividends_subtracted_or_added_distort_returns(seed, fraction):
    frame = add_amount(generate_prices(seed))
    assert not read_bars(scale_rows(scale_rows(frame, 0.6, 0), 0.97, 0, 150)).distorted
    frame[OHLC_COLUMNS] -= fraction * frame["Low"].min()
    assert read_bars(frame).distorted


@few_examples
@given(
    seeds,
    indices,
    st.sampled_from([(0.01, 1), (100, 1), (1, 1000), (0.01, 0.001), (0.01, None), (100, None)]),
)
def test_volume_and_amount_keep_the_first_unit(seed, index, factors):
    prices = add_amount(generate_prices(seed))
    frame = scale_rows(prices, factors[0], index, columns=["Volume"])
    if factors[1] is None:
        bars = read_bars(frame.drop(columns="Amount"))
    else:
        bars = read_bars(scale_rows(frame, factors[1], index, columns=["Amount"]))
        np.testing.assert_allclose(bars.frame["amount"], prices["Amount"])
    np.testing.assert_allclose(bars.frame["volume"], prices["Volume"])


@pytest.mark.parametrize("factor", [5, 10, 70])
def test_one_wrong_volume_does_not_convert_later_rows(factor):
    prices = add_amount(generate_prices(0))
    bars = read_bars(scale_rows(prices, factor, 100, 101, ["Volume"]))
    np.testing.assert_array_equal(bars.frame["volume"][101:], prices["Volume"][101:])


@pytest.mark.parametrize("template", ["<{}Fixed>", "Bid{}", "{} Ask"])
def test_vendor_column_names(template):
    prices = generate_prices(0)
    names = {name: template.format(name) for name in OHLC_COLUMNS} | {"Volume": "Number of Shares"}
    bars = read_bars(prices.rename(columns=names).assign(Net=prices["Close"].diff()))
    np.testing.assert_allclose(bars.frame[["open", "high", "low", "close", "volume"]], prices[list(names)])
    assert bars.extra_columns.empty


def test_format_1_bars_load_with_the_new_fields():
    frame = read_bars(generate_prices(0)).frame.drop(columns=CORPORATE_ACTIONS).assign(custom=1.0)
    frame.attrs = {
        "symbol": "A",
        "name": "",
        "market": "us",
        "simulated": False,
        "notes": [DIVIDENDS_SUBTRACTED],
    }
    frame.to_parquet(buffer := io.BytesIO())
    bars = Bars.from_parquet(Bars.from_parquet(buffer.getvalue()).to_parquet())
    assert bars.distorted
    assert list(bars.frame) == [*BAR_COLUMNS, "custom"]
    assert bars.frame[CORPORATE_ACTIONS].isna().all(axis=None)
