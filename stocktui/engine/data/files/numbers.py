"""Parsing of numeric columns in any locale, including currency symbols, units and multiplier suffixes.

The regular expressions here run in Arrow, and so use RE2 syntax.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.data.files.table import encode_texts
from stocktui.engine.data.files.vocabulary import MISSING_VALUE_MARKERS, MULTIPLIERS, UNIT_PATTERN

# The decimal separator for each explicit value of the `decimal` setting.
_DECIMAL_SEPARATORS = {"point": ".", "comma": ","}

_SAMPLE_SIZE = 2000
# No real quantity is outside this range, and a ratio of such values could overflow.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-100, 1e100
_FORMATTED_NUMBER = (
    r"^(?P<prefix>[(+-]?)"  # a sign, or the parenthesis of a negative amount in accounting notation
    rf"(?:{UNIT_PATTERN})?"
    r"(?P<sign>[+-]?)"  # a sign after the currency, as in "$-3"
    r"(?P<digits>[0-9.,]*[0-9][.]?)"
    r"(?P<exponent>e[+-]?[0-9]{1,3})?"
    rf"(?P<multiplier>{'|'.join(MULTIPLIERS)})?\.?"
    rf"(?:{UNIT_PATTERN})?"
    r"(?P<suffix>[)-]?)$"  # the closing parenthesis, or a trailing minus sign
)
# Whitespace, apostrophes (Swiss thousands separators), spreadsheet quoting and text direction marks.
_IGNORED_CHARACTERS = r"""[\s'’"=\x{200e}\x{200f}]"""


class ParsedNumbers(NamedTuple):
    """`values` is NaN where a cell is empty or invalid. `is_invalid` is true only in the second case."""

    values: Floats
    is_invalid: BoolArray


def is_text(cells: pa.Array) -> bool:
    """Return whether `cells` are strings, which may be dictionary-encoded."""
    return cells.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(cells.type)


def detect_decimal_separator(cells: pa.Array, decimal: str = "auto") -> str | None:
    """Return the separator that the setting `decimal` names, or else that of most unambiguous `cells`.

    "1.5" and "1,234,567" are both votes for the point. "1.234" is ambiguous. Without a majority, return None.
    """
    if decimal != "auto" or not is_text(cells):
        return _DECIMAL_SEPARATORS.get(decimal)
    sample = cells.take(np.arange(0, len(cells), max(1, len(cells) // _SAMPLE_SIZE))).cast(pa.string())
    votes = {}
    for point, thousands in (".,", ",."):
        evidence = (
            # The last separator is not followed by exactly three digits: "1.5", "1.2345".
            rf"[{point}]([0-9]{{1,2}}|[0-9]{{4,}})([^0-9.,eE]|$)"
            # The integer part cannot be a leading thousands group: ".125", "0.125", "1234.125".
            rf"|(^|[^0-9.,])(0?|[0-9]{{4,}})[{point}][0-9]+([^0-9.,eE]|$)"
            # The other character is followed by a second separator, and so groups thousands: "1,234.5".
            rf"|[0-9][{thousands}][0-9]{{2,3}}[.,][0-9]"
        )
        votes[point] = pc.match_substring_regex(sample, evidence).true_count
    return None if votes["."] == votes[","] else max(votes, key=lambda separator: votes[separator])


def find_ambiguous_cell(columns: Sequence[pa.Array], assume_decimal_point: bool) -> tuple[int, str] | None:
    """Return the row index and text of a cell such as "1,234", for `columns` with no detected separator.

    If `assume_decimal_point` is true, "1.234" is ambiguous only in a column with three-digit integers.
    """
    for cells in (column.cast(pa.large_string()) for column in columns if is_text(column)):
        # "998" next to "1.002" suggests a price that crosses 1,000.
        has_three_digit_integers = pc.match_substring_regex(cells, r"^[0-9]{3}$").true_count
        crosses_thousand = has_three_digit_integers and _find_first_match(cells, r"^1\.") >= 0
        separators = "," if assume_decimal_point and not crosses_thousand else ".,"
        row_index = _find_first_match(cells, rf"^[^0-9]*[0-9]{{1,3}}[{separators}][0-9]{{3}}[^0-9]*$")
        if row_index >= 0:
            return row_index, cells[row_index].as_py()
    return None


def parse_numbers(cells: pa.Array, decimal_separator: str = ".") -> ParsedNumbers:
    """Convert `cells`, which are numeric or text, to floats."""
    is_invalid = np.zeros(len(cells), bool)
    if not is_text(cells):
        try:
            return ParsedNumbers(_to_floats(cells), is_invalid)
        except pa.ArrowException:
            return ParsedNumbers(np.full(len(cells), np.nan), ~is_invalid)
    if decimal_separator == "." and not pa.types.is_dictionary(cells.type):
        # Fast path: a column of unformatted numbers needs only a cast.
        try:
            is_empty = pc.equal(cells, "")
            texts = pc.if_else(is_empty, None, cells) if is_empty.true_count else cells
            return ParsedNumbers(_to_floats(texts), is_invalid)
        except pa.ArrowInvalid:
            pass
    encoded = encode_texts(cells)
    values, is_invalid = _parse_formatted_numbers(encoded.dictionary, decimal_separator)
    indices = encoded.indices.to_numpy()
    return ParsedNumbers(values[indices], is_invalid[indices])


def _parse_formatted_numbers(cells: pa.Array, decimal_separator: str) -> ParsedNumbers:
    """Parse texts such as "$1,234.50", "(3.5)" and "1.5亿"."""
    texts = pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))
    texts = pc.replace_substring_regex(texts, "[−–—]", "-")
    texts = pc.replace_substring_regex(texts, _IGNORED_CHARACTERS, "")
    # A spreadsheet's error value, such as #DIV/0!, counts as missing.
    is_missing = pc.or_(
        pc.is_in(texts, pa.array(MISSING_VALUE_MARKERS, texts.type)), pc.starts_with(texts, "#")
    )
    prefix, sign, digits, exponent, multiplier, suffix = pc.extract_regex(texts, _FORMATTED_NUMBER).flatten()

    magnitudes = _parse_magnitudes(digits, exponent, decimal_separator)
    factors = pa.array(MULTIPLIERS.values()).take(pc.index_in(multiplier, pa.array(MULTIPLIERS, texts.type)))
    is_negative = (
        _to_bools(pc.is_in(prefix, pa.array(["-", "("], texts.type)))
        | _to_bools(pc.equal(sign, "-"))
        | _to_bools(pc.equal(suffix, "-"))
    )
    values = magnitudes * _to_floats(factors.fill_null(1.0)) * np.where(is_negative, -1, 1)
    return ParsedNumbers(values, np.isnan(values) & ~_to_bools(is_missing))


def _parse_magnitudes(digits: pa.Array, exponent: pa.Array, decimal_separator: str) -> Floats:
    """Return the value of `digits` and `exponent`, or NaN where the separators are in invalid positions."""
    thousands = "," if decimal_separator == "." else "."
    # No grouping, or groups of three digits. Indian notation also has inner groups of two: "20,53,847".
    integer_part = rf"([0-9]*|[0-9]{{1,3}}([{thousands}][0-9]{{2,3}})*[{thousands}][0-9]{{3}})"
    is_well_formed = pc.match_substring_regex(digits, rf"^{integer_part}([{decimal_separator}][0-9]*)?$")
    positional = pc.if_else(is_well_formed, pc.replace_substring(digits, thousands, ""), None)
    # Scientific notation has no thousands separator, so either character is the decimal separator.
    mantissa = pc.if_else(pc.match_substring_regex(digits, "^[0-9]*[.,]?[0-9]*$"), digits, None)
    scientific = pc.binary_join_element_wise(mantissa, exponent, pa.scalar("", digits.type))
    texts = pc.if_else(pc.equal(exponent, ""), positional, scientific)
    return _to_floats(pc.replace_substring(texts, ",", "."))


def _to_floats(cells: pa.Array) -> Floats:
    """Cast `cells` to floats, with 0 below `_MIN_MAGNITUDE` and NaN above `_MAX_MAGNITUDE`."""
    # The copy is NumPy's own, so that the caller's data is not changed and Arrow's can be released.
    values = np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    values[(values >= _MAX_MAGNITUDE) | (values <= -_MAX_MAGNITUDE)] = np.nan
    values[(values <= _MIN_MAGNITUDE) & (values >= -_MIN_MAGNITUDE)] = 0
    return values


def _to_bools(mask: pa.Array) -> BoolArray:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def _find_first_match(cells: pa.Array, pattern: str) -> int:
    """Return the index of the first cell that matches `pattern`, or -1."""
    return pc.index(pc.match_substring_regex(cells, pattern), True).as_py()
