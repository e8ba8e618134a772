"""Assignment of roles (date, close, volume and so on) to columns by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from stocktui.engine.data.files.vocabulary import (
    ADJUSTED_NAME_PATTERN,
    CRSP_ROLES,
    GROUP_NAMES,
    ROLE_RANKS_BY_NAME,
    normalize_name,
)
from stocktui.engine.data.raw_bars import OHLC_ROLES

TEXT_ROLES = ("date", "time", "symbol", "name")

# Text in round or square brackets, such as the unit in "收盘价(元)".
_BRACKETED_TEXT = re.compile(r"[(\[].*?[)\]]")
# Alpha Vantage's numbering, as in "4. close" or "1a. open".
_NUMBER_PREFIX = re.compile(r"^\d+[a-z]?\. ")
_CURRENCY_SUFFIX = re.compile(r"(?i)\b(in )?(usd|eur|inr|cny)$")
# A name followed by its English abbreviation, as in "收盘价_Clpr".
_BILINGUAL_NAME = re.compile(r"[^_]+_[A-Z][A-Za-z]+")
# A volume in a named currency, as in "Volume BTC".
_CURRENCY_VOLUME = re.compile(r"(?i)volume (?!ratio)[a-z]{2,5}")
# A percent sign, or a lag or window in brackets, as in "High %", "Close (t-1)" or "Vol (20)".
_DERIVED_MARKER = re.compile(r"%|[(\[]\s*(t\s*)?[-+]?[1-9]\d?d?\s*[)\]]")

# Added to the rank of an inexact match, so that any exact match takes precedence.
_INEXACT_MATCH_PENALTY = 1000
_MIN_TICKER_PREFIX_COUNT = 4
# These names often have another meaning. If another column takes their role, they become extra columns.
_AMBIGUOUS_NAMES = {
    *"ohlcv", "day", "dt", "ts", "nav", "stock", "asset", "vol", "money", "percent", "data",
    "number of shares",
}  # fmt: skip


@dataclass
class ColumnRoles:
    """`column_indices` maps each role to its column. `extra_indices` are columns that may become features."""

    column_indices: dict[str, int]
    extra_indices: list[int]

    @property
    def has_prices(self) -> bool:
        return "close" in self.column_indices


def find_roles(header: Sequence[str], overrides: Sequence[tuple[str, str]] = ()) -> ColumnRoles:
    """Assign each role to the column of `header` whose name matches it best.

    `overrides` pairs a role with a column's name or number, and takes precedence over the vocabulary.
    """
    column_indices: dict[str, int] = {}
    assigned_indices = set()
    for role, column in overrides:
        index = find_column_index(column, header)
        if index is not None:
            column_indices[role] = index
            assigned_indices.add(index)

    role_ranks = [_match_roles(name) for name in _strip_ticker_prefix(header)]
    candidates = [
        (role, rank, index) for index, ranks in enumerate(role_ranks) for role, rank in ranks.items()
    ]
    for role, _, index in sorted(candidates):
        if role not in column_indices and index not in assigned_indices:
            column_indices[role] = index
            assigned_indices.add(index)
    _assign_crsp_roles(header, column_indices, assigned_indices)
    column_indices.pop("ignore", None)

    extra_indices = [
        index
        for index, name in enumerate(header)
        if index not in assigned_indices
        and (not role_ranks[index] or name.lower() in _AMBIGUOUS_NAMES)
        and not is_nameless(name)
        and not ADJUSTED_NAME_PATTERN.search(name)
    ]
    return ColumnRoles(_resolve_adjusted_prices(column_indices), extra_indices)


def find_named_columns(header: Sequence[str], names_by_role: Mapping[str, str]) -> dict[str, int]:
    """Return the index of each role's column. `names_by_role` has space-separated names, the best first."""
    names = list(map(normalize_name, header))
    columns = {}
    for role, role_names in names_by_role.items():
        if indices := [names.index(name) for name in _normalize_names(role_names) if name in names]:
            columns[role] = indices[0]
    return columns


@lru_cache
def _normalize_names(names: str) -> list[str]:
    return list(map(normalize_name, names.split()))


