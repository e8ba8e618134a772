"""Reading in blocks, and releasing cells, changes neither the result nor the caller's data."""

import numpy as np
import pandas as pd
import pytest

from stocktui import load
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files import delimited, formats
from stocktui.engine.data.simulation import simulate_bars

SYMBOLS = ["000001.SZ", "600000.SH", "600001.SH"]


@pytest.fixture
def frame():
    tables = [simulate_bars(70, seed, symbol) for seed, symbol in enumerate(SYMBOLS)]
    table = pd.concat(tables).sort_values("trade_date", kind="stable", ignore_index=True)
    generator = np.random.default_rng(0)
    return table.assign(
        name="平安银行", board="主板", pe=generator.uniform(5, 30, len(table)).round(2), flag=table.index % 2
    )


@pytest.fixture
def load_in_blocks(monkeypatch):
    def load_file(path):
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_BLOCK_LENGTH", 2001)
            patch.setattr(formats, "_PARQUET_BLOCK_ROW_COUNT", 50)
            return load(path)

    return load_file


def assert_equal_bars(actual, expected):
    assert [(bars.symbol, bars.name) for bars in actual] == [(bars.symbol, bars.name) for bars in expected]
    for actual_bars, expected_bars in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(actual_bars.frame, expected_bars.frame, check_exact=True)
        assert actual_bars.notes == expected_bars.notes


@pytest.mark.parametrize(
    ("file_name", "options"),
    [
        *(("bars.csv", {"encoding": name}) for name in ("utf-8", "utf-8-sig", "gb18030", "utf-16")),
        *((f"bars.csv.{suffix}", {"encoding": "gbk"}) for suffix in ("gz", "bz2", "xz", "zip")),
        ("bars.csv", {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}),
        ("bars.csv", {"quoting": 1}),
    ],
)
def test_text_in_blocks_equals_the_frame(frame, tmp_path, load_in_blocks, file_name, options):
    frame.to_csv(tmp_path / file_name, index=False, **options)
    assert_equal_bars(load_in_blocks(tmp_path / file_name), load(frame))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype({"ts_code": "category"}),
        lambda frame: frame.astype(str),
        lambda frame: frame.set_index(["trade_date", "ts_code"]),
        lambda frame: frame.assign(trade_date=pd.to_datetime(frame["trade_date"]).dt.date),
    ],
)
def test_parquet_in_blocks_equals_the_frame(frame, tmp_path, load_in_blocks, convert):
    convert(frame).to_parquet(tmp_path / "bars.parquet")
    assert_equal_bars(load_in_blocks(tmp_path / "bars.parquet"), load(frame))


def test_parquet_booleans_with_a_null_in_one_block(frame, tmp_path, load_in_blocks):
    flags = np.where(frame.index == 120, None, frame.index > 60)
    frame.assign(is_st=flags).to_parquet(tmp_path / "bars.parquet")
    expected = load(frame.assign(is_st=flags.astype(float)))
    assert_equal_bars(load_in_blocks(tmp_path / "bars.parquet"), expected)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [*lines[:150], lines[0], *lines[150:]],
        lambda lines: [*lines[:120], "", *lines[120:], "数据来源:通达信"],
        lambda lines: [lines[0], *(line + lines[0][7] for line in lines[1:])],
        lambda lines: [line.replace("主板", '"主\n板"') for line in lines],
    ],
    ids=["repeated header", "footer", "trailing delimiter", "quoted line break"],
)
def test_irregular_lines_in_later_blocks(frame, tmp_path, load_in_blocks, edit, options):
    path = tmp_path / "bars.csv"
    path.write_text("\n".join(edit(frame.to_csv(index=False, **options).splitlines())), "gbk")
    all_bars = load_in_blocks(path)
    assert_equal_bars(all_bars, load(path))
    assert all(bars.frame.equals(other.frame) for bars, other in zip(all_bars, load(frame), strict=True))


def test_first_chinese_text_is_in_the_last_block(frame, tmp_path, load_in_blocks):
    path = tmp_path / "bars.csv"
    path.write_text(frame.drop(columns=["name", "board"]).to_csv(index=False) + "数据来源:通达信", "gbk")
    assert [len(bars.frame) for bars in load_in_blocks(path)] == [70] * 3


def test_invalid_close_in_a_later_block_is_quoted_with_its_line(frame, tmp_path, load_in_blocks):
    frame = frame.astype({"close": object})
    frame.loc[180, "close"] = "12.x"
    frame.to_csv(tmp_path / "bars.csv", index=False)
    with pytest.raises(InputError, match=r"'12\.x' on line 182"):
        load_in_blocks(tmp_path / "bars.csv")


def test_reading_leaves_the_frame_unchanged(frame):
    source = frame.assign(trade_date=pd.to_datetime(frame["trade_date"]).dt.as_unit("s"))
    expected = source.copy(deep=True)
    load(source)
    pd.testing.assert_frame_equal(source, expected)
