"""Application of the `splits` and `real_moves` settings to one symbol's rows."""

import shlex
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.config.declarations import Declaration
from stocktui.engine.data.raw_bars import RawBars
from stocktui.engine.data.symbols import get_symbol_key


def align_declarations(rows: RawBars, declarations: Iterable[Declaration]) -> Floats:
    """Return each declared ratio on the first row on or after its date, and NaN on the other rows."""
    ratios = np.full(len(rows), np.nan)
    for symbol, date, ratio in declarations:
        index = np.searchsorted(rows.dates, np.datetime64(date))
        if 0 < index < len(rows) and (
            symbol is None or get_symbol_key(symbol) == get_symbol_key(rows.symbol)
        ):
            ratios[index] = ratio
    return ratios


def format_splits_option(rows: RawBars, ratios: dict[int, Fraction], existing: Iterable[str]) -> str:
    entries = (f"{_format_entry(rows, index)}:{ratio}" for index, ratio in ratios.items())
    return f"--set {shlex.quote('splits=' + ','.join([*existing, *entries]))}"


def format_real_moves_option(rows: RawBars, indices: Iterable[int], existing: Iterable[str]) -> str:
    entries = (_format_entry(rows, index) for index in indices)
    return f"--set {shlex.quote('real_moves=' + ','.join([*existing, *entries]))}"


def _format_entry(rows: RawBars, index: int) -> str:
    # A comma separates entries, so a symbol that contains one cannot be named.
    return str(rows.dates[index]) if "," in rows.symbol else f"{rows.symbol}:{rows.dates[index]}"