def find_key_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the indices of the symbol and date columns of `header`, by the names that price files use."""
    return {
        role: index for role, index in find_roles(header).column_indices.items() if role in ("symbol", "date")
    }


def find_group_column(header: Sequence[str]) -> int | None:
    """Return the index of the column of `header` that holds industries or other groups, or None."""
    names = list(map(normalize_name, header))
    return next((names.index(name) for name in GROUP_NAMES if name in names), None)


def find_column_index(column: str, header: Sequence[str]) -> int | None:
    """Return the index of `column`, which is an exact name, a normalized name or a one-based number."""
    if column in header:
        return header.index(column)
    normalized_header = [normalize_name(name) for name in header]
    normalized_column = normalize_name(column)
    if normalized_column and normalized_column in normalized_header:
        return normalized_header.index(normalized_column)
    return int(column) - 1 if column.isdecimal() and 0 < int(column) <= len(header) else None


def is_nameless(name: str) -> bool:
    """Return whether `name` is blank, or is the placeholder that pandas writes for a blank name."""
    return not normalize_name(name) or name.lower().startswith("unnamed:")


def _assign_crsp_roles(
    header: Sequence[str], column_indices: dict[str, int], assigned_indices: set[int]
) -> None:
    """If `header` is a CRSP file's, add CRSP's roles to `column_indices` and `assigned_indices`."""
    crsp_roles = [CRSP_ROLES.get(normalize_name(name)) for name in header]
    if "close" in column_indices and "signed_close" in crsp_roles:
        column_indices["signed_close"] = column_indices["close"]
        for index, role in enumerate(crsp_roles):
            if role and index not in assigned_indices:
                column_indices.setdefault(role, index)
                assigned_indices.add(index)


def _resolve_adjusted_prices(column_indices: dict[str, int]) -> dict[str, int]:
    """Use the adjusted open, high and low if the only close is adjusted, and otherwise discard them."""
    indices = dict(column_indices)
    adjusted = {role: indices.pop(f"adj_{role}") for role in OHLC_ROLES[:3] if f"adj_{role}" in indices}
    if "close" in indices or "adj_close" not in indices:
        return indices
    close_index = indices.pop("adj_close")
    # Unadjusted prices are on a different scale from the adjusted close.
    unadjusted_roles = (*OHLC_ROLES, "pre_close", "adj_factor")
    remaining = {role: index for role, index in indices.items() if role not in unadjusted_roles}
    return {**remaining, **adjusted, "close": close_index}


@lru_cache(maxsize=4096)
def _match_roles(name: str) -> dict[str, int]:
    """Return the roles that the column `name` can have, each with a rank; a lower rank is a better match."""
    name = _NUMBER_PREFIX.sub("", unicodedata.normalize("NFKC", name))
    if ranks := ROLE_RANKS_BY_NAME.get(normalize_name(name)):
        return ranks
    # Retry without a unit, a currency or a translation.
    base_name = _BRACKETED_TEXT.sub("", name)
    variants = [base_name, base_name.rstrip("% "), _CURRENCY_SUFFIX.sub("", base_name)]
    if not base_name.isascii() and _BILINGUAL_NAME.fullmatch(base_name):
        variants.append(base_name.partition("_")[0])
    for variant in variants:
        ranks = ROLE_RANKS_BY_NAME.get(normalize_name(variant), {})
        if not ranks:
            continue
        # The removed text may have marked the price as adjusted, as in "收盘价(后复权)".
        if ADJUSTED_NAME_PATTERN.search(name) and not ADJUSTED_NAME_PATTERN.search(variant):
            return {f"adj_{role}": _INEXACT_MATCH_PENALTY for role in ranks if role in OHLC_ROLES}
        if "pct_chg" in ranks or not _DERIVED_MARKER.search(name):
            return {role: rank + _INEXACT_MATCH_PENALTY for role, rank in ranks.items()}
    return {"volume": 2 * _INEXACT_MATCH_PENALTY} if _CURRENCY_VOLUME.fullmatch(name) else {}


def _strip_ticker_prefix(header: Sequence[str]) -> list[str]:
    """Remove a prefix that several names share, as in "AAPL.Open" and "AAPL.High" from R's quantmod."""
    prefix_counts = Counter(name.rpartition(".")[0] for name in header if "." in name)
    ticker = next(
        (prefix for prefix, count in prefix_counts.items() if count >= _MIN_TICKER_PREFIX_COUNT), None
    )
    return [name.removeprefix(f"{ticker}.") if ticker else name for name in header]
