"""Reading of price files and DataFrames in different layouts, locales and formats."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stocktui import load
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files import formats, table
from stocktui.engine.data.simulation import simulate_bars
from tests.engine.data.helpers import get_dates, get_error_message, has_note, read_bars

OHLC_COLUMNS = ["open", "high", "low", "close"]
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def ohlcv(prices):
    columns = prices[[*OHLC_COLUMNS, "vol"]].rename(columns={"vol": "volume"})
    return columns.set_axis(pd.to_datetime(prices["trade_date"]).rename("date"))


def assert_bars_equal(bars, expected):
    assert get_dates(bars) == list(expected.index.strftime("%Y%m%d"))
    np.testing.assert_allclose(bars.frame[expected.columns], expected, rtol=1e-12)


HEADERS = [
    "Datum;Zuletzt;Eröffn.;Hoch;Tief;Vol.",
    "Datum;Schlusskurs;Erster;Hoch;Tief;Stuecke",
    "Date;Dernier;Ouv.; Plus Haut;Plus Bas;Vol.",
    "Fecha;Último;Apertura;Máximo;Mínimo;Vol.",
    "Data;Último;Abertura;Máxima;Mínima;Vol.",
    "Data;Zamknięcie;Otwarcie;Najwyższy;Najniższy;Wolumen",
    "Дата;Цена;Откр.;Макс.;Мин.;Объём",
    "日付け;終値;始値;高値;安値;出来高",
    "날짜;종가;시가;고가;저가;거래량",
    "TARİH;ŞİMDİ;AÇILIŞ;YÜKSEK;DÜŞÜK;HAC.",
    "日期;收市;開市;高;低;成交量",
    "Ngày;Lần cuối;Mở;Cao;Thấp;KL",
    "交易日期;收盘价(元);开盘价（元）;最高价(元);最低价(元);成交量(股)",
    "日期_Date;收盘价_Clpr;开盘价_Oppr;最高价_Hipr;最低价_Lopr;成交量_Trdvol",
    "<DATE>;<CLOSE>;<OPEN>;<HIGH>;<LOW>;<TICKVOL>",
    "Index;AAPL.Close;AAPL.Open;AAPL.High;AAPL.Low;AAPL.Volume",
    "date;4. close;1. open;2. high;3. low;5. volume",
    ";Close/Last;Open;High;Low;Volume BTC",
]


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("row_count", [2, 300])
def test_headers_in_many_languages(ohlcv, write, header, row_count):
    body = ohlcv[["close", *OHLC_COLUMNS[:3], "volume"]][:row_count].to_csv(
        sep=";", decimal=",", header=False
    )
    assert_bars_equal(read_bars(write(f"{header}\n{body}")), ohlcv[:row_count])


@allow_function_fixtures
@given(
    separator=st.sampled_from(",;\t|"),
    number_separators=st.sampled_from(
        [("", "."), (",", "."), (".", ","), ("\u00a0", ","), ("'", "."), ("", ",")]
    ),
    date_format=st.sampled_from(
        [
            "%Y%m%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%b-%y",
            "%b %d, %Y",
            "%Y年%m月%d日",
            "%F 15:00:00+08:00",
        ]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    order=st.permutations(range(6)),
    newest_first=st.booleans(),
    has_title_and_footer=st.booleans(),
)
def test_bars_are_invariant_to_csv_dialect_and_locale(
    ohlcv,
    write,
    separator,
    number_separators,
    date_format,
    encoding,
    line_end,
    quoting,
    case,
    order,
    newest_first,
    has_title_and_footer,
):
    ohlcv = (ohlcv * 100).round(2)[:60]
    separator_translation = str.maketrans({",": number_separators[0], ".": number_separators[1]})
    rows = [
        [f"{day:{date_format}}", *(f"{number:,.2f}".translate(separator_translation) for number in numbers)]
        for day, *numbers in ohlcv.itertuples()
    ]
    rows = [[case(name) for name in ["date", *ohlcv]], *(rows[::-1] if newest_first else rows)]
    rows = [[row[index] for index in order] for row in rows]
    if has_title_and_footer:
        rows = [
            ["历史行情"],
            ["Exported", "2024-03-01"],
            [],
            *rows[:9],
            [],
            *rows[9:],
            [""] * 6,
            ["数据来源：某终端"],
        ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(rows)
    assert_bars_equal(read_bars(write(text.getvalue(), encoding=encoding)), ohlcv)


@settings(allow_function_fixtures, max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.binary(max_size=3), st.integers(0, 30)), min_size=1, max_size=4
    )
)
def test_corrupted_file_gives_valid_bars_or_an_input_error(prices, tmp_path, edits):
    content = prices[:12].to_csv(index=False).encode()
    for offset, inserted, removed in edits:
        index = offset % len(content)
        content = content[:index] + inserted + content[index + removed :]
    (tmp_path / "a.csv").write_bytes(content)
    try:
        loaded_bars = load(tmp_path / "a.csv")
    except InputError as error:
        assert "a.csv" in str(error)
        return
    for bars in loaded_bars:
        assert (bars.frame["close"] > 0).all()
        assert bars.frame.index.is_monotonic_increasing and bars.frame.index.is_unique


def test_row_order_does_not_matter(prices):
    pd.testing.assert_frame_equal(
        read_bars(prices.sample(frac=1, random_state=0)).frame, read_bars(prices).frame
    )


@pytest.mark.parametrize(
    "format_date",
    [
        lambda day: (day - pd.Timestamp("1899-12-30")).days,
        lambda day: int(day.timestamp()),
        lambda day: int(day.timestamp()) * 1000,
        lambda day: int(day.tz_localize("Asia/Shanghai").timestamp()) * 1000,
        lambda day: day.tz_localize("Asia/Tokyo").tz_convert("UTC").isoformat(),
        lambda day: day.tz_localize("America/New_York").isoformat(),
        lambda day: f"{day.year - 1911}/{day:%m/%d}",
        lambda day: f"{day:%y/%m/%d}",
        lambda day: f"{day:%d.%m.%Y} 00:00:00.000 GMT+0100",
        lambda day: f"{day:%Y- %m- %d}",
        lambda day: f"{day:%Y-%m-%d},三",
        lambda day: f"{day:%Y%m%d}.0",
        lambda day: f"{int(f'{day:%Y%m%d}'):,}",
        lambda day: f"{day.month}/{day.day}/{day.year} 12:00:00 AM",
        lambda day: f"mar. {day.day} {['janv.', 'févr.', 'mars'][day.month - 1]} {day.year}",
        lambda day: f"{day.day} {['января', 'февраля', 'марта'][day.month - 1]} {day.year} г.",
    ],
)
def test_date_formats(ohlcv, write, format_date):
    for name in ("date", None):
        assert_bars_equal(
            read_bars(write(ohlcv[:45].rename(index=format_date).rename_axis(name).to_csv())), ohlcv[:45]
        )


@pytest.mark.parametrize(
    ("date_format", "typo"),
    [
        ("%Y-%m-%d", "2017-03-1b"), ("%Y-%m-%d", "2017-03-1?"), ("%Y-%m-%d", "2017-03-l6"),
        ("%d.%m.%Y", "1b.03.2017"), ("%m/%d/%Y", "03/1O/2017"), ("%d %b %Y", "I6 Mar 2017"),
    ],
)  # fmt: skip
def test_date_with_a_typo_is_rejected(prices, write, date_format, typo):
    dates = pd.to_datetime(prices["trade_date"]).dt.strftime(date_format)
    dates[prices["trade_date"] == "20170316"] = typo
    assert f"{typo!r} on line" in get_error_message(
        write(prices.assign(trade_date=dates).to_csv(index=False))
    )


def test_mixed_date_formats_are_accepted(prices, write):
    dates = pd.to_datetime(prices["trade_date"]).dt.strftime("%Y-%m-%d")
    dates[:4] = ["2017-01-03T00:00:00Z", "4th Jan 2017", "05JAN2017", "2.0170106E7"]
    assert_bars_equal(
        read_bars(write(prices.assign(trade_date=dates).to_csv(index=False))), read_bars(prices).frame
    )


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,234.50", 1234.5), ("39.48M", 39_480_000), ("1.5亿", 1.5e8),
        ("20,53,847", 2_053_847), ("(3.5)", -3.5), (".017", 0.017),
        ("3.5-", -3.5), ("−3.5", -3.5), ("+1.2%", 1.2), ("１２.５", 12.5), ("8.6e+11", 8.6e11),
        ("--", np.nan), ("#DIV/0!", np.nan), ("inf", np.nan), ("12,5", np.nan),
    ],
)  # fmt: skip
def test_number_formats(write, cell, value):
    text = f'date,close,x\n2024-01-02,1.5,1.5\n2024-01-03,1.6,2.5\n2024-01-04,1.7,"{cell}"\n'
    assert read_bars(write(text)).frame["x"].iloc[-1] == pytest.approx(value, nan_ok=True)


def test_decimal_separator_is_inferred_from_another_column(write):
    text = 'Data,Último,Var%\n14.03.2021,"114.984","1,96%"\n15.03.2021,"112.776","-1,92%"\n'
    assert read_bars(write(text)).frame["close"].tolist() == [114_984, 112_776]


@pytest.mark.parametrize(
    ("text", "setting", "close"),
    [
        ("date;close\n2024-01-02;1,234\n2024-01-03;1,250", {"decimal": "comma"}, 1.25),
        ("date,close\n2024-01-02,998\n2024-01-03,1.002", {"decimal": "comma"}, 1002),
        ("date,close\n02/01/2024,1.5\n03/01/2024,1.6", {"date_order": "dmy"}, 1.6),
        ("date,close\n2024-01-03,1.5\n2024-01-03,1.6", {"duplicates": "last"}, 1.6),
        ("wann,wieviel\n2024-01-02,1.5\n2024-01-03,1.6", {"columns": "close:wieviel"}, 1.6),
        ("date,Close,Close\n2024-01-02,1.5,2.5\n2024-01-03,1.6,2.6", {"columns": "close:3"}, 2.6),
        ("2024-01-02,1.5,7\n2024-01-03,1.6,8", {"columns": "close:2"}, 1.6),
    ],
)
def test_ambiguous_file_is_rejected_until_the_suggested_setting_is_given(write, text, setting, close):
    path = write(text)
    assert f"--set {next(iter(setting))}=" in get_error_message(path)
    bars = read_bars(path, **setting)
    assert (get_dates(bars)[-1], bars.frame["close"].iloc[-1]) == ("20240103", close)


@pytest.mark.parametrize(
    ("header", "encoding"), [("日付,終値", "cp932"), ("날짜,종가", "cp949"), ("Дата,Цена", "cp1251")]
)
def test_legacy_encoding_requires_the_encoding_setting(ohlcv, write, header, encoding):
    path = write(f"{header}\n{ohlcv['close'].to_csv(header=False)}", encoding=encoding)
    assert "--set encoding" in get_error_message(path)
    assert_bars_equal(read_bars(path, encoding=encoding), ohlcv[["close"]])


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "empty"),
        ("date,close\n", "no rows"),
        ("name,age\nAda,36\n", "no date or close column"),
        ("date,temperature\n2024-01-02,3.5\n", "no close column"),
        ('{"close": [1, 2]}', "JSON"),
        ("PK\x03\x04 cut short", "damaged"),
        ("PAR1 cut short", "damaged"),
        ("date,close\n2024-02-28,1.5\n2024-02-30,1.6\n", "'2024-02-30' on line 3"),
        ("date,close\n20240226,1.4\n20240227,1.5\n20240228,1.5\n202402299,1.6\n", "line 5"),
        ("date,close\n13/01/2024,1.5\n01/14/2024,1.6\n15/01/2024,1.6\n", "line 3"),
        ("date,close\n2024-02-01,1.5\n2024-03-01,1.6\n15/01/2024,1.6\n", "swapped"),
        ("date,close\n\n2024-01-02,1.5\n2024-01-03,about 2\n", "'about 2' on line 4"),
        ("date,close,volume\n2024-01-02,999.5,7\n2024-01-03,1,001.5,8\n", "line 3 has 4 cells"),
        (
            'date,close,note\n2024-01-02,1.5,"a\n2024-01-03,1.6,b\n2024-01-04,1.7,c\n',
            "quotation mark on line 2",
        ),
        ("date,code,close\n2024-01-02,A,1.5\n2024-01-02,B,1.6\n2024-01-03,,1.7\n", "line 4 has no symbol"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(write, text, expected_text):
    message = get_error_message(write(text))
    assert expected_text in message
    assert "prices.csv" in message


def test_title_line_supplies_the_symbol_and_header_delimiter_may_differ(ohlcv, write):
    header = "600000 浦发银行 日线 前复权\n  日期\t 开盘\t 最高\t 最低\t 收盘\t 成交量\n"
    bars = read_bars(write(f"{header}{ohlcv.to_csv(header=False)}数据来源:某终端\n", encoding="gbk"))
    assert_bars_equal(bars, ohlcv)
    assert (bars.symbol, bars.name, bars.market) == ("600000", "浦发银行", "cn")
    assert has_note(bars, "Skipped 1 line")


def test_headerless_columns_are_inferred(ohlcv, write):
    with_time = ohlcv.assign(time="00:00")[["time", *ohlcv]]
    bars = read_bars(write(with_time.to_csv(header=False, date_format="%Y.%m.%d")))
    assert_bars_equal(bars, ohlcv)
    assert has_note(bars, "no header")
    assert "--set columns" in get_error_message(
        write(ohlcv[["open", "close", "high", "low"]].to_csv(header=False))
    )


def test_spaces_after_commas_are_not_delimiters(write):
    text = "Open time, Open, Close, Close time\n1704153600000, 1.4, 1.5, 1704239999999\n"
    assert read_bars(write(text)).frame["close"].tolist() == [1.5]


def test_header_may_omit_the_index_column(ohlcv, write):
    assert_bars_equal(read_bars(write(ohlcv.to_csv(index_label=False))), ohlcv)


def test_columns_aligned_with_spaces(ohlcv, write):
    assert_bars_equal(read_bars(write(ohlcv.reset_index().to_string(index=False))), ohlcv)


def test_totals_row_is_skipped(prices, write):
    totals = f"Total,{prices['trade_date'][:40].astype(int).sum()},1,1,1,1,1,1,1,1,1\n"
    assert len(read_bars(write(prices[:40].to_csv(index=False) + totals)).frame) == 40


def test_workbooks_parquet_and_archives(ohlcv, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"About": ["Notes"]}).to_excel(writer, sheet_name="notes")
        ohlcv.to_excel(writer, sheet_name="one", startrow=2, startcol=1)
        (ohlcv * 2).to_excel(writer, sheet_name="two")
    ohlcv.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(ohlcv.to_csv().encode()))
    (tmp_path / "text.xls").write_text(ohlcv.to_csv(sep="\t"))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", ohlcv.to_csv())
    for name in ("a.xlsx", "a.parquet", "a.csv.gz", "text.xls", "a.zip"):
        assert_bars_equal(read_bars(tmp_path / name), ohlcv)
    assert has_note(read_bars(tmp_path / "a.xlsx"), "sheet one")
    assert_bars_equal(read_bars(tmp_path / "a.xlsx", sheet="two"), ohlcv * 2)
    assert "notes, one, two" in get_error_message(tmp_path / "a.xlsx", sheet="three")


@pytest.mark.parametrize(
    "reshape",
    [
        lambda frame: frame,
        lambda frame: frame.reset_index(),
        lambda frame: frame.rename_axis(None).assign(day=frame.index.day),
        lambda frame: frame.tz_localize("Asia/Shanghai"),
        lambda frame: frame.to_period("D"),
        lambda frame: frame.set_axis(frame.index.date),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.assign(code="A").set_index("code", append=True),
        lambda frame: frame.assign(tags=[[1]] * len(frame), seen=frame.index),
    ],
)
def test_dataframes(ohlcv, reshape):
    frame = reshape(ohlcv)
    original = frame.copy()
    assert_bars_equal(read_bars(frame), ohlcv)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("ticker_on_top", [False, True])
def test_two_level_columns(ohlcv, write, ticker_on_top):
    wide = pd.concat({"AAA": ohlcv, "BBB": ohlcv[50:] * 2}, axis=1, names=["Ticker", "Price"])
    wide = wide if ticker_on_top else wide.swaplevel(axis=1)
    wide["Remarks", "checked"] = "yes"
    for source in (wide, wide.reset_index(), write(wide.to_csv())):
        first, second = load(source)
        assert (first.symbol, second.symbol) == ("AAA", "BBB")
        assert_bars_equal(first, ohlcv)
        assert_bars_equal(second, ohlcv[50:] * 2)


def test_only_numeric_user_columns_become_extra_columns(prices):
    dates = pd.to_datetime(prices["trade_date"])
    signal = np.random.default_rng(0).normal(size=300)
    extra_columns = {
        "Unnamed: 0": range(300),
        "counter": range(900, 0, -3),
        "stamp": dates.astype("int64"),
        "adj_factor": 1.0,
        "Adj Close": prices["close"],
        "ma5_qfq": signal,
        "收盘价(后复权)": prices["close"],
        "industry": "banks",
        "My Signal": signal,
        "factor1": signal,
        "late": np.where(np.arange(300) > 280, signal, np.nan),
        "flag": signal > 0,
    }
    extras = read_bars(prices.assign(**extra_columns)).extra_columns
    assert list(extras) == ["My Signal", "factor1", "late", "flag"]
    np.testing.assert_array_equal(extras["My Signal"], signal)
    assert list(
        read_bars(prices.assign(**extra_columns), columns="ignore:factor1,ignore:late").extra_columns
    ) == [
        "My Signal",
        "flag",
    ]


def test_several_symbols_in_one_file(write):
    combined = pd.concat([simulate_bars(280, seed, code) for seed, code in enumerate(["651", "600036"])])
    path = write(combined.sort_values("trade_date").to_csv(index=False))
    assert {bars.symbol: len(bars.frame) for bars in load(path)} == {
        "000651": 280,
        "600036": 280,
    }
    assert read_bars(path, symbol="000651.SZ").frame["close"].tolist() == combined["close"][:280].tolist()
    assert "only 600036, 651" in get_error_message(path, symbol="601318")


def test_size_limits(prices, write, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    assert "limit of 4 GB" in get_error_message(tmp_path / "huge.csv")
    assert "columns; the limit" in get_error_message(write("a," * (table.MAX_COLUMNS + 1)))
    monkeypatch.setattr(table, "MAX_ROWS", 200)
    assert "rows; the limit" in get_error_message(write(prices.to_csv()))
    assert "rows; the limit" in get_error_message(prices)
    monkeypatch.setattr(formats, "MAX_BYTES", 10_000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0" * 20_000))
    assert "larger than the limit" in get_error_message(tmp_path / "a.gz")
